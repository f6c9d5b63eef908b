"""A cursor over MLIR's tokens. It lexes on demand, because shapes and dialect attributes need their own rules."""

import re
from collections.abc import Callable

from gpucc.support import limits
from gpucc.support.diagnostics import CompileError, Location, Report, Source, diagnose, error
from gpucc.support.typing import TypeVar

T = TypeVar("T")

STRING = r'"(?:[^"\\\n]|\\.)*+"'
BETWEEN_TOKENS = r"[\s\x00]*+(?://[^\n]*+[\s\x00]*+)*+"
_TOKEN = re.compile(
    rf"""{BETWEEN_TOKENS}(
        [A-Za-z_][\w$.]*
      | %[\w$.\-]+(?:\#\d+)?
      | 0x[\da-fA-F]+ | \d+(?:\.\d*(?:[eE][-+]?\d+)?)?
      | -> | :: | \{{-\# | \#-\}}
      | [\^\#!][\w$.\-]+
      | @[A-Za-z_][\w$.]* | @?{STRING}
      | . | )""",
    re.VERBOSE | re.ASCII,
)
_NO_TOKEN = re.compile(r"[^\w()\[\]{}<>:,=+\-*?|/]", re.ASCII)  # a character that is invalid anywhere
_BRACKET = re.compile(rf"{STRING}|//[^\n]*|->|[<>()\[\]{{}}\"]")
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


class Lexer:
    def __init__(self, source: Source, start: int, stop: int, warn: Report) -> None:
        self.source, self.text, self.stop = source, source.text, stop
        self._warn, self.warnings = warn, 0
        self.token = ""  # the current token, which is not yet consumed; it is empty at the end
        self.start = self.end = self.previous_end = self._first = start
        self.depth = self.deepest = 0
        self.advance()

    def advance(self) -> str:
        """Consumes the current token and returns it."""
        taken = self.token
        match = _TOKEN.match(self.text, self.end, self.stop)
        assert match
        self.token = match[1]
        self.previous_end = self.end
        self.start, self.end = match.span(1)
        return taken

    def seek(self, offset: int) -> None:
        self.end = offset
        self.advance()

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self.token != token:
                raise self.expected(f"'{token}'", at_token=token.isidentifier())
            self.advance()

    def location(self, offset: int | None = None) -> Location:
        return Location(self.source, self.start if offset is None else offset)

    def error(self, message: str, offset: int | None = None) -> CompileError:
        return error(self.location(offset), message)

    def warn(self, message: str, offset: int) -> None:
        self.warnings += 1
        self._warn(diagnose("warning", self.location(offset), message))

    def outdated(self, old: str, new: str, offset: int) -> None:
        self.warn(f"{old} is from an earlier MLIR; today it is {new}", offset)

    def expected(self, what: str, at_token: bool = False) -> CompileError:
        """Returns the error that `what` was expected.

        If the current token begins a new line, the error is at the end of the previous line, as in upstream's parser.
        `at_token` puts it at the token regardless.
        """
        found = {"": "the end of the input", '"': "a string with no closing quote"}.get(self.token)
        if found is None and "\ud800" <= self.token <= "\udfff":
            found = "a byte that is not UTF-8"
        on_new_line = "\n" in self.text[self.previous_end : self.start] and self.previous_end > self._first
        at_token = at_token or bool(_NO_TOKEN.fullmatch(self.token))
        offset = self.previous_end if on_new_line and not (at_token and self.token) else self.start
        return self.error(f"expected {what}, but found {found or repr(self.token[:40])}", offset)

    def descend(self, levels: int = 1) -> None:
        """Enters a nested construct and enforces the nesting limit. The caller must lower `depth` afterwards."""
        self.depth += levels
        self.deepest = max(self.deepest, self.depth)
        if self.depth > limits.NESTING:
            raise self.error(f"this is nested more than {limits.NESTING} levels deep")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """Parses one or more items, separated by commas."""
        items = [item()]
        while self.token == ",":
            self.advance()
            items.append(item())
        return items

    def enclosed(self, opener: str, item: Callable[[], T]) -> list[T]:
        """Parses a bracketed list of any number of items."""
        self.expect(opener)
        items = [] if self.token == _CLOSERS[opener] else self.separated(item)
        if not self.accept(_CLOSERS[opener]):
            raise self.expected(f"',' or '{_CLOSERS[opener]}'")
        return items

    def at_word(self) -> bool:
        return self.token[:1].isidentifier() and self.token.isascii()

    def at_number(self) -> bool:
        return "0" <= self.token[:1] <= "9" or self.token == "-"

    def at_string(self) -> bool:
        return self.token[:1] == '"' and len(self.token) > 1

    def word(self, what: str = "a name", at_token: bool = False) -> str:
        if not self.at_word():
            raise self.expected(what, at_token)
        return self.advance()

    def number(self) -> str:
        """Parses a numeric literal, and returns its text with its sign."""
        sign = "-" if self.accept("-") else ""
        if not "0" <= self.token[:1] <= "9":
            raise self.expected("a number")
        if len(self.token) > limits.LITERAL_LENGTH:
            raise self.error(f"this number is longer than {limits.LITERAL_LENGTH} characters")
        return sign + self.advance()

    def integer(self) -> int:
        """Parses a signed 64-bit integer."""
        start = self.start
        literal = self.number()
        if "." in literal:
            raise self.error(f"expected an integer, but found {literal}", start)
        value = int(literal, 16 if "x" in literal else 10)
        if not -(1 << 63) <= value < 1 << 63:
            raise self.error("this integer does not fit in 64 bits", start)
        return value

    def string(self) -> str:
        if not self.at_string():
            raise self.expected("a string")
        return self._unquote(self.token)

    def symbol(self) -> str:
        if self.token[:1] != "@" or len(self.token) == 1:
            raise self.expected("a symbol such as @name")
        return self._unquote(self.token[1:]) if self.token[1] == '"' else self.advance()[1:]

    def _unquote(self, literal: str) -> str:
        def unescape(match: re.Match[bytes]) -> bytes:
            if len(match[1]) == 1 and match[1] not in _ESCAPES:
                raise self.error('unknown escape in a string: use \\n, \\t, \\", \\\\ or two hexadecimal digits')
            return _ESCAPES.get(match[1]) or bytes([int(match[1], 16)])

        text = literal[1:-1]
        if "\\" in text:
            data = re.sub(rb"\\([\da-fA-F]{2}|.)", unescape, text.encode(errors="surrogateescape"))
            text = data.decode(errors="surrogateescape")
        self.advance()
        return text

    def balanced(self) -> str:
        """Consumes and returns the raw text from the current opening bracket to the bracket that closes it."""
        start, awaited = self.start, list[str]()
        if self.token not in _CLOSERS:
            raise self.expected("'<'")
        for match in _BRACKET.finditer(self.text, start, self.stop):
            if match[0] in _CLOSERS:
                awaited.append(_CLOSERS[match[0]])
            elif match[0] == awaited[-1]:
                awaited.pop()
                if not awaited:
                    self.seek(match.end())
                    return self.text[start : match.end()]
            elif match[0] in (")", "]", "}", '"'):
                raise self.error(f"expected '{awaited[-1]}', but found '{match[0]}'", match.start())
        raise self.error(f"this '{self.token}' is never closed")
