"""Rewrites the shapes of optimised IR that LLVM 22's NVPTX code generator gets wrong.

Most of these work-arounds run after the optimiser, because it forms the same shapes from other code and undoes any
equivalent spelling. Where a pull request of llvm-project has since fixed the fault, the work-around names it.
"""

import re

from gpucc.backends.llvm.conversions import compare_instead_of_converting
from gpucc.backends.llvm.function import LlvmFunction
from gpucc.ir.nodes import Op
from gpucc.target import Target

_VALUE = r'%(?:[-\w.$]+|"[^"\n]*")'  # a value that is not a constant
_DEFINES = rf"^  (?P<result>{_VALUE}) = "
_LANES = r"(?P<lanes><\d+ x )?"  # the start of a vector type
# A function attribute for the optimiser alone. In code generation it would stop accesses from being joined.
_INTEGERS_STAY = "noimplicitfloat"


def repair(text: str, target: Target) -> str:
    text = compare_instead_of_converting(text)
    text = _select_instead_of_converting(text)
    text = _hide_shift_guards(text)
    text = _forget_that_shifts_keep_the_sign(text)
    if _INTEGERS_STAY in text:
        text = re.sub(rf"(\nattributes .*) {_INTEGERS_STAY}\b", r"\1", text)
    return _rename_shadowed_symbols(text)


def write_bitcast(function: LlvmFunction, op: Op) -> str:
    """Keeps the optimiser from turning integer ops on the sign bit of a user's float into `fneg` and `fabs`.

    PTX's `neg` and `abs` may change the other bits of a NaN. gpucc's own lowerings do not depend on those bits.
    """
    if op.operands[0].type.scalar.is_float and op.loc.op_name in ("arith.bitcast", "vector.bitcast", "llvm.bitcast"):
        function.attributes[_INTEGERS_STAY] = None
    return function.cast(op)


def _constant(match: re.Match[str], scalar: str, number: object) -> str:
    """Returns a constant of the matched type, which may be a vector."""
    return f"splat ({scalar} {number})" if match["lanes"] else str(number)


def _select_instead_of_converting(text: str) -> str:
    """The signed conversion of a true `i1` to `bfloat` gives 1 and not -1 (pull request 188118)."""

    def select(match: re.Match[str]) -> str:
        type = match["type"]
        return f" = select {match['operand']}, {type} {_constant(match, 'bfloat', -1.0)}, {type} zeroinitializer"

    conversion = rf" = sitofp (?P<operand>{_LANES}i1\b.*?) to (?P<type>bfloat|<\d+ x bfloat>)"
    return re.sub(conversion, select, text) if "bfloat" in text else text


def _hide_shift_guards(text: str) -> str:
    """`n < width ? x << n : 0` loses its guard, since PTX's shifts give 0 past the width (pull request 201165).

    That is wrong if `n` has 64 bits, because a shift reads only 32 bits of its amount. Masking the amount is no cure:
    the code generator drops a mask that it knows to change nothing in those 32 bits. So in a function that has a
    shift by a variable amount, each 64-bit `n < width` becomes `n >> log2(width) == 0`. An arithmetic shift counts too,
    because the code generator makes it a logical one if its operand is not negative.
    """

    def in_function(function: re.Match[str]) -> str:
        if not re.search(_VARIABLE_SHIFT, function[0]):
            return function[0]
        return re.sub(_UNSIGNED_COMPARISON, _test_high_bits, function[0], flags=re.MULTILINE)

    if not re.search(_VARIABLE_SHIFT, text):
        return text
    return re.sub(r"^define .*\n(?:(?!}).*\n)*", in_function, text, flags=re.MULTILINE)


_VARIABLE_SHIFT = r" = (?:shl|lshr|ashr) [^,\n]*, %"
_OPERAND = rf"{_VALUE}|\d+|splat \(i64 \d+\)"
_UNSIGNED_COMPARISON = (
    rf"{_DEFINES}icmp (?:samesign )?u(?P<order>[lg])(?P<equal>[te]) (?P<type>{_LANES}i64>?)"
    rf" (?P<left>{_OPERAND}), (?P<right>{_OPERAND})"
)
_SHIFTED_WIDTHS = 16, 32, 64


def _test_high_bits(match: re.Match[str]) -> str:
    value, limit, is_below = match["left"], match["right"], match["order"] == "l"
    if limit.startswith("%"):
        value, limit, is_below = limit, value, not is_below
    if limit.startswith("%"):
        return match[0]
    width = int(limit.removeprefix("splat (i64 ").removesuffix(")"))
    if is_below == (match["equal"] == "e"):  # `n <= 63` and `n > 63` both divide the numbers at 64
        width += 1
    if width not in _SHIFTED_WIDTHS:
        return match[0]
    high = '%"high bits of ' + match["result"][1:].strip('"') + '"'
    return (
        f"  {high} = lshr {match['type']} {value}, {_constant(match, 'i64', width.bit_length() - 1)}\n"
        f"  {match['result']} = icmp {'eq' if is_below else 'ne'} {match['type']} {high}, zeroinitializer"
    )


def _forget_that_shifts_keep_the_sign(text: str) -> str:
    """The sign extension of `shl nsw` into the top bit becomes a product with the wrong sign (pull request 200924).

    A variable amount loses the flag too, since the code generator's own passes may find it to be constant.
    """
    shift = r"(?:<\d+ x )?i(?:16>? [^,\n]*, (?:15\b|\D)|32>? [^,\n]*, (?:31\b|\D))"
    return re.sub(rf"( = shl(?: nuw)?) nsw(?= {shift})", r"\1", text)


def _rename_shadowed_symbols(text: str) -> str:
    """The code generator's names for parameters and frames hide any function or variable that has the same name.

    Nothing refers to a kernel, so kernels keep their names. So does a variable if no function can hide it.
    """
    if not re.search(r"@\w*(?:param_?|retval|local_depot)\d", text):
        return text
    functions = re.findall(r"^define [^@\n]*@(\w+)\(", text, re.MULTILINE)
    hidden = [r"__local_depot\d+", *(rf"{name}_param_\d+" for name in functions)]
    if re.search(r"\bcall [^@\n]*@(?!llvm\.)", text):
        hidden += r"param\d+", "retval0", "func_retval0"
    kernels = re.findall(r"^define [^@\n]*\bptx_kernel [^@\n]*@(\w+)\(", text, re.MULTILINE)

    def rename(match: re.Match[str]) -> str:
        return f'@"{match[1]}$renamed"' if match[1] and match[1] not in kernels else match[0]

    return re.sub(rf'"[^"\n]*"|@({"|".join(hidden)})(?![-\w.$])', rename, text)  # strings stay as they are
