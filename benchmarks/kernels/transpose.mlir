// Transposes through a padded 32x32 tile; each thread moves four elements.
gpu.module @kernels {
  gpu.func @transpose(%in: memref<?x?xf32>, %out: memref<?x?xf32>)
      workgroup(%tile: memref<32x33xf32, #gpu.address_space<workgroup>>)
      kernel attributes {known_block_size = array<i32: 32, 8, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %tx = gpu.thread_id x
    %ty = gpu.thread_id y
    %bx = gpu.block_id x
    %by = gpu.block_id y
    %x0 = arith.muli %bx, %c32 : index
    %y0 = arith.muli %by, %c32 : index
    %rows = memref.dim %in, %c0 : memref<?x?xf32>
    %cols = memref.dim %in, %c1 : memref<?x?xf32>
    %in_col = arith.addi %x0, %tx : index
    scf.for %j = %c0 to %c32 step %c8 {
      %r = arith.addi %ty, %j : index
      %in_row = arith.addi %y0, %r : index
      %row_ok = arith.cmpi ult, %in_row, %rows : index
      %col_ok = arith.cmpi ult, %in_col, %cols : index
      %inside = arith.andi %row_ok, %col_ok : i1
      scf.if %inside {
        %v = memref.load %in[%in_row, %in_col] : memref<?x?xf32>
        memref.store %v, %tile[%r, %tx] : memref<32x33xf32, #gpu.address_space<workgroup>>
      }
    }
    gpu.barrier
    %out_col = arith.addi %y0, %tx : index
    scf.for %j = %c0 to %c32 step %c8 {
      %r = arith.addi %ty, %j : index
      %out_row = arith.addi %x0, %r : index
      %row_ok = arith.cmpi ult, %out_row, %cols : index
      %col_ok = arith.cmpi ult, %out_col, %rows : index
      %inside = arith.andi %row_ok, %col_ok : i1
      scf.if %inside {
        %v = memref.load %tile[%tx, %r] : memref<32x33xf32, #gpu.address_space<workgroup>>
        memref.store %v, %out[%out_row, %out_col] : memref<?x?xf32>
      }
    }
    gpu.return
  }
}
