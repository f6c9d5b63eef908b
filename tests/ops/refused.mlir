// No target has these.
// == func.constant
%function = func.constant @twice : (i32) -> (i32, i32)
%r, %r1 = func.call_indirect %function(%a) : (i32) -> (i32, i32)
// == memref.dma_start
memref.dma_start %ints[%c0], %m[%c0, %c0], %c4, %ints[%c8] : memref<16xi32>, memref<4x6xi32>, memref<16xi32>
// == memref.dma_wait
memref.dma_wait %ints[%c8], %c4 : memref<16xi32>
// == affine.dma_start
affine.dma_start %ints[0], %m[0, 0], %ints[8], %c4 : memref<16xi32>, memref<4x6xi32>, memref<16xi32>
// == affine.dma_wait
affine.dma_wait %ints[8], %c4 : memref<16xi32>
// == vector.vscale
%r = vector.vscale
// == vector.scalable.extract
%long = vector.broadcast %a : i32 to vector<[8]xi32>
%longer = vector.scalable.insert %u, %long[4] : vector<4xi32> into vector<[8]xi32>
%r = vector.scalable.extract %longer[0] : vector<4xi32> from vector<[8]xi32>
// == vector.print
vector.print %u : vector<4xi32>
// == gpu.warp_execute_on_lane_0
gpu.warp_execute_on_lane_0(%i)[32] { memref.store %a, %m[%i, %j] : memref<4x6xi32> }
// == gpu.subgroup_mma_compute
%left = gpu.subgroup_mma_load_matrix %floats[%c0] {leadDimension = 16 : index} : memref<8xf32> -> !gpu.mma_matrix<16x16xf32, "AOp">
%right = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<16x16xf32, "BOp">
%start = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<16x16xf32, "COp">
%sum = gpu.subgroup_mma_compute %left, %right, %start : !gpu.mma_matrix<16x16xf32, "AOp">, !gpu.mma_matrix<16x16xf32, "BOp"> -> !gpu.mma_matrix<16x16xf32, "COp">
%twice = gpu.subgroup_mma_elementwise addf %sum, %sum : (!gpu.mma_matrix<16x16xf32, "COp">, !gpu.mma_matrix<16x16xf32, "COp">) -> !gpu.mma_matrix<16x16xf32, "COp">
%own = gpu.subgroup_mma_extract_thread_local %twice[%c0] : !gpu.mma_matrix<16x16xf32, "COp"> -> f32
%changed = gpu.subgroup_mma_insert_thread_local %own, %twice[%c1] : f32, !gpu.mma_matrix<16x16xf32, "COp"> -> !gpu.mma_matrix<16x16xf32, "COp">
gpu.subgroup_mma_store_matrix %changed, %floats[%c0] {leadDimension = 16 : index} : !gpu.mma_matrix<16x16xf32, "COp">, memref<8xf32>
// == gpu.launch
gpu.launch blocks(%bx, %by, %bz) in (%gx = %i, %gy = %i, %gz = %i) threads(%tx, %ty, %tz) in (%sx = %i, %sy = %i, %sz = %i) { gpu.terminator }
// == gpu.launch_func
gpu.launch_func @elsewhere::@k blocks in (%i, %i, %i) threads in (%i, %i, %i)
// == gpu.alloc
%fresh = gpu.alloc () : memref<4xi32>
// == gpu.dealloc
gpu.dealloc %m : memref<4x6xi32>
// == gpu.memcpy
gpu.memcpy %m, %m : memref<4x6xi32>, memref<4x6xi32>
// == gpu.memset
gpu.memset %m, %a : memref<4x6xi32>, i32
// == gpu.wait
gpu.wait
// == gpu.host_register
%unranked = memref.cast %m : memref<4x6xi32> to memref<*xi32>
gpu.host_register %unranked : memref<*xi32>
// == gpu.host_unregister
%unranked = memref.cast %m : memref<4x6xi32> to memref<*xi32>
gpu.host_unregister %unranked : memref<*xi32>
// == gpu.set_default_device
gpu.set_default_device %one
