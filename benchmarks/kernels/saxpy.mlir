// y = a * x + y, with a thread for each element.
gpu.module @kernels {
  gpu.func @saxpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %tx = gpu.thread_id x
    %bx = gpu.block_id x
    %width_x = gpu.block_dim x
    %first_x = arith.muli %bx, %width_x : index
    %i = arith.addi %first_x, %tx : index
    %n = memref.dim %y, %c0 : memref<?xf32>
    %inside = arith.cmpi ult, %i, %n : index
    scf.if %inside {
      %xv = memref.load %x[%i] : memref<?xf32>
      %yv = memref.load %y[%i] : memref<?xf32>
      %ax = arith.mulf %a, %xv fastmath<contract> : f32
      %sum = arith.addf %ax, %yv fastmath<contract> : f32
      memref.store %sum, %y[%i] : memref<?xf32>
    }
    gpu.return
  }
}
