"""Finds two accesses to one element, by different threads and with no barrier between, of which one writes.

Each access leaves a stamp: its block, how many barriers that has passed, its thread and its op, from the highest bits
down. For each kind of access an element keeps two: the greatest, and the greatest with block and thread counted
backwards. If several blocks have been there, those two differ in their block; if one, they are its first and last
thread since the latest barrier. So if any earlier access is unordered with a new one, one of the two is.
"""

import enum
from typing import NamedTuple

import numpy as np

from gpucc.ir.nodes import Op
from gpucc.runtime.launch import Array

_MOST_PENDING = 1 << 20  # elements


class Kind(enum.Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "atomically updates"


class Clock:
    """The layout of one launch's stamps."""

    def __init__(self, blocks: int, threads: int, ops: list[Op]) -> None:
        self.ops, self.numbers = ops, {op: number for number, op in enumerate(ops)}
        self._thread_at = len(ops).bit_length()
        self._barriers_at = self._thread_at + threads.bit_length()
        self._block_at = 63 - blocks.bit_length()
        self.tick = 1 << self._barriers_at
        self.backwards = (1 << 63) - (1 << self._block_at) | self.tick - (1 << self._thread_at)

    def start(self, block: Array, thread: Array) -> Array:
        return np.asarray(block << self._block_at | thread << self._thread_at)

    def are_unordered(self, a: Array, b: Array) -> Array:
        apart = a ^ b
        return np.asarray((apart >= 1 << self._block_at) | (apart < self.tick) & (apart >= 1 << self._thread_at))

    def read(self, stamp: int) -> tuple[int, int, Op]:
        """The block, the thread and the op."""
        thread, number = divmod(stamp % self.tick, 1 << self._thread_at)
        return stamp >> self._block_at, thread, self.ops[number]


class Access(NamedTuple):
    op: Op
    cells: Array
    enabled: Array | None
    stamps: Array  # without the op


class History:
    """The accesses of one kind to one buffer. They are only listed until something needs to know of them."""

    def __init__(self, clock: Clock, cells: int) -> None:
        self._clock, self._cells = clock, cells
        self._pending: list[Access] = []
        self._size = 0
        self._latest: Array | None = None

    def add(self, access: Access) -> None:
        self._pending.append(access)
        self._size += max(access.cells.size, access.stamps.size)
        if self._size > _MOST_PENDING:
            self._settled()

    def _settled(self) -> Array:
        if self._latest is None:
            self._latest = np.full((2, self._cells), -1)
        for op, cells, enabled, stamps in self._pending:
            cells, stamps, chosen = np.broadcast_arrays(
                cells, stamps | self._clock.numbers[op], enabled is None or enabled
            )
            cells, stamps = (cells.ravel(), stamps.ravel()) if enabled is None else (cells[chosen], stamps[chosen])
            np.maximum.at(self._latest[0], cells, stamps)
            np.maximum.at(self._latest[1], cells, stamps ^ self._clock.backwards)
        self._pending, self._size = [], 0
        return self._latest

    def rivals(self, access: Access) -> Array:
        """For each element of a new access, the stamp of an earlier one that is unordered with it, or -1."""
        forwards, backwards = (stamps[access.cells] for stamps in self._settled())
        backwards ^= self._clock.backwards
        other = np.where(self._clock.are_unordered(backwards, access.stamps), backwards, -1)
        return np.where(self._clock.are_unordered(forwards, access.stamps), forwards, other)
