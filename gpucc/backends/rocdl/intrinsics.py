"""How AMD spells what differs between the LLVM targets."""

import math
from collections.abc import Sequence

from gpucc.backends.llvm.function import LlvmFunction, address_space
from gpucc.backends.llvm.vendor import Vendor
from gpucc.backends.rocdl.math import FUNCTIONS
from gpucc.spaces import Space

_IDS = {"gpu.thread_id": "workitem", "gpu.block_id": "workgroup"}

# Among a kernel's hidden arguments, since code object version 5: the offset of x, and the bytes of each axis.
_HIDDEN = {"gpu.grid_dim": (0, 4), "gpu.block_dim": (12, 2)}


def _read_geometry(function: LlvmFunction, op: str, axis: str, known: str) -> str:
    if op in _IDS:
        return function.define(f"call {known} i32 @llvm.amdgcn.{_IDS[op]}.id.{axis}()")
    (start, size), pointer = _HIDDEN[op], "ptr" + address_space(Space.CONSTANT, function.target)
    hidden = function.define(f"call {pointer} @llvm.amdgcn.implicitarg.ptr()")
    field = function.define(f"getelementptr inbounds i8, {pointer} {hidden}, i64 {start + size * 'xyz'.index(axis)}")
    value = function.define(f"load i{8 * size}, {pointer} {field}, align {size}, !invariant.load !{{}}")
    return value if size == 4 else function.define(f"zext i{8 * size} {value} to i32")


def _launch_bounds(block_size: Sequence[int] | None, most: int) -> str:
    uniform = '"uniform-work-group-size"="true"'
    if not block_size:
        return f'{uniform} "amdgpu-flat-work-group-size"="1,{most}"'
    threads, required = math.prod(block_size), ", ".join(f"i32 {size}" for size in block_size)
    return f'{uniform} "amdgpu-flat-work-group-size"="{threads},{threads}" !reqd_work_group_size !{{{required}}}'


VENDOR = Vendor(
    triple="amdgcn-amd-amdhsa",
    kernel_convention="amdgpu_kernel",
    launch_bounds=_launch_bounds,
    read_geometry=_read_geometry,
    functions=FUNCTIONS,
    barrier=[
        'fence syncscope("workgroup") release',
        "call void @llvm.amdgcn.s.barrier()",
        'fence syncscope("workgroup") acquire',
    ],
    block_scope="workgroup",
    device_scope="agent",
    public_visibility="protected",  # nothing can take its place, so the code needs no table of addresses
    module_flags=['i32 1, !"amdhsa_code_object_version", i32 500'],  # ROCm loads version 6 only from 6.3 on
)
