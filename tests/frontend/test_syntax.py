"""What gpucc reads and prints, held against mlir-opt."""

import random
import re
from pathlib import Path

import pytest

from gpucc.diagnostics import CompileError
from gpucc.frontend.printer import print_module
from tests.support import tools
from tests.support.compiler import compile_text, load

SYNTAX = sorted((Path(__file__).parent / "syntax").glob("*.mlir"))
KERNELS = sorted((tools.ROOT / "tests/kernels").glob("*.mlir"))
each_file = pytest.mark.parametrize("path", SYNTAX + KERNELS, ids=lambda path: path.stem)


@each_file
def test_printing_is_stable_in_both_forms(path):
    module = load(path.read_text())
    custom, generic = print_module(module), print_module(module, generic=True)
    assert print_module(load(custom)) == custom
    assert print_module(load(generic), generic=True) == generic


@each_file
def test_upstream_reads_our_text_as_the_same_ir_and_we_read_its(path):
    text = path.read_text()
    wanted = tools.generic_form(text)
    assert tools.generic_form(print_module(load(text))) == wanted
    assert tools.generic_form(print_module(load(text), generic=True)) == wanted
    assert (
        tools.generic_form(print_module(load(tools.run("mlir-opt", "--mlir-print-op-generic", stdin=text)))) == wanted
    )
    assert tools.generic_form(print_module(load(tools.run("mlir-opt", "--mlir-print-debuginfo", stdin=text)))) == wanted


def test_printed_ir_keeps_names_and_unknown_attributes():
    text = """module attributes {other.thing = #other.attr<"a>b", [1 -> 2]>} {
  func.func @f(%input: !other.type<x>, %x: f32) -> f32 {
    %twice = arith.addf %x, %x {foo.bar = #spirv.vce<v1.0, [Shader], []>} : f32
    func.return %twice : f32
  }
}
"""
    assert print_module(load(text)) == text


@pytest.mark.parametrize("path", SYNTAX + KERNELS[:8], ids=lambda path: path.stem)
def test_a_damaged_file_gets_a_diagnostic_or_compiles(path):
    generator, refused = random.Random(path.name), 0
    forms = [re.findall(r"[%@#!^]?[\w.]+|\s+|.", print_module(load(path.read_text()), generic)) for generic in (0, 1)]
    for _ in range(150):
        tokens = list(generator.choice(forms))
        at = generator.choice([i for i, token in enumerate(tokens) if not token.isspace()])
        similar = [token for token in tokens if token[0] == tokens[at][0]]
        tokens[at] = generator.choice(["", generator.choice(tokens), generator.choice(similar)])
        try:
            print_module(load("".join(tokens), []))
            compile_text("".join(tokens), "vulkan1.2", "bin")
        except CompileError as problem:
            assert re.fullmatch(r"input.mlir:\d+:\d+", str(problem.diagnostics[0].place))
            refused += 1
    assert refused
