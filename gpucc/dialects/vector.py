"""The common ops of the `vector` dialect."""

import math
from collections.abc import Sequence

from gpucc.dialects import common
from gpucc.dialects.common import ACCESS, ALIGNMENT, FASTMATH, FASTMATH_SYNTAX, check_access
from gpucc.frontend.formats import Custom, Draft, implied
from gpucc.frontend.parser import Parser
from gpucc.frontend.printer import Printer
from gpucc.frontend.properties import BOOL, I64_ARRAY, MAP, STRING, AngledEnum, Int, ListOf
from gpucc.frontend.verifier import Scope
from gpucc.ir.affine import AffineExpr, AffineMap, Dim
from gpucc.ir.attributes import dictionary_text
from gpucc.ir.nodes import Op, Value
from gpucc.ir.opdef import OpDef, Trait
from gpucc.ir.types import I1, I64, MemRefType, Type, VectorType, bits_of

_KIND = AngledEnum(
    "add mul minui minsi minnumf maxui maxsi maxnumf and or xor minimumf maximumf",
    "#vector.kind<{}>",
)
_ITERATOR = AngledEnum("parallel reduction", "#vector.iterator_type<{}>")
_PUNCTUATION = AngledEnum("no_punctuation newline comma open close", "#vector.punctuation<{}>")
_INTS = ListOf(Int(I64))
_POSITION = common.mixed("position", "static_position")
_FROM_TO = "$source attrs : type($source) to type($result)"
_TRANSFER = {"permutation_map": MAP, "in_bounds": ListOf(BOOL)}


def _shape(value: Value) -> tuple[int, ...]:
    return value.type.shape if isinstance(value.type, VectorType) else ()


def _gathered(dims: list[tuple[VectorType, int]], element: Type) -> VectorType:
    """The vector type that is made of these dimensions of others."""
    scalable = frozenset(at for at, (type, dim) in enumerate(dims) if dim in type.scalable)
    return VectorType(tuple(type.shape[dim] for type, dim in dims) or (1,), element, scalable)


def _check_result(op: Op, fits: bool) -> None:
    if not fits or op.operands[0].type.scalar is not op.result.type.scalar:
        raise op.error(f"cannot make {op.result.type} from {op.operands[0].type}")


def _check_broadcast(op: Op, scope: Scope) -> None:
    source, result = _shape(op.operands[0]), _shape(op.result)
    pairs = zip(reversed(source), reversed(result), strict=False)
    _check_result(op, len(source) <= len(result) and all(a in (1, b) for a, b in pairs))


def _check_shape_cast(op: Op, scope: Scope) -> None:
    _check_result(op, math.prod(_shape(op.operands[0])) == math.prod(_shape(op.result)))


def _check_bitcast(op: Op, scope: Scope) -> None:
    ends = op.operands[0], op.result
    source, result = ((_shape(v)[:-1], math.prod(_shape(v)) * bits_of(v.type.scalar, 64)) for v in ends)
    if source != result:
        raise op.error(f"cannot make {op.result.type} from {op.operands[0].type}: their rows must be as long in bits")


def _check_transpose(op: Op, scope: Scope) -> None:
    source, order = _shape(op.operands[0]), op.props["permutation"]
    is_permutation = sorted(order) == list(range(len(source)))
    _check_result(op, is_permutation and tuple(source[dim] for dim in order) == _shape(op.result))


def _check_position(op: Op, scope: Scope) -> None:
    whole, part, position = op.operand("whole"), op.operand("part"), op.props["static_position"]
    common.check_mixed(op, "position", "static_position", len(position))
    inside = len(position) <= len(_shape(whole)) and all(map(int.__lt__, position, _shape(whole)))
    rest = _shape(whole)[len(position) :]
    if not inside or part.type.scalar is not whole.type.scalar or math.prod(rest) != math.prod(_shape(part)):
        raise op.error(f"finds no {part.type} at that position of {whole.type}")


def _mask_type(vector: VectorType, order: Sequence[AffineExpr]) -> VectorType:
    """A transfer's mask has the vector's dimensions that are not broadcast, in the memref's order."""
    moved = sorted((expr.position, dim) for dim, expr in enumerate(order[: len(vector.shape)]) if isinstance(expr, Dim))
    return _gathered([(vector, dim) for _, dim in moved], I1)


def _transfer_types(first: str, second: str) -> Custom:
    """Parses the types of a transfer, and fills in what follows from them."""

    def parse(p: Parser, draft: Draft) -> None:
        draft.types[first] = [p.type()]
        p.expect(",")
        draft.types[second] = [p.type()]
        (memref,), (vector,) = draft.types["memref"], draft.types["vector"]
        if not isinstance(memref, MemRefType) or not isinstance(vector, VectorType):
            raise draft.error(f"needs a ranked memref and a vector, but found {memref} and {vector}")
        rank = len(vector.shape) - (len(memref.element.shape) if isinstance(memref.element, VectorType) else 0)
        minor = AffineMap(memref.rank, 0, tuple(map(Dim, range(max(memref.rank - rank, 0), memref.rank))))
        order = draft.attrs.setdefault("permutation_map", minor)
        results = order.results if isinstance(order, AffineMap) else ()
        if "in_bounds" not in draft.attrs:
            draft.props["in_bounds"] = [0] * len(results)
        if draft.uses.get("mask"):
            draft.types["mask"] = [_mask_type(vector, results)]

    return Custom(parse, lambda out, op: f" {op.operand(first).type}, {op.operand(second).type}")


def _check_transfer(op: Op, scope: Scope) -> None:
    order: AffineMap = op.props["permutation_map"]
    check_access(op, scope)
    if order.dims != len(op.group("indices")) or len(order.results) != len(op.props["in_bounds"]):
        raise op.error("needs its permutation_map to have a dimension for each index, and a result for each in_bounds")
    vector = op.operand("vector").type
    assert isinstance(vector, VectorType)
    common.check_types(op, "its mask", op.group("mask"), [_mask_type(vector, order.results)] * len(op.group("mask")))


def _parse_traits(p: Parser, draft: Draft) -> None:
    """The dictionary at the start of a contraction, whose iterator types are plain strings."""
    start, traits = p.start, p.attribute()
    if not isinstance(traits, dict):
        raise p.error("expected a dictionary with indexing_maps and iterator_types", start)
    draft.attrs |= traits
    if isinstance(iterators := traits.get("iterator_types"), list):
        draft.attrs["iterator_types"] = [_ITERATOR.encode(i) if isinstance(i, str) else i for i in iterators]


def _show_traits(out: Printer, op: Op) -> str:
    traits = {name: op.props[name] for name in ("indexing_maps", "iterator_types")}
    return " " + dictionary_text(traits | ({"kind": _KIND.encode(op.props["kind"])} if "kind" in op.props else {}))


def _infer_outer_product(p: Parser, draft: Draft) -> None:
    (lhs,), (rhs,) = draft.types["lhs"], draft.types["rhs"]
    dims = [(type, dim) for type in (lhs, rhs) if isinstance(type, VectorType) for dim in range(len(type.shape))]
    draft.types["result"] = [_gathered(dims, lhs.scalar)]


OPS = [
    OpDef(
        "vector.print",
        "value?:any",
        "{{$value : type($value)}} {{str $stringLiteral}} {{punctuation $punctuation}} attrs",
        props={"stringLiteral": STRING.optional(), "punctuation": _PUNCTUATION.optional()},
    ),
    OpDef("vector.broadcast", "source:any -> result:vector", _FROM_TO, Trait.PURE, check=_check_broadcast),
    OpDef("vector.shape_cast", "source:vector -> result:vector", _FROM_TO, Trait.PURE, check=_check_shape_cast),
    OpDef("vector.bitcast", "source:vector -> result:vector", _FROM_TO, Trait.PURE, check=_check_bitcast),
    OpDef("vector.type_cast", "source:memref -> result:memref", _FROM_TO, Trait.PURE),
    OpDef(
        "vector.transpose",
        "source:vector -> result:vector",
        "$source, $permutation attrs : type($source) to type($result)",
        Trait.PURE,
        props={"permutation": I64_ARRAY},
        check=_check_transpose,
    ),
    OpDef(
        "vector.extract",
        "whole:vector position*:index -> part:any",
        ("$whole", _POSITION, "attrs : type($part) from type($whole)"),
        Trait.PURE,
        props={"static_position": I64_ARRAY},
        check=_check_position,
    ),
    OpDef(
        "vector.insert",
        "part:any whole:vector position*:index -> result:=whole",
        ("$part, $whole", _POSITION, "attrs : type($part) into type($whole)"),
        Trait.PURE,
        props={"static_position": I64_ARRAY},
        check=_check_position,
    ),
    OpDef(
        "vector.extract_strided_slice",
        "source:vector -> result:vector",
        _FROM_TO,
        Trait.PURE,
        props=dict.fromkeys(("offsets", "sizes", "strides"), _INTS),
    ),
    OpDef(
        "vector.insert_strided_slice",
        "part:vector whole:vector -> result:=whole",
        "$part, $whole attrs : type($part) into type($whole)",
        Trait.PURE,
        props=dict.fromkeys(("offsets", "strides"), _INTS),
    ),
    OpDef(
        "vector.from_elements", "parts*:element(result) -> result:vector", "$parts attrs : type($result)", Trait.PURE
    ),
    OpDef("vector.step", "-> result:vector", "attrs : type($result)", Trait.PURE),
    OpDef("vector.create_mask", "sizes*:index -> result:mask", "$sizes attrs : type($result)", Trait.PURE),
    OpDef(
        "vector.constant_mask",
        "-> result:mask",
        "$mask_dim_sizes attrs : type($result)",
        Trait.PURE,
        props={"mask_dim_sizes": I64_ARRAY},
    ),
    OpDef("vector.fma", "a:vector b:=a c:=a -> result:=a", "$a, $b, $c attrs : type($a)", Trait.PURE),
    OpDef(
        "vector.reduction",
        "source:vector acc?:=result -> result:element(source)",
        "$kind, $source{{, $acc}} " + FASTMATH_SYNTAX + " attrs : type($source) into type($result)",
        Trait.PURE,
        props={"kind": _KIND, **FASTMATH},
    ),
    OpDef(
        "vector.multi_reduction",
        "source:vector acc:=result -> result:any",
        "$kind, $source, $acc attrs $reduction_dims : type($source) to type($result)",
        Trait.PURE,
        props={"kind": _KIND, "reduction_dims": I64_ARRAY},
    ),
    OpDef(
        "vector.outerproduct",
        "lhs:vector rhs:any acc?:=result -> result:vector",
        ("$lhs, $rhs{{, $acc}} attrs : type($lhs), type($rhs)", implied(_infer_outer_product)),
        Trait.PURE,
        props={"kind": _KIND.optional()},
    ),
    OpDef(
        "vector.contract",
        "lhs:vector rhs:vector acc:=result -> result:any",
        (
            Custom(_parse_traits, _show_traits, ("indexing_maps", "iterator_types", "kind")),
            "$lhs, $rhs, $acc attrs : type($lhs), type($rhs) into type($result)",
        ),
        Trait.PURE,
        props={"indexing_maps": ListOf(MAP), "iterator_types": ListOf(_ITERATOR), "kind": _KIND.optional()},
    ),
    OpDef(
        "vector.load",
        "memref:memref indices*:index -> result:vector",
        "$memref[$indices] attrs : type($memref), type($result)",
        Trait.REMOVABLE,
        props=ACCESS,
        check=check_access,
    ),
    OpDef(
        "vector.store",
        "value:vector memref:memref indices*:index",
        "$value, $memref[$indices] attrs : type($memref), type($value)",
        props=ACCESS,
        check=check_access,
    ),
    *(
        OpDef(
            name,
            "memref:memref indices*:index mask:bool(result) other:=result -> result:vector",
            "$memref[$indices], $mask, $other attrs : type($memref), type($mask), type($other) into type($result)",
            Trait.REMOVABLE,
            props=ALIGNMENT,
            check=check_access,
        )
        for name in ("vector.maskedload", "vector.expandload")
    ),
    *(
        OpDef(
            name,
            "memref:memref indices*:index mask:bool(value) value:vector",
            "$memref[$indices], $mask, $value attrs : type($memref), type($mask), type($value)",
            props=ALIGNMENT,
            check=check_access,
        )
        for name in ("vector.maskedstore", "vector.compressstore")
    ),
    OpDef(
        "vector.gather",
        "memref:memref indices*:index at:ints mask:bool(result) other:=result -> result:vector",
        "$memref[$indices] [$at], $mask, $other attrs"
        " : type($memref), type($at), type($mask), type($other) into type($result)",
        Trait.REMOVABLE,
        props=ALIGNMENT,
        check=check_access,
    ),
    OpDef(
        "vector.scatter",
        "memref:memref indices*:index at:ints mask:bool(value) value:vector",
        "$memref[$indices] [$at], $mask, $value attrs : type($memref), type($at), type($mask), type($value)",
        props=ALIGNMENT,
        check=check_access,
    ),
    OpDef(
        "vector.transfer_read",
        "memref:memref indices*:index padding:element(memref) mask?:mask -> vector:vector",
        ("$memref[$indices], $padding{{, $mask}} attrs :", _transfer_types("memref", "vector")),
        Trait.REMOVABLE,
        props=_TRANSFER,
        check=_check_transfer,
    ),
    OpDef(
        "vector.transfer_write",
        "vector:vector memref:memref indices*:index mask?:mask",
        ("$vector, $memref[$indices]{{, $mask}} attrs :", _transfer_types("vector", "memref")),
        props=_TRANSFER,
        check=_check_transfer,
    ),
]
