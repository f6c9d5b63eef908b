"""Runs gpucc and mlir-opt 22 turn about, each in a new process, and prints what they took. Linux only."""

import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
MLIR_OPT = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"), "mlir-opt")


class Cost(NamedTuple):
    wall: float  # milliseconds
    cpu: float
    megabytes: float


def install(folder: Path) -> Path:
    """In a new environment, so that gpucc's bytecode is compiled as a user's is."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", f"{ROOT}[run]"], check=True)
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


def compare(title: str, theirs: list, ours: list, runs: int) -> tuple[Cost, Cost]:
    """Gives gpucc's cost, and its ratio to mlir-opt's."""
    commands = {"mlir-opt": [MLIR_OPT, *theirs], "gpucc": ours}
    rounds = [{name: timed(command) for name, command in commands.items()} for _ in range(runs)]
    costs = {
        name: Cost(*map(statistics.median, zip(*(times[name] for times in rounds), strict=True)), megabytes(command))
        for name, command in commands.items()
    }
    ratio = Cost(*(a / b for a, b in zip(costs["gpucc"], costs["mlir-opt"], strict=True)))
    print(f"\n{title}; median of {runs} runs\n{'':10}{'wall ms':>10}{'CPU ms':>10}{'peak MB':>10}")
    for name, cost in costs.items():
        print(f"{name:10}" + "".join(f"{value:10.0f}" for value in cost))
    print(f"{'ratio':10}" + "".join(f"{value:10.2f}" for value in ratio))
    return costs["gpucc"], ratio


def target(what: str, value: float, most: float) -> bool:
    print(f"{what}: {value:.2f}, at most {most}: {'met' if value <= most else 'MISSED'}")
    return value <= most
