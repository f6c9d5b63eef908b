// The vendors' math instructions: llvm.nvvm.a.b is nvvm_a_b here.
#include <math.h>

float nvvm_ex2_approx_f32(float x) { return exp2(x); }
float nvvm_lg2_approx_f(float x) { return log2(x); }
float nvvm_rsqrt_approx_f(float x) { return 1 / sqrt(x); }
float nvvm_sin_approx_f(float x) { return sin(x); }
float nvvm_cos_approx_f(float x) { return cos(x); }
float amdgcn_rcp_f32(float x) { return 1 / x; }
float amdgcn_rsq_f32(float x) { return 1 / sqrt(fpclassify(x) == FP_SUBNORMAL ? copysign(0, x) : x); }

// For libdevice's exp and sinh.
float nvvm_ex2_approx_ftz_f32(float x) { return exp2(x); }
float nvvm_saturate_f(float x) { return fmin(fmax(x, 0), 1); }
float nvvm_fabs_f32(float x) { return fabs(x); }
float nvvm_mul_rn_f(float a, float b) { return a * b; }
float nvvm_div_approx_ftz_f(float a, float b) { return a / b; }
float nvvm_fma_rm_f(float a, float b, float c) {
  long double exact = (long double)a * b + c;
  return (float)exact > exact ? nextafterf(exact, -INFINITY) : exact;
}
