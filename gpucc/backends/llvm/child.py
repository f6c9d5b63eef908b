"""Runs LLVM in child processes, because LLVM aborts its process on anything that it cannot compile.

A child does one job at a time, and exits when its pipe closes. This module is imported before anything else, so
that the child starts early. It therefore avoids `subprocess` and the wrapper of `signal`, which are slow to import.

A child is usually a new Python process. Under `gpucc serve` it is a fork, since the server has loaded LLVM already.
"""

import _signal as signal  # type: ignore[import-not-found]
import atexit
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress

Answer = dict[str, bytes] | tuple[str, str, str]  # the outputs, or the arguments of the worker's Refusal

_WORKER = os.path.join(os.path.dirname(__file__), "worker.py")
# Python would compile a script anew each time, whereas this uses the worker's cached bytecode.
_RUN = "import sys, importlib.machinery as m; exec(m.SourceFileLoader('worker', sys.argv.pop(1)).get_code('worker'))"
# AMD's code generator frees megabytes after each function. By default, glibc would return them to the system each time.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(16 << 20), "MALLOC_MMAP_THRESHOLD_": str(8 << 20)}
_PIPE_BYTES = 1 << 16  # what a pipe holds on Linux


def _spawn(streams: tuple[int, int, int]) -> int:
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-S", "-c", _RUN, _WORKER, *sys.path],
        {**_KEEP_MEMORY, **os.environ},
        file_actions=[(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(streams)],
        setpgroup=0,  # only the parent should receive Ctrl-C
    )


# If this is set, it starts the children for the default group of chips. It takes their standard streams.
fork: Callable[[tuple[int, int, int]], int] | None = None


class _Child:
    def __init__(self, group: str = "") -> None:
        (jobs, self._jobs), (self._answers, answers), (self._log, log) = os.pipe(), os.pipe(), os.pipe()
        # The log is not read during a job, so the child must drop output rather than block.
        os.set_blocking(log, False)
        os.set_blocking(self._log, False)
        try:
            self.pid = (fork if fork and not group else _spawn)((jobs, answers, log))
        except OSError:
            self.close()
            raise
        finally:
            for end in jobs, answers, log:
                os.close(end)
        self.group = "" if fork else None  # the group of chips that this child has compiled for
        atexit.register(self.stop)

    def ask(self, message: object, meanwhile: Callable[[], object] = lambda: None) -> Answer | str:
        """Returns the worker's reply: its answer, or the optimised IR if it is waiting for a repair."""
        with suppress(BrokenPipeError), open(self._jobs, "wb", closefd=False) as jobs:  # the read finds a dead child
            marshal.dump(message, jobs)  # type: ignore[arg-type]
        meanwhile()
        try:
            with open(self._answers, "rb", closefd=False) as answers:
                answer: Answer | str = marshal.load(answers)
        except (OSError, EOFError):
            from gpucc.support.diagnostics import InternalError

            raise InternalError(self._last_words()) from None
        self._read_log()  # drops this job's warnings, which would hide the cause of a later death
        return answer

    def _read_log(self) -> str:
        try:
            return os.read(self._log, _PIPE_BYTES).decode(errors="replace")
        except BlockingIOError:
            return ""

    def _last_words(self) -> str:
        pid, self.pid, status = self.pid, 0, 0
        with suppress(ChildProcessError):
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        said = " ".join(self._read_log().splitlines()[:3])[:300]
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"LLVM died ({how}){said and ': '}{said}"

    def close(self) -> None:
        atexit.unregister(self.stop)
        for end in self._jobs, self._answers, self._log:
            os.close(end)

    def stop(self) -> None:
        self.close()
        if self.pid:
            with suppress(ProcessLookupError, ChildProcessError):  # the caller may reap children, or ignore SIGCHLD
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)


_idle: list[_Child] = []


def _take(group: str) -> _Child:
    """Returns an idle child that has compiled for no other group of chips, or else a new child."""
    for child in _idle[::-1]:
        if child.group in (None, group):
            with suppress(ValueError):  # another thread took it first
                _idle.remove(child)
                break
    else:
        child = _Child(group)
    child.group = group
    return child


def _disown() -> None:
    while _idle:
        _idle.pop().close()


os.register_at_fork(after_in_child=_disown)


def start() -> None:
    """Starts a child unless one is idle. A failure is ignored here, because `run` will meet it again and report it."""
    if not _idle:
        with suppress(OSError):
            _idle.append(_Child())


def idle_processes() -> list[int]:
    return [child.pid for child in _idle]


def stop() -> None:
    """Stops the idle children."""
    while _idle:
        _idle.pop().stop()


def run(
    text: str,
    triple: str,
    chip: str,
    features: str,
    level: int,
    kinds: list[str],
    linking: tuple[object, ...] = (),
    repair: Callable[[str], str] | None = None,
    group: str = "",
    meanwhile: Callable[[], object] = lambda: None,  # called once, while LLVM works
) -> Answer:
    """Compiles a module of LLVM IR. `repair` rewrites its text between the optimiser and the code generator.

    Each thread takes a child for itself. After a death, the next job gets a new one.
    """
    child = _take(group)
    try:
        answer = child.ask((text, triple, chip, features, level, kinds, linking, bool(repair)), meanwhile)
        if repair and isinstance(answer, str):
            repaired = repair(answer)
            answer = child.ask(None if repaired == answer else repaired)
        assert not isinstance(answer, str)
    except BaseException:
        child.stop()
        raise
    _idle.append(child)
    return answer
