"""Finds two accesses to one element, by different threads and with no barrier between, of which one writes.

Each access leaves a stamp: its block, how many barriers that has passed, its thread and its op, from the highest bits
down. For each kind of access an element keeps two: the greatest, and the greatest with block and thread counted
backwards. If several blocks have been there, those two differ in their block; if one, they are its first and last
thread since the latest barrier. So if any earlier access is unordered with a new one, one of the two is.

Where a warp can have a barrier of its own, a count of those stands between the thread's warp and its lane.
"""

import enum
from typing import NamedTuple

import numpy as np

from gpucc.ir.nodes import Op
from gpucc.runtime.launch import Array

_LANE_BITS = 5
_MOST_PENDING = 1 << 20  # elements


class Kind(enum.Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "atomically updates"


class Clock:
    """The layout of one launch's stamps."""

    def __init__(self, blocks: int, threads: int, ops: list[Op], has_warp_barriers: bool) -> None:
        self.ops, self.numbers = ops, {op: number for number, op in enumerate(ops)}
        self._thread_at = len(ops).bit_length()
        self._block_at = 63 - blocks.bit_length()
        thread_bits = max(threads.bit_length(), _LANE_BITS)
        self._gap = (self._block_at - self._thread_at - thread_bits) // 2 * has_warp_barriers
        self.tick = 1 << self._thread_at + thread_bits + self._gap
        self.warp_tick = 1 << self._thread_at + _LANE_BITS
        self.warp_ticks = self.warp_tick * ((1 << self._gap) - 1)  # the bits that count them
        self.backwards = (1 << 63) - (1 << self._block_at) | self.tick - (1 << self._thread_at) - self.warp_ticks

    def start(self, block: Array, thread: Array) -> Array:
        warp, lane = np.divmod(thread, 1 << _LANE_BITS)
        return np.asarray(block << self._block_at | (warp << self._gap + _LANE_BITS | lane) << self._thread_at)

    def are_unordered(self, a: Array, b: Array) -> Array:
        """Whether the highest bit in which they differ tells who, and not when."""
        apart = a ^ b
        return np.asarray(apart & self.backwards > apart & ~self.backwards)

    def read(self, stamp: int) -> tuple[int, int, Op]:
        """The block, the thread and the op."""
        rest, number = divmod(stamp % self.tick, 1 << self._thread_at)
        thread = rest >> self._gap + _LANE_BITS << _LANE_BITS | rest % (1 << _LANE_BITS)
        return stamp >> self._block_at, thread, self.ops[number]


class Access(NamedTuple):
    op: Op
    cells: Array
    enabled: Array | None
    stamps: Array  # without the op


class Copy(NamedTuple):
    """An asynchronous one, in the lanes that have not yet waited for it."""

    op: Op
    cells: Array  # of its destination
    lanes: Array
    group: Array  # how many its lane had made before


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
