"""Times compilation at -O3 beside upstream MLIR 22's, to the same kind of output, and its growth with the input."""

import shlex
from pathlib import Path

import inputs
from compilers import ROCM
from measure import LLVM_BIN, MLIR_OPT, Cost, compare, costs, row, target

TARGETS = "sm_90", "gfx90a", "vulkan1.2"
_TO_PTX = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90 cubin-features=+ptx80 cubin-format=isa opt-level=3"
_TO_HSACO = (
    "convert-scf-to-cf,gpu.module(convert-gpu-to-rocdl{chipset=gfx90a}),reconcile-unrealized-casts,"
    "rocdl-attach-target{chip=gfx90a O=3},gpu-module-to-binary{toolkit=%s}"
)
_TO_SPIRV = (
    "spirv-attach-target{ver=v1.5 caps=Shader,GroupNonUniformArithmetic exts=SPV_KHR_storage_buffer_storage_class},"
    "convert-gpu-to-spirv,spirv.module(spirv-lower-abi-attrs,spirv-update-vce)"
)


def _rocm_toolkit(scratch: Path) -> Path:
    """Upstream looks for its linker and AMD's libraries in one folder."""
    if not (folder := scratch / "rocm").exists():
        (folder / "llvm").mkdir(parents=True)
        (folder / "llvm/bin").symlink_to(LLVM_BIN)
        (folder / "amdgcn").symlink_to(ROCM / "amdgcn")
    return folder


def upstream(chip: str, paths: list[Path], scratch: Path) -> list:
    """A shell loop. For Vulkan, `mlir-translate` takes only the `spirv.module` of what `mlir-opt` prints."""
    passes = _TO_SPIRV if chip.startswith("vulkan") else _TO_HSACO % _rocm_toolkit(scratch)
    flag = _TO_PTX if chip.startswith("sm_") else f"--pass-pipeline=builtin.module({passes})"
    step = f'{shlex.join([str(MLIR_OPT), flag])} "$f" 2> "$f.log"'  # it warns of shared memory in functions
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


def _against_upstream(gpucc: Path, scratch: Path, work: str, chip: str, texts: list[str], runs: int, *flags) -> Cost:
    paths = _write(scratch, texts)
    return compare(f"{work}, {chip}", upstream(chip, paths, scratch), _ours(gpucc, chip, paths, *flags), runs)[1]


def cold(gpucc: Path, scratch: Path) -> list[bool]:
    met = []
    for chip, most in zip(TARGETS, (2, 2, 1.3), strict=True):
        ratio = _against_upstream(gpucc, scratch, "One kernel", chip, [inputs.kernel("matmul_tiled", chip)], 31)
        met.append(target(f"one kernel, {chip}", ratio.wall, most))
    return met


def batches(gpucc: Path, scratch: Path) -> list[bool]:
    met = []
    for chip, most, runs in zip(TARGETS, (0.4, 0.65, 0.15), (5, 5, 31), strict=True):
        ratio = _against_upstream(gpucc, scratch, "100 files at -j 1", chip, inputs.files(100, chip), 3, "-j1")
        one, two = costs([_ours(gpucc, chip, _write(scratch, inputs.files(100, chip)), f"-j{n}") for n in (1, 2)], runs)
        gain = row(f"The same at -j 2, against -j 1, {chip}", two, one)
        met += target(f"100 files, {chip}", ratio.wall, most), target(f"-j 2 over -j 1, {chip}", gain.wall, 0.6)
    return met


def large_module(gpucc: Path, scratch: Path) -> list[bool]:
    met = []
    for chip, runs in zip(TARGETS, (3, 3, 31), strict=True):  # the shortest runs vary the most
        ratio = _against_upstream(gpucc, scratch, "200 kernels", chip, [inputs.many_kernels(200, chip)], runs)
        met.append(target(f"200 kernels, {chip}", ratio.wall, 1.5))
    return met


def large_function(gpucc: Path, scratch: Path) -> list[bool]:
    met = []
    for chip in TARGETS:
        ratio = _against_upstream(gpucc, scratch, "100,000 ops", chip, [inputs.many_ops(100_000, chip)], 1)
        met += target(f"100,000 ops, {chip}", ratio.wall, 2), target(f"their memory, {chip}", ratio.megabytes, 2)
    return met


def growth(gpucc: Path, scratch: Path) -> list[bool]:
    """To Vulkan, where all the work is gpucc's own."""
    met, chip = [], "vulkan1.2"
    for what, make, size in (
        ("kernels", inputs.many_kernels, 200),
        ("ops", inputs.many_ops, 20_000),
        ("blocks", inputs.many_blocks, 2000),
        ("levels", inputs.deep_nests, 15),
    ):
        small, large = costs(
            [_ours(gpucc, chip, [p]) for p in _write(scratch, [make(n, chip) for n in (size, 10 * size)])], 3
        )
        ratio = row(f"{10 * size:,} {what}, against {size:,}", large, small)
        met += target(f"time for ten times the {what}", ratio.wall, 12), target("and memory", ratio.megabytes, 12)
    return met
