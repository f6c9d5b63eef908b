"""Implements the kinds of reduction, which `vector`, `gpu`, `memref` and `affine` each name differently."""

import math

from gpucc.dialects.reductions import arith_name
from gpucc.ir.nodes import Op, Value
from gpucc.ir.numbers import float_bits, quiet_nan
from gpucc.ir.types import FLOATS, IntegerType, Type, integer
from gpucc.rewrite.builder import Builder
from gpucc.rewrite.rewriter import Rewriter
from gpucc.support.diagnostics import error
from gpucc.support.typing import Any

_FLOAT_IDENTITIES = {"addf": -0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf}


def combine(b: Builder, kind: str, so_far: Value, value: Value, **props: Any) -> Value:
    if kind == "assign":
        return value
    if value.type.is_int or value.type.is_float:
        return b.arith(arith_name(kind, value.type), so_far, value, **props)
    return b.from_bits(combine(b, kind, b.signless(so_far), b.signless(value)), value.type)


def updated(b: Rewriter, op: Op, old: Value) -> Value:
    """Returns the value that an atomic op of the old function stores, given the value that was in memory."""
    return b.inline(op.body, [old])[0] if op.regions else combine(b, op.props["kind"], old, b.get(op.operands[0]))


def identity(b: Builder, kind: str, type: Type) -> Value:
    """Returns the identity element of a kind of reduction."""
    name = arith_name(kind, type)
    if type in FLOATS:
        return b.const(
            float_bits(str(_FLOAT_IDENTITIES[name]), type) if name in _FLOAT_IDENTITIES else quiet_nan(type), type
        )
    if isinstance(type, IntegerType) and type.sign:
        return b.from_bits(identity(b, kind, integer(type.bits)), type)
    if not type.is_int:
        raise error(b.loc, f"'{b.loc.op_name}' cannot be compiled: it needs a value of {type} to start its {kind} from")
    top = 1 << b.bits(type) - 1
    return b.const({"muli": 1, "andi": -1, "minui": -1, "minsi": top - 1, "maxsi": -top}.get(name, 0), type)
