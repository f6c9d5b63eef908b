"""Times one cold compile by gpucc, turn about with mlir-opt 22 doing the same, and measures the memory of each.

gpucc is installed from this checkout into a new environment, so its bytecode is compiled as a user's is.
The exit status is 1 if it misses a target. Linux only.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
KERNEL = ROOT / "tests/kernels/matmul_tiled.mlir"
MLIR_OPT = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"), "mlir-opt")
UPSTREAM_PIPELINE = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90 cubin-features=+ptx80 cubin-format=isa opt-level=3"

MAX_TIME_RATIO = 3.0
MAX_MEGABYTES = 200


def install(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", ROOT], check=True)
    return folder / "bin/gpucc"


def timed(command: list) -> tuple[float, float]:
    """Wall and CPU milliseconds, the latter with every child process's."""
    start = time.perf_counter()
    with subprocess.Popen(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return 1000 * (time.perf_counter() - start), 1000 * (usage.ru_utime + usage.ru_stime)


def megabytes(command: list) -> float:
    """The peak resident memory of the process and of each of its children, added up."""
    peaks = {}
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(OSError):
                for pid in process.pid, *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
                    for kilobytes in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
                        peaks[pid] = int(kilobytes)
    return sum(peaks.values()) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=31, help="of each command; the median counts")
    runs = parser.parse_args().runs
    if not MLIR_OPT.exists():
        sys.exit(f"{MLIR_OPT} is missing: run scripts/install-tools")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        commands = {
            "mlir-opt": [MLIR_OPT, KERNEL, UPSTREAM_PIPELINE, "-o", output],
            "gpucc": [install(Path(scratch, "environment")), "compile", KERNEL, "-t", "sm_90", "-o", output],
        }
        rounds = [{name: timed(command) for name, command in commands.items()} for _ in range(runs)]
        rows = {
            name: (*map(statistics.median, zip(*(round[name] for round in rounds), strict=True)), megabytes(command))
            for name, command in commands.items()
        }
    ratios = [ours / theirs for ours, theirs in zip(rows["gpucc"], rows["mlir-opt"], strict=True)]
    print(f"{KERNEL.name} to sm_90 at -O3, median of {runs} runs\n{'':10}{'wall ms':>10}{'CPU ms':>10}{'peak MB':>10}")
    for name, row in rows.items():
        print(f"{name:10}" + "".join(f"{value:10.0f}" for value in row))
    print(f"{'ratio':10}" + "".join(f"{ratio:10.2f}" for ratio in ratios))
    is_met = ratios[0] <= MAX_TIME_RATIO and rows["gpucc"][2] < MAX_MEGABYTES
    print(f"target: wall ratio at most {MAX_TIME_RATIO}, under {MAX_MEGABYTES} MB: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
