// == memref.alloc
%fresh = memref.alloc() : memref<2x3xi32>
memref.store %a, %fresh[%i, %j] : memref<2x3xi32>
%r = memref.load %fresh[%c1, %c2] : memref<2x3xi32>
memref.dealloc %fresh : memref<2x3xi32>
// == memref.realloc
%small = memref.alloc() : memref<2xi32>
memref.store %a, %small[%i] : memref<2xi32>
%large = memref.realloc %small : memref<2xi32> to memref<4xi32>
memref.store %b, %large[%k] : memref<4xi32>
%r = memref.load %large[%c1] : memref<4xi32>
%r1 = memref.load %large[%c3] : memref<4xi32>
memref.dealloc %large : memref<4xi32>
// == memref.alloca
%fresh = memref.alloca() : memref<3xvector<2x4xi32>>
memref.store %ww, %fresh[%j] : memref<3xvector<2x4xi32>>
%r = memref.load %fresh[%c2] : memref<3xvector<2x4xi32>>
// == memref.alloca_scope
%r = memref.alloca_scope -> i32 {
  %fresh = memref.alloca() : memref<i32>
  memref.store %a, %fresh[] : memref<i32>
  %back = memref.load %fresh[] : memref<i32>
  memref.alloca_scope.return %back : i32
}
// == memref.get_global
%table = memref.get_global @table : memref<2x3xi32>
%r = memref.load %table[%i, %j] : memref<2x3xi32>
// == memref.copy: 0
%from = memref.subview %m[0, %i] [2, 2] [1, 2] : memref<4x6xi32> to memref<2x2xi32, strided<[6, 2], offset: ?>>
%to = memref.alloca() : memref<2x2xi32>
memref.copy %from, %to : memref<2x2xi32, strided<[6, 2], offset: ?>> to memref<2x2xi32>
%copy = memref.load %to[%i, %i] : memref<2x2xi32>
%original = memref.load %m[%c1, %c3] : memref<4x6xi32>
%r = arith.subi %copy, %original : i32
// == memref.atomic_rmw
%r = memref.atomic_rmw maxs %b, %m[%i, %i] : (i32, memref<4x6xi32>) -> i32
// == memref.generic_atomic_rmw
%r = memref.generic_atomic_rmw %m[%i, %j] : memref<4x6xi32> {
^bb0(%old: i32):
  %new = arith.remsi %old, %a : i32
  memref.atomic_yield %new : i32
}
// == memref.dim
%r = memref.dim %m, %i : memref<4x6xi32>
// == memref.rank
%unranked = memref.cast %m : memref<4x6xi32> to memref<*xi32>
%r = memref.rank %unranked : memref<*xi32>
// == memref.cast
%unranked = memref.cast %m : memref<4x6xi32> to memref<*xi32>
%loose = memref.cast %unranked : memref<*xi32> to memref<?x?xi32, strided<[?, ?], offset: ?>>
%r = memref.load %loose[%k, %j] : memref<?x?xi32, strided<[?, ?], offset: ?>>
// == memref.memory_space_cast
%global = memref.memory_space_cast %m : memref<4x6xi32> to memref<4x6xi32, 1>
%r = memref.load %global[%k, %j] : memref<4x6xi32, 1>
// == memref.distinct_objects
%first, %second = memref.distinct_objects %m, %ints : memref<4x6xi32>, memref<16xi32>
%r = memref.load %first[%k, %j] : memref<4x6xi32>
%r1 = memref.load %second[%k] : memref<16xi32>
// == memref.assume_alignment
%aligned = memref.assume_alignment %m, 16 : memref<4x6xi32>
%r = vector.load %aligned[%c2, %c0] : memref<4x6xi32>, vector<6xi32>
// == memref.view
%bytes = memref.alloca() {alignment = 16} : memref<32xi8>
%words = memref.view %bytes[%c0][] : memref<32xi8> to memref<vector<8xi32>>
memref.store %w, %words[] : memref<vector<8xi32>>
%pad = arith.constant 9 : i16
%halves = memref.view %bytes[%c8][%k] : memref<32xi8> to memref<?x4xi16>
%r = vector.transfer_read %halves[%c0, %c0], %pad : memref<?x4xi16>, vector<4x4xi16>
// == memref.subview
%column = memref.subview %m[%i, %j] [2, 1] [%j, 1] : memref<4x6xi32> to memref<2xi32, strided<[?], offset: ?>>
memref.store %a, %column[%i] : memref<2xi32, strided<[?], offset: ?>>
// == memref.reinterpret_cast
%other = memref.reinterpret_cast %m to offset: [%k], sizes: [3, %j], strides: [%j, 7] : memref<4x6xi32> to memref<3x?xi32, strided<[?, 7], offset: ?>>
%r = memref.load %other[%j, %i] : memref<3x?xi32, strided<[?, 7], offset: ?>>
// == memref.extract_strided_metadata
%part = memref.subview %m[%i, %j] [2, %j] [2, 1] : memref<4x6xi32> to memref<2x?xi32, strided<[12, 1], offset: ?>>
%base, %r, %r1, %r2, %r3, %r4 = memref.extract_strided_metadata %part : memref<2x?xi32, strided<[12, 1], offset: ?>> -> memref<i32>, index, index, index, index, index
%r5 = memref.load %base[] : memref<i32>
// == memref.extract_aligned_pointer_as_index
%part = memref.subview %m[%i, 0] [1, 6] [1, 1] : memref<4x6xi32> to memref<6xi32, strided<[1], offset: ?>>
%whole_at = memref.extract_aligned_pointer_as_index %m : memref<4x6xi32> -> index
%part_at = memref.extract_aligned_pointer_as_index %part : memref<6xi32, strided<[1], offset: ?>> -> index
%other_at = memref.extract_aligned_pointer_as_index %ints : memref<16xi32> -> index
%r = arith.subi %part_at, %whole_at : index
%r1 = arith.cmpi eq, %other_at, %whole_at : index
// == memref.collapse_shape
%rows = memref.subview %m[%i, 0] [%j, 6] [1, 1] : memref<4x6xi32> to memref<?x6xi32, strided<[6, 1], offset: ?>>
%line = memref.collapse_shape %rows [[0, 1]] : memref<?x6xi32, strided<[6, 1], offset: ?>> into memref<?xi32, strided<[1], offset: ?>>
%r = memref.load %line[%c8] : memref<?xi32, strided<[1], offset: ?>>
%r1 = memref.dim %line, %c0 : memref<?xi32, strided<[1], offset: ?>>
// == memref.expand_shape
%odd = memref.subview %m[0, 1] [%c4, 3] [1, 2] : memref<4x6xi32> to memref<?x3xi32, strided<[6, 2], offset: 1>>
%cube = memref.expand_shape %odd [[0, 1], [2]] output_shape [2, %j, 3] : memref<?x3xi32, strided<[6, 2], offset: 1>> into memref<2x?x3xi32, strided<[?, 6, 2], offset: 1>>
%r = memref.load %cube[%i, %i, %j] : memref<2x?x3xi32, strided<[?, 6, 2], offset: 1>>
// == memref.reshape: 228
%shape = memref.alloca() : memref<2xindex>
memref.store %c8, %shape[%c0] : memref<2xindex>
memref.store %k, %shape[%c1] : memref<2xindex>
%tall = memref.reshape %m(%shape) : (memref<4x6xi32>, memref<2xindex>) -> memref<?x?xi32>
%r = memref.load %tall[%c4, %j] : memref<?x?xi32>
// == memref.transpose
%turned = memref.transpose %m (i, j) -> (j, i) : memref<4x6xi32> to memref<6x4xi32, strided<[1, 6]>>
%r = memref.load %turned[%c4, %k] : memref<6x4xi32, strided<[1, 6]>>
// == memref.prefetch
memref.prefetch %m[%i, %j], write, locality<0>, data : memref<4x6xi32>
