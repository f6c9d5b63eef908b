"""The server, which forks a job for each client. It never does a client's work, so no job can change it."""

import fcntl
import gc
import os
import resource
import selectors
import shutil
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gpucc.backends import likely_targets
from gpucc.serving import DESCRIPTORS, job, peer
from gpucc.serving.warmth import Warmer


def serve(listener: socket.socket, lifeline: socket.socket, command: int, compiler: Callable[[], None]) -> None:
    """Serves until the build has ended. If `gpucc serve` is killed, this kills its command and removes its folder."""
    os.setpgid(0, 0)  # signals for the build's group are not for the server
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    folder = os.path.dirname(listener.getsockname())
    listener, lifeline = _reserve_descriptors(listener, lifeline)
    warmer = Warmer(compiler, folder)
    server, steps = _Server(listener, lifeline, compiler, warmer), warmer.steps()
    while server.is_wanted:  # Clients come first. Until the server is warm, their jobs load the rest by themselves.
        if not server.attend(timeout=0):
            if not (step := next(steps, None)):
                break
            step()
    gc.freeze()
    server.keep_a_spare()
    while server.is_wanted:
        server.attend(timeout=None)
    if not lifeline.recv(1):
        with suppress(OSError):
            os.kill(command, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)
    server.close()


def _reserve_descriptors(*kept: socket.socket) -> list[socket.socket]:
    """Fills the numbers that a client may use with the null device, and returns the sockets with higher numbers.

    A job can then give each of its client's descriptors the same number, without losing one of its own.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    moved = [socket.socket(fileno=fcntl.fcntl(each.detach(), fcntl.F_DUPFD_CLOEXEC, DESCRIPTORS)) for each in kept]
    os.closerange(0, DESCRIPTORS)
    while os.open(os.devnull, os.O_RDWR) < DESCRIPTORS - 1:
        pass
    return moved


class _Job:
    def __init__(self, pid: int, channel: socket.socket) -> None:
        self.pid = pid
        self.channel = channel  # takes the connection to the job, and closes when the job and its workers have ended
        self.connection: socket.socket | None = None

    def close(self) -> None:
        self.channel.close()
        if self.connection:
            self.connection.close()


class _Server:
    def __init__(
        self, listener: socket.socket, lifeline: socket.socket, compiler: Callable[[], None], warmer: Warmer
    ) -> None:
        self._listener, self._lifeline, self._compiler, self._warmer = listener, lifeline, compiler, warmer
        self._jobs: list[_Job] = []
        self._spare: _Job | None = None  # the job that waits for the next client
        self._events = selectors.PollSelector()
        self._events.register(listener, selectors.EVENT_READ, self._accept)
        self._events.register(lifeline, selectors.EVENT_READ, self._end)
        self._is_warm, self.is_wanted = False, True

    def attend(self, timeout: float | None) -> bool:
        """Handles the events that are due, and returns whether there were any."""
        events = self._events.select(timeout)
        for key, _ in events:
            key.data()
        return bool(events)

    def keep_a_spare(self, likely_target: str = "") -> None:
        """Forks the next job before its client comes. If clients come one by one, it rehearses on an idle core."""
        self._is_warm = True
        rehearses = likely_target and len(self._jobs) <= 1 < len(os.sched_getaffinity(0))
        with suppress(OSError):
            self._spare = self._fork(partial(self._warmer.rehearse, likely_target) if rehearses else None)

    def close(self) -> None:
        """Waits for the jobs that have no client. A client that the build has left running keeps its job."""
        self._listener.close()
        for each in self._jobs:
            each.channel.close()
            if not (each.connection and _is_open(each.connection)):
                os.kill(each.pid, signal.SIGCONT)
                os.waitpid(each.pid, 0)

    def _end(self) -> None:
        self.is_wanted = False

    def _accept(self) -> None:
        connection, target = self._listener.accept()[0], ""
        try:
            target = _first_target(peer(connection))
            chosen, self._spare = self._spare or self._fork(None, unwanted=connection), None
            socket.send_fds(chosen.channel, [b"\0"], [connection.fileno()])
            chosen.connection = connection
        except OSError:  # the client will compile by itself
            connection.close()
        if self._is_warm and not self._spare:
            self.keep_a_spare(target)

    def _fork(self, prepare: Callable[[], None] | None, unwanted: socket.socket | None = None) -> _Job:
        ours, theirs = socket.socketpair()
        with theirs:
            if not (pid := os.fork()):
                try:
                    for each in filter(None, (ours, unwanted, self._listener, self._lifeline, *self._jobs)):
                        each.close()
                    job.run(theirs, self._compiler, prepare)
                finally:
                    os._exit(70)
        self._jobs.append(forked := _Job(pid, ours))
        self._events.register(ours, selectors.EVENT_READ, partial(self._reap, forked))
        return forked

    def _reap(self, ended: _Job) -> None:
        status = os.waitstatus_to_exitcode(os.waitpid(ended.pid, 0)[1])
        if ended.connection:
            with suppress(OSError):  # usually the job has sent its status itself, and the client has gone
                ended.connection.send(b"%d\n" % status)
        self._events.unregister(ended.channel)
        self._jobs.remove(ended)
        ended.close()
        if ended is self._spare:
            self._spare = None


def _first_target(client: int) -> str:
    """Returns the first target in the client's command line, or "". A miss only makes the next job a little slower."""
    with open(f"/proc/{client}/cmdline", "rb") as file:
        words = os.fsdecode(file.read()).split("\0")
    return next(iter(likely_targets(words)), "")


def _is_open(connection: socket.socket) -> bool:
    try:
        connection.send(b"")
    except OSError:
        return False
    return True
