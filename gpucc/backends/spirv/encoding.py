"""Represents instructions, and encodes them as a binary module or as assembly that `spirv-as` reads."""

import struct
from collections.abc import Iterable, Sequence
from functools import cache

from gpucc.backends.spirv.grammar import ENUMS
from gpucc.ir.numbers import MANTISSA_BITS, exponent_bias, float_literal, infinity, sign_bit
from gpucc.ir.types import F16, Type
from gpucc.support.typing import NamedTuple

MAX_WORDS = 0xFFFF  # the most words in one instruction
_MAGIC = 0x07230203

Id = int


class Literal(NamedTuple):
    """Any operand that is not an id."""

    text: str
    words: tuple[int, ...]


Operand = Id | Literal


# A plain tuple is much faster than a named one to create and to pickle.
Instruction = tuple[str, Sequence[Operand], Id, Id]


def instruction(name: str, operands: Sequence[Operand] = (), result: Id = 0, type: Id = 0) -> Instruction:
    return name, operands, result, type


_SMALL = [Literal(str(value), (value,)) for value in range(16)]  # these cover nearly all the literals in a module


def number(value: int, bits: int = 32) -> Literal:
    if bits <= 32 and 0 <= value < len(_SMALL):
        return _SMALL[value]
    return Literal(str(value), (value & 0xFFFFFFFF, value >> 32) if bits > 32 else (value,))


def float_number(bits: int, type: Type) -> Literal:
    """Returns a float literal. `spirv-as` is exact in decimal only for normal f32 and f64, so the rest use hex."""
    mantissa, magnitude = MANTISSA_BITS[type], bits & (sign_bit(type) - 1)
    exponent, fraction = divmod(magnitude, 1 << mantissa)
    if magnitude == 0 or (type is not F16 and exponent and magnitude < infinity(type)):
        return number(bits, type.bits)._replace(text=float_literal(bits, type))
    if exponent == 0:
        shift = mantissa + 1 - fraction.bit_length()
        exponent, fraction = 1 - shift, (fraction << shift) - (1 << mantissa)
    digits, bias = -(-mantissa // 4), exponent_bias(type)
    text = f"{'-' if bits != magnitude else ''}0x1.{fraction << 4 * digits - mantissa:0{digits}x}p{exponent - bias:+}"
    return number(bits, type.bits)._replace(text=text)


def string(text: str) -> Literal:
    data = text.encode() + b"\0"
    data += bytes(-len(data) % 4)
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return Literal(f'"{escaped}"', struct.unpack(f"<{len(data) // 4}I", data))


@cache
def enum(kind: str, *names: str) -> Literal:
    """Returns one enumerant, or a mask of several bits."""
    return Literal("|".join(names), (sum(ENUMS[kind][name] for name in names),))


def binary(instructions: Iterable[Instruction], version: tuple[int, int], bound: int) -> bytes:
    words = [_MAGIC, version[0] << 16 | version[1] << 8, 0, bound, 0]
    add, opcodes = words.append, ENUMS["Op"]
    for name, operands, result, type in instructions:
        start = len(words)
        words += (0, type, result) if type else (0, result) if result else (0,)
        for operand in operands:
            if isinstance(operand, int):
                add(operand)
            else:
                words += operand.words
        words[start] = (len(words) - start) << 16 | opcodes[name]
    return struct.pack(f"<{len(words)}I", *words)


def assembly(instructions: Iterable[Instruction], version: tuple[int, int]) -> bytes:
    lines = ["; SPIR-V", "; Version: {}.{}".format(*version)]
    for name, operands, result, type in instructions:
        shown = (o.text if isinstance(o, Literal) else f"%{o}" for o in ((type, *operands) if type else operands))
        lines.append(" ".join([(f"%{result} =" if result else "").rjust(8), name, *shown]))
    return "\n".join([*lines, ""]).encode()
