// A whole program for `gpucc run`: it fills a table on the device, prints it, and adds it up.
module attributes {gpu.container_module} {
gpu.module @kernels {
  gpu.func @add_squares(%table: memref<2x4xf32>) kernel {
    %row = gpu.block_id x
    %column = gpu.thread_id x
    %number = gpu.global_id x
    %square = index.mul %number, %number
    %integer = arith.index_cast %square : index to i32
    %more = arith.sitofp %integer : i32 to f32
    %old = memref.load %table[%row, %column] : memref<2x4xf32>
    %new = arith.addf %old, %more : f32
    memref.store %new, %table[%row, %column] : memref<2x4xf32>
    gpu.return
  }
}

func.func private @printMemrefF32(memref<*xf32>)

func.func @main() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %half = arith.constant 0.5 : f32
  %host = memref.alloc() : memref<2x4xf32>
  %unranked = memref.cast %host : memref<2x4xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>

  %start = gpu.wait async
  %device, %made = gpu.alloc async [%start] () : memref<2x4xf32>
  %filled = gpu.memset async [%made] %device, %half : memref<2x4xf32>, f32
  %squared = gpu.launch_func async [%filled] @kernels::@add_squares blocks in (%c2, %c1, %c1) threads in (%c4, %c1, %c1)
      args(%device : memref<2x4xf32>)
  %copied = gpu.memcpy async [%squared] %host, %device : memref<2x4xf32>, memref<2x4xf32>
  %freed = gpu.dealloc async [%copied] %device : memref<2x4xf32>
  gpu.wait [%freed]
  call @printMemrefF32(%unranked) : (memref<*xf32>) -> ()

  %total = gpu.alloc host_shared () : memref<f32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%x, %y, %z) in (%sx = %c4, %sy = %c2, %sz = %c1) {
    %own = memref.load %host[%y, %x] : memref<2x4xf32>
    %sum = gpu.all_reduce add %own uniform {} : (f32) -> f32
    memref.store %sum, %total[] : memref<f32>
    gpu.terminator
  }
  %result = memref.load %total[] : memref<f32>
  vector.print %result : f32
  return
}
}
