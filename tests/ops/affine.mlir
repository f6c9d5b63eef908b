// == affine.apply
%r = affine.apply affine_map<(d)[s] -> (d mod 4 + s floordiv 2 * 10 + d ceildiv 3)>(%n)[%k]
// == affine.min
%r = affine.min affine_map<(d)[s] -> (d + 9, s, 5)>(%n)[%k]
// == affine.max
%r = affine.max affine_map<(d)[s] -> (d + 9, s, -5)>(%n)[%k]
// == affine.linearize_index
%r = affine.linearize_index [%i, %j, %k] by (4, %k, 5) : index
// == affine.delinearize_index
%whole = arith.muli %n, %n : index
%r, %r1, %r2 = affine.delinearize_index %whole into (9, %k, 4) : index, index, index
// == affine.load
%r = affine.load %m[%i + 1, %j * 2] : memref<4x6xi32>
// == affine.store
affine.store %a, %m[%i + 1, %j * 2] : memref<4x6xi32>
// == affine.vector_load
%r = affine.vector_load %m[%i + 1, %j] : memref<4x6xi32>, vector<3xi32>
// == affine.vector_store
affine.vector_store %u, %m[%j, %i] : memref<4x6xi32>, vector<4xi32>
// == affine.prefetch
affine.prefetch %m[%i, %j], read, locality<3>, data : memref<4x6xi32>
// == affine.for
%r = affine.for %turn = max affine_map<()[s] -> (s, -2)>()[%n] to %k step 2 iter_args(%sum = %u) -> vector<4xi32> {
  %more = arith.addi %sum, %v : vector<4xi32>
  affine.yield %more : vector<4xi32>
}
// == affine.if
%r = affine.if affine_set<()[s, t] : (s - t >= 0, t - 2 == 0)>()[%k, %j] -> i32 { affine.yield %a : i32 } else { affine.yield %b : i32 }
// == affine.parallel: 645 -113 228 100
%r, %least, %most, %lowest = affine.parallel (%row, %column) = (0, 0) to (3, 3) reduce ("addi", "mins", "maxs", "minu") -> (i32, si32, si32, ui32) {
  %cell = affine.load %m[%row, %column] : memref<4x6xi32>
  %signed = builtin.unrealized_conversion_cast %cell : i32 to si32
  %unsigned = builtin.unrealized_conversion_cast %cell : i32 to ui32
  affine.yield %cell, %signed, %signed, %unsigned : i32, si32, si32, ui32
}
%r1 = builtin.unrealized_conversion_cast %least : si32 to i32
%r2 = builtin.unrealized_conversion_cast %most : si32 to i32
%r3 = builtin.unrealized_conversion_cast %lowest : ui32 to i32
