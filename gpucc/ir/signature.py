"""An op's operands and results, from which the parser infers types and the verifier checks them.

    value:element(memref) memref:memref indices*:index -> token?:token

Each slot is NAME:RULE. A `*` after the name allows any number of values, and a `?` none or one. The rule is one of
FIXED, one of CLASSES, or derives the type from another slot: `=other`, or one of DERIVATIONS as in `bool(other)`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpucc.diagnostics import counted
from gpucc.ir.nodes import Op, Value, types_of
from gpucc.ir.types import (
    I1,
    I32,
    I64,
    INDEX,
    TOKEN,
    BaseMemRefType,
    IntegerType,
    MemRefType,
    Type,
    UnrankedMemRefType,
    VectorType,
    join_types,
)

SEGMENTS = "operandSegmentSizes"  # the property that sizes the operand groups, where more than one can vary

FIXED: dict[str, Type] = {"index": INDEX, "i1": I1, "i32": I32, "token": TOKEN}

CLASSES: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "any": ("of any type", lambda t: True),
    "int": ("an integer or index", lambda t: t.is_int),
    "size": ("index, i32 or i64", lambda t: t in (INDEX, I32, I64)),
    "number": ("an integer or a float", lambda t: t.is_float or isinstance(t, IntegerType)),
    "scalar": ("an integer, index or float", lambda t: t.bits > 0 or t is INDEX),
    "numbers": ("an integer or a float, or a vector of them", lambda t: t.scalar.bits > 0),
    "scalars": ("an integer, index or float, or a vector of them", lambda t: t.scalar.is_int or t.scalar.is_float),
    "bools": ("i1, or a vector of i1", lambda t: t.scalar is I1),
    "ints": ("a signless integer or index, or a vector of them", lambda t: t.scalar.is_int),
    "sized-ints": ("a signless integer, or a vector of them", lambda t: t.scalar.is_int and t.scalar is not INDEX),
    "floats": ("a float, or a vector of floats", lambda t: t.scalar.is_float),
    "vector": ("a vector", lambda t: isinstance(t, VectorType)),
    "mask": ("a vector of i1", lambda t: isinstance(t, VectorType) and t.element is I1),
    "memref": ("a ranked memref", lambda t: isinstance(t, MemRefType)),
    "strided": ("a memref with a strided layout", lambda t: isinstance(t, MemRefType) and t.strided() is not None),
    "unranked": ("an unranked memref", lambda t: isinstance(t, UnrankedMemRefType)),
    "any-memref": ("a memref", lambda t: isinstance(t, BaseMemRefType)),
}

DERIVATIONS: dict[str, Callable[[Type], Type]] = {
    "": lambda t: t,
    "element": lambda t: t.element if isinstance(t, BaseMemRefType | VectorType) else t,
    "bool": lambda t: t.with_scalar(I1),
}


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
        operands, _, results = text.partition("->")
        self.operands = [_slot(word) for word in operands.split()]
        self.results = [_slot(word) for word in results.split()]
        self.slots = {slot.name: slot for slot in self.operands + self.results}
        self.has_segments = sum(bool(slot.arity) for slot in self.operands) > 1
        self._derived_last = sorted(self.slots.values(), key=lambda slot: bool(slot.source))

    def groups(self, op: Op) -> dict[str, Sequence[Value]]:
        """The values of each slot. Raises if their number is wrong."""
        groups: dict[str, Sequence[Value]] = {}
        _split(op, "operand", self.operands, op.operands, op.props.get(SEGMENTS), groups)
        _split(op, "result", self.results, op.results, None, groups)
        return groups

    def infer(self, slot: Slot, known: dict[str, Sequence[Type]], count: int) -> Sequence[Type]:
        """The types of a slot's `count` values, where they follow from its rule and the types `known` so far."""
        if not slot.source:
            return [FIXED[slot.rule]] * count if slot.rule in FIXED else ()
        source = self.slots[slot.source]
        types = [DERIVATIONS[slot.rule](type) for type in known.get(source.name, ())]
        return types if source.arity == "*" else types * count

    def check(self, op: Op) -> None:
        found: dict[str, Sequence[Type]] = {name: types_of(values) for name, values in self.groups(op).items()}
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


def _split(
    op: Op,
    what: str,
    slots: list[Slot],
    values: Sequence[Value],
    sizes: Sequence[int] | None,
    groups: dict[str, Sequence[Value]],
) -> None:
    if sizes is None:
        varying = sum([bool(slot.arity) for slot in slots])
        fixed = len(slots) - varying
        if len(values) < fixed or (len(values) > fixed and not varying):
            raise op.error(f"needs {'at least ' * bool(varying)}{counted(fixed, what)}, but has {len(values)}")
        sizes = [(len(values) - fixed) // varying if slot.arity else 1 for slot in slots]
    if len(sizes) != len(slots) or sum(sizes) != len(values):
        raise op.error(f"has {counted(len(values), what)}, which cannot form {len(slots)} groups of {list(sizes)}")
    start = 0
    for slot, size in zip(slots, sizes, strict=True):
        if size != 1 and not (slot.arity == "*" and size >= 0) and not (slot.arity and size == 0):
            raise op.error(f"cannot have {size} values as its {slot.name}")
        groups[slot.name] = values[start : start + size]
        start += size
