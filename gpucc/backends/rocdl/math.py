"""The math functions that AMD's hardware has, as LLVM intrinsics."""

from gpucc.backends.spelling import functions
from gpucc.ir.types import F32

FUNCTIONS = functions("exp2=llvm.exp2", F32)
