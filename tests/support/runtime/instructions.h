// The vendors' math instructions: llvm.nvvm.a.b is nvvm_a_b here.
#include <math.h>

float nvvm_ex2_approx_f32(float x) { return exp2(x); }
float nvvm_lg2_approx_f(float x) { return log2(x); }
float nvvm_rsqrt_approx_f(float x) { return 1 / sqrt(x); }
float nvvm_sin_approx_f(float x) { return sin(x); }
float nvvm_cos_approx_f(float x) { return cos(x); }
float amdgcn_rsq_f32(float x) { return 1 / sqrt(fpclassify(x) == FP_SUBNORMAL ? copysign(0, x) : x); }
