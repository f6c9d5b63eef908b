"""Keeps LLVM in a child process, because it ends its process on whatever it cannot compile."""

import atexit
import marshal
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from typing import Any

from gpucc.diagnostics import InternalError

Answer = dict[str, bytes] | tuple[str, str, str]  # the outputs, or the arguments of the worker's Refusal


class _Child:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `stop` closes it
        command = sys.executable, "-P", os.path.join(os.path.dirname(__file__), "worker.py")
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        atexit.register(self.stop)

    def ask(self, job: tuple[Any, ...]) -> Answer:
        assert self.process.stdin and self.process.stdout
        try:
            marshal.dump(job, self.process.stdin)
            self.process.stdin.flush()
            answer: Answer = marshal.load(self.process.stdout)
        except (OSError, EOFError):
            raise InternalError(self._last_words()) from None
        return answer

    def _last_words(self) -> str:
        status = self.process.wait()
        self._log.seek(0)
        said = " ".join(self._log.read(1000).decode(errors="replace").splitlines()[:3])[:300]
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"LLVM died ({how}){said and ': '}{said}"

    def stop(self) -> None:
        atexit.unregister(self.stop)
        with suppress(OSError), self._log, self.process:
            self.process.kill()


@cache
def _child() -> _Child:
    return _Child()


def start() -> None:
    _child()


def run(
    text: str, triple: str, chip: str, features: str, level: int, kinds: list[str], linking: tuple[object, ...] = ()
) -> Answer:
    """After a death, the next job gets a new child."""
    child = _child()
    try:
        return child.ask((text, triple, chip, features, level, kinds, linking))
    except BaseException:
        _child.cache_clear()
        child.stop()
        raise
