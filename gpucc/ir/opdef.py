"""An op's definition: its row in the op table, which holds its signature, syntax, traits, checks and folder.

Code that needs a fact about a family of ops asks for a trait, as in `op.spec.is_elementwise`, or for the dialect. It
never looks at a part of the op's name. An op with no traits gets the conservative answer to every question: it may
have any effect, it may differ between threads, and it cannot be moved or removed.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from functools import cached_property

from gpucc.ir.nodes import Op, Value
from gpucc.ir.scope import Scope
from gpucc.ir.signature import Signature
from gpucc.support.typing import Any, TypeAlias

Check: TypeAlias = Callable[[Op, Scope], None]

ANY_NUMBER = -1  # as a count of regions or successors
UNREAD = "gpucc.unread"  # the name of every op that is kept as text (see `frontend.unread`)


class Trait(enum.Enum):
    """A fact about every op of one name. `OpDef` turns the traits into the boolean fields that other code reads."""

    # What may be done with the op. Each of these three implies the ones above it.
    REMOVABLE = enum.auto()  # It can be deleted if its results are unused and its regions have no effect.
    PURE = enum.auto()  # It has no effect, and within one thread equal operands produce equal results.
    SPECULATABLE = enum.auto()  # It is defined for all operands, so it may run where the program would not run it.

    # The op's own memory effects, apart from those of the ops in its regions. An op that declares none of these, and is
    # neither pure nor a terminator, may have them all.
    NO_MEMORY = enum.auto()  # It has no memory effect, though it may have another effect, such as printing.
    READS = enum.auto()
    WRITES = enum.auto()
    ALLOCATES = enum.auto()
    FREES = enum.auto()
    SYNCHRONISES = enum.auto()  # Other threads' writes may become visible at this op, and this thread's to them.
    ATOMIC = enum.auto()  # It is an atomic read-modify-write, which implies READS, WRITES and SYNCHRONISES.

    # How the op relates to other threads.
    PER_THREAD = enum.auto()  # Its results may differ between the threads of a block, even if its operands do not.
    COLLECTIVE = enum.auto()  # Several threads run it together, so it matters which of them reach it.

    # What the op computes.
    ELEMENTWISE = enum.auto()  # On vectors, it is the same op applied to each element.
    SIGNED = enum.auto()  # It reads its integer operands as signed.
    UNSIGNED = enum.auto()  # It reads them as unsigned. An op with neither trait, such as an addition, has no need to.
    DIVISION = enum.auto()  # It is an integer quotient or remainder, whose second operand is the divisor.
    SHIFT = enum.auto()  # It shifts its first operand by its second.
    RESIZE = enum.auto()  # It extends or truncates an integer.
    MATRIX = enum.auto()  # It makes or uses a `!gpu.mma_matrix`.
    FORWARDS = enum.auto()  # It only passes values on, so one value can be replaced by several.

    # Its place in the IR's structure.
    TERMINATOR = enum.auto()
    ISOLATED = enum.auto()  # Its regions use no value from outside.
    SYMBOL_TABLE = enum.auto()  # Its one block is an unordered list of definitions. This implies ISOLATED.
    AFFINE_SCOPE = enum.auto()  # The values at the top of its regions are affine symbols.

    # How it is parsed and verified.
    CHECKED_LAST = enum.auto()  # Its check runs after the checks of the ops inside it, and may rely on them.
    OPEN = enum.auto()  # It has more properties than gpucc names, and the others are kept as attributes.


_MEMORY_TRAITS = (
    *(Trait.NO_MEMORY, Trait.READS, Trait.WRITES, Trait.ALLOCATES, Trait.FREES),
    *(Trait.SYNCHRONISES, Trait.ATOMIC),
)


class OpDef:
    def __init__(
        self,
        name: str,
        signature: str,
        syntax: str | tuple[Any, ...],
        *traits: Trait,
        props: Mapping[str, Any] | None = None,
        regions: int = 0,
        successors: int = 0,
        terminator: str = "",
        parents: tuple[str, ...] = (),
        check: Check | None = None,
        fold: Callable[[Op, int], Value | int | None] | None = None,
        speculatable_if: Callable[[Op], bool] | None = None,
        dialect: str = "",
    ) -> None:
        """`ir.signature` describes the notation of `signature`, which is compiled on first use.

        `syntax` and the values of `props` say how the op is written, so only the front end looks inside them: the first
        is a `frontend.formats.Syntax`, and the others are of the class `frontend.properties.Property`.
        `terminator` makes each region a single block that ends in that op, which the text may leave out.
        `parents` lists the ops that this op may be directly inside. If it is empty, any op will do.
        `check` raises an error for any fault that the signature cannot express.
        `fold` is given the width of `index`, and may return an existing value or an integer to replace the result.
        `speculatable_if` is for a pure op that is speculatable only with certain operands or properties.
        `dialect` is for an op whose name does not begin with its dialect's.
        """
        self.name = name
        prefix, _, self.mnemonic = name.partition(".")
        self.dialect = dialect or prefix
        self._signature = signature
        self.syntax = syntax
        self.traits = traits
        self.props = props or {}
        self.regions = regions
        self.successors = successors
        self.terminator = terminator
        self.parents = parents
        self.check = check
        self.fold = fold
        self.speculatable_if = speculatable_if

        self.is_terminator = Trait.TERMINATOR in traits
        self.is_symbol_table = Trait.SYMBOL_TABLE in traits
        self.is_isolated = self.is_symbol_table or Trait.ISOLATED in traits
        self.is_affine_scope = Trait.AFFINE_SCOPE in traits
        self.is_checked_last = Trait.CHECKED_LAST in traits
        self.is_open = Trait.OPEN in traits
        self.is_unread = name == UNREAD

        self.is_speculatable = Trait.SPECULATABLE in traits
        self.is_pure = self.is_speculatable or Trait.PURE in traits
        self.is_removable = self.is_pure or Trait.REMOVABLE in traits

        is_unknown = not (self.is_pure or self.is_terminator or any(trait in _MEMORY_TRAITS for trait in traits))
        self.is_atomic = Trait.ATOMIC in traits
        self.may_read = is_unknown or self.is_atomic or Trait.READS in traits
        self.may_write = is_unknown or self.is_atomic or Trait.WRITES in traits
        self.may_synchronise = is_unknown or self.is_atomic or Trait.SYNCHRONISES in traits

        self.varies_by_thread = not self.is_pure or Trait.PER_THREAD in traits
        self.is_collective = Trait.COLLECTIVE in traits

        self.is_elementwise = Trait.ELEMENTWISE in traits
        self.is_signed = Trait.SIGNED in traits
        self.is_unsigned = Trait.UNSIGNED in traits
        self.is_division = Trait.DIVISION in traits
        self.is_shift = Trait.SHIFT in traits
        self.is_resize = Trait.RESIZE in traits
        self.is_matrix_op = Trait.MATRIX in traits
        self.forwards = Trait.FORWARDS in traits

    @cached_property
    def signature(self) -> Signature:
        return Signature(self._signature)


def can_speculate(op: Op) -> bool:
    """Returns whether this op may run where the program would not run it, such as ahead of a loop's guard."""
    spec = op.spec
    return spec.is_speculatable or (spec.speculatable_if is not None and spec.speculatable_if(op))
