"""A buffer: one for the launch, or one for each block or thread of a batch."""

import math

import numpy as np

from gpucc.core import WIDEST_ALIGNMENT
from gpucc.ir.nodes import Op
from gpucc.ir.numbers import align_up
from gpucc.runtime.interpreter.races import Access, Clock, Copy, History, Kind
from gpucc.runtime.interpreter.values import ZERO
from gpucc.runtime.launch import Array, Sizes
from gpucc.spaces import Space


class Buffer:
    def __init__(self, name: str, space: Space, storage: Array, unit: int, shape: Sizes = ()) -> None:
        """`unit` is the bytes of its scalars. `shape` is what they make up, if they lie packed."""
        self.name, self.space, self.storage, self.unit, self.shape = name, space, storage, unit, shape
        self.size = np.full((1, 1), storage.size)  # in bytes
        self.bases = ZERO  # where each lane's own starts
        self.written: Array | None = None  # for each scalar; None if all are
        self.freed: Array | None = None  # in which lanes
        self.freed_by: Op | None = None
        self.is_allocated = False  # so that it may be freed
        self.is_dynamic = False
        self.copies: list[Copy] = []  # into it, and under way
        self.awaited = ZERO  # while there are any: for each scalar, how many of them write it
        self._clock: Clock | None = None
        self._histories: dict[Kind, History] = {}

    @classmethod
    def fresh(cls, name: str, space: Space, size: Array, unit: int, shape: Sizes, copies: tuple[int, int]) -> "Buffer":
        """Zeros, as many times as there are blocks and threads in `copies`."""
        stride = align_up(max(int(size.max()), 1), WIDEST_ALIGNMENT)
        buffer = cls(name, space, np.zeros(stride * math.prod(copies), np.uint8), unit, shape)
        buffer.size, buffer.bases = size, np.arange(math.prod(copies)).reshape(copies) * stride
        return buffer

    def start_unwritten(self) -> None:
        self.written = np.zeros(self.storage.size // self.unit, bool)

    def histories(self, clock: Clock) -> dict[Kind, History]:
        """Of the launch that has the clock."""
        if clock is not self._clock:
            self._clock, self._histories = clock, {}
        return self._histories

    def note(self, clock: Clock, kind: Kind, access: Access) -> None:
        if kind not in (histories := self.histories(clock)):
            histories[kind] = History(clock, self.storage.size // self.unit)
        histories[kind].add(access)

    def synchronise(self) -> None:
        """Every thread that can see it has passed a barrier."""
        self._histories = {}
        used = -(-int(self.size.max()) // self.unit)
        if self.written is not None and self.written.reshape(self.bases.size, -1)[:, :used].all():
            self.written = None

    def describe(self, cell: int) -> str:
        """One of its scalars, in any lane's copy."""
        cell %= self.storage.size // self.bases.size // self.unit
        if not self.shape or cell >= math.prod(self.shape):
            return self.name if self.size.max() <= self.unit else f"element {cell} of {self.name}"
        return f"{self.name}{[int(index) for index in np.unravel_index(cell, self.shape)]}"
