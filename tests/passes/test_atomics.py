import functools
import operator

import numpy as np
import pytest

from tests.support.compiler import assert_refused, kernel


def unsigned(choose):
    return lambda a, b: choose(a, b, key=lambda value: value % 2**64)


KINDS = {
    "addi": operator.add,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "mins": min,
    "maxs": max,
    "minu": unsigned(min),
    "maxu": unsigned(max),
}


def atomics(type, space):
    """Each thread applies every kind to a cell of its own kind, which starts as the argument's."""
    cells = f"memref<9x{type}{space}>"
    each = "".join(
        f"%i{i} = arith.constant {i} : index\n"
        f"%old{i} = memref.atomic_rmw {kind} %v, %cells[%i{i}] : ({type}, {cells}) -> {type} {'// here' * (i == 0)}\n"
        for i, kind in enumerate(KINDS)
    )
    work = f"%v = memref.load %values[%t] : memref<?x{type}>\n{each}"
    if not space:
        return kernel(f"%values: memref<?x{type}>, %cells: {cells}", work)

    def copy(source, source_type, target, target_type):
        return f"""scf.if %leads {{ affine.for %i = 0 to 9 {{
                     %x = affine.load {source}[%i] : {source_type}
                     affine.store %x, {target}[%i] : {target_type}
                   }} }}
                   gpu.barrier\n"""

    plain = f"memref<9x{type}>"
    body = f"%leads = arith.cmpi eq, %t, %c0 : index\n%cells = memref.alloca() : {cells}\n"
    body += copy("%io", plain, "%cells", cells) + work + "gpu.barrier\n" + copy("%cells", cells, "%io", plain)
    return kernel(f"%values: memref<?x{type}>, %io: {plain}", body)


@pytest.mark.parametrize("space", ["", ", 3", ", 5"], ids=["global", "workgroup", "private"])
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_every_integer_kind(any_device, bits, space):
    text, dtype = atomics(f"i{bits}", space), np.dtype(f"i{bits // 8}")
    widths = {"vulkan": (32, 64), "opencl1.2": (32,), "opencl3.0": (32, 64)}
    if space != ", 5" and any(any_device.target.startswith(name) and bits not in has for name, has in widths.items()):
        assert_refused(text, f"on i{bits}", any_device.target)
        return
    values = np.random.default_rng(bits).integers(-(1 << bits - 1), 1 << bits - 1, 40, dtype) | 0x11
    _, cells = any_device.run(text, values, np.full(9, -13, dtype), threads=40)
    seen = values[:1] if space == ", 5" else values  # a private cell has only its own thread's value
    expected = [functools.reduce(combine, seen.tolist(), -13) % (1 << bits) for combine in KINDS.values()]
    assert [cell % (1 << bits) for cell in cells.tolist()] == expected


@pytest.mark.parametrize("kind", ["addi", "assign", "muli"])
def test_each_thread_sees_what_the_last_one_left(any_device, kind):
    """So the old values, with the final one, are each of the cell's values once."""
    body = f"""
      %i = arith.index_cast %t : index to i32
      %three = arith.constant 3 : i32
      %old = memref.atomic_rmw {kind} {"%i" if kind == "assign" else "%three"}, %cell[] : (i32, memref<i32>) -> i32
      memref.store %old, %tile[%t] : memref<16xi32, 3>
      gpu.barrier
      %final = memref.load %cell[] : memref<i32>
      %seen = affine.for %k = 0 to 16 iter_args(%sum = %final) -> (i32) {{
        %x = affine.load %tile[%k] : memref<16xi32, 3>
        %more = arith.addi %sum, %x : i32
        affine.yield %more : i32
      }}
      gpu.barrier
      memref.store %seen, %cell[] : memref<i32>"""
    text = kernel("%cell: memref<i32>", body, extra="workgroup(%tile: memref<16xi32, 3>)")
    history = {"addi": [1 + 3 * n for n in range(17)], "assign": [1, *range(16)], "muli": [3**n for n in range(17)]}
    assert any_device.run(text, np.array(1, np.int32), threads=16)[0] == sum(history[kind])
