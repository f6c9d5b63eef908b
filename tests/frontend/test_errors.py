"""Invalid input. Each case's first error is on the line marked `// here`, and upstream refuses it too."""

import pytest

from gpucc import limits
from gpucc.diagnostics import CompileError
from tests.support import tools
from tests.support.compiler import assert_refused, load


def function(body):
    arguments = "%i: index, %n: i32, %x: f32, %p: i1, %m: memref<4x?xf32>"
    return f"func.func @f({arguments}) {{\n{body}\nreturn\n}}"


def line(text):
    return function(f"{text} // here")


def device(text):
    return f"module attributes {{gpu.container_module}} {{\ngpu.module @m {{\n{text}\n}}\n}}"


def launching(arguments):
    launch = f"gpu.launch_func {arguments} blocks in (%i, %i, %i) threads in (%i, %i, %i) args(%x : f32)"
    kernels = "gpu.module @m { gpu.func @k(%n: i32) kernel { gpu.return } gpu.func @f(%x: f32) { gpu.return } }"
    return f"module attributes {{gpu.container_module}} {{ {kernels}\n{line(launch)} }}"


INVALID = {
    # Syntax
    "expected ':', but found": line("%a = arith.addi %n, %n i32"),
    "unknown op 'arith.adddi'; did you mean 'arith.addi'?": line("%a = arith.adddi %n, %n : i32"),
    "unknown op 'foo.bar': gpucc reads the dialects": line('"foo.bar"() : () -> ()'),
    "expected one of eq, ne": line("%a = arith.cmpi less, %n, %n : i32"),
    "a string with no closing quote": line('cf.assert %p, "open'),
    "unknown escape": line(r'cf.assert %p, "\q"'),
    "does not fit in i8": line("%a = arith.constant 256 : i8"),
    "expected a literal of f32": line("%a = arith.constant 1 : f32"),
    "has the shape [3]": line("%a = arith.constant dense<[1, 2, 3]> : vector<2xi32>"),
    "a memref cannot hold none": line("%a = memref.alloc() : memref<4xnone>"),
    "does not suit a memref of rank 1": line("%a = memref.alloc() : memref<4xf32, strided<[1, 1]>>"),
    "is not affine": line("%a = affine.apply affine_map<(a, b) -> (a * b)>(%i, %i)"),
    "the alias '#mop' is not defined; did you mean '#map'?": "#map = 1\nmodule attributes {a.b = #mop} {} // here",
    "the location '#nowhere' is not defined": line("gpu.barrier loc(#nowhere)"),
    "is given twice": line("gpu.barrier {a, a}"),
    # Names
    "%counter is not defined; did you mean '%count'?": function(
        "%count = arith.constant 1 : i32\n%a = arith.addi %counter, %n : i32 // here"
    ),
    "%n is defined twice": line("%n = arith.constant 1 : i32"),
    "%x is used as i32, but it is f32": line("%a = arith.addi %x, %n : i32"),
    "has 1 result, but 2 named": line("%a, %b = arith.addi %n, %n : i32"),
    "the block ^nowhere is not defined": line("cf.br ^nowhere"),
    "where its definition may not have been reached": function(
        "cf.cond_br %p, ^a, ^b\n^a:\n%v = arith.addi %n, %n : i32\ncf.br ^b\n^b:\n%w = arith.addi %v, %v : i32 // here"
    ),
    "defines @g a second time": "func.func private @g()\nfunc.func private @g() // here",
    "refers to @sqare, which is not defined; did you mean '@square'?": "func.func private @square()\n"
    + line("call @sqare() : () -> ()"),
    # Structure
    "ends its block, so no op may follow it": line("return"),
    "which needs a terminator": "func.func @f() {\ngpu.barrier // here\n}",
    "must be directly inside gpu.module": "gpu.func @k() kernel { gpu.return } // here",
    "needs 2 operands, but has 1": line('%a = "arith.addi"(%n) : (i32) -> i32'),
    "needs the attribute 'predicate'": line('%a = "arith.cmpi"(%n, %n) : (i32, i32) -> i1'),
    "needs its attribute 'dimension' to be one of x, y, z": line(
        '%a = "gpu.thread_id"() {dimension = 0} : () -> index'
    ),
    "needs its rhs to be i32, but found index": line('%a = "arith.addi"(%n, %i) : (i32, index) -> i32'),
    # Each dialect's own rules
    "needs its result to be a float": line("%a = arith.addf %n, %n : i32"),
    "the result must be wider": line("%a = arith.extsi %n : i32 to i16"),
    "exactly one must be index": line("%a = arith.index_cast %n : i32 to i64"),
    "returns (f32), but @f is declared to return ()": function("return %x : f32 // here\n^next:"),
    "but @f has the type": line("call @f() : () -> ()"),
    "must be declared private": "func.func @f() // here",
    "passes to a block to be (i32), but found (f32)": function("cf.br ^a(%x : f32) // here\n^a(%v: i32):"),
    "has results, so it needs an else region": line("%a = scf.if %p -> f32 { scf.yield %x : f32 }"),
    "needs its region to yield (f32)": line("%a = scf.for %k = %i to %i step %i iter_args(%v = %x) -> f32 { }"),
    "a different value for each case": line(
        "scf.index_switch %i case 1 { scf.yield } case 1 { scf.yield } default { scf.yield }"
    ),
    "needs 2 indices for memref<4x?xf32>, but has 1": line("%a = memref.load %m[%i] : memref<4x?xf32>"),
    "needs 2 subscripts": line("%a = affine.load %m[%i] : memref<4x?xf32>"),
    "dynamic dimension count: 0 and 1": line("%a = memref.alloca() : memref<?xf32>"),
    "static sizes, strides and offsets must agree": line("%a = memref.cast %m : memref<4x?xf32> to memref<5x?xf32>"),
    "gives memref<2x2xf32, strided<[?, 2], offset: 1>>": line(
        "%a = memref.subview %m[0, 1] [2, 2] [1, 2] : memref<4x?xf32> to memref<2x2xf32, strided<[?, 1], offset: 1>>"
    ),
    "reaches element 4 of dimension 0": line(
        "%a = memref.subview %m[3, 0] [2, 1] [1, 1] : memref<4x?xf32> to memref<2x1xf32, strided<[?, 1], offset: ?>>"
    ),
    "must go from a 1-D memref of i8": line("%a = memref.view %m[%i][] : memref<4x?xf32> to memref<i32>"),
    "cannot apply addi to f32": line("%a = memref.atomic_rmw addi %x, %m[%i, %i] : (f32, memref<4x?xf32>) -> f32"),
    "takes @g as memref<f32>, but it is memref<i32>": "memref.global @g : memref<i32>\n"
    + line("%a = memref.get_global @g : memref<f32>"),
    "cannot make vector<4xi32> from f32": line("%a = vector.broadcast %x : f32 to vector<4xi32>"),
    "cannot return a value": device("gpu.func @k(%x: f32) -> f32 kernel { gpu.return %x : f32 } // here"),
    "to be in workgroup memory": device(
        "gpu.func @k() workgroup(%t: memref<f32, #gpu.address_space<private>>) { gpu.return } // here"
    ),
    "must give memref<?xi8": device(line("%a = gpu.dynamic_shared_memory : memref<8xi8, 3>")),
    "passes (f32), but @m::@k takes (i32)": launching("@m::@k"),
    "can launch only a kernel": launching("@m::@f"),
    "refers to @m::@none, which is not defined": launching("@m::@none"),
}


@pytest.mark.parametrize("message", INVALID)
def test_the_error_says_what_and_where(message):
    assert_refused(INVALID[message], message)


def test_upstream_refuses_them_all():
    accepted = [message for message, text in INVALID.items() if not tools.attempt("mlir-opt", stdin=text).returncode]
    assert accepted == []


@pytest.mark.parametrize("around", ["{}", "func.func @f() {{\n{}\nreturn }}", "gpu.module @m {{\n{}\n}}"])
def test_dynamic_shared_memory_needs_a_function_of_a_gpu_module(around):
    text = around.format("%bytes = gpu.dynamic_shared_memory : memref<?xi8, 3> // here")
    assert_refused(text, "must be inside a function of a gpu.module")


def test_a_diagnostic_shows_the_line_a_caret_and_the_other_place():
    with pytest.raises(CompileError) as caught:
        load('func.func @f(%x: f32) {\n\t%y = arith.addi %x, %x : i32 // é "\x1b"\n}')
    assert str(caught.value).splitlines() == [
        "input.mlir:2:18: error: %x is used as i32, but it is f32",
        '    %y = arith.addi %x, %x : i32 // é "?"',
        "                    ^",
        "input.mlir:1:14: note: %x is defined here",
        "func.func @f(%x: f32) {",
        "             ^",
    ]


def test_the_verifier_reports_each_faulty_op():
    with pytest.raises(CompileError) as caught:
        load(function("%a = arith.addf %n, %n : i32\n%b = arith.addi %x, %x : f32"))
    assert [str(diagnostic.place) for diagnostic in caught.value.diagnostics] == ["input.mlir:2:6", "input.mlir:3:6"]


DEEP = 50 * limits.NESTING
DOUBLING = "#a0 = 1 " + " ".join(f"#a{n + 1} = [#a{n}, #a{n}]" for n in range(60))
CHAIN = "#a0 = 1 " + " ".join(f"#a{n + 1} = [#a{n}]" for n in range(DEEP))
OVER_LIMITS = {
    "regions": ("module {" * DEEP + "}" * DEEP, "200 levels"),
    "types": ("!t = " + "tuple<" * DEEP + ">" * DEEP, "200 levels"),
    "attributes": ("#a = " + "[" * DEEP + "]" * DEEP, "200 levels"),
    "a chain of aliases": (CHAIN, "200 levels"),
    "affine brackets": ("#a = affine_map<(i) -> (" + "(" * DEEP + "i" + ")" * DEEP + ")>", "200 levels"),
    "an affine sum": ("#a = affine_map<(i) -> (i" + " + i" * DEEP + ")>", "200 levels"),
    "doubling aliases": (DOUBLING, "more than 1,000,000 nodes"),
    "a literal": ("#a = " + "9" * 100_000, "longer than 4096"),
    "a size": ("!t = memref<" + "9" * 100_000 + "xf32>", "does not fit in 64 bits"),
}


@pytest.mark.parametrize(("text", "message"), OVER_LIMITS.values(), ids=OVER_LIMITS)
def test_input_past_a_limit_gets_a_short_error(text, message):
    diagnostics = assert_refused(text + " // here", message)
    assert len(str(diagnostics[0])) < 500
