"""The way from verified IR to core."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import NamedTuple

from gpucc.core import Core
from gpucc.ir.nodes import Op, walk
from gpucc.ir.types import Type, is_narrow
from gpucc.options import Options
from gpucc.passes.buffers import place_buffers
from gpucc.passes.check import check_core
from gpucc.passes.expand import expand
from gpucc.passes.flatten import flatten
from gpucc.passes.gather import gather
from gpucc.passes.inline import inline
from gpucc.passes.lower import lower
from gpucc.passes.outline import outline
from gpucc.passes.roots import resolve_roots
from gpucc.passes.simplify import simplify
from gpucc.passes.symbols import prune
from gpucc.passes.words import pack_words
from gpucc.target import Target

Run = Callable[[Op, Target, Options], Op]


class Pass(NamedTuple):
    name: str
    summary: str
    run: Run
    is_needed: Callable[[Target], bool] = lambda target: True
    stands_alone: bool = False  # takes any verified module, and not only what the passes before it leave


def _on_demand(path: str, wanted: Callable[[Op], bool]) -> Run:
    """A pass, named as `module.function`, that is imported and run only if some op has need of it."""

    def run(module: Op, target: Target, options: Options) -> Op:
        if not any(map(wanted, walk(module))):
            return module
        file, _, name = path.rpartition(".")
        loaded: Run = getattr(import_module(f"{__package__}.{file}"), name)
        return loaded(module, target, options)

    return run


def _has_type(test: Callable[[Type], bool]) -> Callable[[Op], bool]:
    def wanted(op: Op) -> bool:
        args = [arg for region in op.regions for block in region for arg in block.args] if op.regions else ()
        return any(test(value.type) for value in (*op.results, *args))

    return wanted


PIPELINE = (
    Pass("outline", "turns each gpu.launch into a kernel and a gpu.launch_func", outline, stands_alone=True),
    Pass("gather", "keeps just the kernels and what they use, and settles their names and block sizes", gather),
    Pass("lower", "turns affine, index, switches and parallel loops into simpler ops", lower, stands_alone=True),
    Pass("buffers", "turns attributions and workgroup allocations into globals and allocas", place_buffers),
    Pass("inline", "inlines the functions that kernels call", inline, lambda t: not t.pointers, stands_alone=True),
    Pass(
        "inline-shared",
        "where dynamic shared memory is a parameter, inlines the functions that use it",
        lambda module, target, options: inline(module, target, options, only_for="gpu.dynamic_shared_memory"),
        lambda target: target.pointers and target.dynamic_shared_param,
    ),
    Pass("flatten", "makes memrefs flat, and gives kernels the parameters of their ABI", flatten),
    Pass(
        "roots",
        "where there are no pointers, makes each access name its buffer",
        resolve_roots,
        lambda t: not t.pointers,
    ),
    Pass(
        "words",
        "where a variable has one type, holds bytes of mixed types in words",
        pack_words,
        lambda t: not t.mixed_views,
    ),
    Pass(
        "structurize",
        "where control flow must be structured, turns branches into scf.if and scf.while",
        _on_demand("structurize.structurize", lambda op: bool(op.successors)),
        lambda t: not t.branches,
    ),
    Pass(
        "narrow",
        "holds integers of odd widths and floats of 8 bits or fewer in ordinary integers",
        _on_demand("narrow.hold_narrow_types", _has_type(is_narrow)),
    ),
    Pass("expand", "rewrites the ops that the target lacks", expand),
    Pass("simplify", "folds integers, computes equal things once and removes dead code", simplify, stands_alone=True),
    Pass("prune", "drops the device functions and globals that no kernel uses", prune),
)


def schedule(names: Sequence[str], target: Target) -> Iterator[Pass]:
    """The named passes. One that does not stand alone runs once at most, and after all that come before it."""
    done = 0  # how much of the pipeline has run, in its order
    for name in names:
        position = [step.name for step in PIPELINE].index(name)
        if PIPELINE[position].stands_alone:
            yield PIPELINE[position]
            done += position == done
        else:
            yield from (step for step in PIPELINE[done : position + 1] if step.is_needed(target))
            done = max(done, position + 1)


def to_core(module: Op, target: Target, options: Options) -> Core:
    for step in PIPELINE:
        if step.is_needed(target):
            module = step.run(module, target, options)
    return check_core(module, target)
