"""The math functions that NVIDIA's hardware has, as LLVM intrinsics."""

from gpucc.backends.spelling import functions
from gpucc.ir.types import F32

FUNCTIONS = functions("exp2=llvm.nvvm.ex2.approx.f32", F32)
