"""Times gpucc beside its peers. The exit status is 1 if gpucc misses a target."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from compile_speed import batches, cold, growth, large_function, large_module
from interpreter import interpreter
from many_files import many_files
from measure import HEADING, MLIR_OPT, ROOT, compare, install, target

KERNELS = ROOT / "tests/kernels"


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
        return compare(f"Parse and verify {title}", [MLIR_OPT, path, "-o", os.devnull], [gpucc, "verify", path], runs)

    text = many_kernels(20_000)
    small, ratio = verify("20,000 lines", text, runs=15)
    large, _ = verify("200,000 lines", many_kernels(200_000), runs=3)
    flags = "--mlir-print-debuginfo", "--mlir-print-local-scope"
    located = subprocess.run([MLIR_OPT, *flags], input=text, capture_output=True, text=True, check=True).stdout
    verify("the 20,000 with a location on each op, so that no two lines are alike", located, runs=5)
    return [
        target("ratio of wall times at 20,000 lines", ratio.wall, 3),
        target("growth of time for 10 times the lines", large.wall / small.wall, 11),
        target("growth of memory for 10 times the lines", large.megabytes / small.megabytes, 11),
    ]


PARTS = {
    part.__name__: part
    for part in (cold, batches, large_module, large_function, growth, many_files, front_end, interpreter)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--gpucc", type=Path, help="an installed command; by default, a wheel is built and installed")
    args = parser.parse_args()
    if not MLIR_OPT.exists():
        sys.exit(f"{MLIR_OPT} is missing: run scripts/install-tools")
    with tempfile.TemporaryDirectory() as folder:
        gpucc = args.gpucc or install(Path(folder, "environment"))
        print(HEADING)
        targets = [is_met for name in args.only for is_met in PARTS[name](gpucc, Path(folder))]
    return 0 if all(targets) else 1


if __name__ == "__main__":
    sys.exit(main())
