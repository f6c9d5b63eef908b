"""Compiles a large module in parts, on all cores, and has the back end link them.

If any part has a diagnostic, the module is compiled whole instead, which gives each diagnostic once and in order.
"""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing

from gpucc import backends
from gpucc.backends.interface import HEADER_PART, PART, BackEnd, LinkRequest, Request
from gpucc.driver.partition import partition
from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.passes.context import Context
from gpucc.passes.pipeline import from_gather
from gpucc.support.diagnostics import CompileError, Diagnostic, Report
from gpucc.support.timing import timed
from gpucc.support.typing import TYPE_CHECKING, NoReturn
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.outputs.reflection import Description

# What the linker takes, and the reflection of the part's kernels. It is None if the part cannot be compiled apart.
_Part = tuple[object, Sequence["Description"]] | None


class _NeedsWhole(Exception):
    pass


def compile_in_parts(
    module: Op, back_end: BackEnd, target: Target, kinds: Collection[str], options: Options, warn: Report
) -> dict[str, bytes]:
    """Takes the result of `until_gather`, and returns the outputs that can be made from parts, which may be none."""
    if (
        options.kernels
        or "header" in kinds
        or HEADER_PART in kinds
        or not (rules := back_end.part_rules(target, options))
    ):
        return {}
    kinds = [kind for kind in kinds if kind in rules.kinds or kind == "reflect"]
    if not kinds or len(parts := partition(module, rules)) < 2:
        return {}
    if "reflect" in kinds:
        from gpucc.outputs.reflection import describe_kernels, document

    def compile_part(number: int) -> _Part:
        try:
            core = from_gather(module, Context(target, options._replace(part=parts[number]), _give_up))
            with timed("emit"):
                emitted = back_end.emit(Request(core, [PART], options, _give_up))
        except (CompileError, _NeedsWhole):
            return None
        if emitted.part is None:
            return None
        return emitted.part, describe_kernels(core, emitted) if "reflect" in kinds else ()

    if options.cores > 1:  # each worker starts its own child process
        backends.release(target.name)
    kernels: list[Description] = []
    try:
        with timed("parts"), closing(_each(compile_part, len(parts), options.cores)) as compiled:
            linked = back_end.link(
                LinkRequest(_for_linker(compiled, kernels), target, module.loc, kinds, options, warn)
            )
    except _NeedsWhole:
        return {}
    if not linked:
        return {}
    return {kind: document(target, linked, kernels) if kind == "reflect" else linked.outputs[kind] for kind in kinds}


def _give_up(diagnostics: Sequence[Diagnostic]) -> NoReturn:
    raise _NeedsWhole


def _each(work: Callable[[int], _Part], count: int, cores: int) -> Generator[_Part]:
    """Yields each result in order. If a worker dies, this process compiles its part and can report the cause."""
    if cores == 1:
        return (work(number) for number in range(count))
    from gpucc.driver.workers import in_order

    return in_order(count, cores, lambda: None, work, lambda number, *_: work(number), frees_memory=False)


def _for_linker(parts: Iterator[_Part], reflected: list["Description"]) -> Iterator[object]:
    for part in parts:
        if not part:
            raise _NeedsWhole
        reflected += part[1]
        yield part[0]
