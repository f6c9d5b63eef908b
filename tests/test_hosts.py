"""The C hosts in examples/, built by their own Makefiles."""

import shlex
import shutil
import sys

import pytest

from tests.support import drivers, tools

STRICT = "CFLAGS=-std=c11 -Wall -Wextra -pedantic -Werror"

# The stand-in keeps its functions to itself, and cuda.h gives some of them versions.
LINKABLE_STAND_IN = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define static
#define cuMemAlloc cuMemAlloc_v2
#define cuMemFree cuMemFree_v2
#define cuMemcpyHtoD cuMemcpyHtoD_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#define cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2
#include "tests/runtime/libcuda.c"
int cuGetErrorName(int error, const char **name) { return *name = NULL, INVALID_VALUE; }
"""


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(tools.ROOT / "examples", tmp_path / "my examples")


def make(folder, *args):
    command = f"GPUCC={shlex.quote(sys.executable)} -m gpucc"
    tools.run("make", "-B", "-C", folder, command, "CC=gcc", STRICT, *args, env={"PYTHONPATH": str(tools.ROOT)})
    return folder / "saxpy"


@pytest.mark.parametrize(("operands", "wrong"), [("%a, %xi, %yi", 0), ("%a, %yi, %xi", 999)])
def test_the_vulkan_host_runs_and_checks_its_result(examples, operands, wrong):
    source, environment = examples / "saxpy.mlir", drivers.environment("vulkan") | drivers.VALIDATING
    source.write_text(source.read_text().replace("%a, %xi, %yi", operands))
    done = tools.attempt(make(examples / "vulkan", f"VULKAN_SDK={tools.VULKAN}"), env=environment)
    (line,) = done.stdout.decode().splitlines()  # the validation layer has nothing to say
    assert line.startswith("saxpy on llvmpipe") and line.endswith(f": {wrong} of 1000 results are wrong")
    assert (done.returncode, done.stderr) == (int(wrong > 0), b"")


def test_the_cuda_host_builds_with_nvidias_header_and_launches(examples, tmp_path):
    """The stand-in computes nothing, which the host must notice."""
    toolkit = tools.installed(tools.HOME / "cuda-driver/targets/x86_64-linux", "cuda.h")
    program = make(examples / "cuda", f"CUDA_HOME={toolkit}")
    flags = "-shared", "-fPIC", f"-I{tools.ROOT}", "-o", tmp_path / "libcuda.so.1"
    tools.run("clang", *flags, "-xc", "-", stdin=LINKABLE_STAND_IN)
    done = tools.attempt(program, env=drivers.with_libraries(tmp_path))
    assert done.stdout.decode().splitlines() == [
        "saxpy grid 8 1 1 block 128 1 1 shared 0 buffers 4000 4000 events 0:"
        " 40400000 buffer0+0 buffer0+0 0 3e8 1 buffer1+0 buffer1+0 0 3e8 1",
        "saxpy on Stand-in: 1000 of 1000 results are wrong",
    ]
    assert (done.returncode, done.stderr) == (1, b"")
