"""gpucc as users get it: installed in a new environment, with nothing else on PATH."""

import shutil
import subprocess
import sys

import pytest

from tests.support import drivers, tools
from tests.support.tools import ROOT, lacking

PACKAGE = ("pyproject.toml", "README.md", "LICENSE")
PIP = sys.executable, "-m", "pip"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(project):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", project / "dist", project)
    (path,) = (project / "dist").iterdir()
    assert path.name.endswith("-py3-none-any.whl")
    return path


def git_url(project):
    git = shutil.which("git") or lacking("git")
    identity = "-c", "user.name=gpucc", "-c", "user.email=gpucc@example.invalid", "-c", "commit.gpgsign=false"
    for command in ["init"], ["add", "."], [*identity, "commit", "-m", "The package"]:
        run(git, *command, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_compiles_for_every_back_end(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    project, environment, work = (tmp_path / name for name in ("project", "an environment", "work"))
    shutil.copytree(ROOT / "gpucc", project / "gpucc", ignore=shutil.ignore_patterns("__pycache__"))
    for name in PACKAGE:
        shutil.copy(ROOT / name, project)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(*PIP, "--python", environment / "bin/python", "install", "--no-compile", source(project))
    shutil.rmtree(project)
    shutil.copytree(ROOT / "examples", work)

    examples = sorted(path.name for path in work.glob("*.mlir")) if source is wheel else ["saxpy.mlir"]
    targets = "-t", "sm_90", "-t", "gfx942", "-t", "vulkan1.2", "-t", "opencl3.0"
    run("gpucc", "compile", *examples, *targets, "--out-dir", "out", cwd=work, env={"PATH": str(environment / "bin")})
    starts = [path.read_bytes()[:4] for path in sorted((work / "out").iterdir())]
    assert starts == [b"\x7fELF", b"\x03\x02\x23\x07", b"//\n/", b"\x03\x02\x23\x07"] * len(examples)
    assert list(environment.glob("lib/*/site-packages/gpucc/py.typed"))
    if source is wheel:
        build_hosts(environment / "bin/gpucc", work)


def build_hosts(gpucc, examples):
    """The CMake package finds the command that it was installed with, which is not on PATH."""
    package, built = run(gpucc, "path", "cmake").strip(), examples / "built"
    tools.run("cmake", "-S", examples / "cmake", "-B", built, f"-Dgpucc_DIR={package}", f"-DVulkan_ROOT={tools.VULKAN}")
    assert f"GPUCC_EXECUTABLE:FILEPATH={gpucc}\n" in (built / "CMakeCache.txt").read_text()
    tools.run("cmake", "--build", built, "--target", "saxpy")
    assert "0 of 1000 results are wrong" in tools.run(built / "saxpy", env=drivers.environment("vulkan"))
    tools.run("make", "-C", examples / "cuda", f"GPUCC='{gpucc}'", "saxpy.cuda.h")
