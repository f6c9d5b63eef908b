"""Tests what a cold start loads, and the short cuts by which it loads it."""

import os
import py_compile
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from gpucc.cli import importing
from gpucc.support import typing as quick_typing
from tests.support import tools
from tests.support.processes import finished

LISTED = [line.split() for line in Path(__file__).with_name("plain_imports.txt").read_text().splitlines()]
OWN = {f"{words[0]}.{name}".removesuffix(".__init__") for words in LISTED if words[0] != "#" for name in words[1:]}
STANDARD = """abc atexit bisect collections.abc contextlib contextvars encodings.utf_8_sig enum functools gc
importlib.machinery importlib.util itertools math operator os re signal struct time __future__"""

# The standard modules are loaded first, since what they import in turn differs between versions of Python.
SCRIPT = f"""
import {", ".join(STANDARD.split())}, sys
before = set(sys.modules)
atexit.register(lambda: print(*set(sys.modules) - before, flush=True))
import gpucc.cli
gpucc.cli.main()
"""


@pytest.mark.parametrize(
    ("target", "back_ends"), [("sm_90", "llvm nvvm"), ("gfx90a", "llvm rocdl"), ("vulkan1.2", "spirv")]
)
def test_a_plain_compilation_imports_only_what_is_listed(target, back_ends):
    words = "compile", "tests/kernels/matmul_tiled.mlir", "-t", target, "-O3", "-o", os.devnull
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT, *words], cwd=tools.ROOT, text=True).split()
    assert "gpucc.passes.pipeline" in modules
    assert sorted(set(modules) - OWN) == [], "import these only when they are needed, or list them in plain_imports.txt"
    loaded = [name for name in ("llvm", "nvvm", "rocdl", "spirv") if f"gpucc.backends.{name}" in modules]
    assert loaded == back_ends.split()


@pytest.mark.parametrize("file", ["one.py", "one/__init__.py"])
def test_bytecode_is_used_only_while_it_is_current(file, tmp_path, monkeypatch):
    def find():
        return importing._Finder().find_spec("gpucc.one", [str(tmp_path)])

    monkeypatch.setattr(sys, "pycache_prefix", None)
    assert find() is None
    (source := tmp_path / file).parent.mkdir(exist_ok=True)
    source.write_text("x = 1")
    os.utime(source, (1000, 1000))
    assert find() is None
    py_compile.compile(source, dfile="elsewhere.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    code, names = find().loader.get_code("gpucc.one"), {}
    exec(code, names)
    assert (names["x"], code.co_filename, find().origin) == (1, str(source), str(source))
    assert find().submodule_search_locations == ([str(source.parent)] if "/" in file else None)
    for text, time in ("x = 2", 2000), ("x = 22", 1000):
        source.write_text(text)
        os.utime(source, (time, time))
        assert find() is None


@pytest.mark.parametrize("before", [(), ("serve", "--", sys.executable, "-m", "gpucc")], ids=["alone", "served"])
def test_pythons_own_settings_do_not_disturb_a_compilation(before, tmp_path):
    env = {"PYTHONPYCACHEPREFIX": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "", "PYTHONWARNINGS": "error"}
    words = "compile", tools.ROOT / "examples/saxpy.mlir", "-t", "sm_90", "-o", tmp_path / "k.ptx"
    assert finished(*before, *words, cwd="/", env=env) == (0, "")
    assert ".entry saxpy" in (tmp_path / "k.ptx").read_text()


def test_the_quick_named_tuple_is_like_the_standard_one():
    def define(base):
        class Range(base):
            """Some numbers."""

            stop: int
            step: "int" = 2

            @property
            def count(self):
                return self.stop // self.step

            def __str__(self):
                return f"to {self.stop}"

        return Range

    def observe(kind):
        value = kind(stop=8)
        of_kind = kind.__mro__[1:], kind.__qualname__, kind.__module__, kind.__doc__, kind.__match_args__
        return of_kind, kind._field_defaults, repr(value), str(value), value._replace(step=4).count, value == (8, 2)

    assert observe(define(quick_typing.NamedTuple)) == observe(define(typing.NamedTuple))
