// These run in one thread. tests/passes has them in many.
// == gpu.thread_id: 0 1 0 1 0
%r = gpu.thread_id y
%r1 = gpu.block_dim y
%r2 = gpu.block_id z
%r3 = gpu.grid_dim z
%r4 = gpu.global_id x
// == gpu.cluster_id: 0 1 0 1
%r = gpu.cluster_id x
%r1 = gpu.cluster_dim y
%r2 = gpu.cluster_block_id z
%r3 = gpu.cluster_dim_blocks x
// == gpu.lane_id: 0 0 1 1
%r = gpu.lane_id
%r1 = gpu.subgroup_id : index
%r2 = gpu.num_subgroups : index
%size = gpu.subgroup_size : index
%r3 = math.ctpop %size : index
// == gpu.dynamic_shared_memory: -7
%bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
%cell = memref.view %bytes[%c4][] : memref<?xi8, #gpu.address_space<workgroup>> to memref<i32, #gpu.address_space<workgroup>>
memref.store %a, %cell[] : memref<i32, #gpu.address_space<workgroup>>
gpu.barrier
%r = memref.load %cell[] : memref<i32, #gpu.address_space<workgroup>>
// == gpu.all_reduce: -7
%r = gpu.all_reduce %a uniform {
^bb0(%left: i32, %right: i32):
  %sum = arith.addi %left, %right : i32
  gpu.yield %sum : i32
} : (i32) -> i32
// == gpu.subgroup_reduce: 0.625 -2.5 3.75 1.5
%r = gpu.subgroup_reduce mul %f : (vector<4xf32>) -> vector<4xf32>
// == gpu.shuffle: -7 3 1 2 1
%zero = arith.constant 0 : i32
%width = arith.constant 1 : i32
%r, %r1 = gpu.shuffle idx %u, %zero, %width : vector<4xi32>
// == gpu.rotate: -7 1
%r, %r1 = gpu.rotate %a, 0, 1 : i32
// == gpu.subgroup_broadcast: 0.625
%r = gpu.subgroup_broadcast %x, first_active_lane : f32
// == gpu.printf: 3
gpu.printf "%d\n", %a : i32
%r = arith.maxsi %a, %b : i32
