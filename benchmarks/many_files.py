"""Checks that a batch takes time in proportion to its number of files, and that neither it nor a server grows."""

import os
import subprocess
from pathlib import Path

from measure import ROOT, costs, row
from report import Goal, at_most

FEW, MANY = 200, 2000
JOBS = 10_000
KERNELS = "saxpy", "matmul_tiled", "histogram", "device_calls"


def write_kernels(folder: Path, count: int) -> None:
    """Writes files that each have a name and a type of their own, so that any cache that never forgets will grow."""
    folder.mkdir()
    texts = [(ROOT / "tests/kernels" / f"{name}.mlir").read_text() for name in KERNELS]
    for number in range(count):
        own = f"func.func private @host{number}(memref<{number + 1}x4xf32>)\n"
        text = texts[number % len(texts)].replace("gpu.module @", f"{own}gpu.module @m{number}_", 1)
        (folder / f"k{number}.mlir").write_text(text)


def many_files(gpucc: Path, scratch: Path) -> list[Goal]:
    goals, folders = [], [scratch / f"{count}-files" for count in (FEW, MANY)]
    for folder, count in zip(folders, (FEW, MANY), strict=True):
        write_kernels(folder, count)
    for jobs in "1", "2":
        commands = [[gpucc, "compile", f, "-t", "vulkan1.2", "-j", jobs, "--out-dir", f"{f}-{jobs}"] for f in folders]
        few, many = costs(commands, 2)
        assert len(os.listdir(commands[1][-1])) == MANY
        ratio = row(f"{MANY:,} files at -j {jobs}", f"{FEW} files", many, few)
        goals.append(at_most(f"Ten times the files at -j {jobs}: growth of CPU time", ratio.cpu, 11))
        goals.append(at_most(f"Ten times the files at -j {jobs}: growth of memory", ratio.megabytes, 1.2))
    return goals


# Compiles the files in one folder and then those in another, two at a time. After each folder it prints the server's
# anonymous memory in kilobytes and its number of descriptors. Pages of files are left out, since their eviction could
# hide a leak. The server is the second child of `gpucc serve`.
_JOBS_SCRIPT = """
server=$(cut -d ' ' -f 2 /proc/$PPID/task/$PPID/children)
for folder; do
    find "$folder" -name '*.mlir' -print0 | xargs -0 -n 1 -P 2 "$0" compile -t vulkan1.2 -o /dev/null
    sleep 1
    awk '/RssAnon/ {print $2}' /proc/$server/status
    ls /proc/$server/fd | wc -l
done
"""


def many_jobs(gpucc: Path, scratch: Path, count: int = JOBS) -> list[Goal]:
    """Compares the server of `gpucc serve` after a few jobs with the same server after many more."""
    few, many = scratch / "first-jobs", scratch / "later-jobs"
    write_kernels(few, FEW)
    write_kernels(many, count - FEW)
    printed = subprocess.check_output([gpucc, "serve", "--", "sh", "-ec", _JOBS_SCRIPT, gpucc, few, many])
    memory, descriptors, last_memory, last_descriptors = map(int, printed.split())
    after = f"A server after {count:,} jobs and after {FEW}"
    return [
        at_most(f"{after}: growth of memory, from {memory / 1000:.0f} MB", last_memory / memory, 1.02),
        at_most(f"{after}: growth of open descriptors", last_descriptors / descriptors, 1),
    ]
