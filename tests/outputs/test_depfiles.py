"""Depfiles, as make and ninja read them."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import tools

NAMES = ["a b", "a#b", "a$b", "a%b", "a:b", "a: b", "a\\b", "a\\ b", "größe", "a (1) [2]+@,!{}"]
FOR_MAKE_ALONE = ["R&D's", "a\\#b", "a\\:b", "a\\$b", "a\\%b", 'a"*?<>^`']


def make_library(path, target="nvptx64-nvidia-cuda"):
    text = f'target triple = "{target}"\ndefine void @unused() {{ ret void }}'
    Path(path).write_bytes(tools.run_bytes("llvm-as", stdin=text))


def build(compile, folder):
    os.mkdir(folder)
    source, library, output = (f"{folder}/{name}" for name in ("k.mlir", "lib.bc", "k.ptx"))
    shutil.copy("k.mlir", source)
    make_library(library)
    compile(source, "-t", "sm_90", "-O0", "--link", library, "-o", output, "-MF", "k.d")
    return source, library, output


@pytest.mark.parametrize("folder", [*NAMES, *FOR_MAKE_ALONE])
def test_make_builds_again_just_when_an_input_is_newer(compile, folder):
    *inputs, output = build(compile, folder)
    Path("Makefile").write_text("include k.d\n%.ptx:\n\t@:\n")
    for newer in None, *inputs:
        for path in *inputs, output:
            os.utime(path, (0, 3 if path == newer else 2 if path == output else 1))
        assert tools.attempt("make", "-rq", output).returncode == bool(newer)


@pytest.mark.parametrize("folder", NAMES)
def test_ninja_reads_the_same_paths(compile, folder):
    *inputs, output = build(compile, folder)
    escaped = "".join("$" + c if c in "$ :" else c for c in output)
    Path("build.ninja").write_text(f"rule r\n command = true\n depfile = k.d\n deps = gcc\nbuild {escaped}: r\n")
    tools.run("ninja")
    assert [line.strip() for line in tools.run("ninja", "-t", "deps").splitlines()[1:] if line] == inputs


def test_brackets_do_not_stand_for_another_file(compile):
    for name in "k1.mlir", "k[1].mlir":
        shutil.copy("k.mlir", name)
    compile("k[1].mlir", "-t", "spirv", "-o", "out", "-MD")
    Path("Makefile").write_text("include out.d\nout:\n\t@echo '$^'\n")
    assert tools.run("make", "-rB", "out") == "k[1].mlir\n"


@pytest.mark.parametrize("name", ["a\nb", "a\tb", "a;b", "a=b", "a|b", "~a", "a\\", "a(b)"])
def test_a_path_that_make_would_misread_is_an_error(attempt, name):
    done = attempt("k.mlir", "-t", "spirv", "-o", name, "-MD")
    assert (done.status, os.listdir()) == (1, ["k.mlir"])
    assert done.stderr.startswith(f"k.mlir: error: a depfile cannot name {name!r}: ")


def test_each_output_has_a_depfile_with_the_libraries_of_its_target(compile):
    rocm = tools.installed(tools.ROCM, "AMD's device libraries")
    make_library("lib.bc", "amdgcn-amd-amdhsa")
    compile("k.mlir", "-t", "gfx942", "-t", "spirv", "--link", "lib.bc", "--device-libs", rocm, "--out-dir", "o", "-MD")
    assert Path("o/k.spirv.spv.d").read_text() == "o/k.spirv.spv: k.mlir\n"
    words = Path("o/k.gfx942.hsaco.d").read_text().split()
    assert words[:3] == ["o/k.gfx942.hsaco:", "k.mlir", "lib.bc"]
    assert [Path(word).name for word in words[3:] if Path(word).is_file()] == ["ocml.bc", "ockl.bc"]


def test_one_depfile_names_all_the_outputs_but_no_temporary(compile):
    flags = "--emit", "reflect,bin", "--save-temps", "-MD", "-MF", "-"
    rule = compile("k.mlir", "-t", "vulkan1.1", "-t", "opencl3.0", *flags)
    assert rule == "k.vulkan1.1.spv k.opencl3.0.spv k.vulkan1.1.json k.opencl3.0.json: k.mlir\n"


def test_a_depfile_and_its_outputs_come_together_or_not_at_all(attempt):
    assert attempt("k.mlir", "-t", "spirv", "-MF", "missing/k.d").status == 1
    assert attempt("k.mlir", "-t", "spirv", "-t", "sm_90", "--link", "none.bc", "-MF", "k.d").status == 1
    assert os.listdir() == ["k.mlir"]
