import numpy as np

KERNEL = "narrow_types"
GRID = (3, 1, 1)
BLOCK = (128, 1, 1)


def to_bf16(values):
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def inputs(rng):
    n = 333
    weights, keep = rng.integers(-128, 128, n, np.int8), rng.random(n) < 0.8
    outputs = [np.full(n, 0x4242, np.uint16), rng.random(n) < 0.5, np.full(n, -1, np.int8)]
    return [weights, np.int8(-37), to_bf16(rng.uniform(0.01, 2, 21)), keep, *outputs]


def expected(weights, zero_point, scales, keep, out, negative, codes):
    scale = (scales.astype(np.uint32) << 16).view(np.float32).repeat(16)[: len(weights)]
    rounded = to_bf16((weights.astype(np.float32) - zero_point) * scale)
    wrapped = weights + zero_point
    return {4: np.where(keep, rounded, out), 5: wrapped < 0, 6: (wrapped.view(np.uint8) >> 1).view(np.int8)}
