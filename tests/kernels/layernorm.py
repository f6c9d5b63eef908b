import numpy as np

KERNEL = "layernorm"
GRID = (5, 1, 1)
BLOCK = (192, 1, 1)
RTOL = 4e-3
ATOL = 4e-3


def inputs(rng):
    x = rng.normal(3, 2, (5, 192)).astype(np.float16)
    gain = rng.uniform(0.5, 1.5, 192).astype(np.float16)
    bias = rng.uniform(-1, 1, 192).astype(np.float16)
    return [x, gain, bias, np.zeros_like(x), np.float32(0.25)]


def expected(x, gain, bias, out, eps):
    x = x.astype(np.float64)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps)
    return {3: (normal * gain + bias).astype(np.float16)}
