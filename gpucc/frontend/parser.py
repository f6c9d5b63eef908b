"""Parses ops, blocks and regions, and resolves the names of values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpucc.diagnostics import Location, Source, counted, error
from gpucc.frontend.attribute_parser import AttributeParser
from gpucc.frontend.formats import Draft, Use, compiled
from gpucc.frontend.origins import Origins
from gpucc.frontend.properties import decode_properties
from gpucc.ir.attributes import Attribute
from gpucc.ir.nodes import Block, Op, Props, Region, Value
from gpucc.ir.opdef import OpDef
from gpucc.ir.signature import SEGMENTS, Slot
from gpucc.ir.types import Type
from gpucc.names import did_you_mean

# Gives an op's definition, or raises LookupError with the reason why there is none.
Lookup = Callable[[str], OpDef]

RESOURCES = "resources"  # the property of the outermost module that holds the file's `{-# ... #-}`, as text
_BUILTIN_OPS = ("module", "unrealized_conversion_cast")


class Argument(NamedTuple):
    """A block argument that an op's own syntax declares, such as an induction variable."""

    use: Use
    type: Type


class _Named(NamedTuple):
    value: Value
    offset: int


class _Labels:
    """The blocks of one region. A block is made when it is first named, which may be before its definition."""

    def __init__(self) -> None:
        self.blocks: dict[str, Block] = {}
        self.undefined: dict[str, int] = {}


class Parser(AttributeParser):
    def __init__(self, source: Source, start: int, stop: int, lookup: Lookup) -> None:
        super().__init__(source, start, stop)
        self._lookup = lookup
        self.origins = Origins(self)
        self._values: dict[str, _Named] = {}  # those in scope
        self._undefined: dict[str, _Named] = {}  # those used before their definition
        self._local: list[str] = []  # the names that the innermost region defines
        self._labels = _Labels()
        self._default_dialect = "builtin"

    def file(self) -> Op:
        """The file's one module, or else a new one around all its ops."""
        location, block, resources = self.location(), Block(), ""
        while self.token:
            if self.token[0] in "#!":
                self._alias()
            elif self.token == "{-#":
                end = self.text.find("#-}", self.end, self.stop)
                if end < 0:
                    raise self.error("this '{-#' is never closed")
                resources += self.text[self.start : end + 3] + "\n"
                self.seek(end + 3)
            else:
                block.ops.append(self.operation())
        self._check_values_defined()
        self._check_labels_defined()
        self.origins.resolve()
        is_module = len(block.ops) == 1 and block.ops[0].name == "builtin.module"
        module = block.ops[0] if is_module else Op(self._lookup("builtin.module"), location, regions=[[block]])
        if resources:
            module.props[RESOURCES] = resources
        return module

    def _alias(self) -> None:
        start, name = self.start, self.advance()
        self.expect("=")
        if self.token == "loc" and name[0] == "#":
            value_start = self.start
            self.origins.define(name)
            self.seek(value_start)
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
        """Any number, with commas between."""
        return self.separated(self.use) if self.token[:1] == "%" else []

    def argument(self) -> Argument:
        """Parses `%name: type`."""
        use = self.use()
        self.expect(":")
        return Argument(use, self.type())

    def _resolve(self, use: Use, type: Type) -> Value:
        named = self._values.get(use.name) or self._undefined.get(use.name)
        if named is None:
            named = self._undefined[use.name] = _Named(Value(type), use.offset)
        elif named.value.type is not type:
            problem = self.error(f"{use.name} is used as {type}, but it is {named.value.type}", use.offset)
            where = "defined" if use.name in self._values else "first used"
            raise problem.note(self.location(named.offset), f"{use.name} is {where} here")
        return named.value

    def _define(self, use: Use, type: Type) -> Value:
        name = use.name
        if name in self._values:
            earlier = self.location(self._values[name].offset)
            raise self.error(f"{name} is defined twice", use.offset).note(earlier, "the first definition is here")
        early = self._undefined.pop(name, None)
        if early and early.value.type is not type:
            problem = self.error(f"{name} is defined as {type}, but was used as {early.value.type}", use.offset)
            raise problem.note(self.location(early.offset), f"{name} is used here")
        value = early.value if early else Value(type)
        value.name = name[1:].partition("#")[0]
        self._values[name] = _Named(value, use.offset)
        self._local.append(name)
        return value

    def _check_values_defined(self, known: Sequence[str] = ()) -> None:
        for name, named in sorted(self._undefined.items(), key=lambda item: item[1].offset):
            raise self.error(f"{name} is not defined{did_you_mean(name, known or self._values)}", named.offset)

    # Blocks and regions

    def successor(self) -> Block:
        if self.token[:1] != "^" or len(self.token) == 1:
            raise self.expected("a block such as ^name")
        if self.token not in self._labels.blocks:
            self._labels.blocks[self.token] = Block()
            self._labels.undefined[self.token] = self.start
        return self._labels.blocks[self.advance()]

    def _check_labels_defined(self) -> None:
        for label, offset in self._labels.undefined.items():
            raise self.error(f"the block {label} is not defined in this region", offset)

    def region(self, draft: Draft, arguments: Sequence[Argument] = (), terminated: bool = True) -> Region:
        """Parses a region of the op being drafted. If `terminated`, adds the terminator that it may leave out."""
        spec = draft.spec
        self.descend()
        self.expect("{")
        outer = self._values, self._undefined, self._local, self._labels, self._default_dialect
        self._local, self._labels = [], _Labels()
        if spec.is_isolated:
            self._values, self._undefined = {}, {}
        self._default_dialect = "func" if spec.name == "func.func" else "builtin"

        region = []
        if arguments and self.token[:1] == "^":
            raise self.error("this block cannot have a label, since the op has named its arguments")
        if arguments or self.token[:1] not in "^}":
            region.append(self._fill(Block(self._define(*argument) for argument in arguments)))
        while self.token[:1] == "^":
            region.append(self._fill(self._block_header()))
        self.expect("}")

        self._check_labels_defined()
        if spec.is_isolated:
            self._check_values_defined(self._local)
        for name in self._local:
            del self._values[name]
        self._values, self._undefined, self._local, self._labels, self._default_dialect = outer
        self.depth -= 1
        if terminated and (spec.terminator or spec.is_symbol_table):
            region = region or [Block()]
            self._terminate(draft, region[-1])
        draft.regions.append(region)
        return region

    def _terminate(self, draft: Draft, block: Block) -> None:
        if draft.spec.terminator and not (block.ops and block.terminator.spec.is_terminator):
            spec = self._lookup(draft.spec.terminator)
            block.ops.append(Op(spec, draft.location, regions=[[Block()] for _ in range(spec.regions)]))

    def _block_header(self) -> Block:
        def argument() -> Value:
            value = self._define(*self.argument())
            self.origins.trailing()
            return value

        start, label, block = self.start, self.token, self.successor()
        if self._labels.undefined.pop(label, None) is None:
            raise self.error(f"the block {label} is defined twice", start)
        if self.token == "(":
            block.args = self.enclosed("(", argument)
        self.expect(":")
        return block

    def _fill(self, block: Block) -> Block:
        while self.token[:1] not in "^}":
            block.ops.append(self.operation())
        return block

    # Ops

    def operation(self) -> Op:
        start, names = self.start, []
        if self.token[0] == "%":
            names = self.separated(self._result_names)
            self.expect("=")
        is_generic = self.at_string()
        if not is_generic and not self.at_word():
            raise self.error(f"expected an op, but found {self.token[:40]!r}") if self.token else self.expected("an op")
        location = self.location()
        location.op_name = self.string() if is_generic else self.advance()
        draft = Draft(self._spec(location, is_generic), location)
        operands, types = self._generic(draft) if is_generic else self._custom(draft)
        props = decode_properties(draft)
        self.origins.trailing(location)
        results = self._results(names, types, start)
        return Op(draft.spec, location, operands, results, props, draft.attrs, draft.regions, draft.successors)

    def _result_names(self) -> tuple[Use, int]:
        if "#" in self.token:
            raise self.error("a definition cannot have a result number")
        use = self.use()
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
        return list(map(self._define, uses, types))

    def _spec(self, location: Location, is_generic: bool) -> OpDef:
        name = location.op_name
        if "." not in name and not is_generic:
            name = f"{'builtin' if name in _BUILTIN_OPS else self._default_dialect}.{name}"
        try:
            return self._lookup(name)
        except LookupError as reason:
            raise error(location, f"unknown op '{location.op_name}'{reason}") from None

    def _generic(self, draft: Draft) -> tuple[list[Value], Sequence[Type]]:
        uses = self.enclosed("(", self.use)
        if self.token == "[":
            draft.successors = self.enclosed("[", self.successor)
        properties: dict[str, Attribute] = {}
        if self.accept("<"):
            properties = self.dictionary()
            self.expect(">")
        if self.token == "(":
            self.enclosed("(", lambda: self.region(draft, terminated=False))
        draft.attrs = {**(self.dictionary() if self.token == "{" else {}), **properties}
        self.expect(":")
        start, type = self.start, self.function_type()
        if len(uses) != len(type.inputs):
            raise self.error(f"this type has {counted(len(type.inputs), 'input')}, for {len(uses)} operands", start)
        return list(map(self._resolve, uses, type.inputs)), type.results

    def _custom(self, draft: Draft) -> tuple[list[Value], Sequence[Type]]:
        compiled(draft.spec).parse(self, draft)
        signature = draft.spec.signature
        operands: list[Value] = []
        for slot in signature.operands:
            if uses := draft.uses.get(slot.name, ()):
                types = self._slot_types(draft, slot, len(uses))
                if len(types) != len(uses):
                    raise draft.error(f"has {counted(len(types), 'type')} for {counted(len(uses), 'value')}")
                operands += map(self._resolve, uses, types)
            elif draft.types.get(slot.name):
                raise draft.error(f"has {counted(len(draft.types[slot.name]), 'type')} for no values")
        if signature.has_segments:
            sizes: Props = {SEGMENTS: tuple([len(draft.uses.get(slot.name, ())) for slot in signature.operands])}
            draft.props |= sizes
        return operands, [type for slot in signature.results for type in self._slot_types(draft, slot, not slot.arity)]

    def _slot_types(self, draft: Draft, slot: Slot, count: int) -> Sequence[Type]:
        written = draft.types.get(slot.name)
        return draft.spec.signature.infer(slot, draft.types, count) if written is None else written


def parse(source: Source, lookup: Lookup, start: int = 0, stop: int | None = None) -> Op:
    """Parses the source, or a part of it, into a `builtin.module` that is not yet verified."""
    if "\0" in source.text[:64]:
        cause = "MLIR bytecode: convert it with mlir-opt" if source.text.startswith("ML") else "UTF-16, or no text"
        raise error(Location(Source(source.name, ""), 0), f"expected UTF-8 text, but this looks like {cause}")
    return Parser(source, start, len(source.text) if stop is None else stop, lookup).file()
