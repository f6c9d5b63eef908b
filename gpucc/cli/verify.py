"""`gpucc verify`."""

from collections.abc import Sequence

import click

from gpucc import driver, files
from gpucc.batch import Outcome
from gpucc.cli.report import finish

split_option = click.option(
    "--split-input-file", "split", is_flag=True, help="Take each part between '// -----' alone."
)


@click.command("verify")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@split_option
def verify_command(inputs: Sequence[str], split: bool) -> None:
    """Parse and check each INPUT, host code included. An INPUT of - is standard input."""
    finish(_verify(path, split) for path in inputs)


def _verify(path: str, split: bool) -> Outcome:
    outcome = Outcome(path)
    with outcome.catching():
        source = files.read_source(path)
        for part in driver.parts(source, split):
            with outcome.catching():
                driver.load(source, *part)
    return outcome
