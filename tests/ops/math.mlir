// == math.absf
%r = math.absf %x : f32
// == math.acos
%r = math.acos %x : f32
// == math.asin
%r = math.asin %x : f32
// == math.asinh
%r = math.asinh %x : f32
// == math.atan
%r = math.atan %x : f32
// == math.atanh
%r = math.atanh %x : f32
// == math.cbrt
%r = math.cbrt %x : f32
// == math.ceil
%r = math.ceil %x : f32
// == math.cos
%r = math.cos %x : f32
// == math.cosh
%r = math.cosh %x : f32
// == math.erf
%r = math.erf %x : f32
// == math.erfc
%r = math.erfc %x : f32
// == math.exp
%r = math.exp %x : f32
// == math.exp2
%r = math.exp2 %x : f32
// == math.expm1
%r = math.expm1 %x : f32
// == math.floor
%r = math.floor %x : f32
// == math.log
%r = math.log %x : f32
// == math.log10
%r = math.log10 %x : f32
// == math.log1p
%r = math.log1p %x : f32
// == math.log2
%r = math.log2 %x : f32
// == math.round
%r = math.round %x : f32
// == math.roundeven
%r = math.roundeven %x : f32
// == math.rsqrt
%r = math.rsqrt %x : f32
// == math.sin
%r = math.sin %x : f32
// == math.sinh
%r = math.sinh %x : f32
// == math.sqrt
%r = math.sqrt %x : f32
// == math.tan
%r = math.tan %x : f32
// == math.tanh
%r = math.tanh %x : f32
// == math.trunc
%r = math.trunc %x : f32
// == math.acosh
%r = math.acosh %z : f32
// == math.atan2
%r = math.atan2 %z, %y : f32
// == math.copysign
%r = math.copysign %z, %y : f32
// == math.powf
%r = math.powf %z, %y : f32
// == math.fma
%r = math.fma %f, %g, %f : vector<4xf32>
// == math.clampf: 0.625
%r = math.clampf %z to [%y, %x] : f32
// == math.fpowi
%r = math.fpowi %y, %a : f32, i32
// == math.sincos
%r, %r1 = math.sincos %f : vector<4xf32>
// == math.isfinite: 1 0 0
%scale = arith.constant dense<[1.0, 0x7F800000, 0x7FC00000]> : vector<3xf32>
%three = vector.broadcast %x : f32 to vector<3xf32>
%scaled = arith.mulf %three, %scale : vector<3xf32>
%r = math.isfinite %scaled : vector<3xf32>
// == math.isinf: 0 1 0
%scale = arith.constant dense<[1.0, 0x7F800000, 0x7FC00000]> : vector<3xf32>
%three = vector.broadcast %x : f32 to vector<3xf32>
%scaled = arith.mulf %three, %scale : vector<3xf32>
%r = math.isinf %scaled : vector<3xf32>
// == math.isnan: 0 0 1
%scale = arith.constant dense<[1.0, 0x7F800000, 0x7FC00000]> : vector<3xf32>
%three = vector.broadcast %x : f32 to vector<3xf32>
%scaled = arith.mulf %three, %scale : vector<3xf32>
%r = math.isnan %scaled : vector<3xf32>
// == math.isnormal: 1 0 0
%scale = arith.constant dense<[1.0, 0x7F800000, 0x7FC00000]> : vector<3xf32>
%three = vector.broadcast %x : f32 to vector<3xf32>
%scaled = arith.mulf %three, %scale : vector<3xf32>
%r = math.isnormal %scaled : vector<3xf32>
// == math.absi
%r = math.absi %u : vector<4xi32>
// == math.ctlz
%r = math.ctlz %u : vector<4xi32>
// == math.cttz
%r = math.cttz %u : vector<4xi32>
// == math.ctpop
%r = math.ctpop %u : vector<4xi32>
// == math.ipowi
%r = math.ipowi %a, %b : i32
