"""Finds and reads inputs, and writes outputs so that a failure leaves existing files intact."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from gpucc.support.diagnostics import PrefixMap, Source, file_error
from gpucc.support.typing import NoReturn

STANDARD_STREAM = "-"
SUFFIX = ".mlir"

_inputs: set[tuple[int, int] | None] = set()


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def is_folder(path: str) -> bool:
    return path != STANDARD_STREAM and os.path.isdir(path)


def place_of(path: str) -> str:
    """Returns the path's canonical name, for comparing it. It has none if the working folder has been removed."""
    try:
        return os.path.realpath(path)
    except FileNotFoundError:
        return path


def is_stream(path: str) -> bool:
    """Returns whether the path must be written in place, like a pipe or a device.

    An open descriptor counts even if it leads to a regular file, because its holder would not see a replacement.
    """
    is_open = path in (STANDARD_STREAM, "/dev/stdout", "/dev/stderr") or path.startswith("/dev/fd/")
    return is_open or (os.path.exists(path) and not os.path.isfile(path))


def sources_under(folder: str, skipped: str | None) -> Iterator[str]:
    """Yields the source files under a folder, sorted by name.

    Hidden entries, links to folders and the subfolder `skipped` are left out. A folder that cannot be read is yielded
    itself.
    """
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in (entry for entry in entries if not entry.name.startswith(".")):
        if not entry.is_dir(follow_symlinks=False):
            yield from ([entry.path] if entry.name.endswith(SUFFIX) else [])
        elif not skipped or _identity(entry.path) != _identity(skipped):
            yield from sources_under(entry.path, skipped)


def refuse_folder(path: str) -> NoReturn:
    """Raises an error that says why a folder has no inputs."""
    try:
        os.listdir(path)
    except OSError as problem:
        raise file_error(path, f"cannot read this directory: {problem.strerror}") from None
    raise file_error(path, f"this directory has no {SUFFIX} file")


def read_source(path: str, defines: Iterable[tuple[str, str]] = (), prefixes: PrefixMap = ()) -> Source:
    """Reads a file, or standard input. Invalid UTF-8 is preserved, as MLIR allows it in comments and strings."""
    is_stdin = path == STANDARD_STREAM
    try:
        with open(
            0 if is_stdin else path, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin
        ) as file:
            return Source(display_name(path), file.read(), defines, prefixes)
    except OSError as problem:
        raise file_error(display_name(path), f"cannot read this file: {problem.strerror}") from None


def protect(inputs: Iterable[str]) -> None:
    """Makes `write_all` refuse to overwrite these files, under any name. It replaces the earlier list."""
    _inputs.clear()
    _inputs.update(filter(None, (_identity(0 if path == STANDARD_STREAM else path) for path in inputs)))


def write_all(outputs: Mapping[str, bytes]) -> None:
    """Writes each output to a temporary file beside its destination, and renames them once all are complete.

    Devices and pipes are written directly.
    """
    staged: dict[str, str] = {}  # maps each temporary file to its destination
    path = ""
    try:
        streams = [path for path in outputs if is_stream(path)]
        for path in (path for path in outputs if path not in streams):
            if _identity(path) in _inputs:
                raise file_error(path, "this output would overwrite an input")
            place = os.path.realpath(path)
            temporary = os.path.join(os.path.dirname(place), _staging_prefix(os.getpid()) + os.urandom(6).hex())
            staged[temporary] = place
            with open(temporary, "xb") as file:
                file.write(outputs[path])
        for path in streams:
            _write_stream(path, outputs[path])
        for temporary, path in list(staged.items()):
            os.replace(temporary, path)
            del staged[temporary]
    except OSError as problem:
        raise file_error(_output_name(path), f"cannot write this file: {problem.strerror}") from None
    finally:
        _remove(staged)


def remove_staged(folder: str, process: int) -> None:
    """Removes the temporary files of a process that was killed in `write_all`."""
    with suppress(OSError):
        _remove([entry.path for entry in os.scandir(folder) if entry.name.startswith(_staging_prefix(process))])


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as problem:
        raise file_error(path, f"cannot make this folder: {problem.strerror}") from None


def discard(descriptor: int) -> None:
    """Redirects a broken stream to the null device, so that no later write fails, not even Python's at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _write_stream(path: str, data: bytes) -> None:
    is_stdout = path in (STANDARD_STREAM, "/dev/stdout")
    with open(1 if is_stdout else path, "wb", buffering=0, closefd=not is_stdout) as stream:
        if stream.isatty() and b"\0" in data:
            raise file_error(_output_name(path), "this output is binary, and this is a terminal: use --emit asm")
        rest = memoryview(data)
        while rest:  # This is unbuffered, because flushing a buffer on Ctrl-C would wait for a reader that has stalled.
            rest = rest[os.write(stream.fileno(), rest) :]


def _output_name(path: str) -> str:
    return "<stdout>" if path == STANDARD_STREAM else path


def _identity(file: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _staging_prefix(process: int) -> str:
    return f".gpucc-{process}-"


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):
            os.unlink(path)
