"""gpucc's own math library: each `math` op in terms of arithmetic."""

from gpucc.ir.nodes import Op
from gpucc.passes.builder import Builder, Values
from gpucc.target import Target


def expand_math(b: Builder, op: Op, target: Target) -> Values | None:
    """Gives None for an op that it cannot take."""
    return [b.compare("une", op.operands[0], op.operands[0])] if op.name == "math.isnan" else None
