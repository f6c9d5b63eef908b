// The mean of each 5x5 window. The input has 4 more rows and columns than the output.
gpu.module @kernels {
  gpu.func @stencil(%in: memref<?x?xf32>, %out: memref<?x?xf32>)
      kernel attributes {known_block_size = array<i32: 16, 16, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %zero = arith.constant 0.0 : f32
    %share = arith.constant 0.04 : f32
    %tx = gpu.thread_id x
    %bx = gpu.block_id x
    %width_x = gpu.block_dim x
    %first_x = arith.muli %bx, %width_x : index
    %col = arith.addi %first_x, %tx : index
    %ty = gpu.thread_id y
    %by = gpu.block_id y
    %width_y = gpu.block_dim y
    %first_y = arith.muli %by, %width_y : index
    %row = arith.addi %first_y, %ty : index
    %rows = memref.dim %out, %c0 : memref<?x?xf32>
    %cols = memref.dim %out, %c1 : memref<?x?xf32>
    %row_ok = arith.cmpi ult, %row, %rows : index
    %col_ok = arith.cmpi ult, %col, %cols : index
    %inside = arith.andi %row_ok, %col_ok : i1
    scf.if %inside {
      %total = scf.for %i = %c0 to %c5 step %c1 iter_args(%above = %zero) -> (f32) {
        %y = arith.addi %row, %i : index
        %line = scf.for %j = %c0 to %c5 step %c1 iter_args(%acc = %above) -> (f32) {
          %x = arith.addi %col, %j : index
          %v = memref.load %in[%y, %x] : memref<?x?xf32>
          %next = arith.addf %acc, %v : f32
          scf.yield %next : f32
        }
        scf.yield %line : f32
      }
      %mean = arith.mulf %total, %share : f32
      memref.store %mean, %out[%row, %col] : memref<?x?xf32>
    }
    gpu.return
  }
}
