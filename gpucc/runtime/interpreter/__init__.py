"""Runs kernels as they are written, with a numpy lane for each thread, and reports the first fault that it finds.

It shares no lowering with the compiler, so that each is a check on the other.
"""

import sys
import time
from collections.abc import Callable, Mapping

import numpy as np

from gpucc import limits
from gpucc.dialects.gpu.kernels import attributions, scratch_arguments
from gpucc.ir.nodes import Op, Value
from gpucc.ir.types import BaseMemRefType
from gpucc.passes.descriptors import element_bytes
from gpucc.runtime.interpreter import arithmetic, collectives, control, memrefs, numbers, printing, vectors
from gpucc.runtime.interpreter.buffers import Buffer
from gpucc.runtime.interpreter.grid import Grid
from gpucc.runtime.interpreter.machine import Machine, Program, Results, Settings
from gpucc.runtime.interpreter.values import ZERO, Held, View, uniform
from gpucc.runtime.kernels import Kernel, find_kernel
from gpucc.runtime.launch import Array, Launch, Memory, dtype_of
from gpucc.spaces import Space

__all__ = ["RULES", "Program", "Settings", "interpret", "run_grid", "run_kernel"]

RULES = {**arithmetic.RULES, **control.RULES, **memrefs.RULES, **vectors.RULES, **collectives.RULES, **printing.RULES}


def interpret(
    module: Op, name: str, launch: Launch, settings: Settings, write: Callable[[bytes], object] | None = None
) -> None:
    """Changes the launch's memory in place."""
    program = Program(settings, RULES)
    program.write = write or program.write
    run_kernel(program, find_kernel(module, name), launch)


def run_kernel(program: Program, kernel: Kernel, launch: Launch) -> None:
    function, bits, buffers = kernel.function, program.settings.index_bits, dict[int, Buffer]()
    args = [_held(value, given, bits, buffers) for value, given in zip(kernel.arguments, launch.args, strict=True)]
    grid = Grid(
        function,
        kernel.symbols,
        launch.grid,
        launch.block,
        kernel.cluster,
        launch.dynamic_shared,
        program.settings.subgroup_size,
    )
    run_grid(program, function, kernel.symbols, grid, lambda m: args)


def _held(value: Value, given: Memory | Array, index_bits: int, buffers: dict[int, Buffer]) -> Held:
    if not isinstance(given, Memory):
        type, data = numbers.sized(value.type, index_bits), np.asarray(given, dtype_of(value.type, index_bits))
        return numbers.from_bits(data.reshape(*data.shape, 1, 1).view(f"u{data.itemsize}"), type)
    assert isinstance(value.type, BaseMemRefType)
    unit, space = element_bytes(value.type.element.scalar, index_bits), value.type.space
    is_packed = not given.offset and not given.start and getattr(value.type, "layout", None) is None
    shape = (*given.sizes, *getattr(value.type.element, "shape", ())) if is_packed else ()
    fresh = Buffer(f"%{value.name}", space if space is Space.CONSTANT else Space.GLOBAL, given.storage, unit, shape)
    if (buffer := buffers.setdefault(id(given.storage), fresh)).unit > unit:
        buffer.unit, buffer.shape = unit, ()
    return View(
        (buffer,),
        ZERO,
        uniform(given.start),
        uniform(given.offset),
        [*map(uniform, given.sizes)],
        [*map(uniform, given.strides)],
    )


def run_grid(
    program: Program, kernel: Op, symbols: Mapping[str, Op], grid: Grid, enter: Callable[[Machine], Results]
) -> None:
    """Runs a function's body or a `gpu.launch`'s, some blocks at a time. `enter` gives all but its attributions."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), limits.RECURSION))
    start = time.perf_counter()
    for blocks in grid.batches():
        program.progress(blocks.start, grid.count)
        m = Machine(program, symbols, grid, blocks)
        args = list(enter(m))
        for value in scratch_arguments(kernel):
            args[kernel.body.args.index(value)] = memrefs.shared(m, kernel, value, f"%{value.name}", value.memref)
        own = attributions(kernel, len(args))
        args += (memrefs.shared(m, kernel, value, f"%{value.name}", value.memref) for value in own[Space.WORKGROUP])
        args += (
            memrefs.allocate(m, kernel, f"%{value.name}", value.memref, Space.PRIVATE) for value in own[Space.PRIVATE]
        )
        with np.errstate(all="ignore"):
            control.run_region(m, kernel.regions[0], args)
    program.progress(grid.count, grid.count)
    program.timed(kernel.symbol or kernel.name, time.perf_counter() - start)
