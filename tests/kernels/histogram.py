import numpy as np

KERNEL = "histogram"
GRID = (4, 1, 1)
BLOCK = (96, 1, 1)


def inputs(rng):
    return [rng.integers(-128, 128, 5003, np.int8), rng.integers(0, 9, 256, np.int32)]


def expected(data, counts):
    return {1: (counts + np.bincount(data.view(np.uint8), minlength=256)).astype(np.int32)}
