"""The `gpu` dialect."""

from gpucc.dialects.gpu import attributes, device, host, kernels, matrices

OPS = [*kernels.OPS, *device.OPS, *host.OPS, *matrices.OPS]
GRAMMARS = attributes.GRAMMARS
ATTRIBUTE_CHECKS = attributes.ATTRIBUTE_CHECKS
