"""The integer analysis must never claim more than is true, and must find the facts that the passes rely on."""

import itertools
import operator

import pytest

from gpucc.analysis.integers import analyse_integers
from gpucc.analysis.intervals import BINARY, Range, compare, factor_of, last_iteration
from gpucc.ir.numbers import signed, unsigned
from tests.support.compiler import function_and_values, kernel

BITS = 3
NUMBERS = range(-4, 4)
RANGES = [Range(low, high) for low in NUMBERS for high in NUMBERS if low <= high]


def truncated(x, y):
    return int(x / y)


# What each op computes before its result wraps. The second operand of a division is not zero.
SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "divsi": truncated,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda x, y: -(-x // y),
    "remsi": lambda x, y: x - y * truncated(x, y),
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "minsi": min,
    "maxsi": max,
}
UNSIGNED = {
    name.replace("si", "ui"): SIGNED[name] for name in ("divsi", "ceildivsi", "remsi", "shrsi", "minsi", "maxsi")
}


def result(name, x, y):
    """Returns None where the result is undefined or poison."""
    if (name.startswith("sh") and y not in range(BITS)) or (y == 0 and ("div" in name or "rem" in name)):
        return None
    return SIGNED[name](x, y) if name in SIGNED else UNSIGNED[name](unsigned(x, BITS), unsigned(y, BITS))


def members(*ranges):
    return itertools.product(*(range(each.low, each.high + 1) for each in ranges))


@pytest.mark.parametrize("op", BINARY)
def test_a_result_is_within_its_range_and_has_its_factor(op):
    (range_rule, factor_rule), name = BINARY[op], op.removeprefix("arith.")
    for a, b in itertools.product(RANGES, repeat=2):
        found = range_rule(a, b, BITS)
        for x, y in members(a, b):
            if (exact := result(name, x, y)) is not None:
                assert found is None or found.low <= exact <= found.high, (a, b, x, y)
                assert signed(exact, BITS) % factor_rule(factor_of(x), factor_of(y), b) == 0, (x, y, b)


@pytest.mark.parametrize("predicate", ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"])
def test_a_comparison_is_decided_only_if_it_has_one_answer(predicate):
    read = unsigned if predicate[0] == "u" else signed
    for a, b in itertools.product(RANGES, repeat=2):
        answers = {getattr(operator, predicate[-2:])(read(x, BITS), read(y, BITS)) for x, y in members(a, b)}
        found = compare(predicate, a, b, BITS)
        assert found is None or answers == {found}, (a, b)
        assert found is not None or a.low < a.high or b.low < b.high


def test_a_meet_is_the_intersection_and_a_join_is_the_hull():
    ranges = {Range(low, high): set(range(low, high + 1)) for low in range(-2, 3) for high in range(low, 3)}
    for a, in_a in ranges.items():
        for b, in_b in ranges.items():
            assert ranges[a.meet(b)] == (in_a & in_b or in_a)
            assert a.join(b) == (min(in_a | in_b), max(in_a | in_b))


def test_no_iteration_is_after_the_last():
    for lower, upper, step in itertools.product(RANGES, RANGES, [each for each in RANGES if each.low > 0]):
        visited = [i for bounds in members(lower, upper, step) for i in range(*bounds)]
        assert not visited or max(visited) <= last_iteration(lower, upper, step)


def facts(body):
    """Returns the range and the factor of %r, in a kernel with blocks of 64 threads."""
    extra = "kernel attributes {known_block_size = array<i32: 64, 1, 1>}"
    function, values = function_and_values(kernel("%n: index, %b: i8, %p: i1", body, extra=extra))
    found = analyse_integers(function, 64)
    return *found.range_of(values["r"]), found.multiple_of(values["r"])


def guarded(predicate, arm="", limit="%c4"):
    return f"%g = arith.cmpi {predicate}, %n, {limit} : index\nscf.if %g {{ {arm} %r = arith.addi %n, %c0 : index }}"


def both(connective, arm=""):
    tests = f"%low = arith.cmpi sge, %n, %c0 : index\n%g = arith.{connective} %low, %p : i1"
    return f"{tests}\nscf.if %g {{ {arm} %r = arith.addi %n, %c0 : index }}"


LEAST, MOST = -(1 << 63), (1 << 63) - 1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = arith.muli %t, %c4 : index", (0, 252, 4)),
        ("%r = arith.muli %n, %c4 : index", (LEAST, MOST, 4)),
        ("%m = arith.muli %t, %c4 : index\n%r = arith.addi %m, %c2 : index", (2, 254, 2)),
        ("%r = arith.andi %n, %t : index", (0, 63, 1)),
        ("%r = arith.index_cast %b : i8 to index", (-128, 127, 1)),
        ("%r = arith.index_castui %b : i8 to index", (0, 255, 1)),
        ("%m = arith.muli %t, %c4 : index\n%r = arith.index_cast %m : index to i8", (-128, 127, 4)),
        ("%r = arith.select %p, %c2, %c4 : index", (2, 4, 2)),
        ("%r = scf.if %p -> index { scf.yield %c4 : index } else { scf.yield %t : index }", (0, 63, 1)),
        ("scf.for %r = %c2 to %t step %c4 {}", (2, 62, 2)),
        ("scf.for %r = %c4 to %t step %c1 {}", (4, 62, 1)),
        ("scf.for unsigned %r = %c0 to %n step %c2 {}", (LEAST, MOST, 2)),
        (both("andi"), (0, MOST, 1)),
        (both("andi", "} else {"), (LEAST, MOST, 1)),
        (both("ori"), (LEAST, MOST, 1)),
        (both("ori", "} else {"), (LEAST, -1, 1)),
        ("%k = arith.index_cast %t : index to i8\n%r = arith.muli %k, %k : i8", (-128, 127, 1)),
        (guarded("ult"), (0, 3, 1)),
        (guarded("sle"), (LEAST, 4, 1)),
        (guarded("slt", "} else {"), (4, MOST, 1)),
        (guarded("ult", "} else {"), (LEAST, MOST, 1)),
        ("%k = arith.index_cast %b : i8 to index\n" + guarded("ult", limit="%k"), (LEAST, MOST, 1)),
        ("%g = arith.cmpi ult, %n, %c4 : index\nscf.if %g {}\n%r = arith.addi %n, %c0 : index", (LEAST, MOST, 1)),
    ],
)
def test_facts(body, expected):
    assert facts(body) == expected
