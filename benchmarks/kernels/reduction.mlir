// One sum for each block: a loop that strides by the grid, and then a halving tree.
gpu.module @kernels {
  gpu.func @reduction(%in: memref<?xf32>, %sums: memref<?xf32>)
      workgroup(%partial: memref<256xf32, #gpu.address_space<workgroup>>)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c128 = arith.constant 128 : index
    %zero = arith.constant 0.0 : f32
    %tx = gpu.thread_id x
    %bx = gpu.block_id x
    %width_x = gpu.block_dim x
    %first_x = arith.muli %bx, %width_x : index
    %start = arith.addi %first_x, %tx : index
    %blocks = gpu.grid_dim x
    %stride = arith.muli %blocks, %width_x : index
    %n = memref.dim %in, %c0 : memref<?xf32>
    %own = scf.for %i = %start to %n step %stride iter_args(%acc = %zero) -> (f32) {
      %v = memref.load %in[%i] : memref<?xf32>
      %next = arith.addf %acc, %v : f32
      scf.yield %next : f32
    }
    memref.store %own, %partial[%tx] : memref<256xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    scf.for %level = %c0 to %c8 step %c1 {
      %span = arith.shrui %c128, %level : index
      %active = arith.cmpi ult, %tx, %span : index
      scf.if %active {
        %other = arith.addi %tx, %span : index
        %l = memref.load %partial[%tx] : memref<256xf32, #gpu.address_space<workgroup>>
        %r = memref.load %partial[%other] : memref<256xf32, #gpu.address_space<workgroup>>
        %s = arith.addf %l, %r : f32
        memref.store %s, %partial[%tx] : memref<256xf32, #gpu.address_space<workgroup>>
      }
      gpu.barrier
    }
    %leader = arith.cmpi eq, %tx, %c0 : index
    scf.if %leader {
      %total = memref.load %partial[%c0] : memref<256xf32, #gpu.address_space<workgroup>>
      memref.store %total, %sums[%bx] : memref<?xf32>
    }
    gpu.return
  }
}
