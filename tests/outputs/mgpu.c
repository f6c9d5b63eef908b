// Stands in for upstream's GPU runtime. It saves each module that is loaded as module.N, and prints each launch with
// its parameters, which it reads in the sizes that the file N.KERNEL lists.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static intptr_t modules;

void *mgpuModuleLoad(const char *data, size_t size) {
  char name[32];
  snprintf(name, sizeof name, "module.%d", (int)modules);
  FILE *file = fopen(name, "wb");
  fwrite(data, 1, size, file);
  fclose(file);
  return (void *)modules++;
}

void *mgpuModuleLoadJIT(const char *text, int level) {
  printf("level %d\n", level);
  return mgpuModuleLoad(text, strlen(text));
}

void *mgpuModuleGetFunction(void *module, const char *kernel) {
  char *name = malloc(strlen(kernel) + 32);
  sprintf(name, "%d.%s", (int)(intptr_t)module, kernel);
  return name;
}

void mgpuLaunchKernel(const char *name, intptr_t gx, intptr_t gy, intptr_t gz, intptr_t bx, intptr_t by, intptr_t bz,
                      int shared, void *stream, void **params, void **extra, size_t count) {
  printf("%s", name);
  FILE *sizes = fopen(name, "r");
  for (size_t i = 0, size; i < count; i++) {
    uint64_t value = 0;
    if (!sizes || fscanf(sizes, "%zu", &size) != 1) size = 0;
    memcpy(&value, params[i], size);
    printf(size ? " %llu" : " ?", (unsigned long long)value);
  }
  printf("\n");
}

void mgpuModuleUnload(void *module) {}
void *mgpuStreamCreate(void) { return NULL; }
void mgpuStreamSynchronize(void *stream) {}
void mgpuStreamDestroy(void *stream) {}
void *mgpuMemAlloc(uint64_t size, void *stream, char is_shared) { return (void *)4096; }
