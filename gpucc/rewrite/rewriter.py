"""The base class of most passes: one forward sweep that builds a new function through a value map.

A pass overrides `visit` to replace an old op, or `emit` to replace a new op whose operands and regions are ready. The
sweep itself folds ops, drops unreachable blocks, and merges a block into its only predecessor.

Most ops pass through most passes untouched. A pass that declares that it consumes its input may therefore `keep` or
`move` an op, which is cheaper than `copy`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from gpucc.ir.attributes import Number
from gpucc.ir.cfg import predecessors, reverse_postorder
from gpucc.ir.nodes import Block, Op, Props, Region, Value, Values, types_of, walk, with_body
from gpucc.ir.signature import SEGMENTS
from gpucc.ir.types import BaseMemRefType, FunctionType, Type
from gpucc.rewrite.builder import Builder
from gpucc.support.typing import ClassVar

FUNCTIONS = ("gpu.func", "func.func")


def is_unread_function(op: Op) -> bool:
    """Returns whether the op is another dialect's function, which a `Rewriter` can take like any other."""
    return op.spec.is_unread and bool(op.symbol) and len(op.regions) == 1 and not (op.operands or op.results)


class Rewriter(Builder):
    def __init__(self, function: Op, index_bits: int) -> None:
        super().__init__(function.loc, index_bits)
        self.function = function
        self.values: dict[Value, Value] = {}
        self._blocks: dict[Block, Block] = {}
        self._region: Region = []
        self.may_keep = True  # False while visiting ops that will be visited again

    def run(self) -> Op:
        return self.function.with_parts(regions=[self.body()])

    def body(self, enter: Callable[[], Values] | None = None) -> Region:
        """Returns the function's new region.

        If `enter` is given, it binds the old arguments and returns the new ones.
        """
        region = self.region(self.function.regions[0], enter)
        region[0].ops[:0] = self.prologue
        return region

    def region(self, old: Region, enter: Callable[[], Values] | None = None) -> Region:
        heads, joined = old, set()
        if len(old) > 1:
            before = predecessors(reverse_postorder(old))
            joined = {block for block, found in before.items() if [b.terminator.name for b in found] == ["cf.br"]}
            heads = [block for block in before if block not in joined]
        for block in heads:
            self._blocks[block] = Block() if enter and block is old[0] else Block(self.declare(block.args))
        outer = self._region, self.ops, self.loc
        region = self._region = []
        for block in heads:
            self.continue_in(self._blocks[block])
            if enter and block is old[0]:
                region[0].args += enter()
            else:
                self.bind(block.args, region[-1].args)
            self.fill(block, joined)
        self._region, self.ops, self.loc = outer
        return region

    def continue_in(self, block: Block) -> None:
        """Appends a block to the region that is being built, and puts later ops in that block."""
        self._region.append(block)
        self.ops = block.ops

    def fill(self, block: Block, joined: set[Block]) -> None:
        while joined and block.terminator.name == "cf.br" and block.terminator.successors[0] in joined:
            (following,) = block.terminator.successors
            self.bind(following.args, self.inline(block))
            block = following
        self.visit_all(block.ops)

    def inline(self, block: Block, args: Values = ()) -> Values:
        """Copies a block's ops here, except for its terminator, and returns the terminator's new operands."""
        if args:
            self.bind(block.args, args)
        location = self.loc
        self.visit_all(block.ops[:-1])
        self.loc = location
        return self.get_all(block.terminator.operands)

    def visit_all(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.loc = op.loc
            self.visit(op)

    def visit(self, op: Op) -> None:
        self.copy(op)

    def copy(self, op: Op, props: Props | None = None, operands: Values = ()) -> None:
        """Emits a copy of the op. The regions of an isolated op are not rewritten, as they cannot use our constants."""
        regions, successors = op.regions, op.successors
        if regions and not op.spec.is_isolated:
            regions = list(map(self._unread_region if op.spec.is_unread else self.region, regions))
        if successors:
            successors = [self._blocks[block] for block in successors]
        operands, results = operands or self.get_all(op.operands), self.declare(op.results)
        new = Op(op.spec, op.loc, operands, results, props or op.props, op.attrs, regions, successors)
        self.bind(op.results, self.emit(new))

    def _unread_region(self, old: Region) -> Region:
        """An unread op may be isolated from above, so each of its regions keeps its own constants."""
        outer = self.prologue, self._constants
        self.prologue, self._constants = [], {}
        region = self.region(old)
        region[0].ops[:0] = self.prologue
        self.prologue, self._constants = outer
        return region

    def keep(self, op: Op) -> None:
        """Moves the op itself into the new function, bypassing `emit`.

        Its operands and results must keep their types.
        """
        values = self.values
        if op.regions or op.successors or not self.may_keep:
            self.copy(op)
        elif op.name == "arith.constant" and isinstance(op.props["value"], Number):
            if (first := self.adopt(op)) is not op.results[0]:
                values[op.result] = first
        # Its operands are unchanged, so an earlier pass has already tried to fold it.
        elif values.keys().isdisjoint(op.operands):
            self.ops.append(op)
        else:
            op.operands = [*map(values.get, op.operands, op.operands)]
            if op.spec.fold and (folded := self.fold(op)):
                values[op.result] = folded
            else:
                self.ops.append(op)

    def move(self, op: Op) -> None:
        """Moves the op itself into the new function through `emit`, which may change or replace it."""
        if op.regions or op.successors or not self.may_keep:
            return self.copy(op)
        op.operands = self.get_all(op.operands)
        if (new := self.emit(op)) is not op.results:
            self.bind(op.results, new)
        return None

    # The value map

    def get(self, old: Value) -> Value:
        return self.values.get(old, old)

    def get_all(self, old: Values) -> Values:
        return [*map(self.values.get, old, old)]

    def declare(self, old: Values) -> Values:
        """Returns fresh values to replace the old ones."""
        if len(old) == 1:
            return [Value(old[0].type, old[0].name)]
        return [Value(value.type, value.name) for value in old] if old else []

    def bind(self, old: Values, new: Values) -> None:
        if len(old) == len(new) == 1:
            self.values[old[0]] = new[0]
        elif old or new:
            self.values.update(zip(old, new, strict=True))


class Splitter(Rewriter):
    """A rewriter that splits each value of the type KIND into several, including across control flow and calls."""

    KIND: ClassVar[type[Type] | tuple[type[Type], ...]] = BaseMemRefType

    def with_signature(self, body: Region) -> Op:
        """Returns the function with this body, and with a function type that matches the split values."""
        results = self.split_types(self.function.props["function_type"].results)
        return self.function.with_parts({"function_type": FunctionType(types_of(body[0].args), tuple(results))}, [body])

    def part_types(self, type: Type) -> Sequence[Type]:
        raise NotImplementedError

    def pack(self, old: Value) -> Values:
        """Returns the parts of an old value, which have the types that `part_types` gives."""
        raise NotImplementedError

    def unpack(self, old: Value, parts: Values) -> None:
        raise NotImplementedError

    def split_types(self, types: Iterable[Type]) -> list[Type]:
        return [part for t in types for part in (self.part_types(t) if isinstance(t, self.KIND) else [t])]

    def get_all(self, old: Values) -> Values:
        return [part for v in old for part in (self.pack(v) if isinstance(v.type, self.KIND) else [self.get(v)])]

    def declare(self, old: Values) -> Values:
        return [Value(type, value.name) for value in old for type in self.split_types([value.type])]

    def bind(self, old: Values, new: Values) -> None:
        parts = iter(new)
        for value in old:
            if isinstance(value.type, self.KIND):
                self.unpack(value, [next(parts) for _ in self.part_types(value.type)])
            else:
                self.values[value] = next(parts)

    def forward(self, op: Op) -> None:
        """Copies an op that only passes values on, or a select with a scalar condition, splitting those values."""
        if op.name == "arith.select":
            condition, pairs = self.get(op.operands[0]), zip(*map(self.pack, op.operands[1:]), strict=True)
            self.bind(op.results, [self.select(condition, *pair) for pair in pairs])
        elif SEGMENTS in op.props:
            groups = (op.group(slot.name) for slot in op.spec.signature.operands)
            self.copy(op, {**op.props, SEGMENTS: tuple(len(self.declare(group)) for group in groups)})
        else:
            self.copy(op)


def map_device_modules(module: Op, change: Callable[[Op], Op]) -> Op:
    """Applies `change` to each `gpu.module`, and leaves host code as it is."""
    if module.name == "gpu.module":
        return change(module)
    return with_body(
        module, (map_device_modules(op, change) if op.spec.is_symbol_table else op for op in module.body.ops)
    )


def map_functions(module: Op, change: Callable[[Op], Op]) -> Op:
    """Applies `change` to each function that has a body."""
    if module.spec.is_symbol_table:
        return with_body(module, [map_functions(op, change) for op in module.body.ops])
    return change(module) if module.name in FUNCTIONS and module.regions[0] else module


def map_functions_with(names: Collection[str], module: Op, change: Callable[[Op], Op]) -> Op:
    """Applies `change` only to the functions that contain an op of one of those names."""
    return map_functions(module, lambda op: change(op) if any(inner.name in names for inner in walk(op)) else op)
