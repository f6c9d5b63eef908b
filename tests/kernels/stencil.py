import numpy as np

KERNEL = "stencil"
GRID = (3, 3, 4)
BLOCK = (8, 4, 2)
RTOL = 1e-13
ATOL = 1e-14


def inputs(rng):
    return [rng.random((9, 13, 21)), np.full((9, 13, 21), -1.0), np.float64(0.1)]


def expected(u, out, rate):
    around = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
    interior = (slice(1, -1),) * 3
    out = out.copy()
    out[interior] = (u + rate * (around - 6 * u))[interior]
    return {1: out}
