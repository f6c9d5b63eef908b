"""How NVIDIA spells what differs between the LLVM targets."""

from collections.abc import Sequence

from gpucc.backends.llvm.function import LlvmFunction
from gpucc.backends.llvm.vendor import Vendor
from gpucc.backends.nvvm.math import FUNCTIONS

_REGISTERS = {"gpu.thread_id": "tid", "gpu.block_dim": "ntid", "gpu.block_id": "ctaid", "gpu.grid_dim": "nctaid"}


def _read_geometry(function: LlvmFunction, op: str, axis: str, known: str) -> str:
    return function.define(f"call {known} i32 @llvm.nvvm.read.ptx.sreg.{_REGISTERS[op]}.{axis}()")


def _launch_bounds(block_size: Sequence[int] | None, most: int) -> str:
    """The size is built into the code, so it is required: the driver then refuses a launch with another."""
    return f'"nvvm.reqntid"="{",".join(map(str, block_size))}"' if block_size else ""


VENDOR = Vendor(
    triple="nvptx64-nvidia-cuda",
    kernel_convention="ptx_kernel",
    launch_bounds=_launch_bounds,
    read_geometry=_read_geometry,
    functions=FUNCTIONS,
    barrier=["call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"],
    block_scope="block",
    device_scope="device",
)
