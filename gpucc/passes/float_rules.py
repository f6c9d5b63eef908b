"""Float ops in terms of simpler ones, with the results that IEEE 754 gives. A rule gives None if it cannot."""

from gpucc.ir.nodes import Op, Value
from gpucc.ir.numbers import MANTISSA_BITS, exponent_bias, infinity, quiet_nan, sign_bit
from gpucc.ir.types import BF16, F16, F32, F64, I1, I16, I32, I64, integer
from gpucc.passes.builder import Values
from gpucc.passes.integer_rules import Rule
from gpucc.passes.rewriter import Rewriter

# f32 has more than twice the digits of a 16-bit float, so for these ops rounding twice is the same as rounding once.
_SAFE_IN_F32 = {
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "remf", "negf", "cmpf", "fptosi", "fptoui")),
    *(f"arith.{name}" for name in ("minimumf", "maximumf", "minnumf", "maxnumf")),
    *(f"math.{name}" for name in ("absf", "ceil", "copysign", "floor", "roundeven", "sqrt", "trunc")),
}


def widen_halves(b: Rewriter, op: Op) -> Values | None:
    if op.name not in _SAFE_IN_F32 or op.operands[0].type not in (F16, BF16) or "roundingmode" in op.props:
        return None
    type, operands = op.result.type, [b.cast("extf", operand, F32) for operand in op.operands]
    result = b.value(op.name, operands, F32 if type.is_float else type, **op.props)
    return [b.cast("truncf", result, type)]


def _bits(b: Rewriter, value: Value) -> Value:
    return b.cast("bitcast", value, integer(value.type.bits))


def _is_nan(b: Rewriter, value: Value) -> Value:
    return b.compare("une", value, value)


def _comparison(b: Rewriter, op: Op) -> Values:
    predicate = op.props["predicate"]
    if predicate in ("true", "false"):
        return [b.const(predicate == "true", I1)]
    either_nan = b.arith("ori", *(_is_nan(b, operand) for operand in op.operands))
    return [either_nan if predicate == "uno" else b.arith("xori", either_nan, 1)]


def _extreme(b: Rewriter, op: Op) -> Values:
    """NaN wins, and -0 is below +0."""
    (x, y), is_maximum = op.operands, op.name == "arith.maximumf"
    tie = b.cast("bitcast", b.arith("andi" if is_maximum else "ori", _bits(b, x), _bits(b, y)), x.type)
    x_wins = b.arith("ori", b.compare("ogt" if is_maximum else "olt", x, y), _is_nan(b, x))
    return [b.select(b.compare("oeq", x, y), tie, b.select(x_wins, x, y))]


def _copy_sign(b: Rewriter, op: Op) -> Values:
    (magnitude, sign), type = (_bits(b, operand) for operand in op.operands), op.result.type
    bits = b.arith("ori", b.arith("andi", magnitude, sign_bit(type) - 1), b.arith("andi", sign, sign_bit(type)))
    return [b.cast("bitcast", bits, type)]


def _remainder(b: Rewriter, op: Op) -> Values:
    """C's fmod, which is exact: long division of the significands, several bits at a time."""
    type = op.result.type
    mantissa = MANTISSA_BITS[type]
    signed_x, signed_y = (_bits(b, operand) for operand in op.operands)
    x, y = (b.arith("andi", bits, sign_bit(type) - 1) for bits in (signed_x, signed_y))

    def split(bits: Value) -> Values:
        """The significand, and how many places it is above that of a subnormal number."""
        scale = b.arith("subi", b.arith("maxui", b.arith("shrui", bits, mantissa), 1), 1)
        return b.arith("subi", bits, b.arith("shli", scale, mantissa)), scale

    def divide() -> Values:
        (dividend, high), (divisor, low) = split(x), split(y)

        def step(rest: Value, places: Value) -> Values:
            now = b.arith("minui", places, type.bits - mantissa - 1)
            return b.arith("remui", b.arith("shli", rest, now), divisor), b.arith("subi", places, now)

        start = b.arith("remui", dividend, divisor), b.arith("subi", high, low)
        rest, _ = b.loop(start, lambda rest, places: b.compare("ne", places, 0), step)
        top = b.arith("shrui", _bits(b, b.cast("uitofp", rest, type)), mantissa)  # its highest bit, plus the bias
        shift = b.arith("minui", b.arith("subi", b.const(exponent_bias(type) + mantissa, x.type), top), low)
        shift = b.arith("minui", shift, mantissa)  # binds only where the remainder is 0
        bits = b.arith("addi", b.arith("shli", rest, shift), b.arith("shli", b.arith("subi", low, shift), mantissa))
        return [b.select(b.compare("ne", rest, 0), bits, 0)]

    in_range = b.arith("andi", b.compare("ult", x, infinity(type)), b.compare("ule", y, infinity(type)))
    is_defined = b.arith("andi", in_range, b.compare("ne", y, 0))
    (magnitude,) = b.if_else(b.arith("andi", is_defined, b.compare("uge", x, y)), divide, lambda: [x])
    bits = b.arith("ori", magnitude, b.arith("andi", signed_x, sign_bit(type)))
    return [b.cast("bitcast", b.select(is_defined, bits, quiet_nan(type)), type)]


# bf16 is the upper half of an f32. A wider number gets there by way of f32, to which it is first rounded to odd:
# with two digits to spare, that does not change how it then rounds to the nearest.


def _extend(b: Rewriter, op: Op) -> Values:
    bits = b.arith("shli", b.resize(_bits(b, op.operands[0]), I32), 16)
    return [b.cast("extf", b.cast("bitcast", bits, F32), op.result.type)]


def _round_to_odd(b: Rewriter, bits: Value, lost: Value) -> Value:
    """Clears the low bits that are `lost`, and sets the next one if any of them was set."""
    sticky = b.arith("addi", b.arith("andi", bits, lost), lost)
    return b.arith("andi", b.arith("ori", bits, sticky), b.arith("xori", lost, -1))


def _truncate(b: Rewriter, op: Op) -> Values | None:
    (value,) = op.operands
    if op.props.get("roundingmode", "to_nearest_even") != "to_nearest_even":
        return None
    if value.type is F64:
        lost = b.const((1 << MANTISSA_BITS[F64] - MANTISSA_BITS[F16] - 2) - 1, I64)
        single = b.cast("truncf", b.cast("bitcast", _round_to_odd(b, _bits(b, value), lost), F64), F32)
        return [b.cast("truncf", single, op.result.type)]
    bits = _bits(b, value)
    high = b.arith("shrui", bits, 16)
    rounded = b.arith("shrui", b.arith("addi", b.arith("addi", bits, 0x7FFF), b.arith("andi", high, 1)), 16)
    result = b.select(_is_nan(b, value), b.arith("ori", high, quiet_nan(BF16)), rounded)
    return [b.cast("bitcast", b.resize(result, I16), BF16)]


def _from_integer(b: Rewriter, op: Op) -> Values:
    (value,), name = op.operands, op.name.partition(".")[2]
    magnitude = b.value("math.absi", [value], value.type) if name == "sitofp" else value
    digits, lost = MANTISSA_BITS[F32] + 1, b.const(0, value.type)
    spare = digits - MANTISSA_BITS[BF16] - 3  # of an f32's digits, beyond the two that rounding needs
    for length in range(digits, value.type.bits, spare):
        is_longer = b.compare("uge", magnitude, 1 << length)
        lost = b.select(is_longer, b.const((1 << length + spare - digits) - 1, value.type), lost)
    return [b.cast("truncf", b.cast(name, _round_to_odd(b, value, lost), F32), BF16)]


RULES: dict[str, Rule] = {
    "arith.cmpf": _comparison,
    "arith.minimumf": _extreme,
    "arith.maximumf": _extreme,
    "arith.remf": _remainder,
    "math.copysign": _copy_sign,
    "arith.extf": _extend,
    "arith.truncf": _truncate,
    "arith.sitofp": _from_integer,
    "arith.uitofp": _from_integer,
}
