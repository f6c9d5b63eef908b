"""Defines the options for aliases, offloading, promotion, promises and packing, which several commands share."""

import re
from collections.abc import Sequence
from functools import partial, wraps

from gpucc.cli.commands import BadValue, Decorator, Function, UsageError, option
from gpucc.options import Options
from gpucc.support.names import ALIAS_NAME
from gpucc.support.typing import Any

_ARGUMENT = r"([0-9]{1,9}(\.\w+)?|%[-\w$.]+|[^\W\d][-\w$.]*)"
_COUNT = "[1-9][0-9]{0,9}"


def _parse_pairs(pattern: str, metavar: str, example: str, texts: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    for text in texts:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise BadValue(f"expected {metavar}, as in {example}, but found '{text}'")
    return tuple(tuple(text.split("=", 1)) if "=" in text else ("", text) for text in texts)


def _pairs_option(flag: str, name: str, pattern: str, metavar: str, example: str, help: str) -> Decorator:
    parse = partial(_parse_pairs, pattern, metavar, example)
    return option(flag, name, metavar=metavar, multiple=True, parse=parse, help=help)


def _parse_defines(texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    pairs = []
    for text in texts:
        if not (match := re.fullmatch(rf"({ALIAS_NAME})\s*=(.*)", text, re.DOTALL)):
            raise BadValue(f"expected '!NAME=TYPE' or '#NAME=ATTRIBUTE', in quotes, but found '{text}'")
        pairs.append((match[1], match[2]))
    return tuple(pairs)


defines_option = option(
    "-D",
    "defines",
    metavar="ALIAS=VALUE",
    multiple=True,
    parse=_parse_defines,
    help="Give one of the input's aliases a new value, as in '!element=bf16' or '#rows=64 : index'. May be repeated.",
)


def promotion_options(command: Function) -> Function:
    """Adds the options, which reach the command as `promotion`, an `Options` whose other fields have their defaults."""

    @defines_option
    @option(
        "--offload",
        is_flag=True,
        help="Make kernels of the host's linalg ops and parallel loops, and act on the GPU mappings of loops.",
    )
    @option(
        "--promote",
        metavar="auto|ARG,...",
        help="Stage these arguments (counted from 0) through workgroup memory, or let gpucc choose.",
    )
    @option("--pack-narrow", is_flag=True, help="Pack a memref's elements of 2 or 4 bits into bytes.")
    @option("--restrict", is_flag=True, help="Promise that no two memref arguments overlap.")
    @_pairs_option(
        "--set",
        "fixed",
        pattern=f"{_ARGUMENT}=.+",
        metavar="ARG=VALUE",
        example="n=1024, 0=2.5 or x.size1=4096",
        help="Fix a scalar argument, or a memref's field such as x.size1, at compile time. May be repeated.",
    )
    @_pairs_option(
        "--multiple-of",
        "multiples",
        pattern=f"{_ARGUMENT}={_COUNT}",
        metavar="ARG=N",
        example="n=8 or x.stride0=8",
        help="Promise that an integer argument, or a memref's field, is a multiple of N. May be repeated.",
    )
    @_pairs_option(
        "--align",
        "alignments",
        pattern=f"({_ARGUMENT}=)?{_COUNT}",
        metavar="[ARG=]BYTES",
        example="16 or x=16",
        help="Promise that the data of one memref argument, or of all, is aligned. May be repeated.",
    )
    @option("--index32", is_flag=True, help="Promise that 32 bits hold every index argument and memref position.")
    @option(
        "--remarks",
        is_flag=True,
        help="Say what became a kernel, what was promoted, and which matrices and vector accesses are split.",
    )
    @wraps(command)
    def wrapper(
        offload: bool, promote: str | None, pack_narrow: bool, restrict: bool, remarks: bool, **others: Any
    ) -> None:
        if promote is not None and not re.fullmatch(r"auto|[0-9]{1,9}(, ?[0-9]{1,9})*", promote):
            raise UsageError(f"--promote takes auto, or numbers of arguments as in 0,2, but found '{promote}'")
        numbers = tuple(map(int, re.findall("[0-9]+", promote))) if promote else ()
        given = {name: others.pop(name) for name in ("defines", "fixed", "multiples", "alignments", "index32")}
        command(
            promotion=Options(
                offload=offload,
                restrict=restrict,
                promote=numbers,
                promote_auto=promote == "auto",
                remarks=remarks,
                pack_narrow=pack_narrow,
                **given,
            ),
            **others,
        )

    return wrapper
