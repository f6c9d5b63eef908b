"""Collectives, in blocks of many threads. `device.subgroup_size` is what the hardware has."""

import functools
import operator

import ml_dtypes
import numpy as np
import pytest

from gpucc import backends
from tests.support.compiler import BACK_ENDS, assert_refused, compile_text, emit, kernel

DTYPES = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4", "f64": "f8", "i1": "?"}
DTYPES = {name: np.dtype(code) for name, code in DTYPES.items()} | {"bf16": np.dtype(ml_dtypes.bfloat16)}


def as_unsigned(choose):
    return lambda a, b: choose(a, b, key=lambda value: int(value) % 2**64)


ON_INTEGERS = {"add": operator.add, "mul": operator.mul, "and": operator.and_, "or": operator.or_, "xor": operator.xor}
ON_INTEGERS |= {"minsi": min, "maxsi": max, "minui": as_unsigned(min), "maxui": as_unsigned(max)}
ON_FLOATS = {"add": np.add, "mul": np.multiply, "minnumf": np.fmin, "maxnumf": np.fmax}
ON_FLOATS |= {"minimumf": np.minimum, "maximumf": np.maximum}


def across(type, lines, around="{}", before="", extra=""):
    """Thread %n has the values %v and %i. Each line defines `%r` and perhaps `%ok`. The lines are put into `around`."""
    body = ""
    for row, line in enumerate(lines):
        place = f"[%row{row}, %n] : memref<?x?x"
        body += f"%row{row} = arith.constant {row} : index\n" + line.replace("%r", f"%r{row}").replace(
            "%ok", f"%ok{row}"
        )
        body += f"\nmemref.store %r{row}, %out{place}{type}>\n" + f"memref.store %ok{row}, %valid{place}i1>\n" * (
            "%ok" in line
        )
    start = f"""%y = gpu.thread_id y
                %dim = gpu.block_dim x
                %n = affine.apply affine_map<()[x, y, row] -> (y * row + x)>()[%t, %y, %dim]
                %i = arith.index_cast %n : index to i32
                %v = memref.load %in[%n] : memref<?x{type}>\n"""
    start += "".join(f"%k{n} = arith.constant {n} : i32\n" for n in (*range(9), 16, 19, 32, 33, 64))
    arguments = f"%in: memref<?x{type}>, %out: memref<?x?x{type}>, %valid: memref<?x?xi1>, %given: i32"
    return kernel(arguments, start + around.replace("{}", body), before, extra)


def launch(device, type, lines, values, threads=None, given=0, **parts):
    out, valid = (np.zeros((len(lines), len(values)), dtype) for dtype in (values.dtype, bool))
    return device.run(across(type, lines, **parts), values, out, valid, given, threads=threads or len(values))[1:3]


def some_values(type, count):
    """Returns values whose sums and products are exact in any order."""
    rng = np.random.default_rng(count)
    if type[0] == "i":
        return (rng.integers(-(2**62), 2**62, count) | 1).astype(DTYPES[type])
    return rng.choice([1, -1, 0.5, 2, -0.5, -2], count, p=[0.4, 0.4, 0.05, 0.05, 0.05, 0.05]).astype(DTYPES[type])


def reduced(combine, values, groups):
    """Returns each thread's result. Threads with equal entries in `groups` reduce together, and None gives 0."""
    plain = values.astype(float) if values.dtype.kind not in "ib" else values.tolist()
    members = {group: [v for v, g in zip(plain, groups, strict=True) if g == group] for group in set(groups)}
    total = {group: 0 if group is None else functools.reduce(combine, each) for group, each in members.items()}
    totals = [total[group] for group in groups]
    return (
        np.array([t % 2**64 for t in totals], "u8").astype(values.dtype)
        if values.dtype.kind == "i"
        else np.array(totals).astype(values.dtype)
    )


def assert_equal(got, expected, what=""):
    np.testing.assert_array_equal(*(a.astype(float) if a.dtype == DTYPES["bf16"] else a for a in (got, expected)), what)


# all_reduce


@pytest.mark.parametrize("threads", [(1, 1, 1), (10, 7, 1), (192, 1, 1), (333, 3, 1), (1024, 1, 1)], ids=str)
def test_all_reduce_at_any_block_size(any_device, threads):
    by_branches = """%r = gpu.all_reduce %v uniform {
      ^bb0(%a: i32, %b: i32):
        %less = arith.cmpi slt, %a, %b : i32
        cf.cond_br %less, ^right, ^left
      ^left:
        gpu.yield %a : i32
      ^right:
        %same = func.call @same(%b) : (i32) -> i32
        gpu.yield %same : i32
      } : (i32) -> i32"""
    lines = [f"%r = gpu.all_reduce {kind} %v {{}} : (i32) -> i32" for kind in ("add", "minui")] + [by_branches]
    values = -abs(some_values("i32", threads[0] * threads[1]))
    same = "func.func @same(%x: i32) -> i32 { return %x : i32 }"
    twice = "scf.for %turn = %c0 to %c2 step %c1 { {} }"
    out, _ = launch(any_device, "i32", lines, values, threads, before=same, around=twice)
    for got, kind in zip(out, ("add", "minui", "maxsi"), strict=True):
        assert_equal(got, reduced(ON_INTEGERS[kind], values, [0] * len(values)), kind)


@pytest.mark.parametrize("type", ["i8", "i64", "f16", "bf16", "f32", "f64"])
def test_every_kind_of_reduction(device, type):
    """Reduces over the block, over each subgroup (of which the last is partial), and over clusters."""
    kinds, size, values = ON_INTEGERS if type[0] == "i" else ON_FLOATS, device.subgroup_size, some_values(type, 77)
    forms = {
        "gpu.all_reduce {} %v uniform {{}}": lambda n: 0,
        "gpu.subgroup_reduce {} %v uniform": lambda n: n // size,
        "gpu.subgroup_reduce {} %v cluster(size = 1)": lambda n: n,
    }
    cases = [(form, kind) for form in forms for kind in kinds]
    lines = [f"%r = {form.format(kind)} : ({type}) -> {type}" for form, kind in cases]
    for special in [1] if type[0] == "i" else [1, np.nan]:
        values[9] = special
        for got, (form, kind) in zip(launch(device, type, lines, values)[0], cases, strict=True):
            assert_equal(got, reduced(kinds[kind], values, list(map(forms[form], range(77)))), form.format(kind))


def test_extremes_keep_the_sign_of_zero(device):
    lines = [
        f"%r = gpu.subgroup_reduce {kind} %v cluster(size = 8) : (f32) -> f32" for kind in ("minimumf", "maximumf")
    ]
    out, _ = launch(device, "f32", lines, np.array([0.0, -0.0] * 4 + [-0.0] * 5, "f4"))
    assert np.signbit(out[:, [0, 8]]).tolist() == [[True, True], [False, True]]


def test_bools_and_odd_widths_are_reduced_as_they_are(device):
    lines = [
        f"%r_in = arith.trunci %v : i32 to {type}\n%r_all = gpu.{op} : ({type}) -> {type}\n"
        f"%r = arith.extsi %r_all : {type} to i32"
        for type in ("i1", "i5")
        for op in (
            "all_reduce maxsi %r_in {}",
            "subgroup_reduce add %r_in cluster(size = 4)",
            "all_reduce maxui %r_in {}",
        )
    ]
    out, _ = launch(device, "i32", lines, np.array([13, 17, 2, 7], "i4"))
    assert out[:, 3].tolist() == [0, -1, -1, 13, 7, -15]


@pytest.mark.parametrize("threads", [64, 45, (10, 7, 1)], ids=str)
@pytest.mark.parametrize("widest", [8, 32, 64])
def test_clusters_of_any_size(any_device, widest, threads):
    values = some_values("f32", np.prod(threads))
    shapes = [(2, 1), (widest, 1), (2, widest // 2), (widest // 4, 2)]
    lines = [
        f"%r = gpu.subgroup_reduce add %v cluster(size = {size}, stride = {stride}) : (f32) -> f32"
        for size, stride in shapes
    ]
    for got, (size, stride) in zip(launch(any_device, "f32", lines, values, threads)[0], shapes, strict=True):
        assert_equal(got, reduced(np.add, values, [(n // (size * stride), n % stride) for n in range(len(values))]))


# Where some lanes are elsewhere

SOME = "%third = arith.remui %i, %k3 : i32\n%is_in = arith.cmpi ne, %third, %k0 : i32\n"
PARTINGS = {
    "if": SOME + "scf.if %is_in { {} }",
    "else": SOME + "%is_out = arith.cmpi eq, %third, %k0 : i32\nscf.if %is_out { } else { {} }",
    "return": SOME + "cf.cond_br %is_in, ^in, ^out\n^out:\ngpu.return\n^in:\n{}",
}


@pytest.mark.parametrize("parting", PARTINGS)
@pytest.mark.parametrize("width", [None, 32, 64])
def test_only_the_lanes_that_are_there_take_part(device, parting, width):
    size, values = max(device.subgroup_size, width or 0), some_values("i32", 100)
    lines = [f"%r = gpu.subgroup_reduce {kind} %v : (i32) -> i32" for kind in ("add", "mul")]
    lines.append("%r = gpu.subgroup_broadcast %v, first_active_lane : i32")
    lines += [f"%r = gpu.subgroup_reduce xor %v cluster(size = {(width or 0) // 2}, stride = 2) : (i32) -> i32"] * bool(
        width
    )
    out, _ = launch(device, "i32", lines, values, around=PARTINGS[parting])
    for got, combine in zip(out, (operator.add, operator.mul, lambda first, other: first), strict=False):
        assert_equal(got, reduced(combine, values, [n // size if n % 3 else None for n in range(100)]))
    if width:
        assert_equal(
            out[3], reduced(operator.xor, values, [(n // width, n % 2) if n % 3 else None for n in range(100)])
        )


def test_lanes_are_together_again_after_branches(any_device):
    around = (
        SOME
        + """cf.cond_br %is_in, ^loop(%k0 : i32), ^join(%k1 : i32)
      ^loop(%turn: i32):
        %next = arith.addi %turn, %k1 : i32
        %done = arith.cmpi eq, %next, %third : i32
        cf.cond_br %done, ^join(%k1 : i32), ^loop(%next : i32)
      ^join(%one: i32):
        {}"""
    )
    out, _ = launch(
        any_device, "i32", ["%r = gpu.subgroup_reduce add %one : (i32) -> i32"], np.zeros(64, "i4"), around=around
    )
    assert out[0].tolist() == [any_device.subgroup_size] * 64


# Shuffles


def shuffled(mode, offset, width, values, size):
    """Returns the expected values and flags. A group's size is the width rounded up to a power of two."""
    span, rows = 1 << (width - 1).bit_length(), []
    for n in range(len(values)):
        at = n % span
        source = {
            "xor": at ^ offset,
            "up": at - offset,
            "down": at + offset,
            "idx": offset,
            "rotate": (at + offset) % span,
        }[mode]
        found = 0 <= source < width
        rows.append((values[n - at + source if found else n], found and n % size % max(span, 32) < width))
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize(
    ("width", "is_constant"), [(4, True), (6, True), (32, True), (64, True), (6, False), (32, False)]
)
def test_shuffles_of_any_width(any_device, width, is_constant):
    offsets = [offset for offset in (1, 2, 3, 5, 16, 19, 32, 33) if offset < 2 * width]
    cases = [(mode, offset) for mode in ("xor", "up", "down", "idx") for offset in offsets]
    lines = [
        f"%r, %ok = gpu.shuffle {mode} %v, %k{offset}, {f'%k{width}' if is_constant else '%given'} : i32"
        for mode, offset in cases
    ]
    if width != 6:
        cases.append(("rotate", 3))
        lines.append(f"%r, %ok = gpu.rotate %v, 3, {width} : i32")
    values, size = (
        some_values("i32", 128),
        max(any_device.subgroup_size, 1 << (width - 1).bit_length(), 32 * (not is_constant)),
    )
    for case, *got in zip(cases, *launch(any_device, "i32", lines, values, given=width), strict=True):
        np.testing.assert_array_equal(got, shuffled(*case, width, values, size), str(case))


def test_a_width_may_be_that_of_a_fixed_block(device):
    line = "%width = arith.index_cast %dim : index to i32\n%r, %ok = gpu.shuffle xor %v, %k33, %width : i32"
    extra = "kernel attributes {known_block_size = array<i32: 64, 1, 1>}"
    assert_equal(launch(device, "i32", [line], np.arange(64, dtype="i4"), extra=extra)[0][0], np.arange(64) ^ 33)


def test_a_width_that_turns_out_too_large_is_not_silently_wrong(device):
    lines, values = ["%r, %ok = gpu.shuffle xor %v, %k1, %given : i32"], np.arange(128, dtype="i4")
    if device.target.startswith(("sm_", "gfx")):
        with pytest.raises(AssertionError, match=r"gave -4|the kernel trapped"):
            launch(device, "i32", lines, values, given=128)
    elif device.target == "interpreter":
        assert_equal(launch(device, "i32", lines, values, given=128)[0][0], values ^ 1)
    else:
        assert not launch(device, "i32", lines, values, given=128)[1].any()


@pytest.mark.parametrize("type", DTYPES)
def test_any_type_moves_between_lanes(device, type):
    lines = [
        "%r_at = arith.andi %i, %k6 : i32\n%r, %ok = gpu.shuffle idx %v, %r_at, %k8 : {0}",
        "%r = gpu.subgroup_broadcast %v, specific_lane %k5 : {0}",
        """%r_two = vector.from_elements %v, %v : vector<2x{0}>
           %r_moved, %ok = gpu.shuffle xor %r_two, %k3, %k8 : vector<2x{0}>
           %r = vector.extract %r_moved[1] : {0} from vector<2x{0}>""",
    ]
    values, n = some_values("i8", 64) > 0 if type == "i1" else some_values(type, 64), np.arange(64)
    out, _ = launch(device, type, [line.format(type) for line in lines], values)
    assert_equal(out, values[[n & ~1, n - n % device.subgroup_size + 5, n ^ 3]])


def test_wide_subgroups_go_their_own_ways(any_device):
    """Each group of 64 threads runs a loop a different number of times, and calls a function that sums over it."""
    before = """func.func @sum(%v: i32) -> i32 {
      %width = arith.constant 64 : i32
      %sum = affine.for %step = 0 to 6 iter_args(%sum = %v) -> i32 {
        %shift = arith.index_cast %step : index to i32
        %one = arith.constant 1 : i32
        %distance = arith.shli %one, %shift : i32
        %other, %ok = gpu.shuffle xor %sum, %distance, %width : i32
        %more = arith.addi %sum, %other : i32
        affine.yield %more : i32
      }
      return %sum : i32
    }"""
    line = """%group = gpu.subgroup_id : index
      %lane = gpu.lane_id
      %own = arith.index_cast %lane : index to i32
      %cell = memref.alloca() : memref<i32>
      memref.store %v, %cell[] : memref<i32>
      %last = scf.for %turn = %c0 to %group step %c1 iter_args(%was = %v) -> i32 {
        %now = memref.load %cell[] : memref<i32>
        %sum = func.call @sum(%now) : (i32) -> i32
        %next = arith.addi %sum, %own : i32
        memref.store %next, %cell[] : memref<i32>
        scf.yield %sum : i32
      }
      gpu.barrier
      %kept = memref.load %cell[] : memref<i32>
      %r = arith.xori %last, %kept : i32"""
    values = np.arange(192, dtype="i4") % 7
    kept, last = values.reshape(3, 64).copy(), values.reshape(3, 64).copy()
    for group in 1, 2, 2:
        last[group] = kept[group].sum()
        kept[group] = last[group] + np.arange(64)
    assert_equal(launch(any_device, "i32", [line], values, before=before)[0][0], (last ^ kept).ravel())


# Ids


def test_lanes_take_a_blocks_threads_in_order(any_device):
    names = "lane_id", "subgroup_id : index", "subgroup_size : index", "num_subgroups : index"
    lines = [f"%r_index = gpu.{name}\n%r = arith.index_cast %r_index : index to i32" for name in names]
    out, _ = launch(any_device, "i32", lines, np.zeros(72, "i4"), threads=(24, 3, 1))
    n, size = np.arange(72), any_device.subgroup_size
    assert_equal(out, np.array(np.broadcast_arrays(n % size, n // size, size, -(-72 // size))))


def clustered(launch_sizes):
    names = "cluster_id", "cluster_dim", "cluster_block_id", "cluster_dim_blocks"
    stores = "".join(
        f"%{name} = gpu.{name} x {'// here' * (not n)}\nmemref.store %{name}, %out[%bx, %c{n}] : memref<6x4xindex>\n"
        for n, name in enumerate(names)
    )
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(7))
    return f"""func.func @f(%out: memref<6x4xindex>, %n: index) {{ {constants}
      gpu.launch {launch_sizes} blocks(%bx, %by, %bz) in (%gx = %c6, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {{ {stores} gpu.terminator }}
      return
    }}"""


@pytest.mark.parametrize("size", [None, 3])
def test_cluster_ids_follow_the_launch(device, size):
    text = clustered("clusters(%cx, %cy, %cz) in (%nx = %c3, %ny = %c1, %nz = %c1)" if size else "")
    (out,), size = device.run(text, np.zeros((6, 4), device.index), blocks=6), size or 1
    assert out.tolist() == [[block // size, 6 // size, block % size, size] for block in range(6)]


@pytest.mark.parametrize("target", ["sm_80", *BACK_ENDS[1:]])
def test_clusters_of_no_fixed_size_need_the_hardware(target):
    text = clustered("clusters(%cx, %cy, %cz) in (%nx = %n, %ny = %c1, %nz = %c1)")
    assert_refused(text, "sm_90 has them", target)
    assert "%cluster_nctaid.x" in emit(text, "sm_90")


# The instructions


@pytest.mark.parametrize(
    ("target", "line", "wanted"),
    [
        ("sm_80", "%r = gpu.subgroup_reduce add %v : (i32) -> i32", "redux.sync.add"),
        ("sm_75", "%r = gpu.subgroup_reduce add %v : (i32) -> i32", "shfl.sync.bfly"),
        ("sm_90", "%r, %ok = gpu.shuffle down %v, %k3, %k32 : i32", "shfl.sync.down"),
        ("gfx90a", "%r, %ok = gpu.shuffle xor %v, %k2, %k32 : i32", "quad_perm:[2,3,0,1]"),
        ("gfx1100", "%r, %ok = gpu.shuffle xor %v, %k16, %k32 : i32", "swizzle(SWAP,16)"),
        ("gfx942", "%r = gpu.subgroup_broadcast %v, specific_lane %k5 : i32", "v_readlane"),
        ("vulkan1.1", "%r = gpu.subgroup_reduce maxui %v : (i32) -> i32", "OpGroupNonUniformUMax"),
        ("opencl3.0", "%r = gpu.subgroup_reduce add %v uniform : (i32) -> i32", "OpGroupIAdd"),
    ],
)
def test_the_native_instruction_is_used_and_no_memory(target, line, wanted):
    compiled = compile_text(across("i32", [line]), target, "asm", block_size=(128, 1, 1))
    assert wanted in compiled.outputs["asm"].decode()
    assert compiled.kernel["shared_bytes"] == 0


def test_a_recursive_function_has_only_the_hardwares_lanes():
    before = """func.func @f(%v: i32, %again: i1) -> i32 {
      %sum = gpu.subgroup_reduce add %v cluster(size = 64) : (i32) -> i32 // here
      %false = arith.constant false
      %r = scf.if %again -> i32 {
        %more = func.call @f(%sum, %false) : (i32, i1) -> i32
        scf.yield %more : i32
      } else { scf.yield %sum : i32 }
      return %r : i32
    }"""
    text = across(
        "i32", ["%true = arith.constant true\n%r = func.call @f(%v, %true) : (i32, i1) -> i32"], before=before
    )
    assert_refused(text, "needs 64 lanes, which sm_90 cannot offer to a recursive function", "sm_90")
    assert "ds_bpermute" in emit(text, "gfx90a")


@pytest.mark.parametrize("target", [each.name for each in backends.all_targets() if each.name != "webgpu"])
def test_every_chip_has_all_that_the_lowerings_use(target):
    lines = [
        "%r = gpu.subgroup_reduce add %v : (f32) -> f32",
        "%r = gpu.subgroup_broadcast %v, first_active_lane : f32",
    ]
    lines.append("%r = memref.atomic_rmw addf %v, %in[%c0] : (f32, memref<?xf32>) -> f32")
    assert compile_text(across("f32", lines, PARTINGS["if"]), target, "bin", level=0).outputs["bin"]
