"""The op record: one entry holds an op's signature, syntax, checks and folding."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from gpucc.ir.nodes import Op, Value
from gpucc.ir.signature import Signature

if TYPE_CHECKING:
    from gpucc.frontend.formats import Syntax
    from gpucc.frontend.properties import Property
    from gpucc.frontend.verifier import Scope

Check: TypeAlias = "Callable[[Op, Scope], None]"

ANY_NUMBER = -1  # of regions or successors


class Trait(enum.Enum):
    PURE = enum.auto()  # its results depend on its operands alone, and it has no effect
    REMOVABLE = enum.auto()  # can go if its results are unused and its regions have no effect
    TERMINATOR = enum.auto()
    ISOLATED = enum.auto()  # its regions use no value from outside
    SYMBOL_TABLE = enum.auto()  # its one block is an unordered list of definitions
    AFFINE_SCOPE = enum.auto()  # the values at the top of its regions are affine symbols
    CHECKED_LAST = enum.auto()  # its check comes after those of the ops inside it, and may rely on them
    FORWARDS = enum.auto()  # only hands values on, so that one value can be replaced by several
    OPEN = enum.auto()  # has more properties than gpucc names, which are kept as attributes


class OpDef:
    def __init__(
        self,
        name: str,
        signature: str,
        syntax: Syntax,
        *traits: Trait,
        props: Mapping[str, Property] | None = None,
        regions: int = 0,
        successors: int = 0,
        terminator: str = "",
        parents: tuple[str, ...] = (),
        check: Check | None = None,
        fold: Callable[[Op, int], Value | int | None] | None = None,
    ) -> None:
        """`signature` and `syntax` are described in ir.signature and frontend.formats, and compiled on first use.

        `terminator` makes each region a single block that ends in that op, which the text may leave out.
        `check` raises for what the signature cannot say.
        `fold` gets the width of `index`, and may give an existing value or an integer in place of the result.
        """
        self.name = name
        self._signature = signature
        self.syntax = syntax
        self.props = props or {}
        self.regions = regions
        self.successors = successors
        self.terminator = terminator
        self.parents = parents
        self.check = check
        self.fold = fold
        self.is_pure = Trait.PURE in traits
        self.is_removable = self.is_pure or Trait.REMOVABLE in traits
        self.is_terminator = Trait.TERMINATOR in traits
        self.is_symbol_table = Trait.SYMBOL_TABLE in traits
        self.is_isolated = self.is_symbol_table or Trait.ISOLATED in traits
        self.is_affine_scope = Trait.AFFINE_SCOPE in traits
        self.is_checked_last = Trait.CHECKED_LAST in traits
        self.forwards = Trait.FORWARDS in traits
        self.is_open = Trait.OPEN in traits

    @cached_property
    def signature(self) -> Signature:
        return Signature(self._signature)
