// The instructions behind the ops of nvgpu, nvvm, amdgpu and rocdl, for simt.c.

// An asynchronous copy moves its data as late as it may: in the wait.

enum { MOST_COPIES = 256 };
static struct copies {
  unsigned count, groups;
  struct copy {
    char *to;
    const char *from;
    unsigned size, read, group;
  } list[MOST_COPIES];
} under_way[MAX_THREADS];

static void start_copy(char *to, const char *from, unsigned size, unsigned read) {
  struct copies *own = under_way + (self - threads);
  if (own->count == MOST_COPIES) LACKS("room for so many copies");
  if ((uintptr_t)to % size || (read && (uintptr_t)from % size)) FAIL("a misaligned copy of %u bytes", size);
  if (read > size) FAIL("a copy that reads %u bytes of %u", read, size);
  own->list[own->count++] = (struct copy){to, from, size, read, own->groups};
}

#define COPY(cache, size)                                                                                              \
  void nvvm_cp_async_##cache##_shared_global_##size(char *to, char *from) { start_copy(to, from, size, size); }        \
  void nvvm_cp_async_##cache##_shared_global_##size##_s(char *to, char *from, unsigned read) {                         \
    start_copy(to, from, size, read);                                                                                  \
  }
COPY(ca, 4)
COPY(ca, 8)
COPY(ca, 16)
COPY(cg, 16)

void nvvm_cp_async_commit_group(void) { under_way[self - threads].groups++; }

void nvvm_cp_async_wait_group(unsigned latest) {
  struct copies *own = under_way + (self - threads);
  unsigned left = 0;
  for (struct copy *c = own->list; c < own->list + own->count; c++)
    if (c->group + latest < own->groups)
      memcpy(memset(c->to, 0, c->size), c->from, c->read);
    else
      own->list[left++] = *c;
  own->count = left;
}

// NVIDIA's ops across lanes. LLVM returns a pair in two registers, as C does these.

struct int_pair { uint64_t word, bit; };
struct float_pair { union { float word; double wide; }; uint64_t bit; };
union word { uint32_t bits; float number; };

#define SHUFFLE_PAIR(mode, source, in_range)                                                                           \
  struct int_pair nvvm_shfl_sync_##mode##_i32p(uint32_t members, uint32_t value, uint32_t b, int c) {                  \
    int lane = self->lane, delta = b & 31, segment = c >> 8 & 31, first = lane & segment;                              \
    int limit = first | (c & 31 & ~segment), from = source;                                                            \
    return (struct int_pair){read_lane(meet(members, value), in_range ? from : lane, UNDEFINED), in_range};            \
  }                                                                                                                    \
  struct float_pair nvvm_shfl_sync_##mode##_f32p(uint32_t members, float value, uint32_t b, int c) {                   \
    struct int_pair found = nvvm_shfl_sync_##mode##_i32p(members, (union word){.number = value}.bits, b, c);           \
    return (struct float_pair){{(union word){found.word}.number}, found.bit};                                          \
  }                                                                                                                    \
  float nvvm_shfl_sync_##mode##_f32(uint32_t members, float value, uint32_t b, int c) {                                \
    return nvvm_shfl_sync_##mode##_f32p(members, value, b, c).word;                                                    \
  }
SHUFFLE_PAIR(idx, first | (delta & ~segment), from <= limit)
SHUFFLE_PAIR(up, lane - delta, from >= limit)
SHUFFLE_PAIR(down, lane + delta, from <= limit)
SHUFFLE_PAIR(bfly, lane ^ delta, from <= limit)

uint32_t nvvm_vote_ballot_sync(uint32_t members, uint32_t bit) { return ballot(meet(members, bit)); }
bool nvvm_vote_any_sync(uint32_t members, uint32_t bit) { return nvvm_vote_ballot_sync(members, bit); }
bool nvvm_vote_all_sync(uint32_t members, uint32_t bit) { return !nvvm_vote_any_sync(members, ~bit); }
bool nvvm_vote_uni_sync(uint32_t members, uint32_t bit) {
  return nvvm_vote_all_sync(members, bit) + nvvm_vote_all_sync(members, ~bit);
}

uint32_t nvvm_match_any_sync_i32(uint32_t members, uint32_t value) {
  struct lanes lanes = meet(members, value);
  uint32_t alike = 0;
  for (unsigned lane = 0; lane < 32; lane++) alike |= (read_lane(lanes, lane, ~value) == value) << lane;
  return alike;
}
struct int_pair nvvm_match_all_sync_i32p(uint32_t members, uint32_t value) {
  bool are_alike = nvvm_match_any_sync_i32(members, value) == members;
  return (struct int_pair){are_alike * members, are_alike};
}
struct int_pair nvvm_elect_sync(uint32_t members) {
  unsigned leader = __builtin_ctzl(meet(members, 0).active);
  return (struct int_pair){leader, leader == self->lane};
}

uint32_t nvvm_read_ptx_sreg_lanemask_lt(void) { return lanes_below(); }
uint32_t nvvm_read_ptx_sreg_lanemask_ge(void) { return ~lanes_below(); }
void nvvm_membar_gl(void) {}

uint32_t nvvm_barrier_cta_red_popc_aligned_all(uint32_t id, uint32_t bit) {
  static bool bits[MAX_THREADS];
  uint32_t count = 0;
  bits[self - threads] = bit & 1;
  suspend(AT_BARRIER);
  for (unsigned i = 0; i < thread_count; i++) count += bits[i];
  suspend(AT_BARRIER);
  return count;
}
bool nvvm_barrier_cta_red_or_aligned_all(uint32_t id, uint32_t bit) {
  return nvvm_barrier_cta_red_popc_aligned_all(id, bit);
}

// ldmatrix and mma.sync. Each lane's operands lie side by side, as matrices.h gets them.

static void load_tiles(const char *name, const char *operands[], uint16_t *result) {
  unsigned tiles = strstr(name, ".x")[2] - '0', four = self->lane / 4, pair = self->lane % 4 * 2;
  for (unsigned n = 0; n < 2 * tiles; n++) {
    unsigned row = strstr(name, "trans") ? pair + n % 2 : four, column = strstr(name, "trans") ? four : pair + n % 2;
    const uint16_t *start = *(uint16_t **)operands[n / 2 * 8 + row];
    if ((uintptr_t)start % 16) FAIL("ldmatrix: a misaligned row");
    result[n] = start[column];
  }
}

static double mma_number(const char *type, unsigned bits, const char *elements, unsigned n) {
  uint64_t x = 0;
  memcpy(&x, elements + n * bits / 8, (bits + 7) / 8);
  x = x >> n * bits % 8 << (64 - bits);
  union { uint64_t all; double f64; struct { uint32_t low; float f32; }; struct { uint16_t rest[3]; _Float16 f16; }; } u = {x};
  if (*type == 't') u.all &= -1ul << 45;
  if (*type == 'u' || *type == 's') return *type == 'u' ? (double)(x >> (64 - bits)) : (int64_t)x >> (64 - bits);
  return bits == 64 ? u.f64 : !strncmp(type, "f16", 3) ? (double)u.f16 : u.f32;
}

static void multiply_tiles(const char *name, const char *operands[], char *result) {
  unsigned m, k;
  const char *end = strrchr(name, '.') + 1, *factor = strstr(name, "f32.f32") ? "f16" : end;
  const char *sum = *end == 'f' ? end : strstr(name, "satfinite") ? "s32" : "f32";
  sscanf(name, "nvvm.mma.m%un8k%u", &m, &k);
  unsigned bits = atoi(factor + strcspn(factor, "0123456789")), sum_bits = atoi(sum + 1), width = bits < 32 ? 32 / bits : 1;
  unsigned b_at = m * k * bits / 256, c_at = b_at + 8 * k * bits / 256;
  for (unsigned n = 0; n < m / 4; n++) {
    unsigned four = self->lane / 4, column = self->lane % 4 * 2 + n % 2;
    double total = mma_number(sum, sum_bits, operands[self->lane] + c_at, n);
    for (unsigned at = 0; at < k; at++) {
      unsigned across = at / (4 * width), lane = at / width % 4, within = at % width;
      total += mma_number(factor, bits, operands[4 * four + lane], (across * m / 8 + n / 2) * width + within) *
               mma_number(factor, bits, operands[4 * column + lane] + b_at, across * width + within);
    }
    if (*sum == 's') ((int32_t *)result)[n] = fmin(fmax(total, INT32_MIN), INT32_MAX);
    else if (sum_bits == 16) ((_Float16 *)result)[n] = (float)total;
    else if (sum_bits == 32) ((float *)result)[n] = total;
    else ((double *)result)[n] = total;
  }
}

// AMD's raw buffers. Each word of an access is checked by itself, and the scalar offset is not checked.

struct descriptor { char *start; uint32_t bytes; };
typedef uint32_t words __attribute__((vector_size(16)));

struct descriptor *amdgcn_make_buffer_rsrc_p8_p1(char *start, uint16_t stride, uint64_t bytes, uint32_t flags) {
  return memcpy(malloc(sizeof(struct descriptor)), &(struct descriptor){start, bytes}, sizeof(struct descriptor));
}

static void *in_buffer(struct descriptor *buffer, uint32_t offset, uint32_t further) {
  static uint64_t nowhere;
  return offset < buffer->bytes ? buffer->start + offset + further : memset(&nowhere, 0, sizeof nowhere);
}

#define PLACE struct descriptor *buffer, uint32_t offset, uint32_t further
#define AT(T, more) (*(T *)in_buffer(buffer, offset + (more), further))
uint16_t amdgcn_raw_ptr_buffer_load_i16(PLACE) { return AT(uint16_t, 0); }
uint32_t amdgcn_raw_ptr_buffer_load_i32(PLACE) { return AT(uint32_t, 0); }
words amdgcn_raw_ptr_buffer_load_v4i32(PLACE) { return (words){AT(int, 0), AT(int, 4), AT(int, 8), AT(int, 12)}; }
void amdgcn_raw_ptr_buffer_store_v4i32(words value, PLACE) {
  for (int n = 0; n < 4; n++) AT(uint32_t, 4 * n) = value[n];
}

#define UPDATE(name, T, new, ...)                                                                                      \
  T amdgcn_raw_ptr_buffer_atomic_##name(T value, ##__VA_ARGS__, PLACE) {                                               \
    T old = AT(T, 0);                                                                                                  \
    return AT(T, 0) = new, old;                                                                                        \
  }
UPDATE(fadd_f32, float, old + value)
UPDATE(smax_i32, int, old > value ? old : value)
UPDATE(umin_i32, uint32_t, old < value ? old : value)
UPDATE(cmpswap_i32, int, old == expected ? value : old, int expected)

void amdgcn_s_waitcnt(uint32_t counts) {}
