"""Remembers how each shape of line was parsed, since most lines of a file differ only in their values' names.

A line's shape is its text without those names, with the token after it and the default dialect: all that the parser
looks at. Whatever is unusual, every error included, takes the parser's long way.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpucc.diagnostics import Location
from gpucc.frontend.formats import Use
from gpucc.frontend.lexer import NEXT_TOKEN, Lexer
from gpucc.frontend.scopes import Scopes
from gpucc.ir.nodes import Op, Value

# With no string, comment, region or block. A dictionary must close on the line.
_LINE = re.compile(r'((?:[^\n"/^{}]++|\{[^\n"/^{}%]*+\})*+)\n' + NEXT_TOKEN.pattern, NEXT_TOKEN.flags)
_split_at_names = re.compile(r"(%[\w$.\-]++(?:#[1-9]\d*)?)", re.ASCII).split


class _Template(NamedTuple):
    op: Op
    column: int  # of the op's name, apart from the result's name
    positions: Sequence[int]  # of each operand's name, among the pieces of the line


class Lines:
    def __init__(self, lexer: Lexer, scopes: Scopes) -> None:
        self._p, self._scopes = lexer, scopes
        self._templates: dict[tuple[str, ...], _Template] = {}

    def _read(self, start: int, dialect: str) -> tuple[re.Match[str], list[str], tuple[str, ...]] | None:
        line = _LINE.match(self._p.text, start, self._p.stop)
        if line is None:
            return None
        pieces, following = _split_at_names(line[1]), line[2]
        return line, pieces, (dialect, "%" if following[:1] == "%" else following, *pieces[::2])

    def parse_known(self, ops: list[Op], dialect: str) -> None:
        """Parses as many lines as are of known shapes, and use only values that are defined, with the right types."""
        p, scopes, templates = self._p, self._scopes, self._templates
        values, start, last = scopes.values, p.start, None
        while (read := self._read(start, dialect)) and (template := templates.get(read[2])):
            (line, pieces, _), (op, column, positions) = read, template
            operands = []
            for position, model in zip(positions, op.operands, strict=True):
                known = values.get(pieces[position])
                if known is None or known[0].type is not model.type:
                    break
                operands.append(known[0])
            else:
                results = []
                if op.results:
                    name = pieces[1]
                    if name in values or name in scopes.awaited or "#" in name:
                        break
                    results.append(result := Value(op.results[0].type, name[1:]))
                    values[name] = result, start
                    scopes.local.append(name)
                    column += len(name)
                location = Location(p.source, start + column, op.loc.op_name)
                ops.append(Op(op.spec, location, operands, results, op.props, op.attrs))
                start, last = line.start(2), line
                continue
            break
        if last:
            p.seek(last.start() + len(last[1].rstrip()))

    def learn(self, start: int, op: Op, uses: Sequence[Use], dialect: str) -> None:
        """Takes an op that has just been parsed from `start`, and the uses that are its operands."""
        if op.regions or len(op.results) > 1 or "map" in op.props:  # a map depends on which names are the same
            return
        if not (read := self._read(start, dialect)):
            return
        line, pieces, shape = read
        offsets, offset = {}, start
        for position, piece in enumerate(pieces):
            offsets[offset] = position
            offset += len(piece)
        is_named = not pieces[0]
        is_whole = start + len(line[1].rstrip()) == self._p.previous_end and "loc" not in line[1].replace("alloc", "")
        if is_whole and is_named == bool(op.results) and len(pieces) // 2 == len(uses) + is_named:
            column = op.loc.offset - start - (len(pieces[1]) if is_named else 0)
            self._templates[shape] = _Template(op, column, [offsets[use.offset] for use in uses])
