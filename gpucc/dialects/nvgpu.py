"""The types of the `nvgpu` dialect that gpucc knows. The empty name lets all others pass."""

from gpucc.ir.types import COPY_TOKEN

GRAMMARS = {"!device.async.token": lambda p: COPY_TOKEN, "": None}
