// == arith.constant
%r = arith.constant -5 : i32
%r1 = arith.constant dense<[[1.5, -2.0], [0.0, 4.0]]> : vector<2x2xf32>
// == arith.addi
%r = arith.addi %u, %v : vector<4xi32>
// == arith.subi
%r = arith.subi %u, %v : vector<4xi32>
// == arith.muli
%r = arith.muli %u, %v : vector<4xi32>
// == arith.divsi
%r = arith.divsi %u, %v : vector<4xi32>
// == arith.divui
%r = arith.divui %u, %v : vector<4xi32>
// == arith.ceildivsi
%r = arith.ceildivsi %u, %v : vector<4xi32>
// == arith.ceildivui
%r = arith.ceildivui %u, %v : vector<4xi32>
// == arith.floordivsi
%r = arith.floordivsi %u, %v : vector<4xi32>
// == arith.remsi
%r = arith.remsi %u, %v : vector<4xi32>
// == arith.remui
%r = arith.remui %u, %v : vector<4xi32>
// == arith.andi
%r = arith.andi %u, %v : vector<4xi32>
// == arith.ori
%r = arith.ori %u, %v : vector<4xi32>
// == arith.xori
%r = arith.xori %u, %v : vector<4xi32>
// == arith.minsi
%r = arith.minsi %u, %v : vector<4xi32>
// == arith.maxsi
%r = arith.maxsi %u, %v : vector<4xi32>
// == arith.minui
%r = arith.minui %u, %v : vector<4xi32>
// == arith.maxui
%r = arith.maxui %u, %v : vector<4xi32>
// == arith.shli
%r = arith.shli %a, %b : i32
// == arith.shrsi
%r = arith.shrsi %a, %b : i32
// == arith.shrui
%r = arith.shrui %a, %b : i32
// == arith.addf
%r = arith.addf %f, %g : vector<4xf32>
// == arith.subf
%r = arith.subf %f, %g : vector<4xf32>
// == arith.mulf
%r = arith.mulf %f, %g : vector<4xf32>
// == arith.divf
%r = arith.divf %f, %g : vector<4xf32>
// == arith.remf
%r = arith.remf %f, %g : vector<4xf32>
// == arith.minimumf
%r = arith.minimumf %f, %g : vector<4xf32>
// == arith.maximumf
%r = arith.maximumf %f, %g : vector<4xf32>
// == arith.minnumf
%r = arith.minnumf %f, %g : vector<4xf32>
// == arith.maxnumf
%r = arith.maxnumf %f, %g : vector<4xf32>
// == arith.negf
%r = arith.negf %f : vector<4xf32>
// == arith.addui_extended
%r, %r1 = arith.addui_extended %u, %v : vector<4xi32>, vector<4xi1>
// == arith.mulsi_extended
%r, %r1 = arith.mulsi_extended %u, %v : vector<4xi32>
// == arith.mului_extended
%r, %r1 = arith.mului_extended %u, %v : vector<4xi32>
// == arith.cmpi
%r = arith.cmpi ugt, %u, %v : vector<4xi32>
// == arith.cmpf
%r = arith.cmpf olt, %f, %g : vector<4xf32>
// == arith.select
%r = arith.select %some, %u, %v : vector<4xi1>, vector<4xi32>
%r1 = arith.select %p, %f, %g : vector<4xf32>
// == arith.extsi
%r = arith.extsi %a : i32 to i64
// == arith.extui
%r = arith.extui %a : i32 to i64
// == arith.trunci
%r = arith.trunci %u : vector<4xi32> to vector<4xi3>
// == arith.index_cast
%r = arith.index_cast %u : vector<4xi32> to vector<4xindex>
// == arith.index_castui
%r = arith.index_castui %b : i32 to index
// == arith.extf
%r = arith.extf %x : f32 to f64
// == arith.truncf
%r = arith.truncf %f : vector<4xf32> to vector<4xf16>
// == arith.sitofp
%r = arith.sitofp %a : i32 to f32
// == arith.uitofp
%r = arith.uitofp %a : i32 to f32
// == arith.fptosi
%r = arith.fptosi %f : vector<4xf32> to vector<4xi32>
// == arith.fptoui
%r = arith.fptoui %z : f32 to i16
// == arith.bitcast
%r = arith.bitcast %f : vector<4xf32> to vector<4xi32>
// == arith.scaling_extf: -5
%small = arith.truncf %y : f32 to f8E5M2
%r = arith.scaling_extf %small, %z : f8E5M2, f32 to f32
// == arith.scaling_truncf: -1.25
%r = arith.scaling_truncf %y, %z : f32, f32 to f8E5M2
