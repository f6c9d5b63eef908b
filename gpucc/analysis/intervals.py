"""The transfer functions of the integer analysis: what is known of an op's result, given facts about its operands.

There are two kinds of fact. A *range* is an interval of signed numbers, so a true `i1` is -1. A *factor* is a power of
two that divides the value. A factor still holds after the value wraps, and whether it is read as signed or unsigned.

These functions know nothing of the IR. `integers` applies them to a function.
"""

import operator
from collections.abc import Callable
from functools import cache

from gpucc.support.typing import NamedTuple

LARGEST_FACTOR = 1 << 64  # This is the factor of zero, which every power of two divides.


class Range(NamedTuple):
    """The integers from `low` to `high`, including both."""

    low: int
    high: int

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def meet(self, other: "Range") -> "Range":
        """Returns the intersection. If it is empty then the code never runs, so any answer will do."""
        if other.low <= self.low and self.high <= other.high:  # comparing is much quicker than making a range
            return self
        if self.low <= other.low <= other.high <= self.high:
            return other
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(low, high) if low <= high else self

    def join(self, other: "Range") -> "Range":
        """Returns the smallest range that contains both."""
        if self.low <= other.low and other.high <= self.high:
            return self
        return Range(min(self.low, other.low), max(self.high, other.high))

    def unsigned(self, bits: int) -> "Range":
        """Returns the range of the same bit patterns when they are read as unsigned."""
        if self.high < 0:
            return Range(self.low + (1 << bits), self.high + (1 << bits))
        return self if self.low >= 0 else Range(0, (1 << bits) - 1)


TRUE, FALSE = Range(-1, -1), Range(0, 0)


@cache
def full_range(bits: int) -> Range:
    """Returns the range of every signed number of that width."""
    return Range(-(1 << bits - 1), (1 << bits - 1) - 1) if bits else Range(0, 0)


def factor_of(number: int) -> int:
    """Returns the largest power of two that divides the number, up to LARGEST_FACTOR."""
    return min(number & -number, LARGEST_FACTOR) or LARGEST_FACTOR


# The range of a binary op. Each function takes the ranges of the operands and their width, and returns the range of the
# exact result before it wraps, or None if nothing is known.

RangeRule = Callable[[Range, Range, int], Range | None]


def add(a: Range, b: Range, bits: int = 0) -> Range:
    return Range(a.low + b.low, a.high + b.high)


def _subtract(a: Range, b: Range, bits: int) -> Range:
    return Range(a.low - b.high, a.high - b.low)


def multiply(a: Range, b: Range, bits: int = 0) -> Range:
    return _corners(operator.mul, a, b)


def _corners(compute: Callable[[int, int], int], a: Range, b: Range) -> Range:
    """Returns the range of a function that is monotonic in each operand while the other is fixed."""
    results = compute(a.low, b.low), compute(a.low, b.high), compute(a.high, b.low), compute(a.high, b.high)
    return Range(min(results), max(results))


def _extremum(choose: Callable[[int, int], int]) -> RangeRule:
    return lambda a, b, bits: Range(choose(a.low, b.low), choose(a.high, b.high))


def _shift(compute: Callable[[int, int], int]) -> RangeRule:
    return lambda a, b, bits: _corners(compute, a, b) if b.low >= 0 and b.high < bits else None


def _positive_divisors(b: Range) -> Range | None:
    """Leaves out zero, since division by zero is undefined. Returns None if the divisor may be negative."""
    return Range(max(b.low, 1), b.high) if b.low >= 0 and b.high > 0 else None


def _quotient(divide: Callable[[int, int], int]) -> RangeRule:
    def rule(a: Range, b: Range, bits: int) -> Range | None:
        divisors = _positive_divisors(b)
        return _corners(divide, a, divisors) if divisors else None

    return rule


def _divide_up(x: int, y: int) -> int:
    return -(-x // y)


def _divide_towards_zero(x: int, y: int) -> int:
    return x // y if x >= 0 else _divide_up(x, y)


def _remainder(a: Range, b: Range, bits: int) -> Range | None:
    if not _positive_divisors(b):
        return None
    return Range(min(max(a.low, 1 - b.high), 0), max(min(a.high, b.high - 1), 0))


def _and(a: Range, b: Range, bits: int) -> Range | None:
    masks = [operand.high for operand in (a, b) if operand.low >= 0]
    return Range(0, min(masks)) if masks else None


def _or(a: Range, b: Range, bits: int) -> Range | None:
    """Neither `or` nor `xor` sets a bit above the highest bit of its operands."""
    if a.low < 0 or b.low < 0:
        return None
    return Range(0, (1 << max(a.high, b.high).bit_length()) - 1)


def _unsigned(rule: RangeRule) -> RangeRule:
    return lambda a, b, bits: rule(a.unsigned(bits), b.unsigned(bits), bits)


# The factor of a binary op. Each function takes the factors of the operands, and the range of the second operand.

FactorRule = Callable[[int, int, Range], int]


def _common_factor(x: int, y: int, b: Range) -> int:
    return x if x < y else y


def _larger_factor(x: int, y: int, b: Range) -> int:
    return max(x, y)


def _product_factor(x: int, y: int, b: Range) -> int:
    return min(x * y, LARGEST_FACTOR)


def _shifted_factor(x: int, y: int, b: Range) -> int:
    return min(x << b.low, LARGEST_FACTOR) if 0 < b.low < 64 else x


def _quotient_factor(x: int, y: int, b: Range) -> int:
    """A division by a power of two that divides the dividend is exact, however it rounds."""
    return x // b.low if b.low == b.high == y <= x < LARGEST_FACTOR else 1


def _unshifted_factor(x: int, y: int, b: Range) -> int:
    return max(x >> b.high, 1) if 0 <= b.low <= b.high < 64 and x < LARGEST_FACTOR else 1


BINARY: dict[str, tuple[RangeRule, FactorRule]] = {
    "arith.addi": (add, _common_factor),
    "arith.subi": (_subtract, _common_factor),
    "arith.muli": (multiply, _product_factor),
    "arith.divsi": (_quotient(_divide_towards_zero), _quotient_factor),
    "arith.divui": (_unsigned(_quotient(operator.floordiv)), _quotient_factor),
    "arith.floordivsi": (_quotient(operator.floordiv), _quotient_factor),
    "arith.ceildivsi": (_quotient(_divide_up), _quotient_factor),
    "arith.ceildivui": (_unsigned(_quotient(_divide_up)), _quotient_factor),
    "arith.remsi": (_remainder, _common_factor),
    "arith.remui": (_unsigned(_remainder), _common_factor),
    "arith.shli": (_shift(operator.lshift), _shifted_factor),
    "arith.shrsi": (_shift(operator.rshift), _unshifted_factor),
    "arith.shrui": (_unsigned(_shift(operator.rshift)), _unshifted_factor),
    "arith.andi": (_and, _larger_factor),
    "arith.ori": (_or, _common_factor),
    "arith.xori": (_or, _common_factor),
    "arith.minsi": (_extremum(min), _common_factor),
    "arith.maxsi": (_extremum(max), _common_factor),
    "arith.minui": (_unsigned(_extremum(min)), _common_factor),
    "arith.maxui": (_unsigned(_extremum(max)), _common_factor),
}


def compare(predicate: str, a: Range, b: Range, bits: int) -> bool | None:
    """Returns the result of an `arith.cmpi` if it is the same for all operands in the ranges, and otherwise None."""
    if predicate in ("eq", "ne"):
        if a.high < b.low or b.high < a.low:
            return predicate == "ne"
        return predicate == "eq" if a.low == a.high == b.low == b.high else None
    if predicate[0] == "u":
        a, b = a.unsigned(bits), b.unsigned(bits)
    holds = getattr(operator, predicate[1:])
    answer: bool = holds(a.low, b.high)
    return answer if answer == holds(a.high, b.low) else None


def last_iteration(lower: Range, upper: Range, step: Range) -> int:
    """Returns the largest value that the induction variable of an `scf.for` can have inside the loop's body."""
    last = upper.high - 1
    if lower.low == lower.high and step.low == step.high > 0:
        last -= (last - lower.low) % step.low
    return last
