"""Many inputs: goes on with the rest when one fails."""

import gc
from collections.abc import Iterator, Sequence
from functools import partial

from gpucc import files
from gpucc.job import Plan, compile_file
from gpucc.outcome import Outcome


def compile_files(plan: Plan, paths: Sequence[str], jobs: int) -> Iterator[Outcome]:
    """The outcomes come in the order of the inputs."""
    if jobs == 1 or len(paths) == 1 or files.STANDARD_STREAM in paths:
        for position, path in enumerate(paths):
            yield _compile_file(plan, path, collect=position > 0)
    else:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        # A forked worker would share this process's LLVM child.
        with ProcessPoolExecutor(min(jobs, len(paths)), get_context("spawn"), gc.disable) as pool:
            yield from pool.map(partial(_compile_file, plan, collect=True), paths)


def _compile_file(plan: Plan, path: str, collect: bool) -> Outcome:
    if collect:  # the command runs with the collector off, and the last file's IR has cycles
        gc.collect()
    return compile_file(plan, path)
