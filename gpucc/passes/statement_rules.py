"""Loops, ids and atomics in terms of the few that back ends have."""

from gpucc.core import accessed
from gpucc.ir.nodes import Op, Value
from gpucc.ir.types import INDEX
from gpucc.passes.builder import Values
from gpucc.passes.integer_rules import Rule
from gpucc.passes.rewriter import Rewriter

ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw")

_ARITH_NAMES = {"maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui"}  # other kinds have arith's


def _counted_loop(b: Rewriter, op: Op) -> Values:
    lower, upper, step, *inits = op.operands
    is_unsigned = "unsignedCmp" in op.props
    if step.constant == 0 or (not is_unsigned and (step.constant or 0) < 0):
        raise op.error(f"needs a step above zero, but has {step.constant}")

    def body(counter: Value, *_: Value) -> Values:
        yielded = b.splice(op.body)
        flags = {"overflowFlags": ("nsw",)} if counter.type is INDEX and not is_unsigned else {}
        return [b.arith("addi", counter, step, **flags), *yielded]

    def goes_on(counter: Value, *_: Value) -> Value:
        return b.compare("ult" if is_unsigned else "slt", counter, upper)

    return b.loop([lower, *inits], goes_on, body, op.body.args)[1:]


def _global_id(b: Rewriter, op: Op) -> Values:
    names = "gpu.block_id", "gpu.block_dim", "gpu.thread_id"
    block, size, thread = (b.value(name, (), INDEX, dimension=op.props["dimension"]) for name in names)
    return [b.arith("addi", b.arith("muli", block, size), thread)]


def _updated(b: Rewriter, op: Op, old: Value) -> Value:
    """What an atomic leaves in memory."""
    if op.regions:
        return b.inline(op.body, [old])[0]
    kind: str = op.props["kind"]
    return op.operands[0] if kind == "assign" else b.arith(_ARITH_NAMES.get(kind, kind), old, op.operands[0])


def _generic_atomic(b: Rewriter, op: Op) -> Values:
    body = b.block([Value(op.result.type)], lambda old: [_updated(b, op, old)], "memref.atomic_yield")
    return b.create("memref.generic_atomic_rmw", accessed(op), [op.result.type], regions=[[body]])


def private_atomic(b: Rewriter, op: Op) -> Values:
    """No other thread can see private memory, and no target has atomics on it."""
    old = b.load(*accessed(op))
    b.store(_updated(b, op, old), *accessed(op))
    return [old]


RULES: dict[str, Rule] = {"scf.for": _counted_loop, "gpu.global_id": _global_id, "memref.atomic_rmw": _generic_atomic}
