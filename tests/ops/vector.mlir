// == vector.broadcast
%column = vector.shape_cast %u : vector<4xi32> to vector<4x1xi32>
%r = vector.broadcast %column : vector<4x1xi32> to vector<2x4x3xi32>
%r1 = vector.broadcast %x : f32 to vector<f32>
// == vector.bitcast
%r = vector.bitcast %ww : vector<2x4xi32> to vector<2x16xi8>
%nibbles = vector.bitcast %u : vector<4xi32> to vector<32xi4>
%r1 = arith.extsi %nibbles : vector<32xi4> to vector<32xi8>
%bytes = arith.trunci %w : vector<8xi32> to vector<8xi8>
%r2 = vector.bitcast %bytes : vector<8xi8> to vector<2xi32>
%flags = vector.shuffle %some, %some [0, 1, 2, 3, 5, 5, 4, 1] : vector<4xi1>, vector<4xi1>
%r3 = vector.bitcast %flags : vector<8xi1> to vector<1xi8>
// == vector.type_cast
%tile = memref.alloca() {alignment = 64} : memref<2x4xi32>
%whole = vector.type_cast %tile : memref<2x4xi32> to memref<vector<2x4xi32>>
memref.store %ww, %whole[] : memref<vector<2x4xi32>>
%r = memref.load %tile[%i, %j] : memref<2x4xi32>
// == vector.transpose
%cube = vector.transfer_read %m[%c0, %c0], %a : memref<4x6xi32>, vector<4x6xi32>
%box = vector.shape_cast %cube : vector<4x6xi32> to vector<2x3x4xi32>
%r = vector.transpose %box, [1, 2, 0] : vector<2x3x4xi32> to vector<3x4x2xi32>
// == vector.extract
%r = vector.extract %ww[1] : vector<4xi32> from vector<2x4xi32>
%r1 = vector.extract %ww[1, %j] : i32 from vector<2x4xi32>
// == vector.extract: 3 7 -1 4 -1
%r = vector.extract %ww[%i] : vector<4xi32> from vector<2x4xi32>
%r1 = vector.extract %ww[%i, %j] : i32 from vector<2x4xi32>
// == vector.insert
%r = vector.insert %u, %ww[1] : vector<4xi32> into vector<2x4xi32>
%r1 = vector.insert %a, %ww[1, %j] : i32 into vector<2x4xi32>
// == vector.insert: 11 0 -2 8 -7 3 1 2
%r = vector.insert %u, %ww[%i] : vector<4xi32> into vector<2x4xi32>
// == vector.extract_strided_slice
%r = vector.extract_strided_slice %ww {offsets = [0, 1], sizes = [2, 2], strides = [1, 1]} : vector<2x4xi32> to vector<2x2xi32>
%r1 = vector.extract_strided_slice %ww {offsets = [1], sizes = [1], strides = [1]} : vector<2x4xi32> to vector<1x4xi32>
// == vector.insert_strided_slice
%all = vector.transfer_read %m[%c0, %c0], %a : memref<4x6xi32>, vector<4x6xi32>
%r = vector.insert_strided_slice %ww, %all {offsets = [1, 2], strides = [1, 1]} : vector<2x4xi32> into vector<4x6xi32>
%r1 = vector.insert_strided_slice %u, %all {offsets = [3, 1], strides = [1]} : vector<4xi32> into vector<4x6xi32>
// == vector.from_elements
%r = vector.from_elements %a, %b, %one, %a : vector<2x2xi32>
// == vector.to_elements
%r, %r1, %r2, %r3 = vector.to_elements %f : vector<4xf32>
// == vector.shuffle
%r = vector.shuffle %u, %w [11, 0, 4, 3, 3] : vector<4xi32>, vector<8xi32>
%row = vector.shape_cast %u : vector<4xi32> to vector<1x4xi32>
%r1 = vector.shuffle %ww, %row [2, 0] : vector<2x4xi32>, vector<1x4xi32>
// == vector.interleave
%other = vector.broadcast %u : vector<4xi32> to vector<2x4xi32>
%r = vector.interleave %ww, %other : vector<2x4xi32> -> vector<2x8xi32>
// == vector.deinterleave
%r, %r1 = vector.deinterleave %ww : vector<2x4xi32> -> vector<2x2xi32>
// == vector.step
%r = vector.step : vector<5xindex>
// == vector.create_mask
%r = vector.create_mask %i, %k : vector<2x4xi1>
%r1 = vector.create_mask %n : vector<3xi1>
%r2 = vector.create_mask %c8 : vector<3xi1>
// == vector.constant_mask
%r = vector.constant_mask [2, 1] : vector<3x2xi1>
// == vector.fma
%r = vector.fma %f, %g, %f : vector<4xf32>
// == vector.reduction
%r = vector.reduction <add>, %f, %x : vector<4xf32> into f32
%r1 = vector.reduction <mul>, %u fastmath<fast> : vector<4xi32> into i32
%r2 = vector.reduction <minui>, %u : vector<4xi32> into i32
%r3 = vector.reduction <maxsi>, %u, %a : vector<4xi32> into i32
%r4 = vector.reduction <xor>, %w : vector<8xi32> into i32
%r5 = vector.reduction <minimumf>, %g : vector<4xf32> into f32
%r6 = vector.reduction <and>, %some : vector<4xi1> into i1
// == vector.multi_reduction
%all = vector.transfer_read %m[%c0, %c0], %a : memref<4x6xi32>, vector<4x6xi32>
%box = vector.shape_cast %all : vector<4x6xi32> to vector<3x4x2xi32>
%r = vector.multi_reduction <add>, %box, %u [0, 2] : vector<3x4x2xi32> to vector<4xi32>
%r1 = vector.multi_reduction <minsi>, %ww, %b [0, 1] : vector<2x4xi32> to i32
// == vector.scan
%start = vector.from_elements %a, %b : vector<2xi32>
%r, %r1 = vector.scan <add>, %ww, %start {inclusive = true, reduction_dim = 1} : vector<2x4xi32>, vector<2xi32>
%r2, %r3 = vector.scan <add>, %ww, %start {inclusive = false, reduction_dim = 1} : vector<2x4xi32>, vector<2xi32>
%r4, %r5 = vector.scan <mul>, %ww, %u {inclusive = false, reduction_dim = 0} : vector<2x4xi32>, vector<4xi32>
// == vector.outerproduct
%pair = vector.from_elements %a, %b : vector<2xi32>
%r = vector.outerproduct %pair, %u, %ww {kind = #vector.kind<maxsi>} : vector<2xi32>, vector<4xi32>
%r1 = vector.outerproduct %f, %x, %g : vector<4xf32>, f32
%r2 = vector.outerproduct %f, %g : vector<4xf32>, vector<4xf32>
// == vector.contract
%rhs = vector.transfer_read %m[%c0, %c0], %a : memref<4x6xi32>, vector<3x4xi32>
%acc = vector.transfer_read %m[%c1, %c2], %a : memref<4x6xi32>, vector<3x2xi32>
%r = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (j, i)>], iterator_types = ["parallel", "parallel", "reduction"]} %ww, %rhs, %acc : vector<2x4xi32>, vector<3x4xi32> into vector<3x2xi32>
%r1 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %f, %g, %x : vector<4xf32>, vector<4xf32> into f32
// == vector.contract: 160003
%narrow = arith.trunci %u : vector<4xi32> to vector<4xi16>
%large = arith.constant dense<[-20000, 0, 0, 10000]> : vector<4xi16>
%r = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %narrow, %large, %b : vector<4xi16>, vector<4xi16> into i32
// == vector.load: 216 109 -330 228 115 -348
%r = vector.load %m[%i, %j] : memref<4x6xi32>, vector<2x3xi32>
// == vector.load
%r = vector.load %m[%i, %j] : memref<4x6xi32>, vector<3xi32>
%r1 = vector.load %m[%k, %i] : memref<4x6xi32>, vector<i32>
// == vector.store
vector.store %u, %m[%j, %i] : memref<4x6xi32>, vector<4xi32>
// == vector.store: 3 7 -1 4
%tile = memref.alloca() : memref<3x5xi32>
vector.store %ww, %tile[%i, %i] : memref<3x5xi32>, vector<2x4xi32>
%r = vector.load %tile[%c2, %c1] : memref<3x5xi32>, vector<4xi32>
// == vector.maskedload
%r = vector.maskedload %m[%i, %j], %some, %u : memref<4x6xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
// == vector.maskedstore
vector.maskedstore %m[%i, %j], %some, %u : memref<4x6xi32>, vector<4xi1>, vector<4xi32>
// == vector.expandload
%r = vector.expandload %m[%i, %j], %some, %u : memref<4x6xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
// == vector.compressstore
vector.compressstore %m[%i, %j], %some, %u : memref<4x6xi32>, vector<4xi1>, vector<4xi32>
// == vector.gather
%r = vector.gather %m[%j, %i] [%u], %some, %v : memref<4x6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
// == vector.scatter
vector.scatter %m[%j, %i] [%u], %some, %v : memref<4x6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
// == vector.transfer_read
%r = vector.transfer_read %m[%j, %k], %a : memref<4x6xi32>, vector<3x4xi32>
%r1 = vector.transfer_read %m[%i, %c4], %a {permutation_map = affine_map<(i, j) -> (j, 0, i)>, in_bounds = [false, true, false]} : memref<4x6xi32>, vector<3x2x4xi32>
%mask = vector.create_mask %j, %k : vector<3x4xi1>
%r2 = vector.transfer_read %m[%c0, %c4], %b, %mask {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<4x6xi32>, vector<4x3xi32>
%r3 = vector.transfer_read %m[%i, %j], %b, %some {permutation_map = affine_map<(i, j) -> (i)>} : memref<4x6xi32>, vector<4xi32>
%r4 = vector.transfer_read %m[%i, %j], %b : memref<4x6xi32>, vector<i32>
// == vector.transfer_read
%rows = memref.alloca() {alignment = 64} : memref<2xvector<4xi32>>
memref.store %u, %rows[%c1] : memref<2xvector<4xi32>>
%r = vector.transfer_read %rows[%i], %v : memref<2xvector<4xi32>>, vector<4xi32>
// == vector.transfer_write
vector.transfer_write %ww, %m[%k, %k] : vector<2x4xi32>, memref<4x6xi32>
%mask = vector.create_mask %k, %j : vector<4x2xi1>
vector.transfer_write %ww, %m[%c0, %c0], %mask {permutation_map = affine_map<(i, j) -> (j, i)>} : vector<2x4xi32>, memref<4x6xi32>
%odd = memref.subview %m[0, 1] [4, 3] [1, 2] : memref<4x6xi32> to memref<4x3xi32, strided<[6, 2], offset: 1>>
vector.transfer_write %u, %odd[%i, %i] : vector<4xi32>, memref<4x3xi32, strided<[6, 2], offset: 1>>
// == vector.mask
%r = vector.mask %some { vector.reduction <maxsi>, %v : vector<4xi32> into i32 } : vector<4xi1> -> i32
%r1 = vector.mask %some { vector.transfer_read %m[%i, %k], %a : memref<4x6xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
vector.mask %some { vector.transfer_write %u, %m[%c0, %i] : vector<4xi32>, memref<4x6xi32> } : vector<4xi1>
%mask = vector.create_mask %i, %k : vector<2x4xi1>
%r2 = vector.mask %mask { vector.multi_reduction <add>, %ww, %u [0] : vector<2x4xi32> to vector<4xi32> } : vector<2x4xi1> -> vector<4xi32>
%pair = vector.from_elements %a, %b : vector<2xi32>
%r3 = vector.mask %mask { vector.outerproduct %pair, %u, %ww : vector<2xi32>, vector<4xi32> } : vector<2x4xi1> -> vector<2x4xi32>
%r4 = vector.mask %mask { vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} %ww, %u, %pair : vector<2x4xi32>, vector<4xi32> into vector<2xi32> } : vector<2x4xi1> -> vector<2xi32>
