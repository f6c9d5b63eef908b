"""Compares generated programs in the interpreter and on every back end, and saves those that disagree.

Usage: python -m scripts.differential [--first SEED] [--count N] [--jobs N] [--save FOLDER] [--gpu]
"""

import argparse
import gc
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.differential.comparison import BATCH, Disagreement, compare, compare_on_gpu, programs_of
from tests.differential.generator import module_text
from tests.support.devices import build


def run_batch(on_gpu: bool, seeds: list[int]) -> list[Disagreement]:
    gc.collect()
    gc.disable()  # within a batch it would take much of the time
    if on_gpu:
        return compare_on_gpu(programs_of(seeds))
    with TemporaryDirectory() as folder:
        return compare(programs_of(seeds), Path(folder))


def save(seed: int, folder: Path) -> None:
    (program,) = programs_of([seed])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}.mlir").write_text(f"// grid {program.grid}, block {program.block}\n{module_text([program])}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--jobs", type=int, help="by default, one for each core")
    parser.add_argument("--save", type=Path, default=Path("build/differential"), help="for programs that disagree")
    parser.add_argument("--gpu", action="store_true", help="on this machine's GPU, through CUDA and Vulkan")
    args = parser.parse_args()

    for launcher in () if args.gpu else ("simt", "vulkan", "opencl"):
        build(launcher)  # once for all jobs
    seeds = range(args.first, args.first + args.count)
    batches = [list(batch) for _, batch in groupby(seeds, lambda seed: seed // BATCH)]
    done, failed, excused = 0, set(), set()
    with ProcessPoolExecutor(args.jobs) as pool:
        for batch, found in zip(batches, pool.map(partial(run_batch, args.gpu), batches), strict=True):
            for seed, way, what, is_excused in found:
                print(f"seed {seed}, {way}: {what}" + " (the driver's fault)" * is_excused)
                save(seed, args.save)
                (excused if is_excused else failed).add(seed)
            done += len(batch)
            print(f"{done} programs, {len(failed)} that disagree, {len(excused)} that a driver gets wrong", flush=True)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
