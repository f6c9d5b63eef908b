"""Runs a build's command beside a server, and ends the server with it."""

import os
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

VARIABLE = b"GPUCC_SERVER"

_PASSED_ON = signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
_FROM_KEYS = signal.SIGINT, signal.SIGQUIT  # a terminal sends these to the command too
_SI_KERNEL = 0x80  # the `si_code` of a signal that no process has sent
_LONGEST_ADDRESS = 107  # the bytes of a path that `sockaddr_un` holds


class CannotStart(Exception):
    """The command could not be started. The argument is the OSError."""


def run_build(words: Sequence[str], compiler: Callable[[], None]) -> int:
    """Returns the command's exit status, or minus the signal that killed it. Each job calls `compiler`."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were inherited as ignored, exit statuses would be lost
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    with ExitStack() as cleanup:
        address = _private_address()
        cleanup.callback(shutil.rmtree, os.path.dirname(address), ignore_errors=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            environment = _environment() | {VARIABLE: os.fsencode(address)}
            try:  # Python ignores the two signals for itself
                command = os.posix_spawnp(
                    words[0], [*words], environment, setsigmask=blocked, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
                )
            except OSError as problem:
                raise CannotStart(problem) from None
            with suppress(OSError):  # if no process can be started, the clients compile by themselves
                _start_server(listener, command, compiler, cleanup)
        return _wait_for(command, awaited)


def _private_address() -> str:
    """Returns a path for the socket, in a new folder that only this user can enter."""
    is_short = len(os.fsencode(f"{tempfile.gettempdir()}/gpucc-serve-12345678/socket")) <= _LONGEST_ADDRESS
    return os.path.join(tempfile.mkdtemp(prefix="gpucc-serve-", dir=None if is_short else "/tmp"), "socket")


def _environment() -> dict[bytes, bytes]:
    """Returns the environment that this process was given. In the C locale, Python has since added LC_CTYPE."""
    with open("/proc/self/environ", "rb") as file:
        return dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry.find(b"=") > 0)


def _start_server(listener: socket.socket, command: int, compiler: Callable[[], None], cleanup: ExitStack) -> None:
    """Forks the server. It runs until its lifeline has a byte, which means that the command has ended, or is closed."""
    ours, lifeline = socket.socketpair()
    if not (server := os.fork()):
        try:
            from gpucc.serving.server import serve

            ours.close()
            serve(listener, lifeline, command, compiler)
        finally:
            os._exit(0)
    lifeline.close()
    cleanup.enter_context(ours)

    @cleanup.callback
    def stop() -> None:
        with suppress(OSError):
            ours.send(b"\0")
        os.kill(server, signal.SIGCONT)
        os.waitpid(server, 0)


def _wait_for(command: int, awaited: set[signal.Signals]) -> int:
    while True:
        sent = signal.sigwaitinfo(awaited)
        if sent.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(command, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif not (sent.si_signo in _FROM_KEYS and sent.si_code == _SI_KERNEL):
            with suppress(PermissionError):  # the command may have changed its user
                os.kill(command, sent.si_signo)
