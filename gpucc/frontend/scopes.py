"""Tracks the names of values and blocks while a file is parsed. Both may be used before they are defined."""

from gpucc.frontend.formats import Use
from gpucc.frontend.lexer import Lexer
from gpucc.ir.nodes import Block, Value
from gpucc.ir.types import Type
from gpucc.support.diagnostics import CompileError
from gpucc.support.names import did_you_mean
from gpucc.support.typing import Any


class Scopes:
    def __init__(self, lexer: Lexer) -> None:
        self._p = lexer
        self.values: dict[str, tuple[Value, int]] = {}  # the values in scope, each with the offset of its definition
        # Values that are used but not yet defined, with the offset of the first use.
        self.awaited: dict[str, tuple[Value, int]] = {}
        self.local: list[str] = []  # the names that the innermost region defines
        self._closed: dict[str, int] = {}  # the names that the function's finished regions defined
        self._stray: dict[str, tuple[Value, int]] = {}  # the names that an earlier function used but never defined
        self._blocks: dict[str, Block] = {}
        self._awaited_blocks: dict[str, int] = {}
        self._outer: list[tuple[Any, ...]] = []  # what each enclosing region's end restores
        self.late_errors: list[CompileError] = []  # as in upstream, these are reported only if everything else parses

    def resolve(self, use: Use, type: Type) -> Value:
        name, offset = use
        known = self.values.get(name) or self.awaited.get(name)
        if known is None:
            known = self.awaited[name] = Value(type), offset
        elif known[0].type is not type:
            problem = self._p.error(f"{name} is used as {type}, but it is {known[0].type}", offset)
            where = "defined" if name in self.values else "first used"
            raise problem.note(self._p.location(known[1]), f"{name} is {where} here")
        return known[0]

    def define(self, use: Use, type: Type) -> Value:
        name, offset = use
        if name in self.values:
            earlier = self._p.location(self.values[name][1])
            raise self._p.error(f"{name} is defined twice", offset).note(earlier, "the first definition is here")
        if name in self._stray and self._stray[name][0].type is not type:
            raise self._clash(use)
        self._stray.pop(name, None)
        value, used_at = self.awaited.pop(name) if name in self.awaited else (Value(type), 0)
        if value.type is not type:
            problem = self._p.error(f"{name} is defined as {type}, but was used as {value.type}", offset)
            raise problem.note(self._p.location(used_at), f"{name} is used here")
        value.name = name[1:].partition("#")[0]
        self.values[name] = value, offset
        self.local.append(name)
        return value

    def define_argument(self, use: Use, type: Type) -> Value:
        """Defines an argument that an op's syntax declares. Unlike other values, it cannot have been used earlier."""
        if use.name in self._stray:
            raise self._clash(use)
        if use.name in self.awaited:
            problem = self._p.error(f"{use.name} is used before this, its definition", use.offset)
            raise problem.note(self._p.location(self.awaited[use.name][1]), f"{use.name} is used here")
        return self.define(use, type) if use.name else Value(type)

    def block(self, label: str, offset: int) -> Block:
        if label not in self._blocks:
            self._blocks[label], self._awaited_blocks[label] = Block(), offset
        return self._blocks[label]

    def define_block(self, label: str, offset: int) -> None:
        if self._awaited_blocks.pop(label, None) is None:
            raise self._p.error(f"the block {label} is defined twice", offset)

    def enter_region(self, is_function: bool) -> None:
        self._outer.append((is_function, self.awaited, self._closed, self.local, self._blocks, self._awaited_blocks))
        self.local, self._blocks, self._awaited_blocks = [], {}, {}
        if is_function:
            self.awaited, self._closed = {}, {}

    def leave_region(self) -> None:
        is_function, *outer = self._outer.pop()
        self._check_blocks()
        if is_function:
            self._note_undefined()
            self._stray.update(self.awaited)
        values, closed = self.values, self._closed
        for name in self.local:
            closed[name] = values.pop(name)[1]
        self.awaited, self._closed, self.local, self._blocks, self._awaited_blocks = outer

    def finish(self) -> None:
        self._check_blocks()
        self._note_undefined()
        if self.late_errors:
            raise self._first_late_error()

    def _clash(self, use: Use) -> CompileError:
        """Returns upstream's error at this definition, followed by an error at the earlier use, which is the real
        mistake.
        """
        line = self._p.source.place(self._stray[use.name][1]).line
        problem = self._p.error(f"{use.name} is defined here, too late for its use in line {line}", use.offset)
        return CompileError([*problem.diagnostics, *self._first_late_error().diagnostics])

    def _first_late_error(self) -> CompileError:
        return min(self.late_errors, key=lambda problem: problem.diagnostics[0].place)

    def _check_blocks(self) -> None:
        for label, offset in self._awaited_blocks.items():
            hint = did_you_mean(label, (known for known in self._blocks if known not in self._awaited_blocks))
            raise self._p.error(f"the block {label} is not defined in this region{hint}", offset)

    def _note_undefined(self) -> None:
        if not self.awaited or len(self.late_errors) > 8:
            return
        name, (_, offset) = min(self.awaited.items(), key=lambda item: item[1][1])
        if name in self._closed:
            problem = self._p.error(f"{name} is not defined in this region, or in one around it", offset)
            problem.note(self._p.location(self._closed[name]), f"this {name} is known only inside its own region")
        else:
            hint = did_you_mean(name, (*self.values, *self._closed))
            problem = self._p.error(f"{name} is not defined{hint}", offset)
        self.late_errors.append(problem)
