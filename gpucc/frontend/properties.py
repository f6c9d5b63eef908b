"""The kinds of an op's inherent attributes. Each converts between an attribute and a Python value, and has a syntax."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache

from gpucc.frontend.literals import parse_element
from gpucc.ir.affine import AffineMap, IntegerSet
from gpucc.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    Number,
    Opaque,
    SymbolRef,
    attribute_text,
    quoted,
    symbol_text,
    type_of,
)
from gpucc.ir.nodes import Props
from gpucc.ir.opdef import OpDef
from gpucc.ir.signature import SEGMENTS
from gpucc.ir.types import I1, I32, I64, FunctionType, MemRefType, Type
from gpucc.support.typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from gpucc.frontend.attribute_parser import AttributeParser
    from gpucc.frontend.formats import Draft
    from gpucc.frontend.parser import Parser


class Property:
    """The base kind, whose value is the attribute itself."""

    required = True
    default: object = None  # this value is equivalent to omitting the property
    inherent = True  # whether MLIR's generic form prints it in <{...}>

    def __init__(self, description: str, accepts: Callable[[Attribute], bool] = lambda attribute: True) -> None:
        self.description, self._accepts = description, accepts

    def optional(self) -> Self:
        return self._with(required=False)

    def discardable(self) -> Self:
        return self._with(inherent=False)

    def _with(self, **changes: bool) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    def decode(self, attribute: Attribute) -> Any:
        """Returns the attribute's Python value, or None if the attribute is not of this kind."""
        return attribute if self._accepts(attribute) else None

    def encode(self, value: Any) -> Attribute:
        attribute: Attribute = value
        return attribute

    def starts(self, p: AttributeParser) -> bool:
        """Returns whether the property comes next in the input. This decides whether an optional part is present."""
        return p.token == "["

    def parse(self, p: AttributeParser) -> Any:
        start = p.start
        value = self.decode(p.attribute())
        if value is None:
            raise p.error(f"expected {self.description}", start)
        return value

    def show(self, value: Any) -> str:
        return attribute_text(self.encode(value))


class String(Property):
    def __init__(self) -> None:
        super().__init__("a string", lambda attribute: isinstance(attribute, str))

    def starts(self, p: AttributeParser) -> bool:
        return p.at_string()

    def parse(self, p: AttributeParser) -> str:
        return p.string()

    def show(self, value: str) -> str:
        return quoted(value)


class SymbolName(String):
    def starts(self, p: AttributeParser) -> bool:
        return p.token[:1] == "@"

    def parse(self, p: AttributeParser) -> str:
        return p.symbol()

    def show(self, value: str) -> str:
        return symbol_text(value)


class FlatSymbol(Property):
    """A reference to a symbol of the nearest module. The value is its name."""

    def decode(self, attribute: Attribute) -> str | None:
        return attribute.path[0] if isinstance(attribute, SymbolRef) and len(attribute.path) == 1 else None

    def encode(self, value: str) -> Attribute:
        return SymbolRef((value,))


class Flag(Property):
    """A unit attribute, whose value is True. In a format, it is written as the keyword that precedes it."""

    required = False

    def decode(self, attribute: Attribute) -> bool | None:
        return True if attribute is UNIT else None

    def encode(self, value: bool) -> Attribute:
        return UNIT

    def parse(self, p: AttributeParser) -> bool:
        return True

    def show(self, value: bool) -> str:
        return ""


class Int(Property):
    def __init__(self, type: Type, default: int | None = None) -> None:
        super().__init__("true or false" if type is I1 else f"an integer of type {type}")
        self._type, self.default, self.required = type, default, default is None

    def decode(self, attribute: Attribute) -> int | None:
        return int(attribute.value) if isinstance(attribute, Number) and attribute.type is self._type else None

    def encode(self, value: int) -> Attribute:
        return Number(value, self._type)

    def parse(self, p: AttributeParser) -> Any:
        return super().parse(p) if p.token[:1] == "#" else parse_element(p, self._type)

    def show(self, value: int) -> str:
        return super().show(value) if self._type is I1 else str(value)


class Ints(Property):
    """A dense array. The value is a tuple."""

    def __init__(self, type: Type) -> None:
        super().__init__(f"an array<{type}: ...>")
        self._type = type

    def decode(self, attribute: Attribute) -> tuple[Any, ...] | None:
        return attribute.values if isinstance(attribute, DenseArray) and attribute.type is self._type else None

    def encode(self, value: tuple[int, ...]) -> Attribute:
        return DenseArray(self._type, value)

    def parse(self, p: AttributeParser) -> Any:
        return super().parse(p) if p.token[:1] == "#" else tuple(p.enclosed("[", p.integer))

    def show(self, value: tuple[int, ...]) -> str:
        return str(list(value))


class ListOf(Property):
    def __init__(self, item: Property) -> None:
        super().__init__(f"an array, each element of which is {item.description}")
        self._item = item

    def decode(self, attribute: Attribute) -> list[Any] | None:
        items = [self._item.decode(item) for item in attribute] if isinstance(attribute, list) else [None]
        return None if None in items else items

    def encode(self, value: list[Any]) -> Attribute:
        return [self._item.encode(item) for item in value]

    def show(self, value: list[Any]) -> str:
        return f"[{', '.join(map(self._item.show, value))}]"


class Enum(Property):
    """One keyword out of several.

    `form` is either the integer type that stores its position, or its attribute's text.
    """

    def __init__(self, cases: str, form: Type | str) -> None:
        self.cases, self._form = cases.split(), form
        super().__init__(f"one of {', '.join(self.cases)}")

    def decode(self, attribute: Attribute) -> Any:
        if isinstance(self._form, Type):
            position = Int(self._form).decode(attribute)
            return self.cases[position] if position is not None and 0 <= position < len(self.cases) else None
        words = self._words(attribute)
        return words[0] if len(words) == 1 else None

    def _words(self, attribute: Attribute) -> list[str]:
        """Returns the keywords in an attribute of this form, or an empty list for any other attribute."""
        prefix = re.findall(r"\w+", str(self._form))
        words = re.findall(r"\w+", attribute.text) if isinstance(attribute, Opaque) else []
        head, tail = words[: len(prefix)], words[len(prefix) :]
        return tail if head == prefix and set(tail) <= set(self.cases) else []

    def encode(self, value: Any) -> Attribute:
        if isinstance(self._form, Type):
            return Number(self.cases.index(value), self._form)
        return Opaque(self._form.format(value))

    def starts(self, p: AttributeParser) -> bool:
        return p.token in self.cases

    def parse(self, p: AttributeParser) -> Any:
        if p.token.strip('"') not in self.cases:
            raise p.expected(self.description, at_token=True)
        return p.advance().strip('"')

    def show(self, value: Any) -> str:
        return str(value)


class AngledEnum(Enum):
    """An enum that is written in angle brackets, like `<add>`."""

    def parse(self, p: AttributeParser) -> Any:
        return self.parse_angled(p) if p.token == "<" else Property.parse(self, p)

    def parse_angled(self, p: AttributeParser) -> Any:
        p.expect("<")
        case = super().parse(p)
        p.expect(">")
        return case

    def show(self, value: Any) -> str:
        return f"<{value}>"


class FlagSet(Enum):
    """A set of flags, like `<nsw, nuw>`. The value is a tuple of keywords, which is empty for `none`."""

    required = False

    def __init__(self, cases: str, form: str, separator: str = ", ") -> None:
        super().__init__(f"none {cases}", form)
        self._separator = separator

    def _flags(self, words: list[str]) -> tuple[str, ...]:
        return tuple(case for case in self.cases[1:] if case in words)

    def decode(self, attribute: Attribute) -> tuple[str, ...] | None:
        words = self._words(attribute)
        return self._flags(words) if words else None

    def encode(self, value: tuple[str, ...]) -> Attribute:
        return super().encode(self._separator.join(value) or "none")

    def parse(self, p: AttributeParser) -> Any:
        if p.token[:1] == "#":
            return Property.parse(self, p)
        p.expect("<")
        words = [Enum.parse(self, p)]
        while p.accept(self._separator.strip()):
            words.append(Enum.parse(self, p))
        p.expect(">")
        return self._flags(words)

    def show(self, value: tuple[str, ...]) -> str:
        return f"<{self._separator.join(value) or 'none'}>"


def _instance_of(description: str, kind: type) -> Property:
    return Property(description, lambda attribute: isinstance(attribute, kind))


ANY = Property("an attribute")
TYPED = Property("a number or other attribute with a type", lambda attribute: type_of(attribute) is not None)
ARRAY = _instance_of("an array", list)
DICTIONARIES = ListOf(_instance_of("a dictionary", dict)).optional()
MAP = _instance_of("an affine map", AffineMap)
DENSE = _instance_of("dense elements", DenseElements)
SET = _instance_of("an affine set", IntegerSet)
FUNCTION_TYPE = _instance_of("a function type", FunctionType)
MEMREF_TYPE = _instance_of("a ranked memref type", MemRefType)
SYMBOL_PATH = _instance_of("a symbol such as @module::@name", SymbolRef)
SYMBOL = FlatSymbol("a symbol such as @name")
STRING = String()
NAME = SymbolName()
FLAG = Flag("a unit attribute")
BOOL = Int(I1)
I32_ARRAY, I64_ARRAY = Ints(I32), Ints(I64)


@cache
def properties_of(spec: OpDef) -> Mapping[str, Property]:
    return {**spec.props, SEGMENTS: I32_ARRAY} if spec.signature.has_segments else spec.props


def decode_properties(draft: Draft, p: Parser) -> Props:
    """Moves the op's inherent attributes from its dictionary to its properties, and checks that none is missing."""
    props, attrs = draft.props, draft.attrs
    if "operand_segment_sizes" in attrs and draft.spec.signature.has_segments:
        p.outdated("'operand_segment_sizes'", f"'{SEGMENTS}'", draft.location.offset)
        sizes = attrs.pop("operand_segment_sizes")
        if isinstance(sizes, DenseElements) and sizes.type.shape == (len(draft.spec.signature.operands),):
            sizes = DenseArray(sizes.type.element, sizes.expanded())
        attrs[SEGMENTS] = sizes
    for name, kind in properties_of(draft.spec).items():
        if name in attrs:
            attribute = attrs.pop(name)
            value = kind.decode(attribute)
            if value is None and isinstance(kind, Enum) and attribute in kind.cases and not isinstance(kind, FlagSet):
                value = attribute
                p.outdated(
                    f'{name} = "{value}"', f"{name} = {attribute_text(kind.encode(value))}", draft.location.offset
                )
            if value is None:
                found = attribute_text(attribute)[:60]
                p.scopes.late_errors.append(
                    draft.error(f"needs its attribute '{name}' to be {kind.description}, but found {found}")
                )
            elif value != kind.default:
                props.setdefault(name, value)
        elif kind.required and name not in props:
            p.scopes.late_errors.append(draft.error(f"needs the attribute '{name}', which is {kind.description}"))
    return props
