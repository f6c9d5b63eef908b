"""Loops and ids in terms of the few that back ends have."""

from gpucc.core import CLUSTER_IDS, COUNTED, NEVER_WRAPS, STRIDING
from gpucc.ir.attributes import UNIT
from gpucc.ir.nodes import Op, Value
from gpucc.ir.types import INDEX
from gpucc.passes.builder import Values
from gpucc.passes.geometry import global_id, in_cluster
from gpucc.passes.integer_rules import Rule
from gpucc.passes.rewriter import Rewriter


def counted_loop(b: Rewriter, op: Op) -> Values:
    lower, upper, step, *inits = op.operands
    is_unsigned = "unsignedCmp" in op.props
    if step.constant == 0 or (not is_unsigned and (step.constant or 0) < 0):
        raise op.error(f"needs a step above zero, but has {step.constant}")

    def body(counter: Value, *_: Value) -> Values:
        yielded = b.splice(op.body)
        flags = ("nsw", "nuw") if NEVER_WRAPS in op.attrs else ("nsw",) * (counter.type is INDEX and not is_unsigned)
        return [b.arith("addi", counter, step, **({"overflowFlags": flags} if flags else {})), *yielded]

    def goes_on(counter: Value, *_: Value) -> Value:
        return b.compare("ult" if is_unsigned else "slt", counter, upper)

    counter, *results = b.loop([lower, *inits], goes_on, body, op.body.args)
    if counter.op and None in (step.constant, upper.constant):
        counter.op.attrs = {COUNTED if step.constant else STRIDING: UNIT}
    return results


RULES: dict[str, Rule] = {"scf.for": counted_loop, "gpu.global_id": global_id, **dict.fromkeys(CLUSTER_IDS, in_cluster)}
