import numpy as np

KERNEL = "hash_rng"
GRID = (3, 1, 1)
BLOCK = (64, 1, 1)
RTOL = 0
ATOL = 0


def inputs(rng):
    seed = np.int64(rng.integers(1 << 40, 1 << 62))
    return [np.int32(-77), seed, np.int64(1001), np.zeros(1024, np.int64), np.full(1024, -1, np.float32)]


def expected(stream, seed, n, bits, uniform):
    key = np.uint64(int(seed) ^ (int(stream) & 0xFFFFFFFF))
    h = np.arange(n, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key
    h = (h ^ (h >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    h ^= h >> np.uint64(29)
    bits, uniform = bits.copy(), uniform.copy()
    bits[:n] = h.view(np.int64)
    uniform[:n] = (h >> np.uint64(40)) / 2.0**24
    return {3: bits, 4: uniform}
