"""Checks that a batch takes time linear in its files, with flat memory. The exit status is 1 if it does not.

Usage: python benchmarks/many_files.py
"""

import os
import sys
import tempfile
from pathlib import Path

from measure import ROOT, megabytes, target, timed

FEW, MANY = 200, 2000
KERNELS = "saxpy", "matmul_tiled", "histogram", "device_calls"


def write_kernels(folder: Path, count: int) -> None:
    """No two are alike: each has a name and a type of its own, so whatever gpucc remembers of them piles up."""
    folder.mkdir()
    texts = [(ROOT / "tests/kernels" / f"{name}.mlir").read_text() for name in KERNELS]
    for number in range(count):
        own = f"func.func private @host{number}(memref<{number + 1}x4xf32>)\n"
        text = texts[number % len(texts)].replace("gpu.module @", f"{own}gpu.module @m{number}_", 1)
        (folder / f"k{number}.mlir").write_text(text)


def main() -> int:
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{'files':>6}{'-j':>4}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}")
        for count in FEW, MANY:
            write_kernels(Path(scratch, str(count)), count)
        for jobs in 1, 2:
            costs = []
            for count in FEW, MANY:
                sources, outputs = Path(scratch, str(count)), Path(scratch, f"{count}-{jobs}")
                flags = "-t", "vulkan1.2", "-j", str(jobs), "--out-dir", outputs
                command = [sys.executable, "-m", "gpucc", "compile", sources, *flags]
                (wall, cpu), memory = timed(command), megabytes(command)
                assert len(os.listdir(outputs)) == count
                print(f"{count:6}{jobs:4}{wall / 1000:9.2f}{cpu / 1000:9.2f}{memory:9.1f}")
                costs.append((cpu, memory))
            (few_cpu, few_memory), (cpu, memory) = costs
            met.append(target("growth of CPU time for 10 times the files", cpu / few_cpu, 11))
            met.append(target("growth of memory", memory / few_memory, 1.2))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
