// func, cf, scf and affine.
func.func @branches(%flag: i1, %n: i32, %x: f32) -> f32 {
  cf.assert %flag, "must hold"
  cf.cond_br %flag weights([1, 9]), ^second, ^first(%x : f32)
^second:
  cf.br ^late
^use:
  cf.switch %n : i32, [default: ^first(%late : f32), -4: ^second, 5: ^first(%x : f32)]
^late:
  %late = call @branches(%flag, %n, %x) {no_inline} : (i1, i32, f32) -> f32
  cf.br ^use
^first(%y: f32):
  return %y : f32
}

func.func @structured(%flag: i1, %n: index, %k: i8, %x: f32) {
  scf.for %i = %n to %n step %n {
    scf.if %flag {
      %same = arith.addi %i, %i : index
    } else {
      %same = arith.muli %i, %i : index
    } {foo.note}
  }
  %a:2 = scf.for unsigned %i = %k to %k step %k iter_args(%p = %x, %q = %n) -> (f32, index) : i8 {
    scf.yield %p, %q : f32, index
  }
  %b = scf.while (%p = %x) : (f32) -> index {
    scf.condition(%flag) %n : index
  } do {
  ^bb0(%q: index):
    scf.yield %a#0 : f32
  } attributes {foo.note}
  scf.index_switch %n
  case 2 { scf.yield }
  default { scf.yield }
  %c = scf.execute_region -> f32 no_inline {
    cf.br ^end
  ^end:
    scf.yield %x : f32
  }
  scf.parallel (%i) = (%n) to (%n) step (%n) {}
  %d = scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) init (%x) -> f32 {
    scf.reduce(%x : f32) {
    ^bb0(%p: f32, %q: f32):
      scf.reduce.return %p : f32
    }
  }
  scf.forall (%i, %j) in (4, %n) {} {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  scf.forall (%i) = (%n) to (8) step (2) { scf.forall.in_parallel {} }
  return
}

func.func @affine(%m: memref<?x?xf32>, %n: index, %x: f32) {
  affine.for %i = 0 to %n step 2 {
    %sum = affine.for %j = max affine_map<(d)[s] -> (d, s)>(%i)[%n] to affine_map<(d) -> (d + 4)>(%i)
        iter_args(%acc = %x) -> (f32) {
      %v = affine.load %m[%i + symbol(%n) * 2, (%j - %i) floordiv 3] : memref<?x?xf32>
      affine.yield %v : f32
    }
    affine.if affine_set<(d)[s] : (d - s >= 0)>(%i)[%n] {
      affine.store %sum, %m[0, %i] : memref<?x?xf32>
    }
    %k = affine.apply affine_map<(d) -> (d mod 8)>(%i)
    %l = affine.min affine_map<(d)[s] -> (d, s)>(%k)[%n]
    %row, %column = affine.delinearize_index %k into (%n, 4) : index, index
    %flat = affine.linearize_index disjoint [%row, %column] by (4) : index
    %wide = affine.vector_load %m[%flat, %i] : memref<?x?xf32>, vector<2xf32>
    affine.vector_store %wide, %m[%i, 0] : memref<?x?xf32>, vector<2xf32>
    affine.prefetch %m[%i, %i + 5], write, locality<2>, data : memref<?x?xf32>
    affine.dma_start %m[%i, 0], %m[1, symbol(%n)], %m[0, 0], %n, %i, %n
      : memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>
    affine.dma_wait %m[%i, 0], %n : memref<?x?xf32>
  }
  %total = affine.parallel (%i, %j) = (0, max(%n, 1)) to (min(8, symbol(%n)), 4) step (1, 2) reduce ("addf") -> f32 {
    affine.yield %x : f32
  }
  %f = constant @affine : (memref<?x?xf32>, index, f32) -> ()
  call_indirect %f(%m, %n, %x) : (memref<?x?xf32>, index, f32) -> ()
  return
}

func.func @signed(%f: si8, %m: memref<?xf32>, %i: index, %at: vector<4xui8>, %k: vector<4xi1>, %v: vector<4xf32>) {
  %g = vector.gather %m[%i][%at], %k, %v : memref<?xf32>, vector<4xui8>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  cf.switch %f : si8, [default: ^end, -3: ^end]
^end:
  return
}
