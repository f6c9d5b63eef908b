"""How a memref is held once it is flat, and which of its parts the ABI passes."""

from collections.abc import Iterator
from typing import NamedTuple

from gpucc.diagnostics import Location, error
from gpucc.ir.nodes import Value
from gpucc.ir.types import I1, INDEX, SCALARS, Extent, MemRefType, Type, bytes_of, container, integer, is_narrow
from gpucc.passes.builder import Values
from gpucc.spaces import Space


class Descriptor(NamedTuple):
    """Element [i, j] is at base[offset + i * strides[0] + j * strides[1]]."""

    base: Value
    offset: Value
    sizes: Values
    strides: Values

    def field(self, role: str, dim: int | None) -> Value:
        return self.offset if dim is None else (self.sizes if role == "size" else self.strides)[dim]


class Field(NamedTuple):
    role: str  # offset, size or stride
    dim: int | None
    static: Extent
    is_passed: bool  # whether it is neither static nor implied by the sizes


def fields(type: MemRefType) -> Iterator[Field]:
    """In the order of both ABIs."""
    layout = type.strides()
    yield Field("offset", None, layout.offset, layout.offset is None)
    for dim, size in enumerate(type.shape):
        yield Field("size", dim, size, size is None)
    for dim, stride in enumerate(layout.strides):
        yield Field("stride", dim, stride, stride is None and type.layout is not None)


def stored_type(element: Type, index_bits: int) -> Type:
    """How memory holds an element."""
    if element is INDEX:
        return integer(index_bits)
    return container(element) if element is I1 or is_narrow(element) else element


def checked(type: Type, location: Location, index_bits: int) -> MemRefType:
    """The type, if it is that of a memref which a kernel can use."""
    if not isinstance(type, MemRefType):
        problem = "a kernel needs to know a memref's rank"
    elif type.space is Space.UNKNOWN:
        problem = "its memory space is none of global (1), workgroup (3), constant (4) and private (5)"
    elif type.element not in SCALARS and not is_narrow(type.element):
        problem = f"gpucc has no lowering for elements of {type.element}"
    elif type.strided() is None:
        problem = "gpucc has no lowering for a layout that cannot be written as strides"
    elif (size := (type.count or 0) * bytes_of(type.element, index_bits)) >> index_bits:
        problem = f"its {size} bytes are more than the target's {index_bits}-bit index can count"
    else:
        return type
    raise error(location, f"'{location.op_name}' uses {type}, but {problem}")
