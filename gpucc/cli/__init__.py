"""The `gpucc` command."""

import atexit
import gc
import os
import sys
from itertools import pairwise

from gpucc import backends
from gpucc.cli.signals import stopping_cleanly


def main() -> None:
    gc.disable()  # nearly all that a compilation allocates lives to its end
    is_compiling = sys.argv[1:2] == ["compile"]
    try:
        with stopping_cleanly():
            for flag, name in pairwise(sys.argv) if is_compiling else ():
                if flag in ("-t", "--target"):  # LLVM loads while click does. For a missed target it starts later.
                    backends.prepare(name)
            from gpucc.cli.group import group

            group(prog_name="gpucc")
    except SystemExit as end:
        if is_compiling and isinstance(end.code, int):  # all is flushed, and freeing it would take a while
            atexit._run_exitfuncs()
            os._exit(end.code)
        gc.freeze()  # or Python would search it all for cycles on the way out
        raise
