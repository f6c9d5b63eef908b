"""Runs numbered tasks in forked worker processes.

A worker has one task at a time, so if it dies only that task is lost. A fork inherits its parent's imports and starts
in a millisecond, whereas merely importing `multiprocessing` takes longer.
"""

import _thread
import atexit
import gc
import os
import pickle
import selectors
import signal
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from gpucc.support.typing import NoReturn, Self, TypeVar

Result = TypeVar("Result")

_YOUNG_COLLECTIONS = 200  # the number of young collections between two full ones, whose survivors are mostly caches


def in_order(
    count: int,
    jobs: int,
    prepare: Callable[[], None],
    work: Callable[[int], Result],
    lost: Callable[[int, int, str], Result],
    frees_memory: bool = True,  # whether a worker collects garbage between tasks
) -> Generator[Result]:
    """Yields `work(0)`, `work(1)` and so on, using up to `jobs` workers.

    If a worker dies, the result is that of `lost`, which is given the task, the worker's process id and how it died.
    """
    results: dict[int, Result] = {}
    started = 0
    with _Pool(jobs, partial(_serve, prepare, work, frees_memory)) as pool:
        for wanted in range(count):
            while True:
                while started < count and pool.give(started):
                    started += 1
                if wanted in results:
                    break
                if not pool.workers:  # the system allows no more processes
                    results[wanted], started = work(wanted), started + 1
                    break
                results.update(pool.collect(lost))
            yield results.pop(wanted)


class _Worker:
    def __init__(self, pid: int, tasks: int, results: int) -> None:
        self.pid, self.tasks, self.results = pid, tasks, results
        self.task: int | None = None

    def close(self) -> None:
        os.close(self.tasks)
        os.close(self.results)


class _Pool:
    def __init__(self, size: int, serve: Callable[[int, int], None]) -> None:
        self._size, self._serve = size, serve
        self.workers: list[_Worker] = []
        self._busy = selectors.PollSelector()
        while (spare := os.open(os.devnull, os.O_RDONLY)) <= 2:
            pass  # A standard stream was closed. Fill its descriptor, so that no pipe takes that number.
        os.close(spare)
        self._lifeline = os.pipe()  # Nothing is written to this pipe. A worker's read returns when this process ends.

    def __enter__(self) -> Self:
        # If SIGCHLD were inherited as ignored, exit statuses would be lost.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        return self

    def __exit__(self, *problem: object) -> None:
        for worker in self.workers:
            worker.close()
            if worker.task is not None:
                os.kill(worker.pid, signal.SIGTERM)
        for worker in self.workers:
            os.waitpid(worker.pid, 0)
        for end in self._lifeline:
            os.close(end)

    def give(self, task: int) -> bool:
        """Gives the task to an idle worker, starting one if necessary. Returns False if there is none."""
        if len(self._busy.get_map()) == len(self.workers) < self._size:
            try:
                self._start()
            except OSError:  # out of processes or files
                self._size = len(self.workers)
        if not (worker := next((worker for worker in self.workers if worker.task is None), None)):
            return False
        worker.task = task
        self._busy.register(worker.results, selectors.EVENT_READ, worker)
        with suppress(BrokenPipeError):  # `collect` will find that the worker has died
            os.write(worker.tasks, b"%d\n" % task)
        return True

    def collect(self, lost: Callable[[int, int, str], Result]) -> Iterator[tuple[int, Result]]:
        """Waits until at least one task has ended, and yields each finished task with its result."""
        for key, _ in self._busy.select():
            worker = key.data
            self._busy.unregister(worker.results)
            try:
                with open(worker.results, "rb", closefd=False) as results:
                    result = pickle.load(results)
            except (EOFError, pickle.UnpicklingError):
                self.workers.remove(worker)
                worker.close()
                code = os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1])
                result = lost(worker.task, worker.pid, signal.strsignal(-code) or "" if code < 0 else f"status {code}")
            task, worker.task = worker.task, None
            yield task, result

    def _start(self) -> None:
        with _signals_held() as release_signals, ExitStack() as theirs, ExitStack() as ours:
            tasks = os.pipe()
            theirs.callback(os.close, tasks[0])
            ours.callback(os.close, tasks[1])
            results = os.pipe()
            theirs.callback(os.close, results[1])
            ours.callback(os.close, results[0])
            if not (pid := os.fork()):
                self._become_worker(ours, release_signals, tasks[0], results[1])
            ours.pop_all()
            self.workers.append(_Worker(pid, tasks[1], results[0]))

    def _become_worker(
        self, parents_ends: ExitStack, release_signals: Callable[[], object], tasks: int, results: int
    ) -> NoReturn:
        """Serves tasks in the child, and never returns to the parent's code, whatever is raised.

        As in `multiprocessing`, only the exit functions that the child registers are run.
        """
        status = 1
        try:
            try:
                atexit._clear()
                parents_ends.close()
                for worker in self.workers:
                    worker.close()
                os.close(self._lifeline[1])
                # The thread inherits the blocked signals.
                _thread.start_new_thread(_end_with_parent, (self._lifeline[0],))
                release_signals()
                self._serve(tasks, results)
                status = 0
            finally:
                with _signals_held():
                    atexit._run_exitfuncs()
        finally:
            os._exit(status)


@contextmanager
def _signals_held() -> Iterator[Callable[[], object]]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    release = partial(signal.pthread_sigmask, signal.SIG_SETMASK, before)
    try:
        yield release
    finally:
        release()


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _serve(
    prepare: Callable[[], None], work: Callable[[int], object], frees_memory: bool, tasks: int, results: int
) -> None:
    prepare()
    gc.freeze()
    with open(tasks, "rb", closefd=False) as lines, open(results, "wb", closefd=False) as answers:
        for done, line in enumerate(lines):
            # The collector is off, and IR has reference cycles. They are cheapest to free while still in the CPU's
            # cache.
            if frees_memory:
                gc.collect(0 if done % _YOUNG_COLLECTIONS else 2)
            if done == 1:  # exclude the modules that the first task imported from later collections
                gc.freeze()
            answers.write(pickle.dumps(work(int(line))))
            answers.flush()
