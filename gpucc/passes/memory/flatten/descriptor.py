"""The record in which `flatten` holds a memref."""

from gpucc.ir.nodes import Value, Values
from gpucc.support.typing import NamedTuple


class Descriptor(NamedTuple):
    """Element [i, j] is at position `offset + i * strides[0] + j * strides[1]` of the flat memref `base`.

    The base of a packed memref has bytes, but the position still counts elements.
    """

    base: Value
    offset: Value
    sizes: Values
    strides: Values

    def field(self, role: str, dim: int | None) -> Value:
        return self.offset if dim is None else (self.sizes if role == "size" else self.strides)[dim]
