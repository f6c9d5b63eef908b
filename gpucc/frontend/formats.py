"""An op's custom syntax is described once, as a format, and compiled on first use into a parser and a printer.

A format is written as the op is, spaces included:

    $name            the operands of that slot of the signature, or that property
    type($name)      the types of a slot of operands or results
    attrs            the attribute dictionary, if there is one; `attributes` puts that keyword before it
    region           a region whose blocks name their own arguments
    {{ ... }}        an optional part, which is there if its first element is

Anything else stands for itself. Where that is not enough, a syntax is a tuple of formats and `Custom` parts.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from gpucc.ir.attributes import Attribute
from gpucc.ir.nodes import Block, Op, Props, Region, types_of
from gpucc.ir.opdef import OpDef
from gpucc.ir.signature import SEGMENTS, TYPE_NAMES
from gpucc.ir.types import Type, join_types
from gpucc.support.diagnostics import CompileError, Location, error
from gpucc.support.typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from gpucc.frontend.parser import Parser
    from gpucc.frontend.printer import Printer


class Use(NamedTuple):
    """An occurrence of a value's name in the text."""

    name: str
    offset: int


class Draft:
    """An op that is still being parsed. Its uses and types are keyed by the slots of its signature."""

    __slots__ = ("attrs", "is_named", "location", "props", "regions", "spec", "successors", "types", "uses")

    def __init__(self, spec: OpDef, location: Location) -> None:
        self.spec, self.location = spec, location
        self.is_named = False  # whether the text names its results
        self.uses: dict[str, Sequence[Use]] = {}
        self.types: dict[str, Sequence[Type]] = {}
        self.props: Props = {}
        self.attrs: dict[str, Attribute] = {}
        self.regions: list[Region] = []
        self.successors: list[Block] = []

    def error(self, message: str) -> CompileError:
        return error(self.location, f"'{self.location.op_name}' {message}")


Parse: TypeAlias = "Callable[[Parser, Draft], object]"
Show: TypeAlias = "Callable[[Printer, Op], str]"


class Custom(NamedTuple):
    """One part of a syntax, with its own parser and printer. `show` must include any leading space."""

    parse: Parse
    show: Show
    covers: tuple[str, ...] = ()  # the properties that it prints, which the attribute dictionary then omits


def implied(infer: Parse) -> Custom:
    """Returns a part that is never printed. It fills in what the rest implies, or parses another version's spelling."""
    return Custom(infer, lambda out, op: "")


Syntax: TypeAlias = "str | Custom | tuple[str | Custom, ...]"


class _Element(NamedTuple):
    part: Custom
    starts: Callable[[Parser], bool] = lambda p: True
    present: Callable[[Op], bool] = lambda op: False


_WORD = re.compile(r"( ?)(\{\{|\}\}|type\(\$\w+\)|\$\w+|\w+|->|\S)")


@cache
def compiled(spec: OpDef, other: Syntax | None = None) -> Custom:
    """Returns the parser and the printer for the op's own syntax, or for `other` if that is given."""
    syntax = spec.syntax if other is None else other
    pieces = [syntax] if isinstance(syntax, str | Custom) else syntax
    parts: list[Custom] = []
    for piece in pieces:
        if isinstance(piece, Custom):
            parts.append(piece)
        else:
            words = iter(_WORD.findall(piece if piece[:1] in "([," else " " + piece))
            parts += [element.part for element in _elements(spec, words)]
    whole = _sequence(parts)
    return whole._replace(covers=(*whole.covers, SEGMENTS))


def _sequence(parts: Sequence[Custom]) -> Custom:
    parsers = [part.parse for part in parts]

    def parse(p: Parser, draft: Draft) -> None:
        for parser in parsers:
            parser(p, draft)

    def show(out: Printer, op: Op) -> str:
        return "".join([part.show(out, op) for part in parts])

    return Custom(parse, show, tuple(name for part in parts for name in part.covers))


def _elements(spec: OpDef, words: Iterator[tuple[str, str]]) -> list[_Element]:
    elements = []
    for space, word in words:
        if word == "}}":
            break
        element = _optional(_elements(spec, words)) if word == "{{" else _element(spec, word)
        elements.append(_spaced(element) if space else element)
    return elements


def _spaced(element: _Element) -> _Element:
    def show(out: Printer, op: Op) -> str:
        text = element.part.show(out, op)
        return text and " " + text

    return element._replace(part=element.part._replace(show=show))


def _optional(elements: list[_Element]) -> _Element:
    inner, starts = _sequence([element.part for element in elements]), elements[0].starts

    def parse(p: Parser, draft: Draft) -> None:
        if starts(p):
            inner.parse(p, draft)

    def present(op: Op) -> bool:
        return any(element.present(op) for element in elements)

    return _Element(Custom(parse, lambda out, op: inner.show(out, op) if present(op) else "", inner.covers))


def _element(spec: OpDef, word: str) -> _Element:
    if word.startswith("type("):
        return _types(spec, word[6:-1])
    if word[0] == "$":
        return _property(spec, word[1:]) if word[1:] in spec.props else _operands(spec, word[1:])
    if word in ("attrs", "attributes"):
        return _dictionary(keyword=word == "attributes")
    if word == "region":
        return _Element(Custom(lambda p, draft: p.region(draft), lambda out, op: out.region(op, op.regions[-1])))
    return _Element(Custom(lambda p, draft: p.expect(word), lambda out, op: word), lambda p: p.token == word)


def _operands(spec: OpDef, name: str) -> _Element:
    arity = spec.signature.slots[name].arity

    def parse(p: Parser, draft: Draft) -> None:
        draft.uses[name] = p.uses() if arity == "*" else [p.use()]

    part = Custom(parse, lambda out, op: out.values(op.group(name)))
    return _Element(part, lambda p: p.at_use(), lambda op: bool(op.group(name)))


def _types(spec: OpDef, name: str) -> _Element:
    _, arity, rule, _ = spec.signature.slots[name]

    def parse(p: Parser, draft: Draft) -> None:
        if rule in TYPE_NAMES and p.token == "<":
            draft.types[name] = [p.type_without_name(TYPE_NAMES[rule])]
        else:
            draft.types[name] = p.types() if arity == "*" else [p.type()]

    part = Custom(parse, lambda out, op: join_types(types_of(op.group(name))))
    return _Element(part, present=lambda op: bool(op.group(name)))


def _property(spec: OpDef, name: str) -> _Element:
    kind = spec.props[name]

    def parse(p: Parser, draft: Draft) -> None:
        draft.props[name] = kind.parse(p)

    part = Custom(parse, lambda out, op: kind.show(op.props[name]), (name,))
    return _Element(part, kind.starts, lambda op: name in op.props)


def _dictionary(keyword: bool) -> _Element:
    def parse(p: Parser, draft: Draft) -> None:
        if p.accept("attributes") if keyword else p.token == "{":
            draft.attrs |= p.dictionary()

    def show(out: Printer, op: Op) -> str:
        text = out.dictionary(op, compiled(op.spec).covers)
        return f"attributes {text}" if text and keyword else text

    return _Element(Custom(parse, show))
