"""Tests the behaviour that the NVVM and ROCDL back ends share."""

import re

import pytest

from gpucc import backends
from gpucc.backends.llvm import child
from gpucc.ir.spaces import Space
from gpucc.support.diagnostics import InternalError
from tests.support import tools
from tests.support.compiler import LLVM_TARGETS, compile_text, emit, example, kernel

pytestmark = pytest.mark.parametrize("target", LLVM_TARGETS)


def test_the_memory_spaces(target):
    numbers = {Space.DEFAULT: 0, Space.GLOBAL: 1, Space.WORKGROUP: 3, Space.CONSTANT: 4, Space.PRIVATE: 5}
    assert backends.find(target)[1].spaces == numbers


def test_attributions_become_a_shared_global_and_an_alloca(target):
    ir = emit(example("tree_reduce"), target, "llvm", level=0)
    assert "@tree_reduce_partial = internal addrspace(3) global [512 x i8] undef, align 16" in ir
    alloca = re.search(r"alloca \[1 x i32\], align 4(.*)", ir)
    assert alloca[1] == {"sm_90": "", "gfx90a": ", addrspace(5)"}[target]
    assert re.search(r"store i32 0, ptr addrspace\(5\)", ir)


def test_arguments_are_known_to_be_in_global_memory(target):
    ir = emit(example("saxpy"), target, "llvm")
    assert re.findall(r"(?:load float,|store float \S+) (ptr \S+)", ir) == ["ptr addrspace(1)"] * 3


def test_an_alignment_that_is_asked_for_is_kept(target):
    extra = "workgroup(%tile: memref<4xf32, 3> {llvm.align = 128})"
    ir = emit(kernel("%x: f32", "memref.store %x, %tile[%t] : memref<4xf32, 3>", extra=extra), target, "llvm", level=0)
    assert "[16 x i8] undef, align 128" in ir


def test_dynamic_shared_memory_is_one_array_whose_name_is_free(target):
    use = "%{0} = gpu.dynamic_shared_memory : memref<?xi8, 3>\nmemref.store %x, %{0}[%t] : memref<?xi8, 3>\n"
    before = f"""memref.global @__dynamic_shared : memref<8xi8, 3>
                 func.func @__dynamic_shared_0(%x: i8, %t: index) {{ {use.format("a")} return }}
                 gpu.func @other(%x: i8, %t: index) kernel {{ {use.format("a")} gpu.return }}"""
    body = f"""{use.format("a")}{use.format("b")}
               %own = memref.get_global @__dynamic_shared : memref<8xi8, 3>
               memref.store %x, %own[%t] : memref<8xi8, 3>
               func.call @__dynamic_shared_0(%x, %t) : (i8, index) -> ()"""
    ir = compile_text(kernel("%x: i8", body, before), target, "llvm", "bin", level=0).outputs["llvm"].decode()
    assert re.findall(r"(\S+) = external (.*)", ir) == [
        ("@__dynamic_shared_1", "addrspace(3) global [0 x i8], align 16")
    ]
    assert ir.count("ptr addrspace(3) @__dynamic_shared_1") == 4


def test_a_known_block_size_removes_a_guard(target):
    body = """%c64 = arith.constant 64 : index
              %beyond = arith.cmpi uge, %t, %c64 : index
              scf.if %beyond { memref.store %t, %out[] : memref<index> }"""
    text = kernel("%out: memref<index>", body)
    assert "store" in emit(text, target, "llvm")
    assert "store" not in emit(text, target, "llvm", block_size=(64, 1, 1))


def test_flags_reach_llvm(target):
    body = """%a = arith.addi %i, %i overflow<nsw, nuw> : i32
              %b = arith.divsi %a, %i exact : i32
              %c = arith.sitofp %b : i32 to f32
              %d = math.sqrt %c fastmath<nnan, afn> : f32
              memref.store %d, %out[] {nontemporal = true} : memref<f32>"""
    ir = emit(kernel("%i: i32, %out: memref<f32>", body), target, "llvm", level=0)
    nontemporal = {"sm_90": "st.global.cs", "gfx90a": "!nontemporal"}[target]
    for text in "add nuw nsw i32", "sdiv exact i32", "call nnan afn float @llvm.", nontemporal:
        assert text in ir


def test_atomics_have_the_scope_of_their_memory(target):
    scopes = re.findall(
        r'atomicrmw add ptr addrspace\((\d)\).*syncscope\("(\w+)"\)', emit(example("histogram"), target, "llvm")
    )
    block, device = {"sm_90": ("block", "device"), "gfx90a": ("workgroup", "agent")}[target]
    assert set(scopes) == {("3", block), ("1", device)}


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_every_level_gives_the_same_bytes_each_time_and_inlines_from_1(target, level):
    first, second = (compile_text(example("device_calls"), target, "bin", "llvm", level=level).outputs for _ in "12")
    assert first == second
    assert (b"define internal" in first["llvm"]) == (level == 0)
    tools.run("opt", "-passes=verify", "-disable-output", stdin=first["llvm"])


@pytest.mark.parametrize("level", [0, 3])
def test_a_job_gives_the_same_bytes_after_other_jobs_as_in_a_new_process(target, level):
    def compiled(name):
        return compile_text(example(name), target, "bin", "asm", level=level).outputs

    alone = {}
    for name in "device_calls", "gelu", "generic_atomic", "matmul_tiled", "narrow_types":
        child.stop()
        alone[name] = compiled(name)
    for name in [*alone] * 2:
        assert compiled(name) == alone[name], name


def test_the_death_of_llvm_is_an_error_that_the_next_job_survives(target):
    triple, foreign = {
        "sm_90": ("nvptx64-nvidia-cuda", "llvm.amdgcn.workitem.id.x"),
        "gfx90a": ("amdgcn-amd-amdhsa", "llvm.nvvm.read.ptx.sreg.tid.x"),
    }[target]
    text = f'target triple = "{triple}"\ndefine i32 @f() {{\n%x = call i32 @{foreign}()\nret i32 %x\n}}'
    with pytest.raises(InternalError, match=r"LLVM died \(Abort.*Cannot select"):
        child.run(text, triple, target, "", 0, ["asm"])
    with pytest.raises(InternalError, match=r"LLVM died \(exit status 1\): RuntimeError"):
        child.run("nonsense", triple, target, "", 0, ["asm"])
    assert "saxpy" in emit(example("saxpy"), target)


def test_the_warnings_of_an_earlier_job_are_not_taken_for_the_cause_of_a_death(target):
    loop = """define void @f(ptr %p) {
      br label %loop
    loop:
      %again = load volatile i1, ptr %p
      br i1 %again, label %loop, label %end, !llvm.loop !0
    end:
      ret void
    }
    !0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}"""
    triple = {"sm_90": "nvptx64-nvidia-cuda", "gfx90a": "amdgcn-amd-amdhsa"}[target]
    child.run(loop, triple, target, "", 3, ["asm"])
    with pytest.raises(InternalError, match=r"LLVM died \(exit status 1\): RuntimeError"):
        child.run("nonsense", triple, target, "", 0, ["asm"])
