"""Runs the vendors' own tools, which users need only for --validate and --emit cubin."""

import os
import sys
from collections.abc import Sequence

from gpucc.backends.interface import Request
from gpucc.diagnostics import Diagnostic, Place, file_error

_NVIDIAS = ("ptxas", "fatbinary")


def find_tool(name: str) -> str | None:
    """The program's path. NVIDIA's, if not on PATH, may be in a toolkit that the environment names, or in a wheel."""
    from glob import escape, glob
    from shutil import which

    folders = os.get_exec_path()
    if name in _NVIDIAS:
        folders += (os.path.join(home, "bin") for home in map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")) if home)
        for site in filter(None, sys.path):
            folders += sorted(glob(os.path.join(escape(site), "nvidia", "*", "bin")))  # cu13 before 12's cuda_nvcc
    return which(name, path=os.pathsep.join(folders))


def run_tool(request: Request, command: Sequence[str], data: bytes, needed_for: str = "") -> bytes:
    """Runs the command in a scratch folder that has the data as the file `input`, and gives the file `output`.

    A tool that is not on PATH is an error if it is `needed_for` something, and else a warning.
    """
    import subprocess
    import tempfile
    from pathlib import Path

    name, tool, path = request.core.module.loc.source.name, command[0], find_tool(command[0])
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
