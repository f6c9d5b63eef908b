// Types, attributes, aliases and locations, with those of dialects that gpucc does not know.
#map = affine_map<(i, j)[n] -> (i * n + j - 2, -(i floordiv 4) mod (3 + n), i - (j - 1), j ceildiv 2 * 3)>
#set = affine_set<(i)[n] : (i >= 1, n - i == 0, i <= 10)>
#vce = #spirv.vce<v1.3, [Shader, Float16], [SPV_KHR_storage_buffer_storage_class]>
!tile = memref<16 x 0x4xf32, #gpu.address_space<workgroup>>
module @outer attributes {spirv.target_env = #spirv.target_env<#vce, #spirv.resource_limits<>>, foo.bar = #map} {
  func.func private @"a name"(!tile, memref<*xi8, 1>, memref<?x4xbf16, strided<[?, -1], offset: 7>, 3 : i32>)
  func.func private @types(vector<[4]x2xf8E4M3FN>, vector<index>, tuple<i1, tuple<>>, complex<f64>, none, si7, ui128)
  func.func private @more(tensor<?x2xf32, "encoded">, !llvm.ptr<3>, (i32) -> ((f32) -> ()), memref<4xvector<2xf32>>)
  func.func private @layouts(memref<4x4xf32, affine_map<(i, j) -> (i, j)>, 0>, memref<4xf32, affine_map<(i) -> (i + 1)>>)
  func.func nested @attributes(%x: f32 {foo.unit} loc("a.py":1:2)) -> (f32 {foo.result = 1}) attributes {
    foo.numbers = [0, -1 : i8, 255 : i8, 255 : ui8, 0xFF : index, true, 1.5, -2.0e-3 : f16, 0x7FC00000 : f32],
    foo.strings = ["", "tab\t \"quoted\" \\ \C3\A9 \00", "typed" : i32],
    "foo.odd key" = {nested = {unit_value = unit, flag}},
    foo.symbols = [@outer, @outer::@"a name"],
    foo.arrays = [array<i32>, array<i64: 1, -2>, array<i1: true>, array<f32: 1.0, 2.5>],
    foo.dense = [dense<1> : vector<4xi32>, dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>, dense<> : tensor<0xi8>],
    foo.bytes = [dense<"0x0000803F00000040"> : tensor<2xf32>, dense<(1.0, 2.0)> : tensor<complex<f32>>],
    foo.others = [#set, strided<[1], offset: ?>, !tile, loc("b.py":3:4), #nvvm.target<chip = "sm_80">],
    foo.resource = dense_resource<blob> : tensor<1xi32>
  } {
    %pair:2 = builtin.unrealized_conversion_cast %x : f32 to f32, i32 loc(fused<"why">["c.py":5:6 to :9, "f.py":1])
    return %pair#0 : f32 loc(callsite("name"("d.py":7:8) at unknown))
  } loc(#later)
}
#later = loc("e.py":9:10 to 11:12)
{-# dialect_resources: { builtin: { blob: "0x0400000001000000" } } #-}
