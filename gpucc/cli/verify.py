"""`gpucc verify`."""

import gc
from collections.abc import Iterator, Sequence

import click

from gpucc import driver, files
from gpucc.cli.report import finish, policy_options
from gpucc.diagnostics import Source
from gpucc.outcome import INTERNAL_ERROR, Outcome, Policy

split_option = click.option(
    "--split-input-file", "split", is_flag=True, help="Take each part between '// -----' alone."
)


@click.command("verify")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@split_option
@click.option(
    "--verify-diagnostics",
    "expecting",
    is_flag=True,
    help="Succeed if the diagnostics are just those that the input's expected-error comments and their kin name.",
)
@policy_options
def verify_command(inputs: Sequence[str], split: bool, expecting: bool, policy: Policy) -> None:
    """Parse and check each INPUT, host code included. An INPUT of - is standard input."""
    finish(outcome for path in inputs for outcome in _verify(path, split, expecting, policy, path is not inputs[0]))


def _verify(path: str, split: bool, expecting: bool, policy: Policy, collect: bool) -> Iterator[Outcome]:
    if collect:
        gc.collect()
    whole = Outcome(path, policy)
    with whole.catching():
        source = files.read_source(path)
        for start, stop in driver.parts(source, split):
            outcome = Outcome(path, policy)
            with outcome.catching(), outcome.warnings() as warn:
                driver.load(source, warn, start, stop)
            yield _compared(source, start, stop, outcome) if expecting and outcome.status != INTERNAL_ERROR else outcome
    yield whole


def _compared(source: Source, start: int, stop: int, found: Outcome) -> Outcome:
    from gpucc.frontend.expectations import check_expectations

    outcome = Outcome(found.path, found.policy)
    with outcome.catching():
        check_expectations(source, start, stop, found.diagnostics)
    return outcome
