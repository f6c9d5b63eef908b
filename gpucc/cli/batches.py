"""Defines the options that choose a command's inputs, and how many are processed at once."""

import os
from collections.abc import Sequence
from functools import wraps

from gpucc.cli.commands import Function, argument, option
from gpucc.support import files
from gpucc.support.typing import Any


def batch_options(command: Function) -> Function:
    """Adds the options, which reach the command as `inputs` and `jobs`. Each folder is replaced by its files."""

    @argument("inputs", metavar="INPUT...", nargs=-1, required=True)
    @option("-j", "jobs", metavar="N", least=1, help="Use up to N cores. The default is all of them.")
    @wraps(command)
    def wrapper(inputs: Sequence[str], jobs: int | None, **others: Any) -> None:
        paths = [path for given in inputs for path in _sources(given, others.get("out_dir"))]
        command(inputs=paths, jobs=jobs or _cores(), **others)

    return wrapper


def _sources(path: str, out_dir: str | None) -> list[str]:
    """Returns the input files that a path stands for.

    The output folder is skipped, since it may hold the result of an earlier `--emit ir`. A folder with no sources is
    returned itself, so that its error is reported in order with the other inputs.
    """
    return list(files.sources_under(path, out_dir) if files.is_folder(path) else ()) or [path]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
