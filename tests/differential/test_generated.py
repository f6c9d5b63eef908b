"""A short run of generated programs. scripts/differential.py makes a long one."""

import re

import pytest

from gpucc.passes.subgroups import lowering
from tests.differential.comparison import BATCH, compare, programs_of, targets_of
from tests.differential.generator import generate, module_text
from tests.support import tools
from tests.support.devices import build


@pytest.fixture
def folder(tmp_path):
    """A missing tool must skip the test, and not pass for a disagreement."""
    for launcher in "simt", "vulkan", "opencl":
        build(launcher)
    return tmp_path


@pytest.mark.parametrize("first", [0, 11 * BATCH - 4])
def test_every_way_of_running_a_program_agrees(first, folder):
    assert compare(programs_of(range(first, first + 3)), folder) == []


def test_a_fault_in_the_compiler_shows_in_core_and_on_every_back_end(folder, monkeypatch):
    program = next(p for p in programs_of(range(200)) if re.search(r"^  %.*remui.*\n.*\n  %.*shuffle up", p.text, re.M))
    monkeypatch.setitem(lowering._STEPS, "up", "addi")
    ways = {found.way for found in compare([program], folder) if not found.is_excused}
    assert ways >= {f"{target} -O{level} executed" for target in targets_of(program.seed) for level in (0, 3)}
    assert any(way.endswith("as core") for way in ways)


def test_upstream_accepts_generated_programs():
    tools.run("mlir-opt", stdin=module_text(map(generate, range(100))))
