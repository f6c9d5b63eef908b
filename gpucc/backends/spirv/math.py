"""The math functions of the extended instruction sets that gpucc uses."""

from gpucc.backends.spelling import functions
from gpucc.ir.types import F32, F64

GLSL_FUNCTIONS = functions("exp2/afn=Exp2", F32)
OPENCL_FUNCTIONS = functions("exp2=exp2", F32, F64)
