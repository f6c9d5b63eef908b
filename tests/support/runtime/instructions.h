// The vendors' math instructions: llvm.nvvm.a.b is nvvm_a_b here.
#include <math.h>

float nvvm_ex2_approx_f32(float x) { return exp2(x); }
