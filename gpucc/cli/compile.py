"""`gpucc compile`."""

import os
from collections.abc import Sequence

import click

from gpucc import backends, batch, job
from gpucc.backends.interface import BINARY
from gpucc.cli.batches import batch_options
from gpucc.cli.code import code_options
from gpucc.cli.report import finish, policy_options
from gpucc.files import STANDARD_STREAM
from gpucc.options import Options
from gpucc.outcome import Policy


@click.command("compile")
@click.option(
    "-t",
    "--target",
    "targets",
    metavar="TARGET",
    multiple=True,
    help="Such as sm_90, gfx942, vulkan1.2 or opencl3.0. May be repeated. By default, the input's own targets.",
)
@click.option("-o", "output", metavar="FILE", help="The output, for one input and one target; - is standard output.")
@click.option("--out-dir", metavar="DIR", help="Where to write STEM.TARGET.EXT. By default, the current folder.")
@click.option(
    "--emit", metavar="KIND,...", default=BINARY, help="bin (the default), asm, llvm, cubin, ir, reflect or header."
)
@click.option("--reflect", metavar="FILE", help="Write what a host needs in order to launch each kernel, as JSON.")
@code_options
@batch_options
@policy_options
def compile_command(
    inputs: Sequence[str],
    targets: Sequence[str],
    output: str | None,
    out_dir: str | None,
    emit: str,
    reflect: str | None,
    options: Options,
    jobs: int,
    policy: Policy,
) -> None:
    """Compile the kernels of each INPUT for each TARGET. An INPUT of - is standard input.

    \b
    gpucc compile saxpy.mlir -t sm_90 -o saxpy.ptx
    gpucc compile *.mlir -t gfx942 -t vulkan1.2 --emit bin,reflect --out-dir build
    """
    targets, kinds = list(dict.fromkeys(targets)), list(dict.fromkeys(emit.split(",")))
    if "" in (output, reflect):
        raise click.UsageError("-o and --reflect need a file name")
    if output and reflect and os.path.realpath(output) == os.path.realpath(reflect) != os.devnull:
        raise click.UsageError("-o and --reflect name the same file")
    if output and out_dir:
        raise click.UsageError("-o and --out-dir cannot be used together")
    if (output or reflect) and (len(inputs) > 1 or len(targets) > 1):
        raise click.UsageError("-o and --reflect take one input and one target; use --out-dir and --emit bin,reflect")
    named = {"reflect": reflect} if reflect else {}
    unnamed = [kind for kind in kinds if kind not in named]
    if output and len(unnamed) != 1:
        raise click.UsageError("-o takes one kind of output; use --out-dir for several")
    named |= {unnamed[0]: output} if output else {}
    plan = job.Plan(targets, list(dict.fromkeys([*kinds, *named])), options, policy, named, out_dir or "")
    _check_outputs(plan, inputs)
    finish(batch.compile_files(plan, inputs, jobs))


def _check_outputs(plan: job.Plan, inputs: Sequence[str]) -> None:
    stems: dict[str, str] = {}
    paths = list(plan.named.values())
    for path in inputs:
        if job.stem(path) in stems:
            raise click.UsageError(f"{stems[job.stem(path)]} and {path} have one stem, so their outputs would clash")
        stems[job.stem(path)] = path
        try:
            paths += (p for name in plan.targets for p in plan.outputs(path, name, backends.find(name)[0]).values())
        except LookupError as problem:
            raise click.UsageError(str(problem)) from None
    sources = {
        os.path.realpath(path)
        for path in (*inputs, *plan.options.link)
        if path != STANDARD_STREAM and os.path.isfile(path)
    }
    for path in paths:
        if path != STANDARD_STREAM and os.path.realpath(path) in sources:
            raise click.UsageError(f"the output {path} would overwrite an input")
