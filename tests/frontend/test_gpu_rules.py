"""A case for each rule of the gpu dialect's verifier. Both gpucc and mlir-opt must refuse it at the marked line."""

import pytest

from tests.support import tools
from tests.support.compiler import assert_refused, assert_upstream_refuses, assert_warns

VALUES = (
    "%i: index, %n: i32, %x: f32, %h: f16, %m: memref<4x?xf32>, %v: vector<4xf32>, %token: !gpu.async.token,"
    ' %a: !gpu.mma_matrix<16x8xf16, "AOp">, %b: !gpu.mma_matrix<8x16xf16, "BOp">, %c: !gpu.mma_matrix<16x16xf16, "COp">'
)
A, B, C = '!gpu.mma_matrix<16x8xf16, "AOp">', '!gpu.mma_matrix<8x16xf16, "BOp">', '!gpu.mma_matrix<16x16xf16, "COp">'
SIZES = "blocks in (%i, %i, %i) threads in (%i, %i, %i)"
LAUNCH = "gpu.launch blocks(%bx, %by, %bz) in (%gx = %i, %gy = %i, %gz = %i) "
LAUNCH += "threads(%tx, %ty, %tz) in (%sx = %i, %sy = %i, %sz = %i)"
KERNELS = """gpu.module @m {
               gpu.func @k(%n: i32) kernel { gpu.return }
               gpu.func @helper(%n: i32) { gpu.return }
               memref.global @data : memref<i32>
             }
             module @plain {}"""


def marked(text):
    return text if "// here" in text else f"{text} // here"


def host(text, more=""):
    function = f"func.func @f({VALUES}{more}) {{\n{marked(text)}\nreturn\n}}"
    return f"module attributes {{gpu.container_module}} {{\n{KERNELS}\n{function}\n}}"


def module(text):
    return f"gpu.module @m {{\n{marked(text)}\n}}"


def device(text, more=""):
    return module(f"gpu.func @f({VALUES}{more}) {{\n{marked(text)}\ngpu.return\n}}")


def generic_launch(name, operands, segments, rest=""):
    types = ", ".join({"%i": "index", "%n": "i32"}[operand] for operand in operands)
    return (
        f'"gpu.{name}"({", ".join(operands)}) {rest} operandSegmentSizes = array<i32: {segments}>}} : ({types}) -> ()'
    )


def generic_function(properties, body='^bb0:\n"gpu.return"() : () -> ()', attributes=""):
    return module(f'"gpu.func"() <{{{properties}}}> ({{ // here\n{body}\n}}) {{sym_name = "f"{attributes}}} : () -> ()')


def on_lane_0(header, body):
    return device(
        f"gpu.warp_execute_on_lane_0(%i)[32] {header} {{ {body} }}".replace("gpu.warp", "%r = gpu.warp", "->" in header)
    )


def matrix_argument(type):
    return f"func.func private @f(!gpu.mma_matrix<{type}>) // here"


def with_attribute(attribute):
    return f"module attributes {{foo.bar = {attribute}}} {{}} // here"


SIX, EMPTY_BODY = ["%i"] * 6, '({ "gpu.terminator"() : () -> () }) {'
RULES = [
    # gpu.module, gpu.binary and their attributes
    ("one or more attributes such as #nvvm.target", "gpu.module @m [] {} // here"),
    ("one or more attributes such as #nvvm.target", "gpu.module @m [1] {} // here"),
    ("its offloading handler", "gpu.module @m <1> {} // here"),
    ("a level of optimisation from 0 to 3", "gpu.module @m [#nvvm.target<O = 4>] {} // here"),
    ("the chip cannot be empty", 'gpu.module @m [#nvvm.target<chip = "">] {} // here'),
    ("no option of a target; did you mean 'chip'?", 'gpu.module @m [#nvvm.target<chp = "sm_80">] {} // here'),
    ("an array of file names", "gpu.module @m [#nvvm.target<link = [1]>] {} // here"),
    ("needs one or more objects", "gpu.binary @b [] // here"),
    ("needs one or more objects", "gpu.binary @b [1] // here"),
    ("its offloading handler", 'gpu.binary @b <1> [#gpu.object<#nvvm.target, "">] // here'),
    ("expected a target", 'gpu.binary @b [#gpu.object<1, "">] // here'),
    ("the position of an object", with_attribute("#gpu.select_object<-1>")),
    ("expected one of global, workgroup, private", with_attribute("#gpu.address_space<shared>")),
    ("expected one of x, y, z", with_attribute("#gpu<dim w>")),
    ("expected one of x, y, z, linear_dim_0", with_attribute("#gpu.thread<w>")),
    ("has no attribute 'thred'; did you mean 'thread'?", with_attribute("#gpu.thred<x>")),
    ("has no type 'token'", with_attribute("!gpu.token")),
    ("which is for a module", "func.func private @f() attributes {gpu.container_module} // here"),
    ("of three numbers", "func.func private @f() attributes {gpu.known_grid_size = array<i32: 1>} // here"),
    ("a processor for each of its 2 counters", host("scf.forall (%p, %q) in (2, 2) {} {mapping = [#gpu.thread<x>]}")),
    # gpu.func and gpu.return
    ("must be directly inside gpu.module", "gpu.func @k() kernel { gpu.return } // here"),
    ("needs names for its arguments", module("gpu.func @k(f32) { ^bb0(%x: f32): gpu.return }")),
    ("cannot return a value", module("gpu.func @k(%x: f32) -> f32 kernel { gpu.return %x : f32 }")),
    ("needs a body", generic_function("function_type = () -> ()", body="")),
    ("to be a function type", generic_function("function_type = f32")),
    ("takes (f32), but its first block takes ()", generic_function("function_type = (f32) -> ()")),
    ("fewer arguments", generic_function("function_type = () -> ()", attributes=", workgroup_attributions = 1")),
    ("to be a memref", module("gpu.func @k() workgroup(%w: i32) { gpu.return }")),
    (
        "in workgroup memory",
        module("gpu.func @k() workgroup(%w: memref<f32, #gpu.address_space<global>>) { gpu.return }"),
    ),
    ("in private memory", module("gpu.func @k() private(%w: memref<f32, #gpu.address_space<global>>) { gpu.return }")),
    ("three numbers", module("gpu.func @k() attributes {known_block_size = array<i32: 1, 2>} { gpu.return }")),
    ("only attributes of a dialect", module("gpu.func @k(%x: f32 {plain}) { gpu.return }")),
    ("is declared to return ()", module("gpu.func @k(%x: f32) {\ngpu.return %x : f32 // here\n}")),
    ("is declared to return (i32)", module("gpu.func @k(%x: f32) -> i32 {\ngpu.return %x : f32 // here\n}")),
    ("must be directly inside gpu.func", "func.func @f() {\ngpu.return // here\n}"),
    # gpu.launch
    ("cannot form 11 groups", host(generic_launch("launch", SIX[:5], "0,1,1,1,1,1,1,0,0,0,0", EMPTY_BODY))),
    ("first 12 arguments", host(generic_launch("launch", SIX, "0,1,1,1,1,1,1,0,0,0,0", EMPTY_BODY))),
    ("all three sizes of a cluster", host(generic_launch("launch", [*SIX, "%i"], "0,1,1,1,1,1,1,1,0,0,0", EMPTY_BODY))),
    ("expected three values", host(LAUNCH.replace(", %gz = %i", "") + " { gpu.terminator }")),
    ("%n is used as index", host(LAUNCH.replace("%sx = %i", "%sx = %n") + " { gpu.terminator }")),
    ("%i is used as i32", host(f"{LAUNCH} dynamic_shared_memory_size %i {{ gpu.terminator }}")),
    ("cannot end a launch's body", host(f"{LAUNCH} {{\ngpu.yield // here\n}}")),
    ("to be a memref", host(f"{LAUNCH} workgroup(%w: i32) {{ gpu.terminator }}")),
    ("in private memory", host(f"{LAUNCH} private(%w: memref<f32, #gpu.address_space<global>>) {{ gpu.terminator }}")),
    ("must be directly inside gpu.launch", "func.func @f() {\ngpu.terminator // here\n}"),
    # gpu.launch_func
    ("gpu.container_module", f"func.func @f(%i: index) {{\ngpu.launch_func @m::@k {SIZES} // here\nreturn }}"),
    ("needs the attribute 'kernel'", host(generic_launch("launch_func", SIX, "0,1,1,1,1,1,1,0,0,0,0,0,0", "{"))),
    ("expected a symbol", host(f'gpu.launch_func "k" {SIZES}')),
    ("refers to @none, which is not defined", host(f"gpu.launch_func @none::@k {SIZES}")),
    ("refers to @plain::@k, which is not defined", host(f"gpu.launch_func @plain::@k {SIZES}")),
    ("refers to @m::@none, which is not defined", host(f"gpu.launch_func @m::@none {SIZES}")),
    ("@m::@data is none", host(f"gpu.launch_func @m::@data {SIZES}")),
    ("@m::@helper is none", host(f"gpu.launch_func @m::@helper {SIZES} args(%n : i32)")),
    ("passes (), but @m::@k takes (i32)", host(f"gpu.launch_func @m::@k {SIZES}")),
    ("passes (f32), but @m::@k takes (i32)", host(f"gpu.launch_func @m::@k {SIZES} args(%x : f32)")),
    ("to be index, i32 or i64", host(f"gpu.launch_func @m::@k {SIZES.replace('%i', '%x')} : f32 args(%n : i32)")),
    (
        "all its sizes to have one type",
        host(generic_launch("launch_func", ["%n", *SIX[1:], "%n"], "0,1,1,1,1,1,1,0,0,0,0,1,0", "{kernel = @m::@k,")),
    ),
    # Memory and tokens on the host
    ("has 0 results, but 1 named", host("%t = gpu.wait")),
    ("needs a name for the token", host("gpu.wait async")),
    ("%i is used as !gpu.async.token", host("gpu.wait [%i]")),
    (
        "dimension operand count does not equal memref dynamic dimension count: 0 and 1",
        host("%r = gpu.alloc () : memref<?xf32>"),
    ),
    ("symbol operand count does not equal memref symbol count: 1 and 0", host("%r = gpu.alloc ()[%i] : memref<4xf32>")),
    ("to be a ranked memref", host("gpu.dealloc %x : f32")),
    (
        "same shape and element type",
        host("gpu.memcpy %m, %o : memref<4x?xf32>, memref<4x?xi32>", ", %o: memref<4x?xi32>"),
    ),
    (
        "same shape and element type",
        host("gpu.memcpy %m, %o : memref<4x?xf32>, memref<5x?xf32>", ", %o: memref<5x?xf32>"),
    ),
    ("needs its value to be f32", host("gpu.memset %m, %n : memref<4x?xf32>, i32")),
    ("to be an unranked memref", host("gpu.host_register %m : memref<4x?xf32>")),
    ("to be an unranked memref", host("gpu.host_unregister %m : memref<4x?xf32>")),
    ("%i is used as i32", host("gpu.set_default_device %i")),
    # On the device
    ("expected one of x, y, z", device("%r = gpu.thread_id w")),
    ("needs its result to be index", device("%r = gpu.subgroup_id : i32")),
    ("must give memref<?xi8", device("%r = gpu.dynamic_shared_memory : memref<?xi8>")),
    ("must give memref<?xi8", device("%r = gpu.dynamic_shared_memory : memref<8xi8, #gpu.address_space<workgroup>>")),
    ("must give memref<?xi8", device("%r = gpu.dynamic_shared_memory : memref<?xf32, #gpu.address_space<workgroup>>")),
    ("an integer, index or float", device('gpu.printf "%f", %v : vector<4xf32>')),
    ("an integer or a float", device("%r = gpu.all_reduce add %v {} : (vector<4xf32>) -> vector<4xf32>")),
    ("needs its result to be f32", device("%r = gpu.all_reduce add %x {} : (f32) -> i32")),
    ("either the name of a reduction or a body", device("%r = gpu.all_reduce %x {} : (f32) -> f32")),
    ("not both", device("%r = gpu.all_reduce add %x { ^bb0(%p: f32, %q: f32): gpu.yield %p : f32 } : (f32) -> f32")),
    ("cannot apply xor to f32", device("%r = gpu.all_reduce xor %x {} : (f32) -> f32")),
    ("cannot apply maximumf to i32", device("%r = gpu.all_reduce maximumf %n {} : (i32) -> i32")),
    (
        "arguments to be (f32, f32)",
        device("%r = gpu.all_reduce %x { ^bb0(%p: f32): gpu.yield %p : f32 } : (f32) -> f32"),
    ),
    ("a gpu.yield of one f32", device("%r = gpu.all_reduce %x { ^bb0(%p: f32, %q: f32): gpu.yield } : (f32) -> f32")),
    (
        "a gpu.yield of one f32",
        device("%r = gpu.all_reduce %x { ^bb0(%p: f32, %q: f32): ub.unreachable } : (f32) -> f32"),
    ),
    (
        "uses %x from outside gpu.all_reduce",
        device("%r = gpu.all_reduce %x {\n^bb0(%p: f32, %q: f32):\ngpu.yield %x : f32 // here\n} : (f32) -> f32"),
    ),
    (
        "one fixed dimension",
        device("%r = gpu.subgroup_reduce add %o : (vector<[2]xf32>) -> vector<[2]xf32>", ", %o: vector<[2]xf32>"),
    ),
    ("cannot apply and to f32", device("%r = gpu.subgroup_reduce and %x : (f32) -> f32")),
    ("cluster_size to be a power of two", device("%r = gpu.subgroup_reduce add %x cluster(size = 3) : (f32) -> f32")),
    (
        "cluster_stride to be a power",
        device("%r = gpu.subgroup_reduce add %x cluster(size = 2, stride = 3) : (f32) -> f32"),
    ),
    ("only with a cluster_size", device("%r = gpu.subgroup_reduce add %x {cluster_stride = 2 : i32} : (f32) -> f32")),
    ("an integer or a float", device("%r:2 = gpu.shuffle xor %i, %n, %n : index")),
    ("%i is used as i32", device("%r:2 = gpu.shuffle xor %x, %i, %n : f32")),
    ("width to be a power of two", device("%r:2 = gpu.rotate %x, 1, 12 : f32")),
    ("an offset from 0 to 15", device("%r:2 = gpu.rotate %x, 16, 16 : f32")),
    ("needs a lane with specific_lane", device("%r = gpu.subgroup_broadcast %x, specific_lane : f32")),
    ("none with first_active_lane", device("%r = gpu.subgroup_broadcast %x, first_active_lane %n : f32")),
    ("an argument for each of its args", on_lane_0("args(%x : f32)", "")),
    ("a value for each of its results", on_lane_0("-> (f32)", "gpu.yield")),
    ("cannot share f32 out as i32", on_lane_0("-> (i32)", "gpu.yield %x : f32")),
    ("out as vector<2xf32> among 32 lanes", on_lane_0("-> (vector<2xf32>)", "gpu.yield %v : vector<4xf32>")),
    ("out as vector<3xf32>", on_lane_0("-> (vector<3xf32>)", "gpu.yield %v : vector<4xf32>")),
    ("out as vector<4x1xf32>", on_lane_0("-> (vector<4x1xf32>)", "gpu.yield %v : vector<4xf32>")),
    ("out as vector<4xf32>", on_lane_0("args(%v : vector<4xf32>)", "^bb0(%w: vector<128xi32>):")),
    # Matrices
    ("two fixed dimensions", matrix_argument('16x16x16xf16, "AOp"')),
    ('"AOp", "BOp" or "COp"', matrix_argument('16x16xf16, "DOp"')),
    ("but not bf16", matrix_argument('16x16xbf16, "AOp"')),
    (
        "most minor dim has unit stride",
        device(
            f"%r = gpu.subgroup_mma_load_matrix %o[%i] {{leadDimension = 8 : index}}"
            f" : memref<8xf16, strided<[2]>> -> {A}",
            ", %o: memref<8xf16, strided<[2]>>",
        ),
    ),
    (
        "needs a memref of i8, i32, f16",
        device(
            f"%r = gpu.subgroup_mma_load_matrix %o[] {{leadDimension = 8 : index}} : memref<i64> -> {A}",
            ", %o: memref<i64>",
        ),
    ),
    (
        "that is COp",
        device(f"gpu.subgroup_mma_store_matrix %a, %m[%i, %i] {{leadDimension = 8 : index}} : {A}, memref<4x?xf32>"),
    ),
    ("that is AOp", device(f"%r = gpu.subgroup_mma_compute %b, %a, %c : {B}, {A} -> {C}")),
    (
        "cannot multiply [16, 16] by [8, 16]",
        device(
            f"%r = gpu.subgroup_mma_compute %o, %b, %c : {C.replace('COp', 'AOp')}, {B} -> {C}",
            f", %o: {C.replace('COp', 'AOp')}",
        ),
    ),
    ("%x is used as f16", device(f"%r = gpu.subgroup_mma_constant_matrix %x : {C}")),
    ("needs a !gpu.mma_matrix", device(f"%r = gpu.subgroup_mma_elementwise negatef %x : (f32) -> {C}")),
    ("needs its value to be f16", device(f"%r = gpu.subgroup_mma_extract_thread_local %c[%i] : {C} -> f32")),
    ("needs its value to be f16", device(f"%r = gpu.subgroup_mma_insert_thread_local %x, %c[%i] : f32, {C} -> {C}")),
]
each_rule = pytest.mark.parametrize(("message", "text"), RULES, ids=[rule[0] for rule in RULES])


@each_rule
def test_gpucc_refuses_it(message, text):
    assert_refused(text, message)


@each_rule
def test_upstream_refuses_it_at_the_same_line(message, text):
    assert_upstream_refuses(text)


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (
            "passes (), but @m::@k takes",
            host(f"scf.execute_region {{\ngpu.launch_func @m::@k {SIZES} // here\nscf.yield }}"),
        ),
        ("a level of optimisation", "gpu.module @m [#rocdl.target<O = 4>] {} // here"),
        ("these stand for x and y", host(LAUNCH.replace(", %bz)", ")") + " { gpu.terminator }")),
    ],
)
def test_a_mistake_that_upstream_lets_pass_is_a_warning(message, text):
    assert_warns(text, message)
    tools.run("mlir-opt", stdin=text)
