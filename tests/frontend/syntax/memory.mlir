// memref and vector.
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]> {alignment = 64}
memref.global @fresh : memref<i32, 3> = uninitialized
memref.global @elsewhere : memref<4xi8>

func.func @memrefs(%n: index, %x: f32, %any: memref<*xf32>) {
  %a = memref.alloc(%n) {alignment = 16} : memref<?x8xf32>
  %b = memref.alloca()[%n] : memref<4xf32, strided<[1], offset: ?>>
  %bytes = memref.get_global @elsewhere : memref<4xi8>
  %v = memref.load %a[%n, %n] {nontemporal = true} : memref<?x8xf32>
  memref.store %v, %b[%n] : memref<4xf32, strided<[1], offset: ?>>
  memref.copy %a, %any : memref<?x8xf32> to memref<*xf32>
  %old = memref.atomic_rmw maxnumf %x, %a[%n, %n] : (f32, memref<?x8xf32>) -> f32
  %older = memref.generic_atomic_rmw %a[%n, %n] : memref<?x8xf32> {
  ^bb0(%current: f32):
    memref.atomic_yield %current : f32
  }
  %size = memref.dim %any, %n : memref<*xf32>
  %rank = memref.rank %any : memref<*xf32>
  %c = memref.cast %any : memref<*xf32> to memref<2x4xf32>
  %d = memref.memory_space_cast %c : memref<2x4xf32> to memref<2x4xf32, 1>
  %e = memref.assume_alignment %c, 16 : memref<2x4xf32>
  %f = memref.view %bytes[%n][%n] : memref<4xi8> to memref<?xi16>
  %g = memref.subview %a[%n, 2] [1, 3] [1, 2] : memref<?x8xf32> to memref<3xf32, strided<[2], offset: ?>>
  %h = memref.reinterpret_cast %a to offset: [0], sizes: [%n], strides: [1] : memref<?x8xf32> to memref<?xf32>
  %i = memref.collapse_shape %c [[0, 1]] : memref<2x4xf32> into memref<8xf32>
  %j = memref.expand_shape %h [[0, 1]] output_shape [%n, 2] : memref<?xf32> into memref<?x2xf32>
  %k:4 = memref.extract_strided_metadata %h : memref<?xf32> -> memref<f32>, index, index, index
  %l = memref.extract_aligned_pointer_as_index %a : memref<?x8xf32> -> index
  %shape = memref.alloca() : memref<2xindex>
  %o = memref.reshape %c(%shape) : (memref<2x4xf32>, memref<2xindex>) -> memref<?x?xf32>
  %p = memref.transpose %c (i, j) -> (j, i) : memref<2x4xf32> to memref<4x2xf32, strided<[1, 4]>>
  %q = memref.realloc %i(%n) : memref<8xf32> to memref<?xf32>
  %r:2 = memref.distinct_objects %i, %q : memref<8xf32>, memref<?xf32>
  %s = arith.bitcast %i : memref<8xf32> to memref<8xi32>
  memref.prefetch %i[%n], read, locality<0>, instr : memref<8xf32>
  memref.dma_start %c[%n, %n], %i[%n], %n, %s[%n], %n, %n : memref<2x4xf32>, memref<8xf32>, memref<8xi32>
  memref.dma_wait %s[%n], %n : memref<8xi32>
  memref.alloca_scope {}
  memref.dealloc %a : memref<?x8xf32>
  return
}

#rows = affine_map<(i, j, k) -> (i, k)>
#columns = affine_map<(i, j, k) -> (k, j)>
#result = affine_map<(i, j, k) -> (i, j)>
func.func @vectors(%m: memref<4x4xf32>, %n: index, %x: f32) {
  %v = vector.broadcast %x : f32 to vector<4xf32>
  %mask = vector.create_mask %n : vector<4xi1>
  %wide = vector.constant_mask [1, 2] : vector<4x2xi1>
  %steps = vector.step : vector<4xindex>
  %a = vector.load %m[%n, %n] : memref<4x4xf32>, vector<4xf32>
  vector.store %a, %m[%n, %n] : memref<4x4xf32>, vector<4xf32>
  %b = vector.maskedload %m[%n, %n], %mask, %v : memref<4x4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %m[%n, %n], %mask, %v : memref<4x4xf32>, vector<4xi1>, vector<4xf32>
  %c = vector.gather %m[%n, %n] [%steps], %mask, %v
    : memref<4x4xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%n, %n] [%steps], %mask, %v : memref<4x4xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  %d = vector.transfer_read %m[%n, %n], %x, %wide {permutation_map = affine_map<(i, j) -> (j, i)>}
    : memref<4x4xf32>, vector<2x4xf32>
  vector.transfer_write %v, %m[%n, %n] {in_bounds = [true]} : vector<4xf32>, memref<4x4xf32>
  %e = vector.outerproduct %v, %v : vector<4xf32>, vector<4xf32>
  %f = vector.contract {indexing_maps = [#rows, #columns, #result],
                        iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>}
    %e, %e, %e : vector<4x4xf32>, vector<4x4xf32> into vector<4x4xf32>
  %g = vector.extract %f[%n, 1] : f32 from vector<4x4xf32>
  %h = vector.insert %v, %f[2] : vector<4xf32> into vector<4x4xf32>
  %i = vector.reduction <maximumf>, %v, %x : vector<4xf32> into f32
  %j = vector.multi_reduction <mul>, %f, %v [1] : vector<4x4xf32> to vector<4xf32>
  %k = vector.transpose %d, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %l = vector.shape_cast %d : vector<2x4xf32> to vector<8xf32>
  %o = vector.bitcast %v : vector<4xf32> to vector<2xi64>
  %p = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %q = vector.insert_strided_slice %p, %v {offsets = [0], strides = [1]} : vector<2xf32> into vector<4xf32>
  %r = vector.from_elements %x, %g : vector<2xf32>
  %s = vector.fma %v, %v, %v : vector<4xf32>
  %t = vector.type_cast %m : memref<4x4xf32> to memref<vector<4x4xf32>>
  %u = vector.shuffle %v, %p [5, -1, 0] : vector<4xf32>, vector<2xf32>
  %both = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %even, %odd = vector.deinterleave %both : vector<8xf32> -> vector<4xf32>
  %two:2 = vector.to_elements %p : vector<2xf32>
  %scan:2 = vector.scan <add>, %f, %v {inclusive = true, reduction_dim = 1} : vector<4x4xf32>, vector<4xf32>
  %masked = vector.mask %mask { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %scale = vector.vscale
  %long = vector.broadcast %x : f32 to vector<[8]xf32>
  %part = vector.scalable.extract %long[4] : vector<4xf32> from vector<[8]xf32>
  %whole = vector.scalable.insert %part, %long[0] : vector<4xf32> into vector<[8]xf32>
  vector.print %v : vector<4xf32> punctuation <comma>
  vector.print str "done"
  return
}
