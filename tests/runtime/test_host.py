"""Whole programs."""

import re

import pytest

from tests.support import drivers, tools
from tests.support.compiler import gpucc, marked_line

PROGRAM = (tools.ROOT / "examples/program.mlir").read_text()


def without_addresses(text):
    return re.sub(r"0x[0-9a-f]+", "ADDRESS", text)


@pytest.mark.parametrize("kind", ["interpreter", "vulkan", "opencl"])
def test_a_program_with_both_kinds_of_launch(kind):
    flags, env = (["--compare"], drivers.environment(kind)) if kind != "interpreter" else ([], None)
    done = gpucc("run", "-", "--on", kind, *flags, stdin=PROGRAM, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert without_addresses(done.stdout) == (
        "Unranked Memref base@ = ADDRESS rank = 2 offset = 0 sizes = [2, 4] strides = [4, 1] data = \n"
        "[[0.5,   1.5,   4.5,   9.5], \n [16.5,   25.5,   36.5,   49.5]]\n144\n"
    )


def test_what_is_printed_is_what_upstreams_runner_prints():
    memrefs = {
        "F32": ("2x1x3xf32", "dense<[[[1.5, -0.0, 1.0e10]], [[0x7F800000, 1.0e-7, 123456.789]]]>"),
        "F64": ("f64", "dense<0.1>"),
        "I32": ("3x2xi32", "dense<[[1, -2], [3, 4], [5, 6]]>"),
        "I64": ("1xi64", "dense<-5000000000>"),
        "Ind": ("2xindex", "dense<[7, 8]>"),
    }
    top = body = ""
    for name, (type, value) in memrefs.items():
        unranked = f"memref<*x{type.rpartition('x')[2] if 'index' not in type else 'index'}>"
        top += f"memref.global @g{name} : memref<{type}> = {value}\nfunc.func private @printMemref{name}({unranked})\n"
        body += f"""%m{name} = memref.get_global @g{name} : memref<{type}>
                    %u{name} = memref.cast %m{name} : memref<{type}> to {unranked}
                    call @printMemref{name}(%u{name}) : ({unranked}) -> ()\n"""
    body += """%part = memref.subview %mI32[1, 1] [2, 1] [1, 1] : memref<3x2xi32>
                 to memref<2xi32, strided<[2], offset: 3>>
               %any = memref.cast %part : memref<2xi32, strided<[2], offset: 3>> to memref<*xi32>
               call @printMemrefI32(%any) : (memref<*xi32>) -> ()
               vector.print str "text\\n"\n"""
    values = "-3 : i8", "true", "-1 : index", "2.5e-9 : f32", "0.1 : f64", "1.5 : f16", "dense<2.0> : vector<f32>"
    values += "dense<[[1, -2], [3, 4]]> : vector<2x2xi16>", "dense<[true, false]> : vector<2xi1>"
    for n, value in enumerate(values):
        body += f"%v{n} = arith.constant {value}\nvector.print %v{n} : {value.partition(' : ')[2] or 'i1'}\n"
    body += "vector.print punctuation <open>\nvector.print %v0 : i8 punctuation <comma>\nvector.print"
    text = f"{top}func.func @main() {{\n{body}\nreturn\n}}"
    passes = (
        "--convert-vector-to-scf --expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-vector-to-llvm"
    )
    lowered = tools.run("mlir-opt", *passes.split(), "--convert-to-llvm", "--reconcile-unrealized-casts", stdin=text)
    libraries = ",".join(str(next(tools.LLVM.parent.glob(f"lib/libmlir_{c}runner_utils.so*"))) for c in ("", "c_"))
    theirs = tools.run("mlir-runner", "--entry-point-result=void", f"--shared-libs={libraries}", stdin=lowered)
    assert without_addresses(gpucc("run", "-", stdin=text).stdout) == without_addresses(theirs)


def test_printf_is_cs(tmp_path):
    integers, floats = "%5d|%-5d|%+d|%05d|%u|%#x|%#o|%X|%c|%.3d", "%f|%10.2e|%-8g|%G|%a|%.2a|%+.0f"
    values = ", ".join(["%i"] * 10 + ["%f"] * 7) + " : " + ", ".join(["i32"] * 10 + ["f64"] * 7)
    text = f"""func.func @main() {{
      %i = arith.constant 65 : i32
      %f = arith.constant -1234.5678 : f64
      gpu.printf "{integers}|{floats}|%%\\n", {values}
      return
    }}"""
    source = (
        f'#include <stdio.h>\nint main() {{ printf("{integers}|{floats}|%%\\n"{", 65" * 10}{", -1234.5678" * 7}); }}'
    )
    tools.run("clang", "-x", "c", "-", "-o", tmp_path / "c", stdin=source)
    assert gpucc("run", "-", stdin=text).stdout == tools.run(tmp_path / "c")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  %copied = gpu.memcpy",
            "  gpu.dealloc %device : memref<2x4xf32>\n  %copied = gpu.memcpy",
            "uses %device after it was freed",
        ),
        (
            "  gpu.wait [%freed]",
            "  gpu.dealloc %device : memref<2x4xf32> // here\n  gpu.wait [%freed]",
            "after it was freed",
        ),
        (
            "  %squared = gpu.launch_func",
            "  gpu.dealloc %device : memref<2x4xf32>\n  %squared = gpu.launch_func",
            "in block (0, 0, 0)",
        ),
        (
            "  call @printMemrefF32",
            "  memref.dealloc %host : memref<2x4xf32>\n  call @printMemrefF32",
            "uses %host after it was freed",
        ),
    ],
    ids=["copy", "twice", "kernel", "print"],
)
def test_use_after_dealloc(old, new, message):
    assert old in PROGRAM
    done = gpucc("run", "-", stdin=PROGRAM.replace(old, new))
    assert (done.returncode, message in done.stderr, "note: it is freed here" in done.stderr) == (1, True, True)


def test_entries_their_results_and_what_cannot_run():
    text = """func.func private @elsewhere()
      func.func @answer() -> (i32, f32) {
        %n = arith.constant 42 : i32
        %x = arith.constant 0.5 : f32
        return %n, %x : i32, f32
      }
      func.func @other() { call @elsewhere() : () -> () // here
        return }"""
    assert gpucc("run", "-", "--entry", "answer", stdin=text).stdout == "42\n0.5\n"
    assert "no host function named 'main'" in gpucc("run", "-", stdin=text).stderr
    done = gpucc("run", "-", "--entry", "other", stdin=text)
    assert re.match(
        rf"<stdin>:{marked_line(text)}:\d+: error: 'call' cannot be run: @elsewhere has no body", done.stderr
    )
