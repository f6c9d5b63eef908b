"""Ops, values, blocks and regions.

- There are no use lists and no parent pointers. A pass sweeps forward and builds new ops through a value map.
- A parsed op is never changed, so one module serves every target. `gather` makes the copy that later passes may change.
- Ops share their dictionaries, so those are never changed either.
- An op's `props` are the attributes that its definition names, decoded to plain Python values, whose kinds the parser
  has checked. Its `attrs` are all others, kept as they came.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gpucc.ir.attributes import Attribute, Number
from gpucc.ir.types import MemRefType, Type
from gpucc.support.diagnostics import CompileError, Location, error
from gpucc.support.typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpucc.ir.opdef import OpDef

Props = dict[str, Any]

CONSTANTS = ("arith.constant", "index.constant", "index.bool.constant", "complex.constant")
_NOTHING: Props = {}


class Value:
    __slots__ = ("name", "op", "type")

    def __init__(self, type: Type, name: str = "") -> None:
        self.type = type
        self.name = name  # the name in the source, without the %
        self.op: Op | None = None  # the defining op, or None for a block argument

    @property
    def memref(self) -> MemRefType:
        """The value's type, which the caller knows to be a ranked memref."""
        assert isinstance(self.type, MemRefType)
        return self.type

    @property
    def constant(self) -> int | None:
        """The value as a number if it is an integer constant, and otherwise None."""
        if self.op is None or self.op.name not in CONSTANTS or not self.type.is_int:
            return None
        value = self.op.props["value"]
        number = value.value if isinstance(value, Number) else value
        return number if isinstance(number, int) else None


class Block:
    __slots__ = ("args", "ops")

    def __init__(self, args: Iterable[Value] = (), ops: Iterable[Op] = ()) -> None:
        self.args = list(args)
        self.ops = list(ops)

    @property
    def terminator(self) -> Op:
        return self.ops[-1]


Region = list[Block]


class Op:
    __slots__ = ("attrs", "loc", "name", "operands", "props", "regions", "results", "spec", "successors")

    def __init__(
        self,
        spec: OpDef,
        loc: Location,
        operands: Sequence[Value] = (),
        results: Sequence[Value] = (),
        props: Props | None = None,
        attrs: dict[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
    ) -> None:
        self.spec = spec
        self.name = spec.name
        self.loc = loc
        self.operands = operands
        self.results = results
        self.props = _NOTHING if props is None else props
        self.attrs = _NOTHING if attrs is None else attrs
        self.regions = regions
        self.successors = successors
        for result in results:
            result.op = self

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0][0]

    @property
    def symbol(self) -> str:
        """The name of the symbol that the op defines, or "" if it defines none."""
        name: str = self.props.get("sym_name", "")
        return name

    def group(self, name: str) -> Sequence[Value]:
        """Returns the operands or results in the slot of that name in the op's signature."""
        return self.spec.signature.group(self, name)

    def operand(self, name: str) -> Value:
        return self.group(name)[0]

    def with_parts(self, props: Props | None = None, regions: Sequence[Region] | None = None) -> Op:
        """Returns a copy of a function, global or module, with some properties replaced or with other regions."""
        merged = {**self.props, **(props or {})}
        return Op(self.spec, self.loc, (), (), merged, self.attrs, self.regions if regions is None else regions)

    def with_attributes(self, attrs: dict[str, Attribute], props: Props | None = None) -> Op:
        """Returns a stand-in for the op, for a rewriter to copy. Its results still belong to the op itself."""
        stand_in = Op(
            self.spec, self.loc, self.operands, (), self.props if props is None else props, attrs, self.regions
        )
        stand_in.results = self.results
        return stand_in

    def error(self, message: str) -> CompileError:
        """Returns an error that names the op as the user wrote it."""
        return error(self.loc, f"'{self.loc.op_name or self.name}' {message}")


def types_of(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


def walk(root: Op) -> list[Op]:
    """Returns the op and all the ops nested in it, in textual order."""
    found = [root]
    _add_nested(root, found)
    return found


def _add_nested(parent: Op, found: list[Op]) -> None:
    for region in parent.regions:
        for block in region:
            for op in block.ops:
                found.append(op)
                if op.regions:
                    _add_nested(op, found)


def symbol_table(module: Op) -> dict[str, Op]:
    return {op.symbol: op for op in module.body.ops if op.symbol}


Values = Sequence[Value]


def is_memref(value: Value) -> bool:
    return value.type.is_memref


def has_memrefs(op: Op) -> bool:
    for value in op.operands:
        if value.type.is_memref:
            return True
    for value in op.results:  # noqa: SIM110 - a generator takes twice as long
        if value.type.is_memref:
            return True
    return False


def with_body(module: Op, ops: Iterable[Op]) -> Op:
    """Returns the module with these ops as its body. If they are unchanged, it returns the module itself."""
    body = Block((), ops)
    return module if module.regions and body.ops == module.body.ops else module.with_parts(regions=[[body]])
