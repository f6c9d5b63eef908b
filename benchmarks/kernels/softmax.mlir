// A stable softmax, with a block for each row.
gpu.module @kernels {
  gpu.func @softmax(%in: memref<?x?xf32>, %out: memref<?x?xf32>)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1.0 : f32
    %lowest = arith.constant 0xFF800000 : f32
    %tx = gpu.thread_id x
    %row = gpu.block_id x
    %threads = gpu.block_dim x
    %n = memref.dim %in, %c1 : memref<?x?xf32>
    %own_max = scf.for %j = %tx to %n step %threads iter_args(%acc = %lowest) -> (f32) {
      %v = memref.load %in[%row, %j] : memref<?x?xf32>
      %next = arith.maxnumf %acc, %v : f32
      scf.yield %next : f32
    }
    %max = gpu.all_reduce maxnumf %own_max uniform {} : (f32) -> f32
    %own_sum = scf.for %j = %tx to %n step %threads iter_args(%acc = %zero) -> (f32) {
      %v = memref.load %in[%row, %j] : memref<?x?xf32>
      %shifted = arith.subf %v, %max : f32
      %e = math.exp %shifted : f32
      %next = arith.addf %acc, %e : f32
      scf.yield %next : f32
    }
    %sum = gpu.all_reduce add %own_sum uniform {} : (f32) -> f32
    %scale = arith.divf %one, %sum : f32
    scf.for %j = %tx to %n step %threads {
      %v = memref.load %in[%row, %j] : memref<?x?xf32>
      %shifted = arith.subf %v, %max : f32
      %e = math.exp %shifted : f32
      %p = arith.mulf %e, %scale : f32
      memref.store %p, %out[%row, %j] : memref<?x?xf32>
    }
    gpu.return
  }
}
