"""What a pass declares about itself, and the manager that runs passes in order.

The manager makes two guarantees. A pass runs only after the passes whose results it relies on. A pass that consumes its
input never sees the module that the manager was given, so one parsed module can be compiled for many targets.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import pairwise

from gpucc.ir.nodes import Op
from gpucc.passes.context import Context
from gpucc.passes.progress import FLATTEN, passes_done, with_pass_recorded
from gpucc.passes.stages import Stage
from gpucc.passes.triggers import Trigger, always
from gpucc.support.diagnostics import InternalError
from gpucc.support.timing import timed
from gpucc.support.typing import NamedTuple
from gpucc.target import Target

GATHER = "gather"  # the pass that copies the kernels out of the parsed module
_BEFORE_FLATTEN = Stage.LOWER, Stage.SCALARIZE

AfterPass = Callable[[str, Op], None]  # is given the name of a pass and the module that the pass returned


class Pass(NamedTuple):
    name: str
    stage: Stage
    function: str  # `module.function` within `gpucc.passes`; it takes a module and a `Context`, and returns a module
    summary: str
    trigger: Trigger = always  # whether the module has work for the pass
    for_target: Callable[[Target], bool] = lambda target: True  # whether the target needs the pass
    follows: str = ""  # a pass of the same stage whose result this pass relies on
    consumes: bool = False  # the pass may change or reuse the ops of its input, which is unusable afterwards
    stands_alone: bool = False  # the pass takes any verified module, so `opt -p` runs no other pass first
    runs_once: bool = False  # the pass cannot take its own output, so the module records that it has run

    def apply(self, module: Op, context: Context) -> Op:
        """Imports the pass and calls it."""
        file, _, name = self.function.rpartition(".")
        result: Op = getattr(import_module(f"{__package__}.{file}"), name)(module, context)
        return with_pass_recorded(result, self.name, context.target) if self.runs_once else result


def in_order(*passes: Pass) -> tuple[Pass, ...]:
    """Returns the passes, after checking that their order agrees with what they declare."""
    for earlier, later in pairwise(passes):
        if later.stage < earlier.stage:
            raise InternalError(
                f"the pass '{earlier.name}', of the stage {earlier.stage}, "
                f"is listed before '{later.name}', of the stage {later.stage}"
            )
    listed = set()
    for step in passes:
        if step.follows and step.follows not in listed:
            raise InternalError(f"the pass '{step.name}' is listed before '{step.follows}', whose result it needs")
        listed.add(step.name)
    return passes


class PassManager:
    """Takes one module through a list of passes. The current result is `module`."""

    def __init__(self, passes: Sequence[Pass], module: Op, context: Context, after: AfterPass | None = None) -> None:
        self.module = module
        self._passes, self._context, self._after = passes, context, after
        self._next = 0  # the position of the first pass that has not yet run in its turn
        self._owns_module = False  # whether the module shares no op with the caller's
        self._resumed: set[Stage] = set()  # the stages of which the input had already been through some passes

    def run_until(self, stop: int) -> Op:
        """Runs the passes before that position that have not yet run, and returns the result."""
        while self._next < stop:
            step = self._passes[self._next]
            if step.for_target(self._context.target):
                self._run(step)
            self._advance()
        return self.module

    def run_named(self, name: str) -> None:
        """Runs a pass that the user has named. Unless it stands alone, the passes before it run first."""
        position = [step.name for step in self._passes].index(name)
        step, before = self._passes[position], self.module
        if not step.stands_alone:
            self.run_until(position + 1)
            return
        self._run(step)
        if position == self._next:
            self._advance()
        elif position < self._next and self.module is not before:
            self._next = position + 1  # the passes after it have not seen the ops that it has just made

    def _run(self, step: Pass) -> None:
        with timed("choose passes"):
            if _is_past(step, self.module):
                self._resumed.add(step.stage)
                has_work = False
            else:
                has_work = step.trigger(self.module, self._context)
        if has_work:
            with timed(step.name):
                self._apply(step)
        if self._after:
            self._after(step.name, self.module)

    def _apply(self, step: Pass) -> None:
        if step.consumes and not self._owns_module:
            from gpucc.rewrite.clone import clone

            self.module = clone(self.module)
        before = self.module
        self.module = step.apply(before, self._context)
        if step.name == GATHER:
            self._owns_module = True
        if step.consumes or self.module is not before:
            self._context.invalidate()

    def _advance(self) -> None:
        """Moves on to the next pass. If that ends a stage and checks are on, checks what the stages so far promise."""
        stage, options = self._passes[self._next].stage, self._context.options
        self._next += 1
        if not (options.check_stages or options.validate):
            return
        if self._next == len(self._passes) or self._passes[self._next].stage is not stage:
            from gpucc.passes.checks.stages import check_stage

            with timed("check stages"):
                check_stage(stage, self.module, self._context, skipped=self._resumed)


def _is_past(step: Pass, module: Op) -> bool:
    """Returns whether the module is IR that gpucc printed at a later point of the pipeline."""
    if step.runs_once:
        return step.name in passes_done(module)
    return step.stage in _BEFORE_FLATTEN and FLATTEN in passes_done(module)
