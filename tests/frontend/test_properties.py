"""Property tests of the front end, with fixed seeds."""

import random
import re
from contextlib import suppress

import pytest

from gpucc.frontend.lines import Lines
from gpucc.frontend.printer import print_module
from gpucc.support.diagnostics import CompileError
from tests.support import tools
from tests.support.compiler import compile_text, load

FILES = sorted((tools.ROOT / "tests").glob("**/*.mlir"))


class Generator(random.Random):
    """Makes valid types and attributes."""

    def some(self, make, least=0):
        return ", ".join(make() for _ in range(self.randint(least, 3)))

    def scalar(self):
        return self.choice(["i1", "i7", "i64", "si8", "ui16", "index", "f16", "bf16", "f64", "f8E5M2"])

    def extent(self):
        return self.choice(["?", "1", "4", "33"])

    def type(self, depth=2):
        sizes = [self.extent() for _ in range(self.randint(0, 3))]
        shape = "".join(f"{size}x" for size in sizes)
        layout = self.choice(["", f", strided<[{', '.join(self.extent() for _ in sizes)}], offset: {self.extent()}>"])
        space = self.choice(["", ", 3", ", 1 : i8", ", #gpu.address_space<private>"])
        simple = [self.scalar(), f"memref<{shape}{self.scalar()}{layout}{space}>", f"memref<*xf32{space}>"]
        simple.append(f"vector<{shape.replace('?', '[2]')}{self.scalar()}>")
        if not depth or self.random() < 0.6:
            return self.choice(simple)
        first, second = (self.some(lambda: self.type(depth - 1)) for _ in "12")
        return self.choice([f"tuple<{first}>", f"({first}) -> ({second})"])

    def affine(self, depth=3):
        if not depth or self.random() < 0.2:
            return self.choice(["i", "j", "n", "0", "5", "-3"])
        left, right, constant = self.affine(depth - 1), self.affine(depth - 1), self.choice(["2", "n", "(n + 1)"])
        scaled = f"({left}) {self.choice(['*', 'mod', 'floordiv', 'ceildiv'])} {constant}"
        return self.choice([f"{left} + {right}", f"{left} - ({right})", f"-({left})", scaled])

    def attribute(self, depth=2):
        text = "".join(self.choice(["a", " ", "é", r"\"", r"\\", r"\n", r"\00", r"\FF", "%", "}"]) for _ in range(4))
        row = f"[{self.randint(-128, 255)}, {self.randint(-128, 255)}]"
        simple = [
            *(f"{self.randint(-(2**63), 2**63 - 1)}", f"{self.uniform(-1e5, 1e5):e} : f32", f'"{text}"', "true"),
            *(f"0x{self.getrandbits(16):04X} : bf16", self.type(), f"dense<[{row}, {row}]> : vector<2x2xi8>"),
            *(
                f"affine_map<(i, j)[n] -> ({self.some(self.affine)})>",
                f"affine_set<(i, j)[n] : ({self.affine()} <= j)>",
            ),
            *(f"array<i16: {self.some(lambda: str(self.randint(-9, 9)), 1)}>", f'@a::@"b{text}"'),
        ]
        if not depth or self.random() < 0.7:
            return self.choice(simple)
        inner = self.attribute(depth - 1)
        return self.choice([f"[{self.some(lambda: self.attribute(depth - 1))}]", f'{{"k{text}" = {inner}, unit}}'])


def random_module(seed):
    generator = Generator(seed)
    return "module attributes {" + ",\n".join(f"test.a{n} = {generator.attribute()}" for n in range(300)) + "} {}"


@pytest.mark.parametrize("seed", range(4))
def test_print_then_parse_is_the_identity(seed):
    module = load(random_module(seed))
    assert load(print_module(module)).attrs == module.attrs


@pytest.mark.parametrize("seed", range(4))
def test_upstream_reads_the_same_from_the_printed_text(seed):
    text = random_module(seed)
    assert tools.generic_form(print_module(load(text))) == tools.generic_form(text)


def mutants(path, count):
    generator, module = random.Random(path.name), load(path.read_text())
    forms = [re.findall(r"[%@#!^]?[\w.]+|\s+|.", print_module(module, generic)) for generic in (False, True)]
    for _ in range(count):
        tokens = list(generator.choice(forms))
        at = generator.choice([i for i, token in enumerate(tokens) if not token.isspace()])
        similar = [token for token in tokens if token[0] == tokens[at][0]]
        tokens[at] = generator.choice(["", generator.choice(tokens), generator.choice(similar)])
        yield "".join(tokens)


def outcome(text):
    """Loads the text. Any failure other than a diagnostic with a line fails the test."""
    warnings = []
    try:
        return print_module(load(text, warnings)), warnings
    except CompileError as problem:
        assert problem.diagnostics[0].place.line
        return problem.diagnostics, warnings


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_no_mutant_crashes_and_remembered_lines_change_nothing(path, monkeypatch):
    texts = list(mutants(path, 30))
    quick = list(map(outcome, texts))
    monkeypatch.setattr(Lines, "learn", lambda *args: None)
    assert list(map(outcome, texts)) == quick
    for text, (result, _) in zip(texts, quick, strict=True):
        if isinstance(result, str):
            with suppress(CompileError):
                compile_text(text, "vulkan1.2", "bin")


def test_a_remembered_line_can_still_go_on_to_the_next():
    text = """func.func @f() {
                %a = gpu.thread_id x
                %b = gpu.thread_id x
                %c = gpu.thread_id x
                  upper_bound 4
                %d = gpu.thread_id x // and after a comment
                  {foo.note}
                return
              }"""
    ops = load(text).body.ops[0].body.ops
    assert [(len(op.props), len(op.attrs)) for op in ops[:4]] == [(1, 0), (1, 0), (2, 0), (1, 1)]


def test_a_remembered_line_is_right_wherever_a_long_comment_after_it_ends():
    for length in range(940, 1010):
        lines = "".join(f"%v{i} = gpu.thread_id x //{'.' * length}\ngpu.barrier\n" for i in range(3))
        (function,) = load(f"func.func @f() {{\n{lines}return\n}}").body.ops
        assert [op.name for op in function.body.ops] == ["gpu.thread_id", "gpu.barrier"] * 3 + ["func.return"]
