"""The `gpucc` command."""

import gc
import sys
from contextlib import suppress
from itertools import pairwise

from gpucc.cli.signals import stopping_cleanly


def main() -> None:
    gc.disable()  # nearly all that a compilation allocates lives to its end
    with stopping_cleanly():
        if sys.argv[1:2] == ["compile"]:
            _prepare_back_ends(sys.argv[2:])
        from gpucc.cli.group import group

        try:
            group(prog_name="gpucc")
        finally:
            gc.freeze()  # or Python would search it all for cycles on the way out


def _prepare_back_ends(words: list[str]) -> None:
    """Loading LLVM is half of a short run, so it starts before click is even imported. A missed target starts later."""
    from gpucc import backends

    for flag, name in pairwise(words):
        if flag in ("-t", "--target"):
            with suppress(LookupError, OSError):
                backends.find(name)[0].prepare()
