"""The `gpucc` command."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module

from gpucc import backends
from gpucc.cli import importing
from gpucc.cli.signals import stopping_cleanly

BATCH_COMMANDS = "compile", "verify"


def _run_without_click(name: str, *words: str) -> None:
    """Runs a command and raises SystemExit. It returns, having done nothing, if the command line needs click."""
    from gpucc.cli.commands import UsageError

    if "_GPUCC_COMPLETE" not in os.environ and not any(word.startswith("@") for word in words):
        command = getattr(import_module(f"{__name__}.{name}"), f"{name}_command")
        with suppress(UsageError):
            command.function(**command.read(words))


def run_command() -> None:
    """Runs the command line, and raises SystemExit. A job of `gpucc serve` starts here."""
    with stopping_cleanly():
        backends.prepare_for(sys.argv)
        if sys.argv[1:] and sys.argv[1] in BATCH_COMMANDS:
            _run_without_click(*sys.argv[1:])
        from gpucc.cli.group import group

        group(prog_name="gpucc")


def main() -> None:
    gc.disable()  # nearly everything that a compilation allocates lives until it ends
    importing.install()
    try:
        run_command()
    except SystemExit as end:
        # All output is flushed, so skip the time that freeing memory takes.
        if sys.argv[1:2] == ["compile"] and isinstance(end.code, int):
            atexit._run_exitfuncs()
            os._exit(end.code)
        gc.freeze()  # otherwise Python would search every object for cycles on its way out
        raise
