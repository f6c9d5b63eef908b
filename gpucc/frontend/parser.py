"""Parses ops, blocks and regions."""

from __future__ import annotations

from collections.abc import Sequence

from gpucc.frontend.attribute_parser import AttributeParser
from gpucc.frontend.formats import Draft, Syntax, Use, compiled
from gpucc.frontend.lines import Lines
from gpucc.frontend.origins import Origins
from gpucc.frontend.properties import decode_properties, properties_of
from gpucc.frontend.resources import parse_resources
from gpucc.frontend.scopes import Scopes
from gpucc.frontend.table import Table
from gpucc.ir.nodes import Block, Op, Props, Region, Value
from gpucc.ir.signature import SEGMENTS, Slot
from gpucc.ir.types import Type
from gpucc.support.diagnostics import Location, Report, Source, counted, error
from gpucc.support.typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpucc.frontend.defines import Defines

RESOURCES = "resources"  # the outermost module's property for the text of the file's `{-# ... #-}`
# The outermost module has this property if it may hold unread ops. It is the text that defines their aliases.
PASSED_OVER = "passed_over"
BUILTIN_OPS = ("module", "unrealized_conversion_cast")

_Typed = tuple[Sequence[Use], Sequence[Type], Sequence[Type]]  # an op's operands, operand types and result types


class Argument(NamedTuple):
    """A block argument that an op's own syntax declares, such as an induction variable."""

    use: Use
    type: Type


class CanPassOver(Exception):
    """The parser has met a real op that gpucc does not read, so the file needs the lenient parser."""


class Parser(AttributeParser):
    SCOPES = Scopes
    IS_LENIENT = False

    def __init__(self, source: Source, start: int, stop: int, table: Table, warn: Report) -> None:
        super().__init__(source, start, stop, table, warn)
        self.origins = Origins(self)
        self.scopes = self.SCOPES(self)
        self._lines = Lines(self, self.scopes, self.origins)
        self._block = Block()  # the block that is being filled
        self._default_dialect = "builtin"

    def file(self) -> Op:
        """Parses the whole file. Returns its single module, or else a new module around all its ops."""
        location, block, resources = self.location(), self._block, ""
        defines = None
        if self.source.defines:
            from gpucc.frontend.defines import Defines

            defines = Defines(self)
        while self.token:
            if self.token[0] in "#!":
                self._alias(defines)
            elif self.token == "{-#":
                resources += parse_resources(self, self.table, self.IS_LENIENT)
            else:
                block.ops.append(self._operation())
        if defines:
            defines.finish()
        self.scopes.finish()
        self.origins.finish()
        is_module = len(block.ops) == 1 and block.ops[0].name == "builtin.module"
        module = block.ops[0] if is_module else Op(self.table.lookup("builtin.module"), location, regions=[[block]])
        if resources:
            module.props = {**module.props, RESOURCES: resources}
        return module

    def _alias(self, defines: Defines | None) -> None:
        start, name = self.start, self.advance()
        self.expect("=")
        if defines and defines.take(name, start):
            return
        if self.token == "loc" and name[0] == "#":
            self.defer_alias(name, start, self.start)
            self.origins.define(name)
            if not defines:
                self.origins.define_usual()
        else:
            self.define_alias(name, start)

    # Values

    def at_use(self) -> bool:
        return self.token[:1] == "%"

    def use(self) -> Use:
        if self.token[:1] != "%" or len(self.token) == 1:
            raise self.expected("a value such as %name")
        start = self.start
        return Use(self.advance().removesuffix("#0"), start)

    def uses(self) -> list[Use]:
        """Parses a comma-separated list of value uses, which may be empty."""
        return self.separated(self.use) if self.token[:1] == "%" else []

    def name(self) -> Use:
        """Parses the name of a value that is being defined."""
        if "#" in self.token and self.at_use():
            raise self.error("a definition cannot have a result number")
        return self.use()

    def argument(self) -> Argument:
        """Parses `%name: type`."""
        use = self.name()
        self.expect(":")
        return Argument(use, self.type())

    def typed_use(self) -> Argument:
        """Parses `%name: type` where the value is an operand, and so may have a result number."""
        use = self.use()
        self.expect(":")
        return Argument(use, self.type())

    def insert(self, draft: Draft, name: str, operands: Sequence[Value], type: Type, props: Props) -> Use:
        """Inserts an op before the op that is being parsed, and returns a use of its result.

        This upgrades old syntax.
        """
        use = Use(f"%#{len(self.scopes.local)}.{self.start}", self.start)
        result = self.scopes.define(use, type)
        self._block.ops.append(Op(self.table.lookup(name), draft.location, operands, [result], props))
        return use

    # Blocks and regions

    def successor(self) -> Block:
        if self.token[:1] != "^" or len(self.token) == 1:
            raise self.expected("a block such as ^name")
        start = self.start
        return self.scopes.block(self.advance(), start)

    def region(self, draft: Draft, arguments: Sequence[Argument] = (), terminated: bool = True) -> Region:
        """Parses a region of the drafted op. If `terminated` is set, an omitted terminator is added."""
        spec, region = draft.spec, []
        if not draft.regions and spec.name != "scf.for":  # this reports errors in upstream's order
            self._resolve_typed(draft)
        self.descend()
        self.expect("{")
        outer = self._block, self._default_dialect
        self._default_dialect = "func" if spec.name == "func.func" else "builtin"
        self.scopes.enter_region(is_function=spec.is_isolated and spec.is_affine_scope)
        if arguments and self.token[:1] == "^":
            raise self.error("this block cannot have a label, since the op has named its arguments")
        if arguments or self.token[:1] not in "^}":
            region.append(self._fill(Block([self.scopes.define_argument(*argument) for argument in arguments])))
        while self.token[:1] == "^":
            region.append(self._fill(self._block_header()))
        if not self.accept("}"):
            raise self.expected("an op, or '}'")
        self.scopes.leave_region()
        self._block, self._default_dialect = outer
        self.depth -= 1
        if terminated and (spec.terminator or spec.is_symbol_table):
            region = region or [Block()]
            self._terminate(draft, region[-1])
        draft.regions.append(region)
        return region

    def _terminate(self, draft: Draft, block: Block) -> None:
        if draft.spec.terminator and not (block.ops and block.terminator.spec.is_terminator):
            spec, location = self.table.lookup(draft.spec.terminator), self.location(draft.location.offset)
            block.ops.append(Op(spec, location, regions=[[Block()] for _ in range(spec.regions)]))

    def _block_header(self) -> Block:
        def argument() -> Value:
            value = self.scopes.define(*self.argument())
            self.origins.trailing()
            return value

        start, label, block = self.start, self.token, self.successor()
        self.scopes.define_block(label, start)
        if self.token == "(":
            block.args = self.enclosed("(", argument)
        self.expect(":")
        return block

    def _fill(self, block: Block) -> Block:
        self._block = block
        while self.token[:1] not in "^}":
            self._lines.parse_known(block.ops, self._default_dialect)
            if self.token[:1] not in "^}":
                block.ops.append(self._operation())
        return block

    # Ops

    def _operation(self) -> Op:
        start, names, complaints = self.start, [], (self.warnings, len(self.scopes.late_errors))
        if self.token[0] == "%":
            names = self.separated(self._result_names)
            self.expect("=")
        is_generic = self.at_string()
        if not is_generic and not self.at_word():
            raise self.expected("an op")
        location = self.location()
        location.op_name = self.string() if is_generic else self.advance()
        draft, syntax = self._draft(location, is_generic)
        draft.is_named = bool(names)
        uses, operand_types, types = self._generic(draft) if is_generic else self._custom(draft, syntax)
        operands = list(map(self.scopes.resolve, uses, operand_types))
        props = decode_properties(draft, self)
        end = self.previous_end
        self.origins.trailing(location)
        results = self._results(names, types, start)
        op = Op(draft.spec, location, operands, results, props, draft.attrs, draft.regions, draft.successors)
        if not op.regions and (self.warnings, len(self.scopes.late_errors)) == complaints:
            self._lines.learn(start, end, op, uses, self._default_dialect)
        return op

    def _result_names(self) -> tuple[Use, int]:
        use = self.name()
        count = self.integer() if self.accept(":") else 1
        if count < 1:
            raise self.error("a name must stand for at least one result", use.offset)
        return use, count

    def _results(self, names: list[tuple[Use, int]], types: Sequence[Type], start: int) -> list[Value]:
        if not names:
            return [Value(type) for type in types]
        named = sum([count for _, count in names])
        if named != len(types):
            raise self.error(f"this op has {counted(len(types), 'result')}, but {named} named", start)
        uses = [Use(f"{use.name}#{i}", use.offset) if i else use for use, count in names for i in range(count)]
        return list(map(self.scopes.define, uses, types))

    def _draft(self, location: Location, is_generic: bool) -> tuple[Draft, Syntax | None]:
        """Returns a draft of the op, and its old syntax if it is written as in an earlier MLIR."""
        name = written = location.op_name
        is_constant = written.removeprefix("std.") == "constant"  # this one op once covered both numbers and functions
        if is_constant and self._names_a_function():
            name = "func.constant"
        elif "." not in name and not is_generic and not is_constant:
            name = f"{'builtin' if name in BUILTIN_OPS else self._default_dialect}.{name}"
        try:
            return Draft(self.table.lookup(name), location), None
        except LookupError as reason:
            if not (old := self.table.old_op(written)):
                if not (self.IS_LENIENT or self.table.is_misspelt(name)):
                    raise CanPassOver from None
                raise error(location, f"unknown op '{written}'{reason}") from None
        self.outdated(f"'{written}'", f"'{old.spec.name}'", location.offset)
        return Draft(old.spec, location), old.syntax

    def _names_a_function(self) -> bool:
        """Looks ahead, past any attributes, for a symbol."""
        resume = self.previous_end
        if self.token == "{":
            self.balanced()
        found = self.token[:1] == "@"
        self.seek(resume)
        return found

    def _generic(self, draft: Draft) -> _Typed:
        uses, properties = self.enclosed("(", self.use), {}
        if self.token == "[":
            draft.successors = self.enclosed("[", self.successor)
        if self.accept("<"):
            start, properties = self.start, self.dictionary()
            self.expect(">")
            known = properties if draft.spec.is_open else properties_of(draft.spec)
            for name in [name for name in properties if name not in known]:
                self.warn(f"'{draft.spec.name}' has no property '{name}' in MLIR 22, so it is ignored", start)
                del properties[name]
        if self.token == "(":
            self.enclosed("(", lambda: self.region(draft, terminated=False))
        draft.attrs = {**(self.dictionary() if self.token == "{" else {}), **properties}
        self.expect(":")
        start, type = self.start, self.function_type()
        if len(uses) != len(type.inputs):
            raise self.error(f"this type has {counted(len(type.inputs), 'input')}, for {len(uses)} operands", start)
        return uses, type.inputs, type.results

    def _custom(self, draft: Draft, syntax: Syntax | None) -> _Typed:
        if draft.spec.syntax == "generic":
            raise draft.error("has only the generic form, in which its name is quoted")
        compiled(draft.spec, syntax).parse(self, draft)
        signature, sizes = draft.spec.signature, []
        operands: list[Use] = []
        operand_types: list[Type] = []
        for slot in signature.operands:
            uses = draft.uses.get(slot.name, ())
            types = self._slot_types(draft, slot, len(uses)) if uses else draft.types.get(slot.name, ())
            if len(types) != len(uses):
                message = f"has {counted(len(types), 'type')} for {counted(len(uses), 'value')}"
                raise self.error(
                    f"'{draft.location.op_name}' {message}", uses[0].offset if uses else draft.location.offset
                )
            operands += uses
            operand_types += types
            sizes.append(len(uses))
        if signature.has_segments:
            draft.props[SEGMENTS] = tuple(sizes)
        results = [type for slot in signature.results for type in self._slot_types(draft, slot, not slot.arity)]
        return operands, operand_types, results

    def _resolve_typed(self, draft: Draft) -> None:
        for name, uses in draft.uses.items():
            types = self._slot_types(draft, draft.spec.signature.slots[name], len(uses))
            for use, type in zip(uses, types, strict=False):
                self.scopes.resolve(use, type)

    def _slot_types(self, draft: Draft, slot: Slot, count: int) -> Sequence[Type]:
        written = draft.types.get(slot.name)
        return draft.spec.signature.infer(slot, draft.types, count) if written is None else written


def parse(
    source: Source, table: Table, warn: Report, start: int = 0, stop: int | None = None, parser: type[Parser] = Parser
) -> Op:
    """Parses the source, or a part of it, into a `builtin.module` that is not yet verified."""
    if "\0" in source.text[:4] or source.text.startswith("ML\udcefR"):
        cause = "MLIR bytecode: convert it with mlir-opt" if source.text.startswith("ML") else "UTF-16, or no text"
        raise error(Location(Source(source.name, ""), 0), f"expected UTF-8 text, but this looks like {cause}")
    return parser(source, start, len(source.text) if stop is None else stop, table, warn).file()
