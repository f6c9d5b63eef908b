"""Attributes and their textual form. A string is a `str`, an array is a `list` and a dictionary is a `dict`."""

import enum
import re
from collections.abc import Mapping

from gpucc.ir.affine import AffineMap, IntegerSet
from gpucc.ir.numbers import float_bits, signed, unsigned
from gpucc.ir.types import I1, INDEX, ComplexType, Strided, TensorType, Type, VectorType, product
from gpucc.support.typing import NamedTuple, TypeAlias

# One element of a numeric attribute. A float is kept as its literal, so no precision is lost whatever its type.
Element = int | str


class Unit(enum.Enum):
    UNIT = "unit"


UNIT = Unit.UNIT


class Number(NamedTuple):
    value: Element
    type: Type


class DenseArray(NamedTuple):
    type: Type
    values: tuple[Element, ...]


class DenseElements(NamedTuple):
    type: TensorType | VectorType
    values: tuple[Element, ...]  # in row-major order; a splat has only one element, and a complex one is two values

    def expanded(self) -> tuple[Element, ...]:
        return self.values * (product(self.type.shape or ()) or 0) if len(self.values) == 1 else self.values


class SymbolRef(NamedTuple):
    path: tuple[str, ...]


class Opaque(NamedTuple):
    """An attribute that gpucc keeps as text, such as a dialect's attribute, a location or a resource."""

    text: str
    type: Type | None = None


Attribute: TypeAlias = (
    "Unit | Number | DenseArray | DenseElements | SymbolRef | Opaque | Type | AffineMap | IntegerSet | Strided"
    " | str | list[Attribute] | dict[str, Attribute]"
)


def wrap(value: int, type: Type) -> int:
    """Returns an integer in the form that attributes store: signed, except for `i1` and the unsigned types."""
    bits = 64 if type is INDEX else type.bits
    return unsigned(value, bits) if type is I1 or type.text.startswith("u") else signed(value, bits)


def element_bits(element: Element, type: Type, bits: int) -> int:
    return float_bits(element, type) if isinstance(element, str) else unsigned(element, bits)


def type_of(attribute: Attribute) -> Type | None:
    return attribute.type if isinstance(attribute, Number | DenseElements | Opaque) else None


def quoted(text: str) -> str:
    """Returns the text as a string literal. MLIR and LLVM have the same escapes."""
    data = text.encode(errors="surrogateescape")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data) + '"'


def name_text(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else quoted(name)


def symbol_text(*path: str) -> str:
    return "::".join("@" + name_text(name) for name in path)


def element_text(element: Element, type: Type) -> str:
    return ("true" if element else "false") if type is I1 else str(element)


def dictionary_text(entries: Mapping[str, Attribute]) -> str:
    shown = (name_text(k) if v is UNIT else f"{name_text(k)} = {attribute_text(v)}" for k, v in entries.items())
    return "{" + ", ".join(shown) + "}"


def dense_text(dense: DenseElements) -> str:
    """Returns the `dense<...>` text of the elements, without their type."""
    if isinstance(type := dense.type.element, ComplexType):
        parts = [element_text(value, type.part) for value in dense.values]
        rows = [f"({real},{imaginary})" for real, imaginary in zip(parts[::2], parts[1::2], strict=True)]
    else:
        rows = [element_text(value, type) for value in dense.values]
    if len(rows) > 1:
        for size in reversed(dense.type.shape or ()):
            assert size is not None
            rows = [f"[{', '.join(rows[start : start + size])}]" for start in range(0, len(rows), size)]
    return f"dense<{''.join(rows)}>"


def attribute_text(attribute: Attribute) -> str:
    match attribute:
        case str():
            return quoted(attribute)
        case Number(value, type):
            return element_text(value, type) if type is I1 else f"{value} : {type}"
        case list():
            return f"[{', '.join(map(attribute_text, attribute))}]"
        case dict():
            return dictionary_text(attribute)
        case DenseArray(type, values):
            return f"array<{type}{': ' if values else ''}{', '.join(element_text(v, type) for v in values)}>"
        case DenseElements():
            return f"{dense_text(attribute)} : {attribute.type}"
        case SymbolRef(path):
            return symbol_text(*path)
        case Opaque(text, opaque_type):
            return f"{text} : {opaque_type}" if opaque_type else text
        case Unit():
            return "unit"
        case _:
            return attribute.text
