import numpy as np

KERNEL = "shuffle"
GRID = (2, 1, 1)
BLOCK = (64, 1, 1)


def inputs(rng):
    return [rng.integers(1, 1000, 128).astype(np.float32), np.full((4, 128), -1, np.float32)]


def expected(values, out):
    groups = values.reshape(-1, 8)
    result = np.zeros((4, *groups.shape), np.float32)
    result[0] = groups.sum(1, keepdims=True)
    result[1, :, 3:] = groups[:, :-3]
    result[2, :, :-2] = groups[:, 2:]
    result[3] = groups[:, ::-1]
    return {1: result.reshape(out.shape)}
