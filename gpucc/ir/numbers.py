"""Helpers for two's-complement integers, and for the bits of the floats that kernels can use."""

from __future__ import annotations

import math
import struct
from functools import lru_cache

from gpucc.ir.types import BF16, F16, F32, F64, INDEX, Type
from gpucc.support.diagnostics import counted
from gpucc.support.typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpucc.ir.float_formats import Format

MANTISSA_BITS: dict[Type, int] = {F16: 10, BF16: 7, F32: 23, F64: 52}
_STRUCT_CODES: dict[Type, str] = {F16: "<e", F32: "<f", F64: "<d"}


def unsigned(value: int, bits: int) -> int:
    return value & ((1 << bits) - 1)


def signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (1 << bits) if bits and value >> (bits - 1) else value


def fits(value: int, bits: int) -> bool:
    """Returns whether the value fits in that many bits, as either a signed or an unsigned number."""
    return value.bit_length() <= bits if value >= 0 else (~value).bit_length() < bits


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def sign_bit(type: Type) -> int:
    return 1 << (type.bits - 1)


def infinity(type: Type) -> int:
    return sign_bit(type) - (1 << MANTISSA_BITS[type])


def exponent_bias(type: Type) -> int:
    return infinity(type) >> MANTISSA_BITS[type] + 1


def quiet_nan(type: Type) -> int:
    if type not in MANTISSA_BITS:
        return _small_format(type).nan
    return infinity(type) | 1 << MANTISSA_BITS[type] - 1


def _small_format(type: Type) -> Format:
    from gpucc.ir.float_formats import FORMATS

    return FORMATS[type]


def rounded_magnitude(value: float, mantissa: int, bias: int) -> int:
    """Returns the exponent and mantissa fields of the value, rounded to nearest even, with an unbounded exponent."""
    if value == 0 or math.isinf(value):
        return 1 << 64 if value else 0
    lowest = 1 - bias  # the exponent of the smallest normal number
    exponent = max(math.frexp(value)[1] - 1, lowest)
    significand = round(math.ldexp(abs(value), mantissa - exponent))  # a carry moves into the exponent field
    return ((exponent - lowest) << mantissa) + significand


@lru_cache(256)  # every pass asks for the same constants
def float_bits(literal: str, type: Type) -> int:
    """Returns the bits of an MLIR float literal, which is hexadecimal bits or a decimal that is rounded via f64."""
    if literal.startswith("0x"):
        return unsigned(int(literal, 16), type.bits)
    value = float(literal)
    if type not in MANTISSA_BITS:
        return _small_format(type).encode(value)
    sign = sign_bit(type) if math.copysign(1, value) < 0 else 0
    return sign | min(rounded_magnitude(value, MANTISSA_BITS[type], exponent_bias(type)), infinity(type))


def given_number(word: str, type: Type, bits: int) -> int:
    """Parses a number from the command line, and returns a float as its bits. A ValueError names what was expected."""
    try:
        if type.is_float:
            return quiet_nan(type) if math.isnan(float(word)) else float_bits(word, type)
        number = {"false": 0, "true": 1}.get(word.lower())
        number = int(word, 16 if "x" in word else 10) if number is None else number
    except ValueError:
        raise ValueError("a number" if type.is_float else "an integer") from None
    if not fits(number, bits):
        raise ValueError(f"an integer of {counted(bits, 'bit')}")
    if type is INDEX and bits < 64 and number != signed(number, bits):  # a wider index would take it as positive
        raise ValueError(f"an index of {bits} bits, of which one is the sign")
    return signed(number, bits)


def float_literal(bits: int, type: Type) -> str:
    """Returns a literal that `float_bits` maps back to these bits: a short decimal if possible, and otherwise hex."""
    if type not in MANTISSA_BITS or bits & infinity(type) == infinity(type):
        return f"0x{bits:0{type.bits // 4}X}"
    wide, wide_bits = (F32, bits << 16) if type is BF16 else (type, bits)
    (value,) = struct.unpack(_STRUCT_CODES[wide], wide_bits.to_bytes(wide.bits // 8, "little"))
    decimals = (f"{value:#.{digits}g}" for digits in range(6, 18))
    shortest = next(decimal for decimal in decimals if float_bits(decimal, type) == bits)
    text = repr(float(shortest))
    return text if "." in text else text.replace("e", ".0e")
