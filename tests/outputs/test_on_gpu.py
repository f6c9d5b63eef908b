"""NVIDIA's driver loads the cubin and the fat binary, and agrees with the report."""

import json
from ctypes.util import find_library
from pathlib import Path

import pytest

from tests.support.compiler import example

pytestmark = pytest.mark.skipif(
    not (find_library("cuda") and any(Path("/dev").glob("nvidia[0-9]*"))), reason="needs an NVIDIA GPU"
)


def call(function, *args):
    status, *results = function(*args)
    assert not status.value, f"{function.__name__} gave {status.name}"
    return results[0] if results else None


@pytest.mark.parametrize("name", ["saxpy", "matmul_tiled", "matmul_registers", "attention"])
def test_the_driver_agrees(compile, name):
    from cuda.bindings import driver as cu

    call(cu.cuInit, 0)
    device = call(cu.cuDeviceGet, 0)
    call(cu.cuCtxSetCurrent, call(cu.cuDevicePrimaryCtxRetain, device))
    parts = (getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
    chip = "sm_{}{}".format(*(call(cu.cuDeviceGetAttribute, part, device) for part in parts))
    Path("k.mlir").write_text(example(name))
    report = json.loads(compile("k.mlir", "-t", chip, "--emit", "cubin", "-o", "cubin", "--report-format", "json"))
    compile("k.mlir", "-t", "sm_75", "-t", chip, "--emit", "fatbin", "-o", "own")
    compile("k.mlir", "-t", "sm_75", "--emit", "fatbin", "-o", "earlier")  # only its PTX will do
    for path in "cubin", "own", "earlier":
        module = call(cu.cuModuleLoad, path.encode())
        for kernel in report["kernels"]:
            function = call(cu.cuModuleGetFunction, module, kernel["name"].encode())
            if path != "earlier":
                registers = call(cu.cuFuncGetAttribute, cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, function)
                blocks = call(
                    cu.cuOccupancyMaxActiveBlocksPerMultiprocessor, function, kernel["occupancy"]["threads"], 0
                )
                assert (registers, blocks) == (kernel["registers"], kernel["occupancy"]["blocks"])
        call(cu.cuModuleUnload, module)
