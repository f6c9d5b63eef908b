"""Turns core's control flow into basic blocks with phis, for both LLVM and SPIR-V."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from gpucc.backends.spelling import Functions
from gpucc.dialects.core import failure_order, forms, unroll_times
from gpucc.ir.attributes import element_bits
from gpucc.ir.cfg import successor_operands
from gpucc.ir.nodes import Block, Op, Region, Value, types_of
from gpucc.ir.types import Type, bits_of
from gpucc.support.typing import ClassVar, Generic, TypeVar
from gpucc.target import Target

Name = TypeVar("Name")  # the type by which the output refers to a value or a block
Line = TypeVar("Line")  # the type of one instruction in the output


def _as_one_swap(body: Block) -> Sequence[Value]:
    """Returns the expected and the new value, if an atomic's body is nothing but a compare-and-swap."""
    if [op.name for op in body.ops[:-1]] != ["arith.cmpi", "arith.select"]:
        return ()
    (old,), (test, choice, end) = body.args, body.ops
    (found, expected), (condition, new, otherwise) = test.operands, choice.operands
    is_wired = (found, condition, otherwise, end.operands[0]) == (old, test.result, old, choice.result)
    is_swap = is_wired and test.props["predicate"] == "eq" and old not in (expected, new) and new is not condition
    return (expected, new) if is_swap else ()


class BasicBlock(Generic[Name, Line]):
    def __init__(self, label: Name, params: Sequence[Name], types: Sequence[Type]) -> None:
        self.label, self.params, self.types = label, params, types
        self.incoming: list[tuple[Name, Sequence[Name]]] = []  # each predecessor's label and arguments
        self.code: list[Line] = []

    def phis(self) -> list[tuple[Name, Type, list[tuple[Name, Name]]]]:
        """Returns each parameter's name and type, with the value and the label that each predecessor supplies."""
        return [
            (param, type, [(passed[position], label) for label, passed in self.incoming])
            for position, (param, type) in enumerate(zip(self.params, self.types, strict=True))
        ]


class FunctionWriter(ABC, Generic[Name, Line]):
    """Writes one function's control flow. A subclass supplies the instructions of its output format."""

    def __init__(self, function: Op, target: Target) -> None:
        self.function, self.target = function, target
        self.location = function.loc  # the location of the op that is being written
        self.names: dict[Value, Name] = {}
        self.blocks = [self.new_block()]

    @abstractmethod
    def fresh(self) -> Name: ...

    @abstractmethod
    def constant(self, type: Type, bits: int | None) -> Name:
        """Returns a constant with these bits, or an undefined value if `bits` is None."""

    @abstractmethod
    def instruction(self, op: Op) -> Sequence[Name]:
        """Writes a return or an op that is not control flow, and returns the names of its results."""

    @abstractmethod
    def write_jump(self, label: Name) -> None: ...

    @abstractmethod
    def write_branch(self, condition: Name, if_true: Name, if_false: Name) -> None: ...

    @abstractmethod
    def write_structure(self, merge: Name, continues: Name | None, unroll: int | None = None) -> None:
        """Declares where the selection or loop that starts here ends, for formats that need structured control flow.

        `unroll` is the user's hint for a loop, as in `core.UNROLL`.
        """

    @abstractmethod
    def mark_loop(self, loop: Op, latch: BasicBlock[Name, Line]) -> None:
        """Adds optimisation hints to a loop that has just been written, if the format has any."""

    @abstractmethod
    def atomic_load(self, op: Op) -> Name: ...

    @abstractmethod
    def compare_and_swap(self, op: Op, expected: Name, new: Name) -> tuple[Name, Name]:
        """Writes a compare-and-swap. Returns the value that was in memory, and whether the swap failed."""

    def before(self, op: Op) -> None:
        """Writes any code that must precede the op. It is called for every op, including terminators."""

    def add(self, line: Line) -> None:
        self.blocks[-1].code.append(line)

    def name(self, value: Value) -> Name:
        """Returns a value's name. A constant is written on first use, so unused constants never reach the output."""
        if value not in self.names:
            assert value.op
            bits = bits_of(value.type, self.target.index_bits)
            is_poison = value.op.name == "ub.poison"
            number = None if is_poison else element_bits(value.op.props["value"].value, value.type, bits)
            self.names[value] = self.constant(value.type, number)
        return self.names[value]

    def function_for(self, op: Op, functions: Functions) -> str | None:
        """Returns the function for the first of the op's forms that the target has, if a function computes it."""
        if op.spec.dialect != "math":
            return None
        type, natives = op.result.type, self.target.natives
        return next((functions.get((form, type)) for form in forms(op) if type.text in natives.get(form, ())), None)

    def all_names(self, values: Sequence[Value]) -> list[Name]:
        names = self.names
        return [names[value] if value in names else self.name(value) for value in values]

    def new_block(self, types: Sequence[Type] = ()) -> BasicBlock[Name, Line]:
        return BasicBlock(self.fresh(), [self.fresh() for _ in types], types)

    def write_body(self) -> None:
        """Writes the function's blocks. Its arguments must already have names."""
        self._region(self.function.regions[0], None)

    def _jump(self, block: BasicBlock[Name, Line], passed: Sequence[Name] = ()) -> None:
        block.incoming.append((self.blocks[-1].label, passed))
        self.write_jump(block.label)

    def _bind(self, values: Sequence[Value], names: Sequence[Name]) -> None:
        if len(values) == len(names) == 1:  # the usual case, in which `zip` would take most of the time
            self.names[values[0]] = names[0]
        elif values or names:
            self.names.update(zip(values, names, strict=True))

    def _straight(self, block: Block, args: Sequence[Name] = ()) -> list[Name]:
        """Writes a block's ops except for its terminator, and returns the names of the terminator's operands."""
        if args:
            self._bind(block.args, args)
        for op in block.ops[:-1]:
            self.location = op.loc
            self.before(op)
            if op.regions:
                self._bind(op.results, self._STRUCTURED[op.name](self, op))
            elif op.name not in ("arith.constant", "ub.poison"):
                self._bind(op.results, self.instruction(op))
        self.location = block.terminator.loc
        self.before(block.terminator)
        return self.all_names(block.terminator.operands)

    def _region(self, region: Region, after: BasicBlock[Name, Line] | None) -> None:
        """Writes a region, starting in the current block. Each yield jumps to `after`."""
        blocks = {block: self.new_block(types_of(block.args)) for block in region[1:]}
        for block in region:
            if block in blocks:
                self.blocks.append(blocks[block])
            operands, end = self._straight(block, blocks[block].params if block in blocks else ()), block.terminator
            if end.name == "cf.br":
                self._jump(blocks[end.successors[0]], operands)
            elif end.name == "cf.cond_br":  # each edge gets its own block, since both may have the same target
                edges = self.new_block(), self.new_block()
                self.write_branch(operands[0], edges[0].label, edges[1].label)
                for edge, successor, passed in zip(edges, end.successors, successor_operands(end), strict=True):
                    self.blocks.append(edge)
                    self._jump(blocks[successor], self.all_names(passed))
            elif after:
                self._jump(after, operands)
            else:
                self.instruction(end)

    def _execute_region(self, op: Op) -> Sequence[Name]:
        after = self.new_block(types_of(op.results))
        self._region(op.regions[0], after)
        self.blocks.append(after)
        return after.params

    def _if(self, op: Op) -> Sequence[Name]:
        condition, after = self.name(op.operands[0]), self.new_block(types_of(op.results))
        arms = [self.new_block() if region else after for region in op.regions]
        self.write_structure(after.label, None)
        self.write_branch(condition, arms[0].label, arms[1].label)
        for arm, region in zip(arms, op.regions, strict=True):
            if region:
                self.blocks.append(arm)
                self._region(region, after)
        self.blocks.append(after)
        return after.params

    def _loop(
        self,
        types: Sequence[Type],
        inits: Sequence[Name],
        before: Callable[[Sequence[Name]], Sequence[Name]],
        after: Callable[[Sequence[Name]], Sequence[Name]],
        unroll: int | None = None,
    ) -> Sequence[Name]:
        """Writes a loop like `scf.while`.

        `before` returns the condition, then the values for `after` or the results.
        """
        header = self.new_block(types)
        test, body, latch, done = (self.new_block() for _ in range(4))
        self._jump(header, inits)
        self.blocks.append(header)
        self.write_structure(done.label, latch.label, unroll)
        self._jump(test)
        self.blocks.append(test)
        goes_on, *passed = before(header.params)
        self.write_branch(goes_on, body.label, done.label)
        self.blocks.append(body)
        carried = after(passed)
        self._jump(latch)
        self.blocks.append(latch)
        self._jump(header, carried)
        self.blocks.append(done)
        return passed

    def _while(self, op: Op) -> Sequence[Name]:
        (before,), (after,) = op.regions
        results = self._loop(
            types_of(op.operands),
            self.all_names(op.operands),
            lambda args: self._straight(before, args),
            lambda args: self._straight(after, args),
            unroll_times(op),
        )
        self.mark_loop(op, self.blocks[-2])
        return results

    def _generic_atomic(self, op: Op) -> Sequence[Name]:
        if swap := failure_order(op) and _as_one_swap(op.body):
            return self.compare_and_swap(op, *self.all_names(swap))[:1]

        def attempt(expected: Sequence[Name]) -> Sequence[Name]:
            seen, failed = self.compare_and_swap(op, expected[0], self._straight(op.body, expected)[0])
            return failed, seen

        return self._loop(types_of(op.results), [self.atomic_load(op)], attempt, lambda seen: seen)

    _STRUCTURED: ClassVar = {
        "scf.execute_region": _execute_region,
        "scf.if": _if,
        "scf.while": _while,
        "memref.generic_atomic_rmw": _generic_atomic,
    }
