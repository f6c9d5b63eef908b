!pair = !llvm.struct<"pair", packed (ptr<1>, array<2 x i32>)>
llvm.comdat @group {
  llvm.comdat_selector @once any
}
llvm.module_flags [#llvm.mlir.module_flag<error, "wchar_size", 4 : i32>]
llvm.mlir.global internal unnamed_addr constant @text("é\0A\00") {addr_space = 0 : i32}
llvm.mlir.global external thread_local @count() {addr_space = 0 : i32} : i32 {
  %0 = llvm.mlir.zero : i32
  llvm.return %0 : i32
}
llvm.mlir.global_ctors ctors = [@start], priorities = [1 : i32], data = [#llvm.zero]
llvm.func @printf(!llvm.ptr {llvm.noundef}, ...) -> (i32 {llvm.noundef})
llvm.func linkonce_odr hidden fastcc @start() comdat(@group::@once) attributes {no_inline} {
  llvm.intr.trap
  llvm.unreachable
}
llvm.func @main(%p: !llvm.ptr, %s: !pair, %v: vector<2xf32>) -> i32 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %text = llvm.mlir.addressof @text : !llvm.ptr
  %0 = llvm.call tail @printf(%text, %one) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr {llvm.noundef}, i32) -> i32
  llvm.call %p(%0) : !llvm.ptr, (i32) -> ()
  %1 = llvm.alloca %one x !pair {alignment = 8 : i64} : (i32) -> !llvm.ptr
  llvm.intr.lifetime.start %1 : !llvm.ptr
  %2 = llvm.getelementptr inbounds|nuw %1[%0, 1] : (!llvm.ptr, i32) -> !llvm.ptr, !pair
  %3 = llvm.load volatile %2 atomic syncscope("agent") acquire {alignment = 4 : i64} : !llvm.ptr -> i32
  llvm.store %3, %p : i32, !llvm.ptr
  %4 = llvm.atomicrmw add %p, %3 monotonic : !llvm.ptr, i32
  "llvm.intr.memcpy"(%p, %1, %4) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i32) -> ()
  %5 = llvm.extractvalue %s[1, 0] : !pair
  %6 = llvm.insertvalue %5, %s[1, 1] : !pair
  %7 = llvm.extractelement %v[%one : i32] : vector<2xf32>
  %8 = llvm.insertelement %7, %v[%5 : i32] : vector<2xf32>
  %9 = llvm.add %5, %one overflow<nsw, nuw> : i32
  %10 = llvm.sdiv exact %9, %one : i32
  %11 = llvm.or disjoint %10, %one : i32
  %12 = llvm.fmul %7, %7 {fastmathFlags = #llvm.fastmath<fast>} : f32
  %13 = llvm.fneg %12 : f32
  %14 = llvm.intr.maxnum(%12, %13) : (f32, f32) -> f32
  %15 = llvm.fcmp "uno" %14, %7 : f32
  %16 = llvm.select %15, %11, %one : i1, i32
  %17 = llvm.zext nneg %16 : i32 to i64
  %18 = llvm.trunc %17 overflow<nuw> : i64 to i8
  %19 = llvm.inttoptr %17 : i64 to !llvm.ptr
  llvm.cond_br %15, ^done(%16 : i32), ^more
^more:
  llvm.br ^done(%one : i32)
^done(%r: i32):
  llvm.return %r : i32
}
func.func @tasks(%n: index, %x: f32) {
  %t, %v = async.execute -> !async.value<f32> {
    async.yield %x : f32
  }
  %u = async.execute [%t] (%v as %y: !async.value<f32>) attributes {note} {
    async.yield
  }
  %g = async.create_group %n : !async.group
  %0 = async.add_to_group %u, %g : !async.token
  async.await_all %g
  %1 = async.await %v : !async.value<f32>
  return
}
func.func @numbers(%x: f32, %n: i32) {
  %z = complex.create %x, %x : complex<f32>
  %w = complex.constant [1.0 : f32, 0.5 : f32] : complex<f32>
  %0 = complex.mul %z, %w fastmath<nnan> : complex<f32>
  %1 = complex.abs %0 : complex<f32>
  %2 = complex.powi %z, %n : complex<f32>, i32
  %3 = complex.eq %z, %2 : complex<f32>
  %4 = complex.bitcast %z : complex<f32> to i64
  return
}
