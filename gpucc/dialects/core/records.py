"""The records in which the core checker hands a lowered module to a back end."""

from collections.abc import Collection, Mapping, Sequence

from gpucc.ir.nodes import Op, Value
from gpucc.ir.spaces import Space
from gpucc.ir.types import MemRefType, Type, bytes_of
from gpucc.support.diagnostics import Location
from gpucc.support.typing import TYPE_CHECKING, NamedTuple
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.dialects.vendor.tensor_maps import Encoding

POINTER_BYTES = 8


class ParamPromises(NamedTuple):
    """What a host must make sure of one parameter. The names are those in reflection."""

    align: int | None = None
    multiple_of: int | None = None
    fixed: int | None = None  # for a float, its bits
    index32: bool | None = None


class Param(NamedTuple):
    """One parameter of a compiled kernel. `arg`, `role` and `dim` mean what they do in reflection."""

    value: Value
    arg: int
    role: str
    dim: int | None = None
    rest: Sequence[Value] = ()  # the other parts of a number that is one parameter; `value` is its first
    promises: ParamPromises = ParamPromises()
    packed_bits: int | None = None  # for the data of a packed memref, the width of its scalars
    tensor_map: "Encoding | None" = None  # for the address of a tensor map, how a host makes that map

    @property
    def parts(self) -> int:
        return 1 + len(self.rest)

    def size(self, target: Target) -> int:
        type = self.value.type
        return POINTER_BYTES if isinstance(type, MemRefType) else bytes_of(type, target.index_bits) * self.parts


class Variable(NamedTuple):
    """A `memref.global`."""

    name: str
    location: Location
    space: Space
    element: Type
    length: int
    alignment: int
    data: bytes | None  # None if the variable is uninitialised; empty if it is all zeros
    is_constant: bool
    is_public: bool

    @property
    def size(self) -> int:
        return self.length * self.element.bits // 8


class Kernel(NamedTuple):
    function: Op
    source_name: str
    params: Sequence[Param]
    block_size: tuple[int, ...] | None
    callees: Sequence[Op]  # the functions that the kernel calls, directly or not
    shared_bytes: int
    dynamic_shared: bool
    dynamic_shared_alignment: int
    dynamic_shared_padding: int  # the bytes that a host must add, so that the kernel can align the start itself
    # The parameters whose memory changes, as far as a thread can tell, only by that thread's stores through them.
    unaliased: Collection[Value]
    cluster_size: tuple[int, ...] | None  # in blocks, if the input fixes it
    private_bytes: int  # the size of one thread's buffers, counting the kernel and each callee once
    recursive_call: Op | None  # a call that makes the depth of the stack unknown
    heap_allocation: Op | None  # an allocation that takes memory from the device's heap
    matrix_unit: bool  # whether the kernel or a callee has an instruction that multiplies matrices

    @property
    def name(self) -> str:
        return self.function.symbol


class Core(NamedTuple):
    """A module that has passed the core checker, with the facts about it that every back end needs."""

    target: Target
    module: Op
    kernels: Sequence[Kernel]
    functions: Sequence[Op]  # the functions that have a body and are not kernels
    variables: Mapping[str, Variable]  # in order of falling alignment
    assembly: Sequence[Op] = ()  # the inline assembly whose text is not blank
