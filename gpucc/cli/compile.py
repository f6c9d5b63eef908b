"""`gpucc compile`."""

import os
import re
from collections.abc import Sequence

import click

from gpucc import backends, batch
from gpucc.backends.interface import BINARY
from gpucc.cli.promotion import promotion_options
from gpucc.cli.report import finish, policy_options
from gpucc.files import STANDARD_STREAM
from gpucc.options import Options
from gpucc.outcome import Policy


def parse_sizes(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}(, ?[1-9][0-9]{0,8}){0,2}", text):
        raise click.BadParameter(f"expected X,Y,Z, each above zero, but found '{text}'")
    return (*map(int, text.split(",")), 1, 1)[:3]


@click.command("compile")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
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
@click.option("--emit", metavar="KIND,...", default=BINARY, help="bin (the default), asm, llvm, cubin, ir or reflect.")
@click.option("-O", "level", type=click.IntRange(0, 3), default=3, metavar="0|1|2|3", help="How hard to optimise (3).")
@click.option(
    "--abi",
    type=click.Choice(["descriptor", "bare"]),
    default="descriptor",
    help="How NVIDIA and AMD kernels take memrefs (descriptor).",
)
@click.option("--reflect", metavar="FILE", help="Write what a host needs in order to launch each kernel, as JSON.")
@click.option("--kernel", "kernels", metavar="NAME", multiple=True, help="Keep only this kernel. May be repeated.")
@click.option("--block-size", metavar="X,Y,Z", callback=parse_sizes, help="For kernels that leave theirs open.")
@promotion_options
@click.option("-g", "debug", is_flag=True, help="Add line tables, for profilers and debuggers.")
@click.option("--fast-math", is_flag=True, help="Let all float ops be fused, reordered and approximated.")
@click.option("--device-libs", metavar="auto|DIR", help="Link NVIDIA's libdevice or AMD's ocml and ockl.")
@click.option("--link", metavar="FILE", multiple=True, help="LLVM bitcode that defines functions. May be repeated.")
@click.option("--validate", is_flag=True, help="Check the output with spirv-val or ptxas, if that is on PATH.")
@click.option("-j", "jobs", metavar="N", type=click.IntRange(1), default=1, help="Compile this many inputs at once.")
@policy_options
def compile_command(
    inputs: Sequence[str],
    targets: Sequence[str],
    output: str | None,
    out_dir: str | None,
    emit: str,
    level: int,
    abi: str,
    reflect: str | None,
    kernels: tuple[str, ...],
    block_size: tuple[int, ...] | None,
    promotion: Options,
    debug: bool,
    fast_math: bool,
    device_libs: str | None,
    link: tuple[str, ...],
    validate: bool,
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
    options = promotion._replace(
        level=level,
        abi=abi,
        kernels=kernels,
        block_size=block_size,
        validate=validate,
        fast_math=fast_math,
        debug=debug,
        device_libs=device_libs,
        link=link,
    )
    plan = batch.Plan(targets, list(dict.fromkeys([*kinds, *named])), options, policy, named, out_dir or "")
    _check_outputs(plan, inputs)
    finish(batch.compile_files(plan, inputs, jobs))


def _check_outputs(plan: batch.Plan, inputs: Sequence[str]) -> None:
    stems: dict[str, str] = {}
    paths = list(plan.named.values())
    for path in inputs:
        if batch.stem(path) in stems:
            raise click.UsageError(f"{stems[batch.stem(path)]} and {path} have one stem, so their outputs would clash")
        stems[batch.stem(path)] = path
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
