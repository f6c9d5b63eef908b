"""The `memref` dialect."""

from gpucc.dialects.memref import reshapes, storage, transfers, views

OPS = [*storage.OPS, *views.OPS, *reshapes.OPS, *transfers.OPS]
