"""What the front end needs of the dialects, which it does not import."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from gpucc.ir.nodes import Op
from gpucc.ir.opdef import OpDef
from gpucc.ir.types import Type

if TYPE_CHECKING:
    from gpucc.frontend.attribute_parser import AttributeParser
    from gpucc.frontend.formats import Syntax

# Parses what follows the name of a dialect's attribute or type. Unless it gives a Type, the text is what is kept.
Grammar: TypeAlias = "Callable[[AttributeParser], Type | object]"


class OldOp(NamedTuple):
    """An op's name in an earlier MLIR."""

    spec: OpDef
    syntax: Syntax | None  # if that was different too


class Table(Protocol):
    def lookup(self, name: str) -> OpDef:
        """Raises LookupError with the end of a message that begins "unknown op"."""

    def old_op(self, name: str) -> OldOp | None: ...

    def grammars(self, dialect: str) -> Mapping[str, Grammar] | None:
        """By `#name` or `!name`. None for a dialect that gpucc knows nothing of."""

    def check_attribute(self, op: Op, name: str) -> None:
        """Checks an attribute that a dialect lets any op have."""
