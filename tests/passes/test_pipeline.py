"""Each pass, named alone, leaves IR that is valid to gpucc and to upstream."""

import pytest

from gpucc.diagnostics import CompileError
from gpucc.frontend.printer import print_module
from gpucc.passes.pipeline import PIPELINE
from tests.support import tools
from tests.support.compiler import emit, example, run_passes

KERNELS = [path.read_text() for path in sorted((tools.ROOT / "tests/kernels").glob("*.mlir"))]
OTHERS = [path.read_text() for path in sorted((tools.ROOT / "tests/frontend/syntax").glob("*.mlir"))]


@pytest.mark.parametrize("step", PIPELINE, ids=lambda step: step.name)
@pytest.mark.parametrize("target", ["sm_90", "vulkan1.2", "opencl3.0"])
def test_a_pass_alone(step, target):
    texts = KERNELS + OTHERS if step.stands_alone else KERNELS
    printed = "// -----\n".join(print_module(run_passes(text, step.name, target=target)) for text in texts)
    assert tools.run("mlir-opt", "--split-input-file", stdin=printed).count("// -----") == len(texts) - 1


def test_the_last_pass_gives_what_the_back_end_receives():
    text = example("dynamic_shared")
    assert print_module(run_passes(text, PIPELINE[-1].name, target="vulkan1.2")) == emit(text, "vulkan1.2", "ir")


def test_gathering_refuses_a_launch_in_a_kernel_whose_symbol_it_would_lose():
    text = """module attributes {gpu.container_module} { gpu.module @m { gpu.func @k(%n: index) kernel {
                gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%n : index)
                gpu.return
              } } }"""
    with pytest.raises(CompileError, match=r"input\.mlir:2:.* runs on the host"):
        run_passes(text, "gather")


def test_lowering_refuses_a_transfer_with_too_few_indices():
    text = """func.func @f(%m: memref<4xf32>, %n: index) {
                affine.dma_wait %m[], %n : memref<4xf32>
                return
              }"""
    with pytest.raises(CompileError, match=r"input\.mlir:2:.* an index for each dimension"):
        run_passes(text, "lower")
