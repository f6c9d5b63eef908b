"""Tests `gpucc serve`. `pytest --serve` runs the other tests of the command line through a server too."""

import os
import resource
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.compiler import example, kernel
from tests.support.processes import children, family, finished, on_terminal, serving, started, wait_for

GOOD = example("saxpy")
BAD = "gpu.module @m {\n  gpu.func @é() kernel {\n    gpu.barier\n  }\n}\n"
CALL = '"llvm.gpucc.call"() <{{callee = "nvvm.{}", params = [], returns = []}}> : () -> ()'
ABORTS = kernel("", CALL.format("wgmma.fence.sync.aligned"))  # LLVM aborts on this for sm_80
RAISES = kernel("", CALL.format("cp.async.wait.group"))  # the operand is missing, so LLVM's worker raises an exception
# A client that cannot compile by itself, so that its success shows that a job did the work.
CLIENT = "import sys; sys.modules['gpucc.cli'] = None; from gpucc.__main__ import main; main()"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GPUCC_SERVER", raising=False)
    for name, text in ("k", GOOD), ("bad", BAD), ("aborts", ABORTS), ("raises", RAISES):
        Path(f"{name}.mlir").write_text(text)


class Server:
    def __init__(self, process, variables):
        self.process, self.variables = process, variables
        self.env = {**os.environ, **variables}
        self.pid = wait_for(lambda: children(process.pid)[1:])[0]

    def jobs(self):
        """Returns the jobs that have a client in the current folder."""
        return [pid for pid in children(self.pid) if is_in_this_folder(pid)]

    def takes(self, before="", env=(), **options):
        """Returns whether a job does the work of a client that first runs the Python code `before`."""
        command = sys.executable, "-c", f"{before}\n{CLIENT}", "verify", "k.mlir"
        done = subprocess.run(command, env=self.env | dict(env), capture_output=True, text=True, **options)
        assert done.returncode == 0 or "import of gpucc.cli halted" in done.stderr, done.stderr
        return done.returncode == 0

    @contextmanager
    def stalled_client(self, name="pipe", **options):
        """Yields a client, its job, and the pipe from which the job is reading its input."""
        os.mkfifo(name)
        earlier, words = self.jobs(), ("compile", name, "-t", "sm_90", "-o", f"{name}.ptx")
        with started(*words, env=self.variables, **options) as client, open(name, "w") as pipe:
            (job,) = set(self.jobs()) - set(earlier)
            yield client, job, pipe


@pytest.fixture(scope="module")
def server():
    with serving(cwd="/") as started_server:
        server = Server(*started_server)
        wait_for(lambda: children(server.pid))  # it forks a spare job once it is warm
        yield server


def is_in_this_folder(pid):
    with suppress(OSError):
        return os.path.samefile(f"/proc/{pid}/cwd", os.curdir)


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"


def outcome(script, program, env, folder):
    """Runs a shell script in a new folder that has the inputs, and returns all that it leaves."""
    os.mkdir(folder)
    prelude = f'gpucc() {{ "{sys.executable}" {program} "$@"; echo $? >&9; }}; exec 9> statuses; cp ../*.mlir .\n'
    done = subprocess.run(["bash", "-c", prelude + script], cwd=folder, env=env, capture_output=True)
    files = {path.name: (path.stat().st_mode, path.read_bytes()) for path in Path(folder).iterdir()}
    return done.stdout, done.stderr, files


SCRIPTS = {  # each with its exit statuses, and a part of its diagnostics
    # RDNA 1 and 2 cannot share an LLVM process.
    "outputs": (
        """umask 077; gpucc compile k.mlir -g -t gfx1010 -t gfx1030 -t sm_90 -t vulkan1.2 --emit bin,header -MD
        umask 002; gpucc compile k.mlir bad.mlir -t opencl3.0 -j 2""",
        "0 1",
        "1 of 2 inputs failed",
    ),
    "diagnostics": (
        """PYTHONIOENCODING=latin-1 LC_ALL=C gpucc verify bad.mlir; gpucc verify --frobnicate
        gpucc compile aborts.mlir raises.mlir -t sm_80; gpucc opt --help > /dev/full""",
        "1 2 1 1",
        "Cannot select",
    ),
    "streams": (
        """gpucc opt - < k.mlir; gpucc opt <(cat k.mlir) -o /dev/fd/300 300> printed
        gpucc compile k.mlir -t sm_90 -o closed.ptx <&- >&- 2>&-; gpucc opt k.mlir >&-""",
        "0 0 0 1",
        "Bad file descriptor",
    ),
    "limits": ("(ulimit -f 1 -n 20; gpucc compile k.mlir -t spirv)", "1", "File too large"),
    "removed folder": (
        """mkdir gone; cd gone; rmdir ../gone; gpucc compile ../k.mlir -t sm_90 -o -
        gpucc compile ../k.mlir -t sm_90 -o k.ptx""",
        "0 1",
        "k.ptx: error: cannot write this file: No such file or directory",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gives_the_same_with_and_without_the_server(server, name):
    script, statuses, message = SCRIPTS[name]
    _, said, files = served = outcome(script, f'-c "{CLIENT}"', server.env, "served")
    assert served == outcome(script, "-m gpucc", server.env | {"GPUCC_SERVER": ""}, "alone")
    assert (files["statuses"][1].split(), message.encode() in said) == (statuses.encode().split(), True)


def test_a_job_has_its_clients_environment_and_terminal(server):
    coloured, plain = (on_terminal("verify", "bad.mlir", env=server.variables | {"NO_COLOR": v}) for v in ("", "1"))
    assert coloured == on_terminal("verify", "bad.mlir")
    assert ("\x1b[" in coloured[1], "\x1b[" in plain[1]) == (True, False)


def test_a_client_imports_next_to_nothing(server):
    def imports(*words):
        said = subprocess.run([sys.executable, "-X", "importtime", *words], env=server.env, capture_output=True).stderr
        return {line.rpartition("|")[2].strip() for line in said.decode().splitlines()}

    own = imports("-c", "from gpucc.__main__ import main; main()", "verify", "k.mlir") - imports("-c", "")
    assert own - {"_socket"} == {"gpucc", "gpucc.__main__", "gpucc.serving"}


def test_jobs_run_at_once_on_their_clients_cores_and_one_that_crashes_fails_alone(server):
    core = {max(os.sched_getaffinity(0))}

    def restrict():
        os.sched_setaffinity(0, core)
        os.nice(1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    with server.stalled_client("a") as (first, whole, pipe):
        with server.stalled_client("b", preexec_fn=restrict) as (second, job, _):
            assert (os.sched_getaffinity(whole), os.sched_getaffinity(job)) == (os.sched_getaffinity(0), core)
            assert os.getpriority(os.PRIO_PROCESS, job) == os.getpriority(os.PRIO_PROCESS, second.pid)
            os.kill(job, signal.SIGSEGV)
            assert second.wait(60) == -signal.SIGSEGV
        pipe.write(GOOD)
        pipe.close()
        assert first.wait(60) == 0
    assert [path.name for path in Path().glob("*.ptx")] == ["a.ptx"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_client_that_is_killed_takes_its_job_with_it(server, number):
    os.mkfifo("pipe")
    with started("compile", "k.mlir", "-t", "sm_90", "--reflect", "pipe", env=server.variables) as client:
        wait_for(lambda: list(Path().glob(".gpucc*")))
        (job,) = server.jobs()
        (llvm,) = children(job)
        client.send_signal(number)
        assert (client.wait(60), client.stderr.read()) == (-number, "")
        assert number == signal.SIGKILL or not list(Path().glob(".gpucc*"))
        wait_for(lambda: not is_alive(job) and not is_alive(llvm))


def test_a_job_ignores_the_signals_that_its_client_ignores(server):
    with server.stalled_client(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as (client, job, pipe):
        for pid in client.pid, job:
            os.kill(pid, signal.SIGHUP)
        pipe.write(GOOD)
        pipe.close()
        assert client.wait(60) == 0


def test_a_client_for_which_no_job_could_stand_in_compiles_by_itself(server):
    assert server.takes()
    assert not server.takes("import gpucc; gpucc.__version__ = '9.9'")
    assert not server.takes(env={"LD_BIND_NOW": "1"})
    assert not server.takes(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**40, 2**40)))
    assert not server.takes("import os; os.dup2(2, 600)")
    assert not server.takes("import os; os.geteuid = lambda: 54321")  # the server seems to be another user's
    with open("k.mlir") as source:
        assert finished("opt", "-", "-o", "out", env=server.variables | {"LD_BIND_NOW": "1"}, stdin=source) == (0, "")
    assert "@saxpy" in Path("out").read_text()


def test_the_socket_is_private_and_another_user_is_refused():
    with serving(before="import os; os.geteuid = lambda: 54321") as started_server:
        server = Server(*started_server)
        address = Path(server.variables["GPUCC_SERVER"])
        assert (stat.filemode(address.parent.stat().st_mode), address.is_socket()) == ("drwx------", True)
        assert not server.takes()
        assert is_alive(server.pid)


def test_a_job_outlasts_its_server_and_later_clients_compile_by_themselves():
    with serving(cwd="/") as started_server:
        server = Server(*started_server)
        with server.stalled_client() as (client, _, pipe):
            os.kill(server.pid, signal.SIGKILL)
            pipe.write(GOOD)
            pipe.close()
            assert client.wait(60) == 0
        assert finished("verify", "k.mlir", env=server.variables) == (0, "")
    assert (server.process.returncode, os.path.exists(server.variables["GPUCC_SERVER"])) == (0, False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_and_the_server(number):
    with serving() as (process, variables):
        Server(process, variables)
        process.send_signal(number)
        assert process.wait(60) == -number
        if number == signal.SIGKILL:
            wait_for(lambda: not family(process))
        assert (family(process), os.path.exists(os.path.dirname(variables["GPUCC_SERVER"]))) == ([], False)


def test_the_command_runs_as_it_would_alone_even_under_another_server():
    script = f"""
        test "$GPUCC_SERVER" != "$0" && ! grep -q LC_CTYPE /proc/$$/environ && echo "$GPUCC_SERVER" >&2
        yes | head -1 > /dev/null
        "{sys.executable}" -c "{CLIENT}" verify k.mlir && exit 7"""
    inner = f'exec env -u LC_CTYPE "{sys.executable}" -m gpucc serve sh -c "$0" "$GPUCC_SERVER"'
    os.mkdir(long := "x" * 120)  # too long for a socket's path
    env = {"TMPDIR": os.path.abspath(long), "LANG": "C", "LC_ALL": ""}
    with started("serve", "--", "sh", "-c", inner, script, env=env) as process:
        (address,) = process.communicate()[1].splitlines()
        assert (process.returncode, family(process), os.path.exists(address)) == (7, [], False)


def test_every_process_is_waited_for():
    """Otherwise zombies would pile up in a container whose first process reaps nothing."""
    adopting = "import ctypes; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)"  # PR_SET_CHILD_SUBREAPER
    with serving(before=adopting) as (process, variables):
        server = Server(process, variables)
        assert finished("compile", "k.mlir", "-t", "sm_90", env=variables) == (0, "")
        wait_for(lambda: not server.jobs())
        assert len(children(process.pid)) == 2  # the command and the server


def test_a_command_that_cannot_be_started():
    assert finished("serve", "--", "./none") == (127, "gpucc: error: cannot run ./none: No such file or directory\n")
    assert (finished("serve", str(tools.ROOT / "README.md"))[0], finished("serve")[0]) == (126, 2)
