"""`gpucc opt`."""

from collections.abc import Callable, Sequence

import click

from gpucc import driver, files
from gpucc.batch import Outcome
from gpucc.cli.report import finish
from gpucc.cli.verify import split_option
from gpucc.ir.nodes import Op

_INDEX_BITS = 64  # with no target, `index` folds as it does upstream


def _passes(lists: Sequence[str]) -> list[Callable[[Op, int], Op]]:
    names = [name for text in lists for name in text.split(",")]
    if not names:
        return []
    from gpucc.passes.pipeline import STANDALONE

    for name in names:
        if name not in STANDALONE:
            raise click.UsageError(f"unknown pass '{name}'; the passes are {', '.join(STANDALONE)}")
    return [STANDALONE[name] for name in names]


@click.command("opt")
@click.argument("path", metavar="INPUT")
@click.option("-p", "lists", metavar="PASS,...", multiple=True, help="Run these: outline, lower, inline, simplify.")
@click.option("--generic", is_flag=True, help="Print ops in MLIR's generic form.")
@split_option
@click.option("-o", "output", metavar="FILE", default=files.STANDARD_STREAM, help="By default, standard output.")
def opt_command(path: str, lists: Sequence[str], generic: bool, split: bool, output: str) -> None:
    """Parse and check INPUT, run passes on it, and print it. An INPUT of - is standard input."""
    from gpucc.frontend.printer import print_module

    passes, outcome, texts = _passes(lists), Outcome(path), []
    with outcome.catching():
        source = files.read_source(path)
        for part in driver.parts(source, split):
            with outcome.catching():
                module = driver.load(source, *part)
                for run in passes:
                    module = run(module, _INDEX_BITS)
                texts.append(print_module(module, generic))
        if not outcome.status:
            files.write_all({output: f"\n{driver.SEPARATOR}\n".join(texts).encode(errors="surrogateescape")})
    finish([outcome])
