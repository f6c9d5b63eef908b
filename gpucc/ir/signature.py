"""A signature describes an op's operands and results. The parser infers types from it, and the verifier checks them.

    value:element(memref) memref:memref indices*:index -> token?:token

Each slot is NAME:RULE. A `*` after the name allows any number of values, and a `?` none or one. The rule is one of
FIXED, one of CLASSES, or derives the type from another slot: `=other`, or one of DERIVATIONS as in `bool(other)`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from gpucc.ir.nodes import Op, Value, types_of
from gpucc.ir.types import (
    COPY_TOKEN,
    F32,
    I1,
    I16,
    I32,
    I64,
    INDEX,
    TOKEN,
    BaseMemRefType,
    ComplexType,
    FunctionType,
    IntegerType,
    MemRefType,
    TensorType,
    Type,
    UnrankedMemRefType,
    VectorType,
    join_types,
)
from gpucc.support.diagnostics import counted
from gpucc.support.typing import NamedTuple

SEGMENTS = "operandSegmentSizes"  # the property with the size of each operand group, if several can vary

BUFFERIZE = (
    'mlir-opt --convert-elementwise-to-linalg --one-shot-bufferize="bufferize-function-boundaries'
    ' function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops"'
)
NO_TENSORS = f"tensors are out of scope for gpucc; to turn them into memrefs, run the file through: {BUFFERIZE}"

FIXED: dict[str, Type] = {
    "index": INDEX,
    "i1": I1,
    "i16": I16,
    "i32": I32,
    "i64": I64,
    "f32": F32,
    "token": TOKEN,
    "copies": COPY_TOKEN,
}


_NVGPU_TYPES = {
    "barriers": "!nvgpu.mbarrier.group",
    "arrival": "!nvgpu.mbarrier.token",
    "tensor-map": "!nvgpu.tensormap.descriptor",
    "matrix-descriptor": "!nvgpu.warpgroup.descriptor",
    "accumulator": "!nvgpu.warpgroup.accumulator",
}
# The classes whose types all have one name, which an op's own syntax may then leave out.
TYPE_NAMES = {**_NVGPU_TYPES, "pointer": "!llvm.ptr", "shared-pointer": "!llvm.ptr"}


def _named(name: str) -> tuple[str, Callable[[Type], bool]]:
    return f"an {name}", lambda t: t.text.partition("<")[0] == name


def _is_lanes(type: Type) -> bool:
    return type.scalar.bits > 0 and (not isinstance(type, VectorType) or (len(type.shape) == 1 and not type.scalable))


CLASSES: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "any": ("of any type", lambda t: True),
    "int": ("an integer or index", lambda t: t.is_int),
    "word": ("i32 or f32", lambda t: t in (I32, F32)),
    "pointer": ("an !llvm.ptr", lambda t: t.scalar.text.startswith("!llvm.ptr")),
    "size": ("index, i32 or i64", lambda t: t in (INDEX, I32, I64)),
    "number": ("an integer or a float", lambda t: t.is_float or isinstance(t, IntegerType)),
    "scalar": ("an integer, index or float", lambda t: t.bits > 0 or t is INDEX),
    "bools": ("i1, or a vector of i1", lambda t: t.scalar is I1),
    "ints": ("a signless integer or index, or a vector of them", lambda t: t.scalar.is_int),
    "sized-ints": ("a signless integer, or a vector of them", lambda t: t.scalar.is_int and t.scalar is not INDEX),
    "any-ints": (
        "an integer or index, or a vector of them",
        lambda t: t.scalar is INDEX or isinstance(t.scalar, IntegerType),
    ),
    "floats": ("a float, or a vector of floats", lambda t: t.scalar.is_float),
    "lanes": ("an integer or a float, or a vector of them with one fixed dimension", _is_lanes),
    "complex": ("a complex number of floats", lambda t: isinstance(t, ComplexType) and t.part.is_float),
    "function": ("a function", lambda t: isinstance(t, FunctionType)),
    "array": ("a vector with a dimension", lambda t: isinstance(t, VectorType) and bool(t.shape)),
    "vector": ("a vector", lambda t: isinstance(t, VectorType)),
    "mask": ("a vector of i1", lambda t: isinstance(t, VectorType) and t.element is I1),
    "memref": ("a ranked memref", lambda t: isinstance(t, MemRefType)),
    "strided": ("a memref with a strided layout", lambda t: isinstance(t, MemRefType) and t.strided() is not None),
    "unranked": ("an unranked memref", lambda t: isinstance(t, UnrankedMemRefType)),
    "any-memref": ("a memref", lambda t: isinstance(t, BaseMemRefType)),
    "shared-pointer": ("an !llvm.ptr<3>", lambda t: t.text == "!llvm.ptr<3>"),
    **{rule: _named(name) for rule, name in _NVGPU_TYPES.items()},
}

DERIVATIONS: dict[str, Callable[[Type], Type]] = {
    "": lambda t: t,
    "element": lambda t: t.element if isinstance(t, BaseMemRefType | VectorType) else t,
    "part": lambda t: t.part if isinstance(t, ComplexType) else t,
    "bool": lambda t: t.with_scalar(I1),
}


_Layout = dict[str, tuple[bool, slice]]  # for each slot, whether it holds results, and their positions


class Slot(NamedTuple):
    name: str
    arity: str  # "", "?" or "*"
    rule: str  # a key of FIXED, CLASSES or, if there is a source, DERIVATIONS
    source: str


def _slot(text: str) -> Slot:
    head, _, rule = text.partition(":")
    name = head.rstrip("?*")
    rule, _, source = rule.rstrip(")").replace("=", "(").partition("(")
    return Slot(name, head[len(name) :], rule, source)


class Signature:
    def __init__(self, text: str) -> None:
        self.text = text
        operands, _, results = text.partition("->")
        self.operands = [_slot(word) for word in operands.split()]
        self.results = [_slot(word) for word in results.split()]
        self.slots = {slot.name: slot for slot in self.operands + self.results}
        self.has_segments = sum(bool(slot.arity) for slot in self.operands) > 1
        self._layouts: dict[Hashable, _Layout] = {}
        self._derived_last = sorted(self.slots.values(), key=lambda slot: bool(slot.source))

    def group(self, op: Op, name: str) -> Sequence[Value]:
        """Returns the values in a slot. Raises an error if the op's values cannot be divided among its slots."""
        key = len(op.operands), len(op.results), op.props.get(SEGMENTS)
        if key not in self._layouts:
            self._layouts[key] = _divide(op, "operand", self.operands, key[0], key[2]) | _divide(
                op, "result", self.results, key[1], None
            )
        is_result, where = self._layouts[key][name]
        return (op.results if is_result else op.operands)[where]

    def infer(self, slot: Slot, known: dict[str, Sequence[Type]], count: int) -> Sequence[Type]:
        """Returns the types of a slot's `count` values, if they follow from its rule and from the types that are
        `known`.
        """
        if not slot.source:
            return [FIXED[slot.rule]] * count if slot.rule in FIXED else ()
        source = self.slots[slot.source]
        types = [DERIVATIONS[slot.rule](type) for type in known.get(source.name, ())]
        return types if source.arity == "*" else types * count

    def check(self, op: Op) -> None:
        found: dict[str, Sequence[Type]] = {name: types_of(self.group(op, name)) for name in self.slots}
        if not self.slots and (op.operands or op.results):
            raise op.error("cannot have operands or results")
        for tensor in (type for types in found.values() for type in types if isinstance(type, TensorType)):
            if not (op.spec.forwards or op.spec.is_unread):
                raise op.error(f"works on {tensor}, but {NO_TENSORS}")
        for slot in self._derived_last:
            types = found[slot.name]
            if slot.source or slot.rule in FIXED:
                wanted = self.infer(slot, found, len(types))
                if list(types) != list(wanted):
                    raise op.error(f"needs its {slot.name} to be {_listed(wanted)}, but found {_listed(types)}")
            else:
                description, accepts = CLASSES[slot.rule]
                for type in types:
                    if not accepts(type):
                        raise op.error(f"needs its {slot.name} to be {description}, but found {type}")


def _listed(types: Sequence[Type]) -> str:
    return types[0].text if len(types) == 1 else f"({join_types(types)})"


def _divide(op: Op, what: str, slots: list[Slot], count: int, sizes: Sequence[int] | None) -> _Layout:
    if sizes is None:
        varying = sum([bool(slot.arity) for slot in slots])
        fixed = len(slots) - varying
        if count < fixed or (count > fixed and not varying):
            raise op.error(f"needs {'at least ' if varying else ''}{counted(fixed, what)}, but has {count}")
        sizes = [(count - fixed) // varying if slot.arity else 1 for slot in slots]
    if len(sizes) != len(slots) or sum(sizes) != count:
        raise op.error(f"has {counted(count, what)}, which cannot form {len(slots)} groups of {list(sizes)}")
    layout, start = {}, 0
    for slot, size in zip(slots, sizes, strict=True):
        if size != 1 and not (slot.arity == "*" and size >= 0) and not (slot.arity and size == 0):
            raise op.error(f"cannot have {size} values as its {slot.name}")
        layout[slot.name] = what == "result", slice(start, start + size)
        start += size
    return layout
