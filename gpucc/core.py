"""Core, as the checker hands it to a back end.

Core is the subset of MLIR that is left after the passes:

- One `gpu.module` of kernels, the functions that they call and the globals that they use, all with legal names.
- Values are scalars and flat memrefs. A flat memref is a pointer: its size means nothing, except at an alloca or a
  global, and its elements are never `i1` or `index`. With no memory space, it points to generic memory.
- Allocas are in a function's first block, before any control flow.
- Control flow is `scf.if`, `scf.while` and calls, and where the target has branches `cf.br`, `cf.cond_br` and
  `scf.execute_region`.
- On a target with no pointers there are no calls, and each access names its root: a parameter, an alloca, a global,
  dynamic shared memory, or a view of one of those at offset 0.
- Every op that computes is native to the target, on its types.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpucc.diagnostics import Location
from gpucc.ir.nodes import Op, Value
from gpucc.ir.types import MemRefType, Type, bytes_of
from gpucc.spaces import Space
from gpucc.target import Target

# The attributes in which lowered IR says what a kernel and its parameters stand for.
SOURCE_NAME = "gpucc.source_name"
PARAM = "gpucc.param"

WIDEST_ALIGNMENT = 16  # of the widest access that a GPU makes, and so of dynamic shared memory
POINTER_BYTES = 8

REINTERPRET = "builtin.unrealized_conversion_cast"  # in core, gives a flat memref another type of element

ACCESSES = ("memref.load", "memref.store", "memref.atomic_rmw", "memref.generic_atomic_rmw")
_VARIANTS = {"memref.atomic_rmw": "kind", "gpu.shuffle": "mode", "gpu.subgroup_reduce": "op"}


class Param(NamedTuple):
    """The fields are those of reflection."""

    value: Value
    arg: int
    role: str
    dim: int | None = None

    def size(self, target: Target) -> int:
        type = self.value.type
        return POINTER_BYTES if isinstance(type, MemRefType) else bytes_of(type, target.index_bits)


class Variable(NamedTuple):
    """A `memref.global`."""

    name: str
    location: Location
    space: Space
    element: Type
    length: int
    alignment: int
    data: bytes | None  # None if it is uninitialised; empty if it is all zeros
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
    callees: Sequence[Op]  # the functions that it reaches
    shared_bytes: int
    dynamic_shared: bool

    @property
    def name(self) -> str:
        return self.function.symbol


class Core(NamedTuple):
    target: Target
    module: Op
    kernels: Sequence[Kernel]
    functions: Sequence[Op]  # all but the kernels
    variables: Mapping[str, Variable]  # the most aligned first


def forms(op: Op) -> tuple[str, ...]:
    """The names under which a target may list the op among its natives, the best first.

    An op that has a kind or a mode is listed once for each, as `gpu.shuffle/xor`. `math.exp/afn` is a quick form, for
    ops whose flags allow an approximation.
    """
    if op.name in _VARIANTS:
        return (f"{op.name}/{op.props[_VARIANTS[op.name]]}",)
    return (op.name + "/afn", op.name) if allows(op, "afn") else (op.name,)


def allows(op: Op, flag: str) -> bool:
    """Whether the op has that `fastmath` flag."""
    flags = op.props.get("fastmath", ())
    return flag in flags or "fast" in flags


def accessed(op: Op) -> tuple[Value, Value]:
    """The memref and the index of one of ACCESSES."""
    memref, index = op.operands[-2:]
    return memref, index


def access_alignment(op: Op) -> int:
    alignment: int = op.props.get("alignment", accessed(op)[0].memref.element.bits // 8)
    return alignment


def writes_to(op: Op, space: Space) -> bool:
    return op.name in ACCESSES and op.name != "memref.load" and accessed(op)[0].memref.space is space


def root_key(root: Value) -> Value | str:
    """Tells buffers apart, though several ops may name the same global, or dynamic shared memory."""
    if root.op is None or root.op.name == "memref.alloca":
        return root
    name: str = root.op.props.get("name", "")
    return name


def viewed(memref: Value) -> Value:
    """The root behind an access, on a target with no pointers."""
    return memref.op.operands[0] if memref.op and memref.op.name == "memref.view" else memref
