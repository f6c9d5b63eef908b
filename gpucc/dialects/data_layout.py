"""How memrefs and their elements lie in memory, and which fields of a memref the kernel ABI passes."""

import math
from _weakref import ref
from collections.abc import Sequence

from gpucc.dialects.core import PACK_NARROW, REGROUP, WIDEST_ALIGNMENT
from gpucc.dialects.core.lowered import LOWERED
from gpucc.ir.affine import AffineMap
from gpucc.ir.attributes import UNIT
from gpucc.ir.nodes import Op, types_of
from gpucc.ir.numbers import align_up, signed
from gpucc.ir.spaces import Space
from gpucc.ir.types import (
    I1,
    I8,
    I32,
    INDEX,
    SCALARS,
    WORD_BITS,
    ComplexType,
    Extent,
    MemRefType,
    Type,
    VectorType,
    container,
    integer,
    is_narrow,
    is_wide,
)
from gpucc.options import Options
from gpucc.support.diagnostics import Location, error
from gpucc.support.typing import NamedTuple


class Field(NamedTuple):
    role: str  # offset, size or stride
    dim: int | None
    static: Extent
    is_passed: bool  # whether the ABI passes it, because it is neither static nor implied

    @property
    def name(self) -> str:
        return field_name(self.role, self.dim)


def field_name(role: str, dim: int | None) -> str:
    """Returns a name such as `offset` or `size1`, which promises and headers use."""
    return role if dim is None else f"{role}{dim}"


# Not a WeakKeyDictionary, for the reason that `ir.interning` gives.
_known_fields: dict[ref[MemRefType], Sequence[Field]] = {}


def fields(type: MemRefType) -> Sequence[Field]:
    """Returns a memref's offset, sizes and strides, in the ABI's order. A layout without strides counts as none."""
    return _known_fields.get(ref(type)) or _known_fields.setdefault(ref(type, _known_fields.pop), _fields(type))


def _fields(type: MemRefType) -> Sequence[Field]:
    type = without_map(type)
    layout, has_layout = type.strides(), type.layout is not None
    return (
        Field("offset", None, layout.offset, layout.offset is None),
        *(Field("size", dim, size, size is None) for dim, size in enumerate(type.shape)),
        *(Field("stride", dim, stride, stride is None and has_layout) for dim, stride in enumerate(layout.strides)),
    )


def layout_map(type: MemRefType) -> AffineMap | None:
    """Returns the layout's map if it cannot be written as strides, and otherwise None."""
    return type.layout if isinstance(type.layout, AffineMap) and not type.strided() else None


def without_map(type: MemRefType) -> MemRefType:
    return MemRefType(type.shape, type.element, None, type.memory_space) if layout_map(type) else type


def part_type(element: Type) -> Type:
    """Returns the type of an element's parts: a vector's scalars, a complex number's two, or a wide integer's words."""
    scalar = element.part if isinstance(element, ComplexType) else element.scalar
    return I32 if is_wide(scalar) else scalar


def parts_in(element: Type) -> int:
    """Returns how many parts an element has in memory. A wide integer is padded to a multiple of 16 bytes."""
    if isinstance(element, ComplexType):
        return 2 * parts_in(element.part)
    scalar = element.scalar
    return scalars_in(element) * (align_up(scalar.bits, 8 * WIDEST_ALIGNMENT) // WORD_BITS if is_wide(scalar) else 1)


def words_in(wide: Type) -> int:
    """Returns how many words hold the bits of a wide integer."""
    return -(-wide.bits // WORD_BITS)


def is_regrouping(op: Op) -> bool:
    """Returns whether the op is a cast between a complex number or a wide integer and its parts."""
    if op.name != REGROUP:
        return False
    match sorted((types_of(op.operands), types_of(op.results)), key=len):
        case (ComplexType() as whole,), parts:
            return parts == (whole.part, whole.part)
        case (whole,), parts:
            return is_wide(whole) and parts == (I32,) * words_in(whole)
    return False


def stored_type(element: Type, index_bits: int) -> Type:
    """Returns the type in which memory stores the parts of an element."""
    scalar = part_type(element)
    if scalar is INDEX:
        return integer(index_bits)
    return container(scalar) if scalar is I1 or is_narrow(scalar) else scalar


def scalars_in(element: Type) -> int:
    return math.prod(element.shape) if isinstance(element, VectorType) else 1


def element_bytes(element: Type, index_bits: int) -> int:
    """Returns the size of an element that is not packed. For one that is, divide by `per_byte`."""
    return parts_in(element) * stored_type(element, index_bits).bits // 8


def per_byte(element: Type, packs_narrow: bool) -> int:
    """Returns how many of an element's scalars share a byte. If several do, the first has the lowest bits."""
    return 8 // element.scalar.bits if packs_narrow and element.scalar.bits in (2, 4) else 1


def with_packing(module: Op, options: Options) -> tuple[Op, Options]:
    """Returns the module and the options, both of which ask for packed memory if either did."""
    if PACK_NARROW in module.attrs:
        return module, options._replace(pack_narrow=True)
    if options.pack_narrow:
        if device := next((op for op in module.body.ops if LOWERED in op.attrs), None):
            raise device.error("is already lowered without --pack-narrow; for that flag, compile the source instead")
        module = module.with_parts()
        module.attrs = {**module.attrs, PACK_NARROW: UNIT}
    elif inner := next((op for op in module.body.ops if PACK_NARROW in op.attrs), None):
        raise inner.error(f"has {PACK_NARROW}, which must hold for the whole file: pass --pack-narrow")
    return module, options


def element_alignment(element: Type, index_bits: int, widest: int = WIDEST_ALIGNMENT) -> int:
    """Returns an element's alignment. A vector is aligned to its rows, if their length is a power of two."""
    if isinstance(element, ComplexType):
        return element_alignment(element.part, index_bits)
    row = math.prod(element.shape[-1:]) if isinstance(element, VectorType) else 1
    return math.gcd(element_bytes(element.scalar, index_bits) * (row if row.bit_count() == 1 else 1), widest)


def buffer_alignment(op: Op, type: MemRefType, index_bits: int, packs_narrow: bool = False) -> int:
    """Returns the alignment of an alloca or a global that has no layout.

    It is the widest that adds no padding. A buffer of bytes gets the widest of all, since it may be viewed as any type.
    A packed buffer is one of bytes.
    """
    is_bytes = type.element is I8 or per_byte(type.element, packs_narrow) > 1
    size = 0 if is_bytes else (type.count or 1) * element_bytes(type.element, index_bits)
    return max(math.gcd(size, WIDEST_ALIGNMENT), int(op.props.get("alignment", 1)))


def out_of_reach(
    element: Type, offset: Extent, sizes: Sequence[Extent], strides: Sequence[Extent] | None, index_bits: int
) -> str:
    """Says why a signed `index` cannot address all of a memref, or returns "" if what is known of the memref fits.

    With no strides, its elements lie packed.
    """
    if strides is None:
        strides = [math.prod(size or 1 for size in sizes[dim + 1 :]) for dim in range(len(sizes))]
    limit = 1 << index_bits - 1
    too_much = f"too large for the target's {index_bits}-bit index, which has a sign"
    for role, numbers in ("offset", [offset]), ("size", sizes), ("stride", strides):
        for number in numbers:
            if number and not -limit <= number < limit:
                return f"its {role} of {number} is {too_much}"
    steps = (max(size - 1, 0) * max(stride, 0) for size, stride in zip(sizes, strides, strict=True) if size and stride)
    last = ((offset or 0) + sum(steps) + 1) * parts_in(element) - 1
    return f"the position of its last number, {last}, is {too_much}" if last >= limit else ""


def _type_out_of_reach(type: MemRefType, index_bits: int) -> str:
    if layout := type.layout and type.strided():
        return out_of_reach(type.element, layout.offset, type.shape, layout.strides, index_bits)
    return out_of_reach(type.element, 0, type.shape, None, index_bits)


_usable: dict[ref[Type], tuple[int, bool]] = {}  # the types that `checked` has passed, with its last arguments


def checked(type: Type, location: Location, index_bits: int, may_be_fat: bool = False) -> MemRefType:
    """Returns the type, after checking that it is a memref that a kernel can use."""
    if not isinstance(type, MemRefType):
        problem = "a memref that is passed or handed on needs a rank"
    elif _usable.get(ref(type)) in ((index_bits, False), (index_bits, may_be_fat)):
        return type
    elif type.space is Space.UNKNOWN:
        problem = "its memory space is none of global (1), workgroup (3), constant (4) and private (5)"
    elif type.space is Space.FAT_BUFFER and not may_be_fat:
        problem = "only amdgpu.fat_raw_buffer_cast can make a fat raw buffer, in a kernel for an AMD chip"
    elif stored_type(type.element, index_bits) not in SCALARS or getattr(type.element, "scalable", None):
        problem = f"no target has elements of {type.element}"
    elif (function := layout_map(type)) and function.symbols:
        problem = "a layout with symbols must be one that can be written as strides"
    elif (size := (type.count or 0) * element_bytes(type.element, index_bits)) >> index_bits:
        problem = f"its {size} bytes are more than the target's {index_bits}-bit index can count"
    elif not (problem := _type_out_of_reach(type, index_bits)):
        _usable[ref(type, _usable.pop)] = index_bits, may_be_fat
        return type
    raise error(location, f"'{location.op_name}' uses {type}, but {problem}")


def signed_index(number: int, location: Location, index_bits: int) -> int:
    """Returns the number, if an `index` can hold it with its sign."""
    if number != signed(number, index_bits):
        problem = f"needs the index {number}, but the target's has {index_bits} bits, of which one is the sign"
        raise error(location, f"'{location.op_name}' {problem}")
    return number
