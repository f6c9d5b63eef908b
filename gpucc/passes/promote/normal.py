"""Puts a kernel in the form that promotion reads.

Index arithmetic that never changes during a thread's life stands once, at the top. A load or store through a view of
an argument names the argument itself.
"""

from collections.abc import Callable, Collection, Hashable

from gpucc.dialects.common import mixed_items
from gpucc.dialects.memref.views import WINDOW, kept_dimensions
from gpucc.ir.affine import positions
from gpucc.ir.nodes import Op, Value
from gpucc.ir.types import INDEX, MemRefType, VectorType
from gpucc.passes import geometry
from gpucc.passes.builder import Builder, Values
from gpucc.passes.integer_rules import RESIZES
from gpucc.target import Target

_GEOMETRY = ("gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim")
_HARMLESS = {
    f"arith.{name}"
    for name in (
        *("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "minui", "maxsi", "maxui", "cmpi", "select"),
        *RESIZES,
    )
}
_HARMLESS_BY_CONSTANT = {
    f"arith.{name}"
    for name in ("shli", "shrui", "shrsi", "divui", "divsi", "remui", "remsi", "ceildivui", "ceildivsi", "floordivsi")
}


def size_of(b: Builder, memref: Value, dim: int) -> Value:
    size = memref.memref.shape[dim]
    return b.value("memref.dim", [memref, b.const(dim)], INDEX) if size is None else b.const(size)


def _subview(b: Builder, op: Op, indices: Values) -> Values:
    starts, _, steps = (list(map(b.like, mixed_items(op, *part))) for part in WINDOW)
    for dim, index in zip(kept_dimensions(op) or (), indices, strict=True):
        starts[dim] = b.arith("addi", starts[dim], b.arith("muli", index, steps[dim]))
    return starts


def _transpose(b: Builder, op: Op, indices: Values) -> Values:
    by_dim = dict(zip(positions(op.props["permutation"]) or (), indices, strict=True))
    return [by_dim[dim] for dim in sorted(by_dim)]


def _expand(b: Builder, op: Op, indices: Values) -> Values:
    sizes, joined = mixed_items(op, "output_shape", "static_output_shape"), []
    for group in op.props["reassociation"]:
        joined.append(b.const(0))
        for dim in group:
            joined[-1] = b.arith("addi", b.arith("muli", joined[-1], sizes[dim]), indices[dim])
    return joined


def _collapse(b: Builder, op: Op, indices: Values) -> Values:
    source = op.operands[0]
    split = [b.const(0)] * source.memref.rank
    for (first, *others), index in zip(op.props["reassociation"], indices, strict=True):
        for dim in reversed(others):
            size = size_of(b, source, dim)
            split[dim], index = b.arith("remui", index, size), b.arith("divui", index, size)
        split[first] = index
    return split


# For each kind of view, what its indices are in its source.
VIEWS: dict[str, Callable[[Builder, Op, Values], Values]] = {
    "memref.subview": _subview,
    "memref.transpose": _transpose,
    "memref.expand_shape": _expand,
    "memref.collapse_shape": _collapse,
    **dict.fromkeys(("memref.cast", "memref.memory_space_cast", "memref.assume_alignment"), lambda b, op, at: at),
}


class Normaliser(geometry.Sized):
    def __init__(self, kernel: Op, target: Target, scalarised: Collection[int]) -> None:
        """The arguments with those numbers have their vector accesses taken apart."""
        super().__init__(kernel, target)
        self._scalarised = scalarised
        self._known: dict[Hashable, Values] = {}
        self._fixed: set[Value] = set()
        self.uniform: set[Value] = set()  # those of the fixed values that all threads of a block share
        self.arguments: dict[Value, int] = {}  # for each argument and each view of one, its number

    def run(self) -> Op:
        def enter() -> Values:
            self.bind(self.function.body.args, args := self.declare(self.function.body.args))
            inputs = args[: len(self.function.props["function_type"].inputs)]
            self.arguments = {arg: number for number, arg in enumerate(inputs) if isinstance(arg.type, MemRefType)}
            self._fixed.update(inputs)
            self.uniform.update(inputs)
            return args

        return self.function.with_parts(regions=[self.body(enter)])

    def emit(self, op: Op) -> Values:
        if op.name == "gpu.global_id":
            return geometry.global_id(self, op)
        if self._is_fixed(op):
            return self._hoisted(op)
        if op.name in VIEWS and op.operands[0] in self.arguments and isinstance(op.result.type, MemRefType):
            self.arguments[op.result] = self.arguments[op.operands[0]]
        elif op.name in ("memref.load", "memref.store", "vector.load", "vector.store"):
            at = 0 if op.results else 1
            stored, memref, indices = op.operands[:at], op.operands[at], op.operands[at + 1 :]
            if op.name.startswith("vector.") and self.arguments.get(memref) in self._scalarised:
                return self._by_elements(op, stored, memref, indices)
            if op.name.startswith("memref.") and memref in self.arguments and memref.op:
                operands = [*stored, memref.op.operands[0], *VIEWS[memref.op.name](self, memref.op, indices)]
                return self.create(op.name, operands, [result.type for result in op.results])
        return super().emit(op)

    def _is_fixed(self, op: Op) -> bool:
        """Whether it gives the same wherever it stands, and can do no harm at the top."""
        last = op.operands[-1].constant if op.operands else None
        if op.name == "memref.dim":
            is_harmless = last in range(getattr(op.operands[0].type, "rank", 0))
        elif op.name in _HARMLESS_BY_CONSTANT:
            is_harmless = last is not None and last > 0
        else:
            is_harmless = op.name in _GEOMETRY or op.name in _HARMLESS
        return (
            is_harmless
            and op.result.type.is_int
            and all(value in self._fixed or value.constant is not None for value in op.operands)
        )

    def _hoisted(self, op: Op) -> Values:
        op.props = {key: value for key, value in op.props.items() if key != "overflowFlags"}  # a guard may be why
        key = op.name, *op.operands, op.result.type, str(op.props)
        if key not in self._known:
            with self.at_end_of(self.prologue):
                self._known[key] = super().emit(op)
            self._fixed.add(op.result)
            if op.name != "gpu.thread_id" and all(map(self.is_uniform, op.operands)):
                self.uniform.add(op.result)
        return self._known[key]

    def is_uniform(self, value: Value) -> bool:
        return value in self.uniform or value.constant is not None

    def _by_elements(self, op: Op, stored: Values, memref: Value, indices: Values) -> Values:
        type = (stored or op.results)[0].type
        assert isinstance(type, VectorType)
        if memref.memref.element is type:
            return self.create(op.name.replace("vector", "memref"), op.operands, [type] * len(op.results))
        places = [[*indices[:-1], self.arith("addi", indices[-1], at)] for at in range(type.shape[0])]
        if not stored:
            return [self.value("vector.from_elements", [self.load(memref, *place) for place in places], type)]
        elements = self.create("vector.to_elements", stored, [type.scalar] * len(places))
        for element, place in zip(elements, places, strict=True):
            self.store(element, memref, *place)
        return ()
