// What gpucc 0.1.0 printed for --emit ir. Users store such files, so this one must always open as it is.
module {
  gpu.module @kernels {
    memref.global "private" @block_sum_partial : memref<256xi32, #gpu.address_space<workgroup>> = uninitialized {alignment = 16 : i64}
    gpu.func @block_sum(%values: memref<?xi32, #gpu.address_space<global>> {gpucc.param = {arg = 0 : i64, role = "data"}}, %values_size0: index {gpucc.param = {arg = 0 : i64, role = "size", dim = 0 : i64}}, %total: memref<?xi32, #gpu.address_space<global>> {gpucc.param = {arg = 1 : i64, role = "data"}}) kernel attributes {known_block_size = array<i32: 256, 1, 1>, gpucc.source_name = "block_sum"} {
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %c128 = arith.constant 128 : index
      %zero = arith.constant 0 : i32
      %2 = arith.constant 256 : index
      %t = gpu.thread_id x upper_bound 256
      %3 = gpu.block_id x
      %4 = arith.muli %3, %2 : index
      %5 = arith.addi %4, %t : index
      %blocks = gpu.grid_dim x
      %stride = arith.muli %2, %blocks : index
      %6, %7 = scf.while (%8 = %5, %9 = %zero) : (index, i32) -> (index, i32) {
        %10 = arith.cmpi slt, %8, %values_size0 : index
        scf.condition(%10) %8, %9 : index, i32
      } do {
      ^bb0(%i: index, %sum: i32):
        %11 = memref.load %values[%i] : memref<?xi32, #gpu.address_space<global>>
        %more = arith.addi %sum, %11 : i32
        %12 = arith.addi %i, %stride overflow<nsw> : index
        scf.yield %12, %more : index, i32
      }
      %13 = memref.get_global @block_sum_partial : memref<256xi32, #gpu.address_space<workgroup>>
      memref.store %7, %13[%t] : memref<256xi32, #gpu.address_space<workgroup>>
      gpu.barrier
      %14 = scf.while (%15 = %0) : (index) -> index {
        %16 = arith.cmpi slt, %15, %c8 : index
        scf.condition(%16) %15 : index
      } do {
      ^bb0(%round: index):
        %half = arith.shrui %c128, %round : index
        %works = arith.cmpi ult, %t, %half : index
        scf.if %works {
          %partner = arith.addi %t, %half : index
          %17 = memref.load %13[%t] : memref<256xi32, #gpu.address_space<workgroup>>
          %18 = memref.load %13[%partner] : memref<256xi32, #gpu.address_space<workgroup>>
          %both = arith.addi %17, %18 : i32
          memref.store %both, %13[%t] : memref<256xi32, #gpu.address_space<workgroup>>
        }
        gpu.barrier
        %19 = arith.addi %round, %1 overflow<nsw> : index
        scf.yield %19 : index
      }
      %leads = arith.cmpi eq, %t, %0 : index
      scf.if %leads {
        %20 = memref.load %13[%0] : memref<256xi32, #gpu.address_space<workgroup>>
        %21 = memref.atomic_rmw addi %20, %total[%0] : (i32, memref<?xi32, #gpu.address_space<global>>) -> i32
      }
      gpu.return
    }
  }
}
