import numpy as np

KERNEL = "subgroup_reduce"
GRID = (3, 1, 1)
BLOCK = (128, 1, 1)


def inputs(rng):
    return [rng.integers(-5000, 5000, 384, np.int32), np.full((3, 2), -9999, np.int32), np.zeros(384, np.float32)]


def expected(values, totals, quads):
    blocks = values.reshape(3, 128)
    merged = np.stack([totals[:, 0] + blocks.sum(1), blocks.max(1)], axis=1)
    return {1: merged.astype(np.int32), 2: values.reshape(-1, 4).sum(1).repeat(4).astype(np.float32)}
