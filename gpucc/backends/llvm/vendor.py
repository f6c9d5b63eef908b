"""The record in which NVVM and ROCDL describe their differences to the lowering that they share.

The ops that each writes in its own way are in its subclass of `LlvmFunction`.
"""

from collections.abc import Callable, Mapping, Sequence

from gpucc.backends.llvm.libraries import DeviceLibraries
from gpucc.backends.spelling import Functions
from gpucc.dialects.core.records import Kernel
from gpucc.ir.types import Type
from gpucc.support.typing import NamedTuple
from gpucc.target import Target


class Vendor(NamedTuple):
    triple: str
    kernel_convention: str
    # Returns a kernel's attributes, given its block size if that is fixed, and the most threads that it may have.
    launch_bounds: Callable[[Sequence[int] | None, int], str]
    functions: Functions
    reciprocals: Mapping[Type, str]  # the intrinsics for an approximate 1 / x
    libraries: DeviceLibraries
    scopes: Callable[[Target], Mapping[str, str]]  # LLVM's name for each of core's scopes, or for the next wider one
    line_tables: str  # the debug emission kind that has only line tables
    features: Callable[[Target], Sequence[str]]  # the features that LLVM needs in addition to the user's
    # The codes of inline assembly's constraints, each with the bits of its register, or 0 if they depend on the value.
    constraints: Mapping[str, int]
    comment: str  # this starts a comment in assembly
    names_registers: bool = False  # a constraint can name a register, as `{v0}` does
    process_group: Callable[[Target], str] = lambda target: ""  # only targets of one group share an LLVM process
    system_calls: Sequence[str] = ()  # the functions that the driver defines
    float_atomic_hints: str = ""  # without this metadata, an atomic float sum becomes a loop
    # The attribute of those short loops that benefit from unrolling, but that LLVM would not unroll by itself.
    unrolls: str = ""
    public_visibility: str = ""
    module_flags: Sequence[str] = ()
    # Rewrites optimised IR, as text, to keep the shapes that LLVM's code generator gets wrong away from it.
    repair: Callable[[str, Target], str] | None = None
    late_imports: Sequence[str] = ()  # the modules for the repairs and what follows, which load while LLVM optimises
    cluster_bounds: Callable[[Sequence[int], Target], str] = lambda size, target: ""  # the same, for a cluster size
    # Returns the hints on registers that a kernel's inline assembly needs, unless the input gives its own.
    assembly_hints: Callable[[Kernel, Target], dict[str, int]] = lambda kernel, target: {}
    constant_arguments: bool = True  # a host can pass a pointer into the constant address space
