"""Reading inputs, and writing outputs so that a failure leaves what was there."""

import os
from collections.abc import Mapping
from contextlib import suppress

from gpucc.diagnostics import Source, file_error

STANDARD_STREAM = "-"


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def read_source(path: str) -> Source:
    """Bytes that are no UTF-8 pass through, as they do in MLIR's comments and strings."""
    is_stdin = path == STANDARD_STREAM
    try:
        with open(
            0 if is_stdin else path, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin
        ) as file:
            return Source(display_name(path), file.read())
    except OSError as problem:
        raise file_error(display_name(path), f"cannot read this file: {problem.strerror}") from None


def write_all(outputs: Mapping[str, bytes]) -> None:
    """Files are written beside their places, and moved there once all are whole. Devices and pipes are written to."""
    staged: dict[str, str] = {}
    path = ""
    try:
        streams = [path for path in outputs if path == STANDARD_STREAM or _is_special(path)]
        for path in (path for path in outputs if path not in streams):
            staged[path] = os.path.join(os.path.dirname(os.path.realpath(path)), f".gpucc-{os.urandom(6).hex()}")
            with open(staged[path], "xb") as file:
                file.write(outputs[path])
        for path in streams:
            with open(1 if path == STANDARD_STREAM else path, "wb", closefd=path != STANDARD_STREAM) as stream:
                stream.write(outputs[path])
        for path, temporary in staged.items():
            os.replace(temporary, os.path.realpath(path))
    except OSError as problem:
        name = "<stdout>" if path == STANDARD_STREAM else path
        raise file_error(name, f"cannot write this file: {problem.strerror}") from None
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                os.unlink(temporary)


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as problem:
        raise file_error(path, f"cannot make this folder: {problem.strerror}") from None


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
