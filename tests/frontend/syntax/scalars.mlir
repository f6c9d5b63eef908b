// arith, math, index and ub.
func.func @integers(%a: i32, %b: i32, %i: index, %v: vector<4xi32>, %p: i1, %m: vector<4xi1>) {
  %0 = arith.addi %a, %b overflow<nuw, nsw> : i32
  %1 = arith.subi %0, %b overflow<none> {foo.note} : i32
  %2 = arith.divsi %v, %v exact : vector<4xi32>
  %3 = arith.cmpi uge, %v, %v : vector<4xi32>
  %4 = arith.select %p, %v, %v : vector<4xi32>
  %5 = arith.select %m, %v, %v : vector<4xi1>, vector<4xi32>
  %sum, %carry = arith.addui_extended %a, %b : i32, i1
  %product:2 = arith.mulsi_extended %a, %b : i32
  %6 = arith.trunci %product#1 overflow<nsw> : i32 to i8
  %7 = arith.index_castui %i : index to i64
  %8 = math.ctlz %a : i32
  %9 = math.ipowi %a, %b : i32
  %true = arith.constant true
  %dense = arith.constant {foo.note} dense<[1, 2]> : vector<2xindex>
  %10 = index.constant -3
  %11 = index.floordivs %i, %10
  %12 = index.cmp sle(%i, %11)
  %13 = index.casts %i : index to i16
  %14 = index.bool.constant false
  %15 = index.sizeof
  %16 = ub.poison : i32
  return
}

func.func @floats(%x: f32, %i: i32) {
  %0 = arith.addf %x, %x fastmath<nnan, contract> : f32
  %1 = arith.negf %x fastmath<fast> : f32
  %2 = arith.cmpf uno, %x, %x fastmath<ninf> : f32
  %3 = arith.truncf %x toward_zero : f32 to bf16
  %4 = arith.extf %x fastmath<afn> : f32 to f64
  %5 = arith.bitcast %x : f32 to i32
  %6 = arith.constant 0xFF800000 : f32
  %7 = math.fma %x, %x, %x : f32
  %8 = math.powf %x, %x : f32
  %9 = math.fpowi %x, %i : f32, i32
  %10 = math.clampf %x to [%0, %1] : f32
  %11 = math.isnan %x : f32
  %scale = arith.constant 1.0 : f8E8M0FNU
  %12 = arith.scaling_truncf %x, %scale to_nearest_even : f32, f8E8M0FNU to f4E2M1FN
  %13 = arith.scaling_extf %12, %scale : f4E2M1FN, f8E8M0FNU to f32
  %14 = arith.sitofp %i : i32 to f32
  %15 = arith.uitofp %i : i32 to f32
  %16 = arith.fptosi %x : f32 to i32
  %17 = arith.fptoui %x : f32 to i32
  %18 = math.exp %x : f32
  %sin, %cos = math.sincos %x : f32
  ub.unreachable
}
