"""The `arith` dialect. Integer ops are folded. Float ops are left to the back ends, which know their own rounding."""

import operator
from collections.abc import Callable

from gpucc.dialects.common import FASTMATH, FASTMATH_SYNTAX
from gpucc.frontend.formats import Custom, Draft, implied
from gpucc.frontend.parser import Parser
from gpucc.frontend.printer import Printer
from gpucc.frontend.properties import FLAG, TYPED, Enum, FlagSet, Property
from gpucc.ir.attributes import DenseElements, Opaque, type_of
from gpucc.ir.nodes import Op, Value
from gpucc.ir.numbers import fits, signed, unsigned
from gpucc.ir.opdef import OpDef, Trait
from gpucc.ir.scope import Scope
from gpucc.ir.types import I1, I32, I64, INDEX, IntegerType, MemRefType, Type, VectorType, bits_of
from gpucc.support import limits

Fold = Callable[[Op, int], Value | int | None]
Option = tuple[str | Custom, dict[str, Property]]  # an optional piece of syntax, and the properties that it sets

CMPI_PREDICATE = Enum("eq ne slt sle sgt sge ult ule ugt uge", I64)
_CMPF_PREDICATE = Enum("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true", I64)
_ROUNDING = Enum("to_nearest_even downward upward toward_zero to_nearest_away", I32).optional()


def _parse_hints(p: Parser, draft: Draft) -> None:
    """Skips a later MLIR's promises that a cast is exact or its operand is not negative. Ignoring them is safe."""
    p.accept("exact")
    p.accept("nneg")


def _parse_rounding(p: Parser, draft: Draft) -> None:
    """Parses a later MLIR's rounding mode. It is printed in the attribute dictionary, so that MLIR 22 can read it."""
    if _ROUNDING.starts(p) and (mode := _ROUNDING.parse(p)) != "to_nearest_even":
        draft.props["roundingmode"] = mode


_ARITHMETIC = Trait.SPECULATABLE, Trait.ELEMENTWISE

_PLAIN: Option = "", {}
_HINTED: Option = implied(_parse_hints), {}
_OVERFLOW: Option = "{{overflow$overflowFlags}}", {"overflowFlags": FlagSet("nsw nuw", "#arith.overflow<{}>")}
_EXACT: Option = "{{exact$isExact}}", {"isExact": FLAG}
_FAST: Option = FASTMATH_SYNTAX, {**FASTMATH}
_ANY_ROUNDING: Option = implied(_parse_rounding), {"roundingmode": _ROUNDING.discardable()}
_ROUNDED: Option = "{{$roundingmode}} " + FASTMATH_SYNTAX, {"roundingmode": _ROUNDING, **FASTMATH}


# Folding


def _constants(op: Op, index_bits: int, is_signed: bool) -> tuple[int | None, int | None]:
    """Returns the operands' constant values. One that does not fit the index is unknown, so it is reported later."""
    first, last = op.operands[0], op.operands[-1]  # for a cast, these are the same operand
    a, b = first.constant, last.constant
    if (a is None and b is None) or (bits := bits_of(first.type, index_bits)) > limits.INTEGER_BITS:
        return None, None
    return a and _read(a, bits, is_signed, first.type), b and _read(b, bits, is_signed, first.type)


def _read(number: int, bits: int, is_signed: bool, type: Type) -> int | None:
    if number > 0 and number.bit_length() < bits:  # most constants are small, and mean the same with or without a sign
        return number
    if is_signed and type is INDEX:
        return number if number == signed(number, bits) else None
    return (signed if is_signed else unsigned)(number, bits) if fits(number, bits) else None


def _folder(
    compute: Callable[[int, int], int],
    is_signed: bool = False,
    identity: int | None = None,
    absorbing: int | None = None,
    commutes: bool = False,
    is_idempotent: bool = False,
) -> Fold:
    """Returns the folder of a binary op. `compute` raises ArithmeticError or ValueError for an undefined result."""

    def fold(op: Op, index_bits: int) -> Value | int | None:
        if is_idempotent and op.operands[0] is op.operands[1]:
            return op.operands[0]
        a, b = _constants(op, index_bits, is_signed)
        if a is not None and b is not None:
            try:
                return compute(a, b)
            except (ArithmeticError, ValueError):
                return None
        other, constant = (op.operands[1], a) if commutes and b is None else (op.operands[0], b)
        if constant is None:
            return None
        return other if constant == identity else constant if constant == absorbing else None

    return fold


def _divide(a: int, b: int) -> int:
    """Divides, rounding towards zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _shift_left(a: int, b: int) -> int:
    return a << min(b, limits.INTEGER_BITS)


def _fold_comparison(op: Op, index_bits: int) -> int | None:
    predicate: str = op.props["predicate"]
    a, b = _constants(op, index_bits, predicate[0] == "s")
    return None if a is None or b is None else int(getattr(operator, predicate[-2:])(a, b))


def _fold_select(op: Op, index_bits: int) -> Value | None:
    condition, if_true, if_false = op.operands
    return if_true if condition.constant == 1 or if_true is if_false else if_false if condition.constant == 0 else None


def _resizer(is_signed: bool) -> Fold:
    def fold(op: Op, index_bits: int) -> int | None:
        return _constants(op, index_bits, is_signed)[0] if bits_of(op.result.type, index_bits) <= 64 else None

    return fold


# Families of ops


def has_positive_divisor(op: Op) -> bool:
    """Returns whether a division is by a positive constant, so that it can neither divide by zero nor overflow."""
    return (op.operands[1].constant or 0) > 0


def reads_sign(op: Op) -> bool:
    """Returns whether the op reads its integer operands as signed. For a comparison, the predicate decides."""
    return op.spec.is_signed or (op.name == "arith.cmpi" and op.props["predicate"][0] == "s")


def _binary(name: str, kind: str, *parts: Option | Trait, fold: Fold | None = None) -> OpDef:
    options = [part for part in parts if not isinstance(part, Trait)]
    traits = [part for part in parts if isinstance(part, Trait)]
    is_division = Trait.DIVISION in traits
    signature = f"lhs:=result rhs:=result -> result:{kind}"
    syntax = "$lhs, $rhs", *(option[0] for option in options), "attrs : type($result)"
    props = {key: kind for option in options for key, kind in option[1].items()}
    return OpDef(
        f"arith.{name}",
        signature,
        syntax,
        Trait.PURE if is_division else Trait.SPECULATABLE,
        Trait.ELEMENTWISE,
        *traits,
        props=props,
        fold=fold,
        speculatable_if=has_positive_divisor if is_division else None,
    )


def _scaling(name: str, rule: tuple[str, Callable[[Type, Type], bool]], option: Option) -> OpDef:
    def check(op: Op, scope: Scope) -> None:
        _check_cast(op, rule)
        if op.operands[1].type.with_scalar(I1) is not op.result.type.with_scalar(I1):
            raise op.error(f"needs its scale to have the shape of {op.result.type}")

    syntax = "$in, $scale", option[0], "attrs : type($in), type($scale) to type($out)"
    return OpDef(name, "in:floats scale:floats -> out:floats", syntax, *_ARITHMETIC, props=option[1], check=check)


def _parts(type: Type) -> tuple[object, Type]:
    """Returns a type's shape and its element type. Some casts take memrefs too."""
    return (type.shape, type.element) if isinstance(type, MemRefType) else (type.with_scalar(I1), type.scalar)


def _check_cast(op: Op, rule: tuple[str, Callable[[Type, Type], bool]]) -> None:
    source, result = op.operands[0].type, op.result.type
    (source_shape, source_element), (result_shape, result_element) = _parts(source), _parts(result)
    if source_shape != result_shape:
        raise op.error(f"cannot change the shape, from {source} to {result}")
    if not rule[1](source_element, result_element):
        raise op.error(f"cannot go from {source} to {result}: {rule[0]}")


def _cast(
    name: str,
    kinds: str,
    rule: tuple[str, Callable[[Type, Type], bool]],
    option: Option = _PLAIN,
    *traits: Trait,
    fold: Fold | None = None,
) -> OpDef:
    signature = "in:{} -> out:{}".format(*kinds.split())
    syntax = "$in", option[0], "attrs : type($in) to type($out)"
    return OpDef(
        f"arith.{name}",
        signature,
        syntax,
        *_ARITHMETIC,
        *traits,
        props=option[1],
        check=lambda op, _: _check_cast(op, rule),
        fold=fold,
    )


_ANY_WIDTHS = "", lambda a, b: True
_WIDER = "the result must be wider", lambda a, b: a.bits < b.bits
_NARROWER = "the result must be narrower", lambda a, b: a.bits > b.bits
_SAME_WIDTH = (
    "both must be signless integers or floats, of one width",
    lambda a, b: a.bits == b.bits > 0 and all(t.is_int or t.is_float for t in (a, b)),
)
_ONE_INDEX = (
    "exactly one must be index, the other an integer",
    lambda a, b: a.is_int and b.is_int and (a is INDEX) != (b is INDEX),
)


# Ops with a syntax of their own


def _infer_constant(p: Parser, draft: Draft) -> None:
    type = type_of(draft.props["value"])
    assert type
    draft.types["result"] = [type]


def _check_constant(op: Op, scope: Scope) -> None:
    type = op.result.type
    if type_of(op.props["value"]) is not type:
        raise op.error(f"has a result of {type}, but a value of {type_of(op.props['value'])}")
    if isinstance(type, IntegerType) and type.sign:
        raise op.error(f"needs a signless integer type, but found {type}")
    value = op.props["value"]
    if isinstance(value, Opaque) and value.text[0] in '"#':
        raise op.error("needs its value to be an integer, a float or elements")
    if (
        isinstance(type, VectorType)
        and type.scalable
        and not (isinstance(value, DenseElements) and len(set(value.values)) == 1)
    ):
        raise op.error("needs all the elements of a scalable vector to be the same")


def _parse_select_types(p: Parser, draft: Draft) -> None:
    first = p.type()
    draft.types["condition"], draft.types["result"] = ([first], [p.type()]) if p.accept(",") else ([I1], [first])


def _show_select_types(out: Printer, op: Op) -> str:
    condition = op.operands[0].type
    return f" {op.result.type}" if condition is I1 else f" {condition}, {op.result.type}"


def _check_select(op: Op, scope: Scope) -> None:
    condition = op.operands[0].type
    if condition not in (I1, op.result.type.with_scalar(I1)):
        raise op.error(f"needs a condition of i1 or of the result's shape, but found {condition}")


OPS = [
    OpDef(
        "arith.constant",
        "-> result:any",
        ("attrs $value", implied(_infer_constant)),
        Trait.SPECULATABLE,
        props={"value": TYPED},
        check=_check_constant,
    ),
    _binary("addi", "ints", _OVERFLOW, fold=_folder(operator.add, identity=0, commutes=True)),
    _binary("subi", "ints", _OVERFLOW, fold=_folder(operator.sub, identity=0)),
    _binary("muli", "ints", _OVERFLOW, fold=_folder(operator.mul, identity=1, absorbing=0, commutes=True)),
    _binary("divsi", "ints", _EXACT, Trait.DIVISION, Trait.SIGNED, fold=_folder(_divide, is_signed=True, identity=1)),
    _binary("divui", "ints", _EXACT, Trait.DIVISION, Trait.UNSIGNED, fold=_folder(operator.floordiv, identity=1)),
    _binary(
        "ceildivsi",
        "ints",
        Trait.DIVISION,
        Trait.SIGNED,
        fold=_folder(lambda a, b: -(-a // b), is_signed=True, identity=1),
    ),
    _binary("ceildivui", "ints", Trait.DIVISION, Trait.UNSIGNED, fold=_folder(lambda a, b: -(-a // b), identity=1)),
    _binary(
        "floordivsi", "ints", Trait.DIVISION, Trait.SIGNED, fold=_folder(operator.floordiv, is_signed=True, identity=1)
    ),
    _binary(
        "remsi", "ints", Trait.DIVISION, Trait.SIGNED, fold=_folder(lambda a, b: a - b * _divide(a, b), is_signed=True)
    ),
    _binary("remui", "ints", Trait.DIVISION, Trait.UNSIGNED, fold=_folder(operator.mod)),
    _binary(
        "andi",
        "ints",
        fold=_folder(operator.and_, is_signed=True, identity=-1, absorbing=0, commutes=True, is_idempotent=True),
    ),
    _binary(
        "ori",
        "ints",
        fold=_folder(operator.or_, is_signed=True, identity=0, absorbing=-1, commutes=True, is_idempotent=True),
    ),
    _binary("xori", "ints", fold=_folder(operator.xor, identity=0, commutes=True)),
    _binary("shli", "ints", _OVERFLOW, Trait.SHIFT, fold=_folder(_shift_left, identity=0)),
    _binary(
        "shrsi", "ints", _EXACT, Trait.SHIFT, Trait.SIGNED, fold=_folder(operator.rshift, is_signed=True, identity=0)
    ),
    _binary("shrui", "ints", _EXACT, Trait.SHIFT, Trait.UNSIGNED, fold=_folder(operator.rshift, identity=0)),
    _binary("minsi", "ints", Trait.SIGNED, fold=_folder(min, is_signed=True)),
    _binary("maxsi", "ints", Trait.SIGNED, fold=_folder(max, is_signed=True)),
    _binary("minui", "ints", Trait.UNSIGNED, fold=_folder(min)),
    _binary("maxui", "ints", Trait.UNSIGNED, fold=_folder(max)),
    *(_binary(name, "floats", _ANY_ROUNDING, _FAST) for name in ("addf", "subf", "mulf", "divf")),
    *(_binary(name, "floats", _FAST) for name in ("remf", "minimumf", "maximumf", "minnumf", "maxnumf")),
    OpDef(
        "arith.negf",
        "operand:=result -> result:floats",
        f"$operand {FASTMATH_SYNTAX} attrs : type($result)",
        *_ARITHMETIC,
        props=FASTMATH,
    ),
    OpDef(
        "arith.addui_extended",
        "lhs:=sum rhs:=sum -> sum:ints overflow:bool(sum)",
        "$lhs, $rhs attrs : type($sum), type($overflow)",
        *_ARITHMETIC,
        Trait.UNSIGNED,
    ),
    *(
        OpDef(name, "lhs:ints rhs:=lhs -> low:=lhs high:=lhs", "$lhs, $rhs attrs : type($lhs)", *_ARITHMETIC, sign)
        for name, sign in (("arith.mulsi_extended", Trait.SIGNED), ("arith.mului_extended", Trait.UNSIGNED))
    ),
    OpDef(
        "arith.cmpi",
        "lhs:ints rhs:=lhs -> result:bool(lhs)",
        "$predicate, $lhs, $rhs attrs : type($lhs)",
        *_ARITHMETIC,
        props={"predicate": CMPI_PREDICATE},
        fold=_fold_comparison,
    ),
    OpDef(
        "arith.cmpf",
        "lhs:floats rhs:=lhs -> result:bool(lhs)",
        f"$predicate, $lhs, $rhs {FASTMATH_SYNTAX} attrs : type($lhs)",
        *_ARITHMETIC,
        props={"predicate": _CMPF_PREDICATE, **FASTMATH},
    ),
    OpDef(
        "arith.select",
        "condition:bools true_value:=result false_value:=result -> result:any",
        ("$condition, $true_value, $false_value attrs :", Custom(_parse_select_types, _show_select_types)),
        *_ARITHMETIC,
        check=_check_select,
        fold=_fold_select,
    ),
    _cast("extsi", "sized-ints sized-ints", _WIDER, _PLAIN, Trait.RESIZE, Trait.SIGNED, fold=_resizer(is_signed=True)),
    _cast(
        "extui", "sized-ints sized-ints", _WIDER, _HINTED, Trait.RESIZE, Trait.UNSIGNED, fold=_resizer(is_signed=False)
    ),
    _cast("trunci", "sized-ints sized-ints", _NARROWER, _OVERFLOW, Trait.RESIZE, fold=_resizer(is_signed=False)),
    _cast("index_cast", "any any", _ONE_INDEX, _HINTED, Trait.RESIZE, Trait.SIGNED, fold=_resizer(is_signed=True)),
    _cast("index_castui", "any any", _ONE_INDEX, _HINTED, Trait.RESIZE, Trait.UNSIGNED, fold=_resizer(is_signed=False)),
    _cast("extf", "floats floats", _WIDER, _FAST),
    _cast("truncf", "floats floats", _NARROWER, _ROUNDED),
    _cast("sitofp", "sized-ints floats", _ANY_WIDTHS, _PLAIN, Trait.SIGNED),
    _cast("uitofp", "sized-ints floats", _ANY_WIDTHS, _HINTED, Trait.UNSIGNED),
    _cast("fptosi", "floats sized-ints", _ANY_WIDTHS),
    _cast("fptoui", "floats sized-ints", _ANY_WIDTHS),
    _cast("bitcast", "any any", _SAME_WIDTH),
    _scaling("arith.scaling_extf", _WIDER, _FAST),
    _scaling("arith.scaling_truncf", _NARROWER, _ROUNDED),
]
GRAMMARS = {"#fastmath": FASTMATH["fastmath"].parse, "#overflow": _OVERFLOW[1]["overflowFlags"].parse}
