"""Finds what a normalised kernel does with each of its memref arguments."""

from collections.abc import Sequence
from typing import NamedTuple

from gpucc.core import ATOMICS
from gpucc.ir.nodes import Op, Value
from gpucc.passes.promote.normal import VIEWS, Normaliser
from gpucc.passes.rewriter import is_memref

_QUESTIONS = ("memref.dim", "memref.rank")


class Access(NamedTuple):
    op: Op
    indices: Sequence[Value]
    loops: Sequence[Op]  # all that are round it, from the outside in
    tileable: int  # how many of those, from the first, the whole block can run alike


class Uses:
    def __init__(self, argument: Value) -> None:
        self.argument = argument
        self.accesses: list[Access] = []
        self.obstacle: Op | None = None  # the first use that is no plain load or store
        self.may_write = False

    @property
    def problem(self) -> str:
        assert self.obstacle
        name = self.obstacle.loc.op_name or self.obstacle.name
        if self.obstacle.name in ATOMICS:
            return f"'{name}' is atomic, and other blocks would not see it in workgroup memory"
        if self.obstacle.name.startswith("vector."):
            return f"'{name}' moves whole vectors"
        return f"it escapes through '{name}'"


def find_uses(kernel: Op, normal: Normaliser) -> dict[int, Uses]:
    found = {number: Uses(value) for value, number in normal.arguments.items() if not value.op}

    def note(op: Op, position: int, uses: Uses, loops: Sequence[Op], tileable: int) -> None:
        if (op.name, position) in (("memref.load", 0), ("memref.store", 1)):
            uses.accesses.append(Access(op, tuple(op.operands[position + 1 :]), tuple(loops), tileable))
            uses.may_write |= not op.results
        elif op.name not in _QUESTIONS and not (op.name in VIEWS and op.result in normal.arguments):
            uses.obstacle = uses.obstacle or op
            uses.may_write |= op.name not in ("vector.load", "vector.transfer_read")

    def visit(ops: Sequence[Op], loops: Sequence[Op], tileable: int, is_open: bool) -> None:
        for op in ops:
            for position, value in enumerate(op.operands):
                if value in normal.arguments:
                    note(op, position, found[normal.arguments[value]], loops, tileable)
            if op.regions:
                stays_open = is_open and _can_hold_barriers(op, normal)
                inner = [*loops, op] if op.name in ("scf.for", "scf.while") else loops
                for block in (block for region in op.regions for block in region):
                    visit(block.ops, inner, len(inner) if stays_open else tileable, stays_open)

    visit(kernel.body.ops, (), 0, is_open=True)
    return found


def _can_hold_barriers(op: Op, normal: Normaliser) -> bool:
    """A thread that only comes along for them gets blank values, and there is no blank memref."""
    inside = (value for region in op.regions for block in region for inner in block.ops for value in inner.results)
    if any(map(is_memref, [*op.results, *inside])):
        return False
    if op.name != "scf.for":
        return op.name == "scf.if"
    return (
        all(map(normal.is_uniform, op.operands[:2]))
        and (op.operands[2].constant or 0) > 0
        and not op.props.get("unsignedCmp")
    )
