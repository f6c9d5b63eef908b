"""The `memref` dialect."""

from gpucc.dialects.memref import storage, views

OPS = [*storage.OPS, *views.OPS]
