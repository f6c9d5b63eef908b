// A stand-in for NVIDIA's driver, with the signatures and numbers of cuda.h. It runs no kernel: a launch prints what
// it was given and what is allocated, and adds 100 to the byte at each pointer.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_FOUND = 500, NOT_READY = 600, ASSERT = 710 };
enum { BUFFERS = 8 };

struct module {
  char *ptx, name[64];
  unsigned most_shared;
};
static struct {
  char *data;
  size_t size;
} buffers[BUFFERS];
static void *context;
static int events, launches, finished, outcome;

static int buffer_at(uint64_t address, size_t size) {
  for (int i = 0; i < BUFFERS; i++)
    if (address >= (uint64_t)buffers[i].data && address + size <= (uint64_t)buffers[i].data + buffers[i].size) return i;
  return -1;
}

static int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
static int cuDeviceGetCount(int *count) { return *count = 1, 0; }
static int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
static int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Stand-in"), 0; }
static int cuDevicePrimaryCtxRetain(void **result, int device) { return *result = &context, 0; }
static int cuDevicePrimaryCtxRelease(int device) { return 0; }
static int cuCtxSetCurrent(void *current) { return context = current, 0; }
static int cuCtxSynchronize(void) { return finished = launches, outcome; }

static int cuDeviceGetAttribute(int *value, int attribute, int device) {
  int chip = atoi(getenv("STAND_IN_CHIP") ?: "90");
  int values[256] = {[1] = 1024, 1024, 1024, 64, INT32_MAX, 65535, 65535, [10] = 32, [75] = chip / 10, chip % 10,
                     [97] = 227 << 10};
  return *value = values[attribute], 0;
}

static int cuModuleLoadDataEx(struct module **module, const char *ptx, unsigned count, int *options, void **values) {
  if (context != &context) return INVALID_CONTEXT;
  const char *entry = strstr(ptx, ".entry ");
  if (!entry) {
    if (count == 2 && options[0] == 5 && options[1] == 6) snprintf(values[0], (size_t)values[1], "no entry here");
    return INVALID_PTX;
  }
  *module = malloc(sizeof **module);
  **module = (struct module){strdup(entry), .most_shared = 48 << 10};
  sscanf(entry, ".entry %63[^(]", (*module)->name);
  return 0;
}
static int cuModuleUnload(struct module *module) { return free(module->ptx), free(module), 0; }
static int cuModuleGetFunction(struct module **function, struct module *module, const char *name) {
  return *function = module, strcmp(name, module->name) ? NOT_FOUND : 0;
}
static int cuFuncGetAttribute(int *value, int attribute, void *function) { return *value = attribute ? 0 : 512, 0; }
static int cuFuncSetAttribute(struct module *function, int attribute, int value) {
  return function->most_shared = value, attribute == 8 ? 0 : INVALID_VALUE;
}

static int cuMemAlloc(char **address, size_t size) {
  int i = 0;
  while (i < BUFFERS && buffers[i].data) i++;
  if (!size || i == BUFFERS) return INVALID_VALUE;
  return *address = buffers[i].data = malloc(size), buffers[i].size = size, 0;
}
static int cuMemFree(uint64_t address) {
  int i = buffer_at(address, 1);
  return free(buffers[i].data), buffers[i].data = NULL, buffers[i].size = 0;
}
static int cuMemcpyHtoD(uint64_t to, void *from, size_t size) {
  return buffer_at(to, size) < 0 ? INVALID_VALUE : (memcpy((void *)to, from, size), 0);
}
static int cuMemcpyDtoH(void *to, uint64_t from, size_t size) {
  return buffer_at(from, size) < 0 ? INVALID_VALUE : (memcpy(to, (void *)from, size), 0);
}

static int cuEventCreate(int **event, unsigned flags) { return events++, *event = calloc(1, sizeof **event), 0; }
static int cuEventDestroy(int *event) { return events--, free(event), 0; }
static int cuEventRecord(int *event, void *stream) { return *event = launches, 0; }
static int cuEventElapsedTime(float *milliseconds, int *start, int *end) {
  return *milliseconds = 1.5 * (*end - *start), finished < *end ? NOT_READY : 0;
}

static int cuLaunchKernel(struct module *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                          unsigned bz, unsigned shared, void *stream, void **params, void **extra) {
  if (shared > function->most_shared || extra) return INVALID_VALUE;
  printf("%s grid %u %u %u block %u %u %u shared %u buffers", function->name, gx, gy, gz, bx, by, bz, shared);
  for (int i = 0; i < BUFFERS; i++)
    if (buffers[i].data) printf(" %zu", buffers[i].size);
  printf(" events %d:", events);
  // As with the real driver, the PTX says how many parameters there are, and how large.
  for (char *at = function->ptx, *end = strchr(at, ')'); (at = strstr(at + 1, ".param .")) && at < end;) {
    uint64_t value = 0;
    int is_array = !strncmp(at, ".param .align", 13); // of bytes, as for an f16
    memcpy(&value, *params++, is_array ? atoi(strchr(at, '[') + 1) : atoi(strpbrk(at, "123456789")) / 8);
    int i = buffer_at(value, 1);
    if (i < 0) {
      printf(" %lx", value);
    } else {
      printf(" buffer%d+%td", i, (char *)value - buffers[i].data);
      *(char *)value += 100;
    }
  }
  printf("\n");
  launches++;
  outcome = strstr(function->ptx, "__assertfail") ? ASSERT : 0;
  return 0;
}

// The binding finds every function through this one.
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
  *function = NULL;
#define OFFER(each) if (!strcmp(name, #each)) *function = each;
  OFFER(cuInit) OFFER(cuDeviceGetCount) OFFER(cuDeviceGet) OFFER(cuDeviceGetName) OFFER(cuDeviceGetAttribute)
  OFFER(cuDevicePrimaryCtxRetain) OFFER(cuDevicePrimaryCtxRelease) OFFER(cuCtxSetCurrent) OFFER(cuCtxSynchronize)
  OFFER(cuModuleLoadDataEx) OFFER(cuModuleUnload) OFFER(cuModuleGetFunction)
  OFFER(cuFuncGetAttribute) OFFER(cuFuncSetAttribute) OFFER(cuLaunchKernel)
  OFFER(cuMemAlloc) OFFER(cuMemFree) OFFER(cuMemcpyHtoD) OFFER(cuMemcpyDtoH)
  OFFER(cuEventCreate) OFFER(cuEventDestroy) OFFER(cuEventRecord) OFFER(cuEventElapsedTime)
  return 0;
}
