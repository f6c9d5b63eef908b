"""The `affine` dialect."""

from gpucc.dialects.affine import accesses, control, indices

OPS = [*indices.OPS, *accesses.OPS, *control.OPS]
