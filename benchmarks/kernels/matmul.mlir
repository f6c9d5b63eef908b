// C = A * B, with a thread for each element of C.
gpu.module @kernels {
  gpu.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>)
      kernel attributes {known_block_size = array<i32: 16, 16, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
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
    %rows = memref.dim %c, %c0 : memref<?x?xf32>
    %cols = memref.dim %c, %c1 : memref<?x?xf32>
    %row_ok = arith.cmpi ult, %row, %rows : index
    %col_ok = arith.cmpi ult, %col, %cols : index
    %inside = arith.andi %row_ok, %col_ok : i1
    %depth = memref.dim %a, %c1 : memref<?x?xf32>
    scf.if %inside {
      %total = scf.for %k = %c0 to %depth step %c1 iter_args(%acc = %zero) -> (f32) {
        %l = memref.load %a[%row, %k] : memref<?x?xf32>
        %r = memref.load %b[%k, %col] : memref<?x?xf32>
        %product = arith.mulf %l, %r fastmath<contract> : f32
        %next = arith.addf %acc, %product fastmath<contract> : f32
        scf.yield %next : f32
      }
      memref.store %total, %c[%row, %col] : memref<?x?xf32>
    }
    gpu.return
  }
}
