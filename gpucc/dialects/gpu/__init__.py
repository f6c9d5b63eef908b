"""The `gpu` dialect."""

from gpucc.dialects.gpu import device, host, kernels

OPS = [*kernels.OPS, *device.OPS, *host.OPS]
