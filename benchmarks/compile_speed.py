"""Times gpucc at -O3 beside upstream MLIR 22, for the same kind of output, and measures how it grows with the input."""

import re
import shlex
from pathlib import Path

import inputs
from compilers import CUDA, KERNELS, ROCM
from measure import LLVM_BIN, MLIR_OPT, Cost, compare, costs, row
from report import Goal, at_most

TARGETS = "sm_90", "gfx90a", "vulkan1.2"
GOALS = {  # the most that gpucc's wall time may be, over upstream's, for each of the targets
    "One kernel": (1.5, 1.5, 1.3),
    "100 files at -j 1": (0.3, 0.45, 0.15),
    "100 files under serve": (0.7, 0.7, 0.35),
    "200 kernels": (0.8, 0.8, 1.2),
    "100,000 ops": (1.25, 1.25, 1.25),
}
NVCC = CUDA / "bin/nvcc"

_TO_PTX = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90 cubin-features=+ptx80 cubin-format=isa opt-level=3"
_TO_HSACO = (
    "convert-scf-to-cf,gpu.module(convert-gpu-to-rocdl{chipset=gfx90a}),reconcile-unrealized-casts,"
    "rocdl-attach-target{chip=gfx90a O=3},gpu-module-to-binary{toolkit=%s}"
)
_TO_SPIRV = (
    "spirv-attach-target{ver=v1.5 caps=Shader,GroupNonUniformArithmetic exts=SPV_KHR_storage_buffer_storage_class},"
    "convert-gpu-to-spirv,spirv.module(spirv-lower-abi-attrs,spirv-update-vce)"
)
# The quickest pipelines for the single kernel. AMD's first pass folds `gpu.block_dim`, which would need a library.
_QUICKEST = {
    "sm_90": "convert-scf-to-cf,gpu.module(convert-gpu-to-nvvm),reconcile-unrealized-casts,"
    "nvvm-attach-target{chip=sm_90 features=+ptx80 O=3},gpu-module-to-binary{format=isa}",
    "gfx90a": f"int-range-optimizations,{_TO_HSACO}",
}


def _rocm_toolkit(scratch: Path) -> Path:
    """Returns a folder that holds both the linker and AMD's libraries, which is where upstream looks for them."""
    if not (folder := scratch / "rocm").exists():
        (folder / "llvm").mkdir(parents=True)
        (folder / "llvm/bin").symlink_to(LLVM_BIN)
        (folder / "amdgcn").symlink_to(ROCM / "amdgcn")
    return folder


def upstream(chip: str, paths: list[Path], scratch: Path) -> list:
    """Returns a shell loop that compiles each file with upstream's tools.

    For Vulkan, `sed` cuts the `spirv.module` out of what `mlir-opt` prints, since `mlir-translate` accepts only that.
    """
    passes = _TO_SPIRV if chip.startswith("vulkan") else _TO_HSACO % _rocm_toolkit(scratch)
    flag = _TO_PTX if chip.startswith("sm_") else f"--pass-pipeline=builtin.module({passes})"
    step = f'{shlex.join([str(MLIR_OPT), flag])} "$f" 2> "$f.log"'  # mlir-opt warns of shared memory in functions
    if chip.startswith("vulkan"):
        translate = shlex.join([str(LLVM_BIN / "mlir-translate"), "--no-implicit-module", "--serialize-spirv"])
        step += f""" | sed -n '/^  spirv.module/,/^  }}/p' > "$f.spirv"; {translate} "$f.spirv" """
    return ["sh", "-ec", f'for f; do {step} -o "$f.out"; done', "sh", *paths]


def _write(scratch: Path, texts: list[str]) -> list[Path]:
    paths = [scratch / f"input{number}.mlir" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def _ours(gpucc: Path, chip: str, paths: list[Path], *flags: str) -> list:
    return [gpucc, "compile", *paths, "-t", chip, "--out-dir", paths[0].parent / "out", *flags]


def _against_upstream(gpucc: Path, scratch: Path, work: str, chip: str, texts: list[str], *flags, runs: int) -> Cost:
    """Returns the ratios of gpucc's cost to upstream's."""
    paths = _write(scratch, texts)
    return compare(f"{work}, {chip}", upstream(chip, paths, scratch), _ours(gpucc, chip, paths, *flags), runs)[1]


def _wall_goal(work: str, chip: str, ratio: Cost) -> Goal:
    return at_most(f"{work}, {chip}: wall time, gpucc / upstream", ratio.wall, GOALS[work][TARGETS.index(chip)])


def _by_nvcc(scratch: Path, chip: str) -> list:
    """Returns the command that compiles the same kernel, written in CUDA, to PTX."""
    text, path = (KERNELS / "kernels.cu").read_text(), scratch / "matmul_tiled.cu"
    path.write_text("\n".join(re.findall(r"^#define [^\n]*|^KERNEL matmul_tiled.*?^}", text, re.M | re.S)))
    return [NVCC, "-O3", f"-arch={chip}", "--ptx", path, "-o", path.with_suffix(".ptx")]


def cold(chip: str, gpucc: Path, scratch: Path) -> list[Goal]:
    (path,) = _write(scratch, [inputs.kernel("matmul_tiled", chip)])
    if chip in _QUICKEST:
        passes = _QUICKEST[chip].replace("%s", str(_rocm_toolkit(scratch)))
        theirs = [MLIR_OPT, f"--pass-pipeline=builtin.module({passes})", path, "-o", f"{path}.out"]
    else:
        theirs = upstream(chip, [path], scratch)
    work, ours = f"One kernel, {chip}", _ours(gpucc, chip, [path])
    _, ratio = compare(work, theirs, ours, runs=41)
    if chip == "sm_90":
        row(work, "nvcc", *costs([ours, _by_nvcc(scratch, chip)], runs=11))
    return [_wall_goal("One kernel", chip, ratio)]


def batches(chip: str, gpucc: Path, scratch: Path) -> list[Goal]:
    """Compares upstream's shell loop with one call, and with the same loop under `serve`, whose start is counted."""
    paths = _write(scratch, inputs.files(100, chip))
    loop = ["sh", "-ec", f'for f; do "$0" compile "$f" -t {chip} -o "$f.out"; done', gpucc, *paths]
    jobs = ["-j1"] if chip.startswith("vulkan") else ["-j1", "-j2"]  # Vulkan's batch is too short to show a gain.
    calls = [_ours(gpucc, chip, paths, flag) for flag in jobs]
    commands = [upstream(chip, paths, scratch), [gpucc, "serve", "--", *loop], *calls]
    theirs, served, one_job, *two_jobs = costs(commands, runs=3)
    goals = [
        _wall_goal(work, chip, row(f"{work}, {chip}", "upstream", cost, theirs))
        for work, cost in (("100 files at -j 1", one_job), ("100 files under serve", served))
    ]
    for cost in two_jobs:
        gain = row(f"100 files at -j 2, {chip}", "-j 1", cost, one_job)
        goals.append(at_most(f"100 files, {chip}: wall time, -j 2 / -j 1", gain.wall, 0.6))
    return goals


def large_module(chip: str, gpucc: Path, scratch: Path) -> list[Goal]:
    runs = 15 if chip.startswith("vulkan") else 3  # The shortest runs vary the most.
    ratio = _against_upstream(gpucc, scratch, "200 kernels", chip, [inputs.many_kernels(200, chip)], runs=runs)
    return [_wall_goal("200 kernels", chip, ratio)]


def large_function(chip: str, gpucc: Path, scratch: Path) -> list[Goal]:
    ratio = _against_upstream(gpucc, scratch, "100,000 ops", chip, [inputs.many_ops(100_000, chip)], runs=3)
    memory = at_most(f"100,000 ops, {chip}: memory, gpucc / upstream", ratio.megabytes, 2)
    return [_wall_goal("100,000 ops", chip, ratio), memory]


def growth(gpucc: Path, scratch: Path) -> list[Goal]:
    """Compares each input with one ten times as large. The target is Vulkan, where all the work is gpucc's own."""
    goals, chip = [], "vulkan1.2"
    for what, make, size in (
        ("kernels", inputs.many_kernels, 200),
        ("ops", inputs.many_ops, 20_000),
        ("blocks", inputs.many_blocks, 2000),
        ("levels", inputs.deep_nests, 15),
    ):
        paths = _write(scratch, [make(size, chip), make(10 * size, chip)])
        small, large = costs([_ours(gpucc, chip, [path]) for path in paths], runs=2)
        ratio = row(f"{10 * size:,} {what}", f"{size:,} {what}", large, small)
        goals.append(at_most(f"Ten times the {what}: growth of wall time", ratio.wall, 12))
        goals.append(at_most(f"Ten times the {what}: growth of memory", ratio.megabytes, 12))
    return goals
