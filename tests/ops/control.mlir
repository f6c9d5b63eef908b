// == func.call
%r, %r1 = func.call @twice(%a) : (i32) -> (i32, i32)
// == builtin.unrealized_conversion_cast: -7
%signed = builtin.unrealized_conversion_cast %a : i32 to si32
%r = builtin.unrealized_conversion_cast %signed : si32 to i32
// == ub.poison
%any = ub.poison : vector<2xi32>
%half = vector.insert %a, %any[1] : i32 into vector<2xi32>
%r = vector.extract %half[1] : i32 from vector<2xi32>
// == ub.unreachable
cf.cond_br %p, ^on, ^never
^never:
  ub.unreachable
^on:
  %r = arith.addi %a, %b : i32
// == cf.br
cf.br ^loop(%c0, %u : index, vector<4xi32>)
^loop(%turn: index, %sum: vector<4xi32>):
  %r = arith.addi %sum, %v : vector<4xi32>
  %next = arith.addi %turn, %c1 : index
  %again = arith.cmpi slt, %next, %k : index
  cf.cond_br %again, ^loop(%next, %r : index, vector<4xi32>), ^end
^end:
// == cf.switch
cf.switch %b : i32, [default: ^end(%a : i32), 2: ^end(%one : i32), 3: ^end(%two : i32)]
^end(%r: i32):
// == cf.assert: 3
cf.assert %p, "a is not below b"
%r = arith.maxsi %a, %b : i32
// == scf.for
%r, %r1 = scf.for %turn = %n to %k step %j iter_args(%sum = %u, %last = %c0) -> (vector<4xi32>, index) {
  %more = arith.addi %sum, %v : vector<4xi32>
  scf.yield %more, %turn : vector<4xi32>, index
}
// == scf.if
%r = scf.if %p -> vector<4xf32> { scf.yield %f : vector<4xf32> } else { scf.yield %g : vector<4xf32> }
// == scf.while
%r, %r1 = scf.while (%now = %a, %vector = %u) : (i32, vector<4xi32>) -> (i32, vector<4xi32>) {
  %on = arith.cmpi slt, %now, %b : i32
  scf.condition(%on) %now, %vector : i32, vector<4xi32>
} do {
^bb0(%now: i32, %vector: vector<4xi32>):
  %next = arith.addi %now, %b : i32
  %more = arith.subi %vector, %v : vector<4xi32>
  scf.yield %next, %more : i32, vector<4xi32>
}
// == scf.index_switch
%r = scf.index_switch %j -> vector<4xi32>
case 2 { scf.yield %v : vector<4xi32> }
default { scf.yield %u : vector<4xi32> }
// == scf.execute_region
%r = scf.execute_region -> vector<4xi32> {
  cf.cond_br %p, ^yes, ^no
^yes:
  scf.yield %v : vector<4xi32>
^no:
  scf.yield %u : vector<4xi32>
}
// == scf.parallel
%r = scf.parallel (%row, %column) = (%c0, %i) to (%k, %c4) step (%c1, %j) init (%a) -> i32 {
  %cell = memref.load %m[%row, %column] : memref<4x6xi32>
  scf.reduce(%cell : i32) {
  ^bb0(%left: i32, %right: i32):
    %sum = arith.addi %left, %right : i32
    scf.reduce.return %sum : i32
  }
}
// == scf.forall
scf.forall (%row, %column) in (%j, 3) { memref.store %a, %m[%row, %column] : memref<4x6xi32> }
