// C = A * B through 16x16 workgroup tiles, which are zero beyond the edges.
gpu.module @kernels {
  gpu.func @matmul_tiled(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>)
      workgroup(%a_tile: memref<16x16xf32, #gpu.address_space<workgroup>>,
                %b_tile: memref<16x16xf32, #gpu.address_space<workgroup>>)
      kernel attributes {known_block_size = array<i32: 16, 16, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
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
    %total = scf.for %k0 = %c0 to %depth step %c16 iter_args(%before = %zero) -> (f32) {
      %ka = arith.addi %k0, %tx : index
      %kb = arith.addi %k0, %ty : index
      %ka_ok = arith.cmpi ult, %ka, %depth : index
      %kb_ok = arith.cmpi ult, %kb, %depth : index
      %a_ok = arith.andi %row_ok, %ka_ok : i1
      %b_ok = arith.andi %col_ok, %kb_ok : i1
      %av = scf.if %a_ok -> (f32) {
        %v = memref.load %a[%row, %ka] : memref<?x?xf32>
        scf.yield %v : f32
      } else {
        scf.yield %zero : f32
      }
      %bv = scf.if %b_ok -> (f32) {
        %v = memref.load %b[%kb, %col] : memref<?x?xf32>
        scf.yield %v : f32
      } else {
        scf.yield %zero : f32
      }
      memref.store %av, %a_tile[%ty, %tx] : memref<16x16xf32, #gpu.address_space<workgroup>>
      memref.store %bv, %b_tile[%ty, %tx] : memref<16x16xf32, #gpu.address_space<workgroup>>
      gpu.barrier
      %after = scf.for %k = %c0 to %c16 step %c1 iter_args(%acc = %before) -> (f32) {
        %l = memref.load %a_tile[%ty, %k] : memref<16x16xf32, #gpu.address_space<workgroup>>
        %r = memref.load %b_tile[%k, %tx] : memref<16x16xf32, #gpu.address_space<workgroup>>
        %product = arith.mulf %l, %r fastmath<contract> : f32
        %next = arith.addf %acc, %product fastmath<contract> : f32
        scf.yield %next : f32
      }
      gpu.barrier
      scf.yield %after : f32
    }
    scf.if %inside {
      memref.store %total, %c[%row, %col] : memref<?x?xf32>
    }
    gpu.return
  }
}
