// Adds up an array: each block of 256 threads sums its part in workgroup memory, then adds that to the total.
!partial = memref<256xi32, #gpu.address_space<workgroup>>

gpu.module @kernels {
  gpu.func @block_sum(%values: memref<?xi32>, %total: memref<i32>) workgroup(%partial: !partial)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c128 = arith.constant 128 : index
    %zero = arith.constant 0 : i32
    %t = gpu.thread_id x
    %first = gpu.global_id x
    %threads = gpu.block_dim x
    %blocks = gpu.grid_dim x
    %stride = arith.muli %threads, %blocks : index
    %n = memref.dim %values, %c0 : memref<?xi32>

    %own = scf.for %i = %first to %n step %stride iter_args(%sum = %zero) -> (i32) {
      %value = memref.load %values[%i] : memref<?xi32>
      %more = arith.addi %sum, %value : i32
      scf.yield %more : i32
    }
    memref.store %own, %partial[%t] : !partial
    gpu.barrier

    scf.for %round = %c0 to %c8 step %c1 {
      %half = arith.shrui %c128, %round : index
      %works = arith.cmpi ult, %t, %half : index
      scf.if %works {
        %partner = arith.addi %t, %half : index
        %a = memref.load %partial[%t] : !partial
        %b = memref.load %partial[%partner] : !partial
        %both = arith.addi %a, %b : i32
        memref.store %both, %partial[%t] : !partial
      }
      gpu.barrier
    }

    %leads = arith.cmpi eq, %t, %c0 : index
    scf.if %leads {
      %sum = memref.load %partial[%c0] : !partial
      %before = memref.atomic_rmw addi %sum, %total[] : (i32, memref<i32>) -> i32
    }
    gpu.return
  }
}
