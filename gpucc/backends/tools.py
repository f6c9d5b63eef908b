"""Runs the vendors' own tools, which users need only for --validate and --emit cubin."""

from collections.abc import Sequence

from gpucc.backends.interface import Request
from gpucc.diagnostics import Diagnostic, Place, file_error


def run_tool(request: Request, command: Sequence[str], data: bytes, needed_for: str = "") -> bytes:
    """Runs the command in a scratch folder that has the data as the file `input`, and gives the file `output`.

    A tool that is not on PATH is an error if it is `needed_for` something, and else a warning.
    """
    import os
    import shutil
    import subprocess
    import tempfile
    from pathlib import Path

    name, tool, path = request.core.module.loc.source.name, command[0], shutil.which(command[0])
    if not path and needed_for:
        raise file_error(name, f"{needed_for} needs {tool}, which is not on PATH")
    if not path:
        skip_validation(request, f"{tool} is not on PATH")
        return b""
    with tempfile.TemporaryDirectory(prefix="gpucc-") as folder:
        Path(folder, "input").write_bytes(data)
        arguments = [os.path.abspath(path), *command[1:]]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, errors="replace", check=False)
        if done.returncode:
            complaint = (done.stderr + done.stdout).strip() or f"exit status {done.returncode}"
            raise file_error(name, f"{tool} rejects the output for {request.core.target.name}: {complaint}")
        output = Path(folder, "output")
        return output.read_bytes() if output.exists() else b""


def skip_validation(request: Request, reason: str) -> None:
    name = request.core.module.loc.source.name
    request.warn(
        [Diagnostic("warning", Place(name), f"the output for {request.core.target.name} was not validated: {reason}")]
    )
