"""Parses `loc(...)`. gpucc keeps only the first file position in it, for notes and for failed assertions.

A compiler prints a location on every op, and hardly any is ever needed. So a location is only checked while the file is
parsed, if possible by one regular expression, and it is read when its position is asked for.
"""

import re
from functools import cached_property

from gpucc.frontend.attribute_parser import AttributeParser
from gpucc.frontend.lexer import BETWEEN_TOKENS, Lexer
from gpucc.support.diagnostics import Location, Origin, Place
from gpucc.support.typing import NamedTuple

# These match the usual locations, spaced as MLIR prints them. They begin after `loc(`, and capture all but the `)`.
_ALIAS, _NAME, _NUMBER = r"#[\w$.\-]++", r'"[^"\\\n]*+"', r"\d{1,18}+"
_LEAF = rf"(?:{_ALIAS}|{_NAME}(?::{_NUMBER}:{_NUMBER}(?: to (?:{_NUMBER})?:{_NUMBER})?)?|unknown)"
_NAMED = rf"(?:{_NAME}\({_LEAF}\)|{_LEAF})"
_USUAL = rf"({_NAMED}|callsite\({_NAMED} at {_NAMED}\)|fused\[{_NAMED}(?:, {_NAMED})*+\])\)"
_find_aliases = re.compile(_ALIAS, re.ASCII).findall


class _Reference(NamedTuple):
    alias: str
    offset: int
    name: str = ""


Places = list[Origin | _Reference]


class Origins:
    def __init__(self, parser: AttributeParser) -> None:
        self._p = parser
        self._aliases: dict[str, int] = {}  # the offset of each alias's location, in the order of their definitions
        # The first offset of each text that may use an alias. Aliases are usually defined at the end of the file.
        self._unchecked: dict[str, int] = {}
        self._is_finished = False
        self._find = self._origin_at  # all locations share this one bound method

    @cached_property
    def _usual(self) -> re.Pattern[str]:
        return re.compile(rf"{_USUAL}[ \r]*+", re.ASCII)

    @cached_property
    def _usual_definition(self) -> re.Pattern[str]:
        """Matches the empty string where there is no such definition, so that a search does not skip ahead."""
        return re.compile(rf"{BETWEEN_TOKENS}({_ALIAS}) = (loc\({_USUAL})|", re.ASCII)

    def trailing(self, location: Location | None = None) -> None:
        """Consumes the `loc(...)` that may follow an op or an argument."""
        if self._p.token == "loc":
            self._record(self._p.start, self._skip(), location)

    def take_usual(self, rest: str, start: int, location: Location) -> bool:
        """Does the same without the lexer, given the text after the `loc(` at `start`, if the location is usual."""
        if usual := self._usual.fullmatch(rest):
            self._record(start, usual[1], location)
        return usual is not None

    def define(self, alias: str) -> None:
        """Consumes the location after `alias =`."""
        self._define(alias, self._p.start, self._skip())

    def define_usual(self) -> None:
        """Consumes definitions of aliases for as long as they are of usual locations."""
        p, end = self._p, self._p.previous_end
        for found in self._usual_definition.finditer(p.text, end, p.stop):
            if not (alias := found[1]):
                break
            start, end = found.span(2)
            p.defer_alias(alias, found.start(1), start)
            self._define(alias, start, found[3])
        p.seek(end)

    def finish(self) -> None:
        for text, start in self._unchecked.items():
            if text not in self._aliases:
                self._check(start, text)
        self._unchecked, self._is_finished = {}, True

    def _skip(self) -> str:
        """Consumes a location, and returns text that contains all its aliases."""
        p, start = self._p, self._p.start
        if p.text.startswith("(", p.end) and (usual := self._usual.match(p.text, p.end + 1, p.stop)):
            p.seek(usual.end(1) + 1)
            return usual[1]
        _parse(p)
        return p.text[start : p.previous_end]

    def _record(self, start: int, text: str, location: Location | None) -> None:
        if "#" in text:
            self._unchecked.setdefault(text, start)
        if location:
            location.origin_offset, location.find_origin = start, self._find

    def _define(self, alias: str, start: int, text: str) -> None:
        if "#" in text:
            self._check(start, text)
        self._aliases[alias] = start

    def _check(self, start: int, text: str) -> None:
        """Refuses a location that uses an undefined alias. A `#` in its text may also be part of a string."""
        if not all(map(self._aliases.__contains__, _find_aliases(text))):
            for place in self._places_at(start):
                if isinstance(place, _Reference) and place.alias not in self._aliases:
                    raise self._p.error(f"the location '{place.alias}' is not defined", place.offset)

    def _places_at(self, start: int) -> Places:
        return _parse(Lexer(self._p.source, start, self._p.stop, lambda warnings: None))

    def _origin_at(self, start: int) -> Origin | None:
        return _first(self._places_at(start), self._alias_origins) if self._is_finished else None

    @cached_property
    def _alias_origins(self) -> dict[str, Origin | None]:
        origins: dict[str, Origin | None] = {}
        for alias, start in self._aliases.items():
            origins[alias] = _first(self._places_at(start), origins)
        return origins


def _first(places: Places, aliases: dict[str, Origin | None]) -> Origin | None:
    for place in places:
        if origin := place if isinstance(place, Origin) else aliases[place.alias]:
            return origin._replace(name=place.name) if place.name else origin
    return None


def _parse(p: Lexer) -> Places:
    places: Places = []
    p.expect("loc", "(")
    _location(p, places)
    p.expect(")")
    return places


def _location(p: Lexer, places: Places) -> None:
    p.descend()
    if p.token[:1] == "#":
        places.append(_Reference(p.token, p.start))
        p.advance()
    elif p.at_string():
        _file_or_name(p, p.string(), places)
    elif p.accept("callsite"):
        for before in "(", "at":
            p.expect(before)
            _location(p, places)
        p.expect(")")
    elif p.accept("fused"):
        if p.token == "<":
            p.balanced()
        p.enclosed("[", lambda: _location(p, places))
    elif not p.accept("unknown"):
        raise p.expected("a location")
    p.depth -= 1


def _file_or_name(p: Lexer, name: str, places: Places) -> None:
    if p.accept("("):
        inner: Places = []
        _location(p, inner)
        places += [place._replace(name=name) for place in inner]
        p.expect(")")
    elif p.accept(":"):
        places.append(Origin(Place(name, p.integer(), p.integer() if p.accept(":") else 0)))
        if p.accept("to"):
            if p.token != ":":
                p.integer()
            p.expect(":")
            p.integer()
