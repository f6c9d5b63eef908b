"""Times gpucc beside its peers. The exit status is 1 if gpucc misses a target.

Usage: python benchmarks/run.py [cold_compile] [front_end] [interpreter]
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from interpreter import interpreter
from measure import MLIR_OPT, ROOT, compare, install, target

KERNELS = ROOT / "tests/kernels"
TO_PTX = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90 cubin-features=+ptx80 cubin-format=isa opt-level=3"


def cold_compile(gpucc: Path, scratch: Path) -> list[bool]:
    kernel, output = KERNELS / "matmul_tiled.mlir", ("-o", scratch / "output")
    ours = [gpucc, "compile", kernel, "-t", "sm_90", *output]
    cost, ratio = compare("matmul_tiled to sm_90 at -O3", [kernel, TO_PTX, *output], ours, runs=31)
    return [target("ratio of wall times", ratio.wall, 3), target("megabytes", cost.megabytes, 200)]


def many_kernels(lines: int) -> str:
    """The test kernels over and over, each in a module of its own. Those with aliases cannot be nested."""
    texts = (path.read_text() for path in sorted(KERNELS.glob("*.mlir")))
    modules = itertools.cycle([f"module {{\n{text}}}\n" for text in texts if "\n!" not in text and "\n#" not in text])
    parts = []
    while lines > 0:
        parts.append(next(modules))
        lines -= parts[-1].count("\n")
    return "".join(parts)


def front_end(gpucc: Path, scratch: Path) -> list[bool]:
    def verify(title: str, text: str, runs: int):
        path = scratch / "input.mlir"
        path.write_text(text)
        return compare(f"parse and verify {title}", [path, "-o", os.devnull], [gpucc, "verify", path], runs)

    text = many_kernels(20_000)
    small, ratio = verify("20,000 lines", text, runs=15)
    large, _ = verify("200,000 lines", many_kernels(200_000), runs=3)
    flags = "--mlir-print-debuginfo", "--mlir-print-local-scope"
    located = subprocess.run([MLIR_OPT, *flags], input=text, capture_output=True, text=True, check=True).stdout
    verify("the 20,000 with a location on each op, so that no two lines are alike", located, runs=5)
    print()
    return [
        target("ratio of wall times at 20,000 lines", ratio.wall, 3),
        target("growth of time for 10 times the lines", large.wall / small.wall, 11),
        target("growth of memory for 10 times the lines", large.megabytes / small.megabytes, 11),
    ]


def main() -> int:
    if not MLIR_OPT.exists():
        sys.exit(f"{MLIR_OPT} is missing: run scripts/install-tools")
    with tempfile.TemporaryDirectory() as folder:
        gpucc = install(Path(folder, "environment"))
        parts = [
            part for part in (cold_compile, front_end, interpreter) if part.__name__ in sys.argv[1:] or not sys.argv[1:]
        ]
        targets = [is_met for part in parts for is_met in part(gpucc, Path(folder))]
    return 0 if all(targets) else 1


if __name__ == "__main__":
    sys.exit(main())
