"""Runs commands turn about, each in a new process, and prints what they took as rows of a table. Linux only."""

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
LLVM_BIN = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))
MLIR_OPT = LLVM_BIN / "mlir-opt"
HEADING = "| Work | Wall, ms | Ratio | CPU, ms | Ratio | Peak MB | Ratio |\n|---|---|---|---|---|---|---|"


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


def _family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in _family(int(child)))]


def megabytes(command: list) -> float:
    """The most that the peak resident sizes of the process and its living descendants ever add up to."""
    most = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(OSError):
                statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in _family(process.pid))
                most = max(most, sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))))
            time.sleep(0.001)
    return most * 1024 / 1e6


def costs(commands: list[list], runs: int) -> list[Cost]:
    """Medians. Memory is watched in a run of its own, which also warms the file cache."""
    peaks = [megabytes(command) for command in commands]
    rounds = [[timed(command) for command in commands] for _ in range(runs)]
    return [
        Cost(*map(statistics.median, zip(*(r[n] for r in rounds), strict=True)), peak) for n, peak in enumerate(peaks)
    ]


def row(title: str, cost: Cost, peer: Cost) -> Cost:
    """Gives the ratios."""
    pairs = list(zip(cost, peer, strict=True))
    print(f"| {title} |", *(f"{a:,.0f} / {b:,.0f} | {a / b:.2f} |" for a, b in pairs), flush=True)
    return Cost(*(a / b for a, b in pairs))


def compare(title: str, theirs: list, ours: list, runs: int) -> tuple[Cost, Cost]:
    """Gives gpucc's cost, and its ratio to the peer's."""
    peer, cost = costs([theirs, ours], runs)
    return cost, row(title, cost, peer)


def target(what: str, value: float, most: float) -> bool:
    print(f"{what}: {value:.2f}, at most {most}: {'met' if value <= most else 'MISSED'}", file=sys.stderr)
    return value <= most
