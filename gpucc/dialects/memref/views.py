"""The `memref` ops that describe a buffer, or give another view of it."""

from gpucc.dialects.common import (
    check_alignment,
    check_mixed,
    check_types,
    compatible,
    compatible_shapes,
    mixed,
    static_extents,
)
from gpucc.frontend.properties import I64_ARRAY, Int, ListOf
from gpucc.frontend.verifier import Scope
from gpucc.ir.nodes import Op
from gpucc.ir.opdef import OpDef, Trait
from gpucc.ir.types import I8, I32, I64, INDEX, BaseMemRefType, MemRefType, Shape, Strided, product

WINDOW = tuple((part, f"static_{part}") for part in ("offsets", "sizes", "strides"))

_WINDOW_SIGNATURE = "offsets*:index sizes*:index strides*:index -> result:strided"
_WINDOW_PROPS = {static: I64_ARRAY for _, static in WINDOW}
_FROM_TO = "attrs : type($source) to type($result)"
_GROUPS = {"reassociation": ListOf(ListOf(Int(I64)))}


def _ends(op: Op) -> tuple[BaseMemRefType, BaseMemRefType]:
    source, result = op.operands[0].type, op.result.type
    assert isinstance(source, BaseMemRefType) and isinstance(result, BaseMemRefType)
    return source, result


def _check_same_buffer(op: Op, same_element: bool = True) -> None:
    source, result = _ends(op)
    if source.memory_space is not result.memory_space:
        raise op.error(f"cannot change the memory space, from {source} to {result}")
    if same_element and source.element is not result.element:
        raise op.error(f"cannot change the element type, from {source} to {result}")


def _layout(type: MemRefType) -> Shape:
    """The offset, then the strides."""
    strided = type.strided()
    assert strided
    return strided.offset, *strided.strides


def _check_cast(op: Op, scope: Scope) -> None:
    source, result = _ends(op)
    _check_same_buffer(op)
    agree = compatible_shapes(source, result)
    if not isinstance(source, MemRefType) or not isinstance(result, MemRefType):
        agree = isinstance(source, MemRefType) or isinstance(result, MemRefType)
    elif agree and source.layout is not result.layout:
        agree = bool(source.strided() and result.strided()) and all(
            size == 1 or compatible(a, b)
            for size, a, b in zip((None, *source.shape), _layout(source), _layout(result), strict=True)
        )
    if not agree:
        raise op.error(f"cannot go from {source} to {result}: their static sizes, strides and offsets must agree")


def _check_space_cast(op: Op, scope: Scope) -> None:
    source, result = _ends(op)
    if any(getattr(source, part, None) != getattr(result, part, None) for part in ("shape", "element", "layout")):
        raise op.error(f"can change only the memory space, but goes from {source} to {result}")


def _check_view(op: Op, scope: Scope) -> None:
    source, result = op.operands[0].memref, op.result.memref
    _check_same_buffer(op, same_element=False)
    if source.rank != 1 or source.element is not I8 or source.layout or result.layout:
        raise op.error(f"must go from a 1-D memref of i8 to a memref, both with no layout, but found {source}")
    if len(op.group("sizes")) != result.shape.count(None):
        raise op.error(f"needs one size for each '?' of {result}, but has {len(op.group('sizes'))}")


def _subview_layout(op: Op) -> Strided:
    offset, *strides = _layout(op.operands[0].memref)
    for start, stride in zip(static_extents(op, "static_offsets"), strides, strict=True):
        shift = 0 if start == 0 else product((start, stride))
        offset = None if offset is None or shift is None else offset + shift
    return Strided(tuple(map(product, zip(static_extents(op, "static_strides"), strides, strict=True))), offset)


def kept_dimensions(op: Op) -> list[int] | None:
    """The dimensions that a subview's result has, which may drop some of size 1. None if its type does not fit."""
    result, layout, kept = op.result.memref, _subview_layout(op), list[int]()
    offset, *strides = _layout(result)
    for dim, size in enumerate(static_extents(op, "static_sizes")):
        at = len(kept)
        if at < result.rank and size == result.shape[at] and compatible(layout.strides[dim], strides[at]):
            kept.append(dim)
        elif size != 1:
            return None
    return kept if len(kept) == result.rank and compatible(layout.offset, offset) else None


def _check_subview(op: Op, scope: Scope) -> None:
    source = op.operands[0].memref
    _check_same_buffer(op)
    for part in WINDOW:
        check_mixed(op, *part, source.rank)
    starts, sizes, steps = (static_extents(op, static) for _, static in WINDOW)
    for dim, (start, size, step, limit) in enumerate(zip(starts, sizes, steps, source.shape, strict=True)):
        if min(start or 0, size or 0) < 0:
            raise op.error(f"has a negative offset or size in dimension {dim}")
        if start is not None and size and step is not None and limit is not None:
            last = start + (size - 1) * step
            if max(start, last) >= limit:
                raise op.error(f"reaches element {max(start, last)} of dimension {dim}, which has only {limit}")
    if kept_dimensions(op) is None:
        wanted = MemRefType(sizes, source.element, _subview_layout(op), source.memory_space)
        raise op.error(f"gives {wanted}, or that without dimensions of size 1, but its type is {op.result.type}")


def _check_reinterpret_cast(op: Op, scope: Scope) -> None:
    result = op.result.memref
    _check_same_buffer(op)
    offset, *strides = _layout(result)
    for (part, static), wanted in zip(WINDOW, ([offset], result.shape, strides), strict=True):
        check_mixed(op, part, static, len(wanted))
        if not all(map(compatible, static_extents(op, static), wanted)):
            raise op.error(f"has {part} that disagree with its type, {result}")


def _check_reshape(op: Op, scope: Scope) -> None:
    source, result, groups = op.operands[0].memref, op.result.memref, op.props["reassociation"]
    few, many = (source, result) if op.name == "memref.expand_shape" else (result, source)
    _check_same_buffer(op)
    if len(groups) != few.rank or (groups and [dim for group in groups for dim in group] != list(range(many.rank))):
        raise op.error(f"needs {few.rank} groups that list the {many.rank} dimensions of {many} in order")
    if [product(many.shape[dim] for dim in group) for group in groups] != list(few.shape) or few.count != many.count:
        raise op.error(f"cannot go from {source} to {result}: each group's sizes must multiply to one size")
    if op.name == "memref.expand_shape":
        check_mixed(op, "output_shape", "static_output_shape", result.rank)


def _check_dim(op: Op, scope: Scope) -> None:
    type = op.operands[0].type
    if isinstance(type, MemRefType) and not type.rank:
        raise op.error(f"needs a memref that has dimensions, but found {type}")


def _check_metadata(op: Op, scope: Scope) -> None:
    source = op.operands[0].memref
    base = MemRefType((), source.element, None, source.memory_space)
    check_types(op, "its results", op.results, (base, *[INDEX] * (1 + 2 * source.rank)))


OPS = [
    OpDef(
        "memref.dim",
        "source:any-memref index:index -> result:index",
        "attrs $source, $index : type($source)",
        Trait.PURE,
        check=_check_dim,
    ),
    OpDef("memref.rank", "source:any-memref -> result:index", "$source attrs : type($source)", Trait.PURE),
    *(
        OpDef(name, "source:any-memref -> result:any-memref", f"$source {_FROM_TO}", Trait.PURE, check=check)
        for name, check in (("memref.cast", _check_cast), ("memref.memory_space_cast", _check_space_cast))
    ),
    OpDef(
        "memref.assume_alignment",
        "source:memref -> result:=source",
        "$source, $alignment attrs : type($source)",
        Trait.PURE,
        props={"alignment": Int(I32)},
        check=lambda op, scope: check_alignment(op),
    ),
    OpDef(
        "memref.view",
        "source:memref byte_shift:index sizes*:index -> result:memref",
        f"$source[$byte_shift][$sizes] {_FROM_TO}",
        Trait.PURE,
        check=_check_view,
    ),
    OpDef(
        "memref.subview",
        f"source:strided {_WINDOW_SIGNATURE}",
        ("$source", mixed(*WINDOW[0]), mixed(*WINDOW[1], before=" "), mixed(*WINDOW[2], before=" "), _FROM_TO),
        Trait.PURE,
        props=_WINDOW_PROPS,
        check=_check_subview,
    ),
    OpDef(
        "memref.reinterpret_cast",
        f"source:any-memref {_WINDOW_SIGNATURE}",
        (
            *("$source to offset:", mixed(*WINDOW[0], before=" ")),
            *(", sizes:", mixed(*WINDOW[1], before=" ")),
            *(", strides:", mixed(*WINDOW[2], before=" ")),
            _FROM_TO,
        ),
        Trait.PURE,
        props=_WINDOW_PROPS,
        check=_check_reinterpret_cast,
    ),
    OpDef(
        "memref.collapse_shape",
        "source:strided -> result:strided",
        "$source $reassociation attrs : type($source) into type($result)",
        Trait.PURE,
        props=_GROUPS,
        check=_check_reshape,
    ),
    OpDef(
        "memref.expand_shape",
        "source:strided output_shape*:index -> result:strided",
        (
            "$source $reassociation output_shape",
            mixed("output_shape", "static_output_shape", before=" "),
            "attrs : type($source) into type($result)",
        ),
        Trait.PURE,
        props={**_GROUPS, "static_output_shape": I64_ARRAY},
        check=_check_reshape,
    ),
    OpDef(
        "memref.extract_strided_metadata",
        "source:strided -> results*:any",
        "$source : type($source) -> type($results) attrs",
        Trait.PURE,
        check=_check_metadata,
    ),
    OpDef(
        "memref.extract_aligned_pointer_as_index",
        "source:any-memref -> result:index",
        "$source : type($source) -> type($result) attrs",
        Trait.PURE,
    ),
]
