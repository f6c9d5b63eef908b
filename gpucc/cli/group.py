"""The commands, under one name."""

import click

from gpucc import __version__
from gpucc.cli.compile import compile_command
from gpucc.cli.opt import opt_command
from gpucc.cli.run import run_command
from gpucc.cli.targets import targets_command
from gpucc.cli.verify import verify_command


@click.group(
    commands=[compile_command, verify_command, opt_command, run_command, targets_command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="gpucc %(version)s")
def group() -> None:
    """Compile kernels in MLIR's gpu dialect to PTX, HSACO or SPIR-V."""
