"""Defines the options that decide what code `gpucc compile` generates."""

import re
from collections.abc import Sequence
from functools import wraps

from gpucc.cli.commands import BadValue, Decorator, Function, UsageError, option
from gpucc.cli.promotion import promotion_options
from gpucc.options import Options
from gpucc.support.typing import Any


def parse_sizes(text: str | None, allows_zero: bool = False) -> tuple[int, ...] | None:
    if text is None:
        return None
    size, rule = ("(0|[1-9][0-9]{0,8})", "") if allows_zero else ("[1-9][0-9]{0,8}", ", each above zero")
    if not re.fullmatch(f"{size}(, ?{size}){{0,2}}", text):
        raise BadValue(f"expected X,Y,Z{rule}, but found '{text}'")
    return (*map(int, text.split(",")), 1, 1)[:3]


def parse_features(texts: Sequence[str]) -> tuple[str, ...]:
    words = (word.strip() for text in texts for word in text.split(","))
    return tuple(word if word[0] in "+-" else "+" + word for word in words if word)


def _parse_prefixes(texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Splits each text at its last `=`, because the user chooses the new prefix but often not the old one."""
    for text in texts:
        if "=" not in text:
            raise BadValue(f"expected OLD=NEW, but found '{text}'")
    return tuple(text.rpartition("=")[::2] for text in texts)


def level_option(help: str) -> Decorator:
    return option("-O", "level", least=0, most=3, default=3, metavar="0|1|2|3", help=help)


def code_options(command: Function) -> Function:
    """Adds the options, which reach the command as `options`. Each is named after its field in `Options`."""

    @level_option("The optimisation level. The default is 3.")
    @option(
        "--abi",
        choices=["descriptor", "bare"],
        default="descriptor",
        help="How NVIDIA and AMD kernels take memrefs. The default is descriptor.",
    )
    @option("--kernel", "kernels", metavar="NAME", multiple=True, help="Compile only this kernel. May be repeated.")
    @option(
        "--block-size",
        metavar="X,Y,Z",
        parse=parse_sizes,
        help="The block size for kernels that do not fix their own.",
    )
    @option(
        "--features",
        metavar="+NAME,-NAME",
        multiple=True,
        parse=parse_features,
        help="Enable or disable target features. `gpucc targets --json` lists them.",
    )
    @option(
        "--subgroup-size",
        metavar="N",
        least=1,
        help="The number of lanes in a subgroup, on a target that has a choice.",
    )
    @promotion_options
    @option("-g", "debug", is_flag=True, help="Add line tables, for profilers and debuggers.")
    @option(
        "--file-prefix-map",
        metavar="OLD=NEW",
        multiple=True,
        parse=_parse_prefixes,
        help="Record a path that starts with OLD as starting with NEW. May be repeated.",
    )
    @option("--fast-math", is_flag=True, help="Let all float ops be fused, reordered and approximated.")
    @option(
        "--require-matrix-unit",
        "requires_matrix_unit",
        is_flag=True,
        help="Make it an error if a matrix product does not use the chip's matrix instructions.",
    )
    @option("--device-libs", metavar="auto|DIR", help="Link NVIDIA's libdevice or AMD's ocml and ockl.")
    @option("--link", metavar="FILE", multiple=True, help="Link this file of LLVM bitcode. May be repeated.")
    @option(
        "--header-prefix",
        metavar="NAME",
        help="The prefix of the names in a header. The default is STEM_TARGET, or STEM_API in an api-header.",
    )
    @option(
        "--validate",
        is_flag=True,
        help="Check the IR after each stage, and the output with spirv-val or ptxas, if that is on PATH.",
    )
    @wraps(command)
    def wrapper(promotion: Options, **others: Any) -> None:
        given = {name: others.pop(name) for name in Options._fields if name in others}
        if given["features"]:
            from gpucc.backends.features import check_features

            try:
                check_features(given["features"], others["targets"])
            except LookupError as problem:
                raise UsageError(str(problem)) from None
        command(options=promotion._replace(**given), **others)

    return wrapper
