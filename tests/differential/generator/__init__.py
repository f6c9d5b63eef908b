"""Makes a kernel from a seed. It has no race and no undefined behaviour, and one right answer on every target."""

from math import prod
from random import Random
from typing import NamedTuple

import numpy as np

from tests.differential.generator import arithmetic, control, memory, sharing, vectors
from tests.differential.generator.values import I32, INDEX, Memref, Value, declared
from tests.differential.generator.writer import Writer

BLOCKS = (
    (1, 1, 1),
    (5, 1, 1),
    (32, 1, 1),
    (37, 1, 1),
    (64, 1, 1),
    (72, 1, 1),
    (8, 4, 1),
    (7, 2, 1),
    (3, 5, 3),
    (16, 2, 2),
)
GRIDS = (1, 1, 1), (2, 1, 1), (3, 1, 1), (1, 2, 1), (2, 1, 2)
INTEGERS = "i1", "i8", "i16", "i32", "i64", "i64", "i3", "i7", "i13", "i24", "i33", "i48"
FLOATS = "f16", "f16", "bf16", "bf16", "f32", "f32", "f32", "f64", "f64", "f8E4M3FN", "f8E5M2"
FAMILIES = (
    *(arithmetic.FLOATS, vectors.VECTORS, memory.MEMORY, sharing.SHARED),
    *(sharing.COLLECTIVES, control.STRUCTURED, control.UNSTRUCTURED),
)
STEPS = 12  # at most. The hash is stored after each, so the first wrong column of `hashes` shows where to look.
LINES = 75  # after which no step starts


class Program(NamedTuple):
    seed: int
    text: str  # what goes inside a gpu.module
    grid: tuple
    block: tuple

    @property
    def name(self):
        return f"k{self.seed}"

    @property
    def dynamic_shared(self):
        return prod(self.block) * memory.OWN_BYTES * ("gpu.dynamic_shared_memory" in self.text)

    def arguments(self):
        return _arguments(self.seed, prod(self.grid) * prod(self.block))


def _arguments(seed, threads):
    rng = np.random.default_rng(seed)

    def noise(element, *shape):
        return np.frombuffer(rng.bytes(8 * prod(shape)), f"i{int(element[1:]) // 8}", prod(shape)).reshape(shape).copy()

    return {
        "hashes": noise("i32", threads, STEPS + 2),
        "words": noise("i32", threads, *memory.OWN_WORDS),
        "bytes": noise("i8", threads * memory.OWN_BYTES),
        **{element: noise(element, 12) if element != "f32" else np.ones(12, "f4") for element in sharing.TOTALS},
        "uniform": noise("i32", 1)[0],
    }


def _parameter(name, argument):
    element = f"{argument.dtype.kind}{8 * argument.itemsize}"
    return Value(f"%{name}", Memref(element, argument.shape) if argument.shape else I32)


def _linear_id(w, id, size):
    total = w.op(f"gpu.{id} z", INDEX)
    for axis in "yx":
        total = w.arith(
            "addi", w.arith("muli", total, w.op(f"gpu.{size} {axis}", INDEX)), w.op(f"gpu.{id} {axis}", INDEX)
        )
    return total


def generate(seed, fixes_block_size=True, atomic_bits=64):
    """Each program draws on a few types and a few families of statements, so that those meet often."""
    rng = Random(seed)
    block, grid, families = rng.choice(BLOCKS), rng.choice(GRIDS), rng.sample(FAMILIES, rng.randint(2, 4))
    elements = [
        "i32",
        *rng.sample(INTEGERS, 2),
        *rng.sample(FLOATS, 2 if arithmetic.FLOATS in families else rng.randrange(2)),
    ]
    statements = [rng.choice(family) for family in [arithmetic.INTEGERS, *families] for _ in range(20)]
    w = Writer(rng, f"k{seed}", prod(block), elements, statements, atomic_bits)
    w.arguments = {name: _parameter(name, given) for name, given in _arguments(seed, prod(grid) * prod(block)).items()}
    hashes = w.arguments["hashes"]

    thread, block_number = _linear_id(w, "thread_id", "block_dim"), _linear_id(w, "block_id", "grid_dim")
    row = w.arith("addi", w.arith("muli", block_number, w.threads), thread)
    w.thread = w.convert(thread, "i32")
    w.uniform = w.arith("addi", w.arguments["uniform"], w.arith("muli", w.convert(block_number, "i32"), 0x9E3779B1))
    w.hash = w.op(f"memref.load {hashes}[{row}, {w.const(0, INDEX)}] : {hashes.type}", I32)
    w.values += w.thread, w.hash
    element = rng.choice(["i32", w.element()])
    buffers = [memory.own_memory(w, element, row) for _ in range(rng.randint(1, 2) * (memory.MEMORY in families))]

    def record(column):
        w.line(f"memref.store {w.settle()}, {hashes}[{row}, {w.const(column, INDEX)}] : {hashes.type}")

    start = len(w.lines)
    for step in range(1, STEPS + 1):
        if len(w.lines) - start + sum(symbol.count("\n") for symbol in w.symbols) > LINES:
            break
        if step > 1 and control.UNSTRUCTURED in families and w.chance(0.15):
            control.early_exit(w)
        w.statements(2)
        record(step)
    for buffer in filter(None, buffers):
        memory.fold_memory(w, buffer)
    record(STEPS + 1)

    header = f"gpu.func @{w.name}({declared(w.arguments.values())})"
    header += f" workgroup({declared(w.attributions)})" * bool(w.attributions) + " kernel"
    header += f" attributes {{known_block_size = array<i32: {str(block)[1:-1]}>}}" * fixes_block_size
    return Program(seed, "\n".join([*w.symbols, header + " {", *w.lines, "  gpu.return", "}"]), grid, block)


def module_text(programs):
    return "\n".join(["gpu.module @generated {", *(program.text for program in programs), "}\n"])
