"""Defines source text, locations in it, and the errors and warnings that point at them."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from gpucc.support.typing import NamedTuple

EXCERPT_WIDTH = 160
MESSAGE_LENGTH = 1000  # messages are cut to this length, since one may quote a type of any size


PrefixMap = Sequence[tuple[str, str]]  # for --file-prefix-map: each old prefix of a path, with the new one


def mapped(path: str, prefixes: PrefixMap) -> str:
    """Returns the path with its prefix replaced. As in C compilers, the last prefix that matches counts."""
    return next((new + path.removeprefix(old) for old, new in reversed(prefixes) if path.startswith(old)), path)


class Source:
    def __init__(self, name: str, text: str, defines: Iterable[tuple[str, str]] = (), prefixes: PrefixMap = ()) -> None:
        self.name, self.text = name, text
        self.recorded_name = mapped(name, prefixes)  # the name for outputs, whereas diagnostics show `name`
        with suppress(UnicodeEncodeError):  # outputs hold the path's own bytes, however the locale has decoded them
            self.recorded_name = os.fsencode(self.recorded_name).decode(errors="surrogateescape")
        self.defines = dict(defines)  # the text of each alias's new value, by the alias's name with its `!` or `#`

    def mentions(self, word: str, start: int, stop: int | None) -> bool:
        """Returns whether the word is in that part of the text, or in the new value of an alias."""
        return self.text.find(word, start, stop) >= 0 or any(word in value for value in self.defines.values())

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def place(self, offset: int) -> "Place":
        line = bisect_right(self._line_starts, offset)
        return Place(self.name, line, offset - self._line_starts[line - 1] + 1)


class Place(NamedTuple):
    file: str
    line: int = 0  # counted from 1; 0 means the whole file
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Origin(NamedTuple):
    """The place that an op's `loc(...)` names."""

    place: Place
    name: str = ""  # the name that it gives to that place, as in `loc("name"("file":1:2))`


class Location:
    """A place in the input. An op made by a pass shares the location of the user's op that it came from."""

    __slots__ = ("find_origin", "offset", "op_name", "origin_offset", "source")

    def __init__(self, source: Source, offset: int, op_name: str = "") -> None:
        self.source = source
        self.offset = offset
        self.op_name = op_name  # the name of the op that the user wrote here
        self.origin_offset = 0  # where the op's `loc(...)` is, if it has one
        self.find_origin: Callable[[int], Origin | None] | None = None  # reads the `loc(...)` at an offset

    @property
    def origin(self) -> Origin | None:
        return self.find_origin(self.origin_offset) if self.find_origin else None

    def in_users_source(self) -> Place:
        """Returns the place that the op was generated from, or else its place in the input."""
        return origin.place if (origin := self.origin) else self.source.place(self.offset)

    def in_assertion(self) -> Place:
        """Returns the place that a failed assertion shows. It has no folder."""
        file = origin.place.file if (origin := self.origin) else self.source.recorded_name
        return self.in_users_source()._replace(file=os.path.basename(file))


class Diagnostic(NamedTuple):
    """One message. A note belongs to the error or warning that precedes it."""

    severity: str  # error, warning, remark, note or internal error
    place: Place
    message: str
    excerpt: str = ""  # the source line
    caret: int = 0  # the position in the excerpt at which to point

    def pointer(self) -> str:
        """Returns the line with the caret, which is printed under the excerpt."""
        from unicodedata import combining, east_asian_width

        cells = (0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in self.excerpt[: self.caret])
        return " " * sum(cells) + "^"

    def __str__(self) -> str:
        heading = f"{self.place}: {self.severity}: {self.message}"
        return f"{heading}\n{self.excerpt}\n{self.pointer()}" if self.excerpt else heading


Report = Callable[[Sequence[Diagnostic]], None]


def diagnose(severity: str, location: Location, message: str) -> list[Diagnostic]:
    """Returns a diagnostic, followed by a note if the op's `loc(...)` says where it was generated from."""
    text, offset, place = location.source.text, location.offset, location.source.place(location.offset)
    start, end = offset - place.column + 1, text.find("\n", offset, offset + 2 * EXCERPT_WIDTH)
    end = len(text) if end < 0 else end
    first = max(start, min(offset - EXCERPT_WIDTH // 2, end - EXCERPT_WIDTH))
    last = min(end, first + EXCERPT_WIDTH)
    before = ("..." if first > start else "") + _printable(text[first:offset])
    excerpt = before + _printable(text[offset:last]) + ("..." if last < end else "")
    if len(message) > MESSAGE_LENGTH:
        message = f"{message[: MESSAGE_LENGTH // 2]}...{message[-MESSAGE_LENGTH // 4 :]}"
    found = [Diagnostic(severity, place, _printable(message), excerpt.rstrip(), len(before))]
    if severity != "note" and (origin := location.origin):
        place = origin.place._replace(file=_printable(origin.place.file))
        found.append(Diagnostic("note", place, "the op was generated from here"))
    return found


def _printable(text: str) -> str:
    """Replaces control characters and invalid bytes, which must not reach the terminal."""
    return "".join(c if c.isprintable() else "?" for c in text.replace("\t", "    "))


class CompileError(Exception):
    """The input is invalid, or the target cannot compile it. The exit status is 1."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def note(self, location: Location, message: str) -> "CompileError":
        self.diagnostics += diagnose("note", location, message)
        return self

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class InternalError(Exception):
    """gpucc has a bug, or LLVM has died. The exit status is 70."""


class DeviceError(Exception):
    """A device is missing or has failed. The message says what went wrong, and what to do."""


def error(location: Location, message: str) -> CompileError:
    return CompileError(diagnose("error", location, message))


def file_error(name: str, message: str) -> CompileError:
    """Returns an error about a whole file, which has no line to point at."""
    return CompileError([Diagnostic("error", Place(name), message)])


def as_severity(diagnostics: Sequence[Diagnostic], severity: str) -> list[Diagnostic]:
    return [d if d.severity == "note" else d._replace(severity=severity) for d in diagnostics]


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"
