// The vendors' operations across lanes, for simt.c.
#define SITE __builtin_return_address(0)
enum { UNDEFINED = 0x7badbad0 };

static uint32_t read_lane(struct lanes lanes, unsigned lane, uint32_t if_inactive) {
  return lanes.active >> lane & 1 ? lanes.value[lane] : if_inactive;
}

// NVIDIA

uint32_t nvvm_read_ptx_sreg_laneid(void) { return self->lane; }
uint32_t nvvm_activemask(void) { return exchange(SITE, 0, 0).active; }

static struct lanes meet(uint32_t members, uint32_t value) {
  if (!(members >> self->lane & 1)) FAIL("lane %u is not in its own member mask", self->lane);
  return exchange(NULL, members, value);
}

void nvvm_bar_warp_sync(uint32_t members) { meet(members, 0); }

#define SHUFFLE(mode, source, in_range)                                                                                \
  uint32_t nvvm_shfl_sync_##mode##_i32(uint32_t members, uint32_t value, uint32_t b, int clamp) {                      \
    int lane = self->lane, delta = b & 31, from = source;                                                              \
    if (clamp >> 5) LACKS("shuffles in segments");                                                                     \
    return read_lane(meet(members, value), in_range ? from : lane, UNDEFINED);                                         \
  }
SHUFFLE(idx, delta, from <= clamp)
SHUFFLE(up, lane - delta, from >= clamp)
SHUFFLE(down, lane + delta, from <= clamp)
SHUFFLE(bfly, lane ^ delta, from <= clamp)

#define REDUX(name, T, combined)                                                                                       \
  T nvvm_redux_sync_##name(T a, uint32_t members) {                                                                    \
    struct lanes lanes = meet(members, a);                                                                             \
    for (unsigned lane = 0; lane < 32; lane++) {                                                                       \
      T b = lanes.value[lane];                                                                                         \
      if (lanes.active >> lane & 1 && lane != self->lane) a = combined;                                                \
    }                                                                                                                  \
    return a;                                                                                                          \
  }
REDUX(add, uint32_t, a + b)
REDUX(and, uint32_t, a & b)
REDUX(or, uint32_t, a | b)
REDUX(xor, uint32_t, a ^ b)
REDUX(min, int, a < b ? a : b)
REDUX(max, int, a > b ? a : b)
REDUX(umin, uint32_t, a < b ? a : b)
REDUX(umax, uint32_t, a > b ? a : b)

// AMD

static uint64_t lanes_below(void) { return (1ul << self->lane) - 1; }
uint32_t amdgcn_mbcnt_lo(uint32_t mask, uint32_t base) { return base + __builtin_popcountl(mask & lanes_below()); }
uint32_t amdgcn_mbcnt_hi(uint32_t mask, uint32_t base) { return base + __builtin_popcountl(mask & lanes_below() >> 32); }

void amdgcn_wave_barrier(void) { exchange(SITE, 0, 0); }

static uint64_t ballot(struct lanes lanes) {
  uint64_t found = 0;
  for (unsigned lane = 0; lane < wave_size; lane++) found |= (uint64_t)(read_lane(lanes, lane, 0) & 1) << lane;
  return found;
}
uint64_t amdgcn_ballot_i64(uint32_t predicate) { return ballot(exchange(SITE, 0, predicate)); }
uint32_t amdgcn_ballot_i32(uint32_t predicate) { return ballot(exchange(SITE, 0, predicate)); }

uint32_t amdgcn_ds_bpermute(uint32_t address, uint32_t value) {
  return read_lane(exchange(SITE, 0, value), address / 4 % wave_size, 0);
}

uint32_t amdgcn_ds_swizzle(uint32_t value, uint32_t pattern) {
  if (pattern >> 15) LACKS("the swizzle %#x", pattern);
  unsigned lane = self->lane, masked = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
  return read_lane(exchange(SITE, 0, value), (lane & 32) | (masked & 31), 0);
}

uint32_t amdgcn_update_dpp_i32(uint32_t old, uint32_t value, uint32_t control, uint32_t rows, uint32_t banks) {
  if (control >> 8 || (rows & banks) != 15) LACKS("the DPP control %#x", control);
  return read_lane(exchange(SITE, 0, value), (self->lane & ~3) | (control >> 2 * (self->lane & 3) & 3), 0);
}

uint32_t amdgcn_readlane_i32(uint32_t value, uint32_t lane) {
  return read_lane(exchange(SITE, 0, value), lane % wave_size, UNDEFINED);
}

uint32_t amdgcn_readfirstlane_i32(uint32_t value) {
  struct lanes lanes = exchange(SITE, 0, value);
  return lanes.value[__builtin_ctzl(lanes.active)];
}
