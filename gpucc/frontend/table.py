"""The interface through which the front end uses the dialects, without importing them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from gpucc.ir.nodes import Op
from gpucc.ir.opdef import OpDef
from gpucc.ir.types import Type
from gpucc.support.typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    from gpucc.frontend.attribute_parser import AttributeParser
    from gpucc.frontend.formats import Syntax

# A grammar parses what follows the name of a dialect's attribute or type. If it returns no Type, the raw text is kept.
Grammar: TypeAlias = "Callable[[AttributeParser], Type | object]"


class OldOp(NamedTuple):
    """The op that a name from an earlier MLIR now stands for."""

    spec: OpDef
    syntax: Syntax | None  # the old syntax, if it differs too


class Table(Protocol):
    def lookup(self, name: str) -> OpDef:
        """Returns an op's definition. Raises LookupError, whose text completes a message that begins "unknown op"."""

    def knows(self, dialect: str) -> bool:
        """Returns whether gpucc reads any ops of the dialect."""

    def is_misspelt(self, name: str) -> bool:
        """Takes a name that `lookup` refuses, and returns whether its dialect is known to have no such op."""

    def old_op(self, name: str) -> OldOp | None: ...

    def grammars(self, dialect: str) -> Mapping[str, Grammar] | None:
        """Returns a dialect's grammars, keyed by `#name` or `!name`, or None if gpucc does not know the dialect."""

    def check_attribute(self, op: Op, name: str) -> None:
        """Checks a discardable attribute, which its dialect allows on any op."""
