"""Which inputs a command takes, and how many at once."""

from collections.abc import Callable

import click


def batch_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes on `inputs` and `jobs`."""
    inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
    jobs = click.option(
        "-j", "jobs", metavar="N", type=click.IntRange(1), default=1, help="Compile this many inputs at once."
    )
    return inputs(jobs(command))
