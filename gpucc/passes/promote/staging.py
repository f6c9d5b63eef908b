"""Rewrites a kernel to use its windows.

A window is filled at the top, or at the start of each tile of its loop. Nothing is copied back: a store goes both to
the window and to the argument.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce

from gpucc.core import SPECULATIVE
from gpucc.dialects.gpu.kernels import WORKGROUP_COUNT
from gpucc.ir.attributes import UNIT, Attribute
from gpucc.ir.nodes import Op, Value
from gpucc.ir.types import I1, INDEX, MemorySpace, MemRefType
from gpucc.passes.builder import Values
from gpucc.passes.geometry import Sized
from gpucc.passes.predication import Predicated
from gpucc.passes.promote.copying import copy_together
from gpucc.passes.promote.normal import size_of
from gpucc.passes.promote.uses import Access
from gpucc.passes.promote.windows import Window
from gpucc.spaces import SPELLINGS, Space
from gpucc.target import Target

_WORKGROUP = MemorySpace(SPELLINGS[Space.WORKGROUP][0])


class _Stage:
    def __init__(self, window: Window) -> None:
        argument = window.uses.argument
        self.window = window
        type = MemRefType(window.shape, argument.memref.element, None, _WORKGROUP)
        self.buffer = Value(type, f"{argument.name}_staged" if argument.name[:1].isalpha() else "staged")
        self.origin: Values = ()  # where in the argument it starts, as last filled


class Stager(Predicated, Sized):
    def __init__(
        self, kernel: Op, target: Target, windows: Sequence[Window], is_uniform: Callable[[Value], bool]
    ) -> None:
        super().__init__(kernel, target)
        self._is_uniform = is_uniform
        self._stages = list(map(_Stage, windows))
        self._served = {access.op: (stage, access) for stage in self._stages for access in stage.window.spans}
        self._filled_in: dict[Op | None, list[_Stage]] = defaultdict(list)
        for stage in self._stages:
            self._filled_in[stage.window.loop].append(stage)
        self.meet_in(self._filled_in.__contains__)

    def run(self) -> Op:
        kernel, buffers = self.function, [stage.buffer for stage in self._stages]
        place = len(kernel.props["function_type"].inputs) + kernel.props.get(WORKGROUP_COUNT, 0)
        props = {WORKGROUP_COUNT: kernel.props.get(WORKGROUP_COUNT, 0) + len(buffers)}
        if attrs := kernel.props.get("workgroup_attrib_attrs"):
            props["workgroup_attrib_attrs"] = [*attrs, *[{}] * len(buffers)]
        args = self.declare(kernel.body.args)
        self.bind(kernel.body.args, args)
        bases = {value for stage in self._filled_in[None] for side in stage.window.sides for value in side.base}
        top = max((at for at, op in enumerate(kernel.body.ops, 1) if not bases.isdisjoint(op.results)), default=0)

        def body(*_: Value) -> Values:
            self.visit_all(kernel.body.ops[:top])
            self._fill(self._filled_in[None])
            self.visit_all(kernel.body.ops[top:-1])
            return ()

        block = self.block([*args[:place], *buffers, *args[place:]], body, "gpu.return")
        block.ops[:0] = self.prologue
        return kernel.with_parts(props, [[block]])

    def visit(self, op: Op) -> None:
        if op in self._served:
            self.bind(op.results, self._access(*self._served[op]))
        elif op in self._filled_in:
            self.bind(op.results, self._tiled(op))
        elif op in self._meeting and op.name == "scf.if" and not self._is_uniform(op.operands[0]):
            self.bind(op.results, self._both_ways(op, self._active or self.const(1, I1)))
        else:
            self.copy(op)

    def _index(self, old: Value) -> Value:
        return self.resize(self.get(old), INDEX, is_signed=True)

    def _all_below(self, pairs: Sequence[tuple[Value, Value | int]]) -> Value:
        tests = [self.compare("ult", *pair) for pair in pairs]
        return reduce(partial(self.arith, "andi"), tests) if tests else self.const(1, I1)

    def _fill(self, stages: Sequence[_Stage]) -> None:
        location = self.loc
        for stage in stages:
            self.loc = next((access.op.loc for access in stage.window.spans), self.function.loc)
            stage.origin = [
                reduce(
                    partial(self.arith, "addi"),
                    [self.arith("muli", self._index(value), factor) for value, factor in side.base.items()],
                    self.const(side.start),
                )
                for side in stage.window.sides
            ]
            copy_together(self, [side.length for side in stage.window.sides], partial(self._move, stage))
        if stages:
            self.create("gpu.barrier")
        self.loc = location

    def _move(self, stage: _Stage, position: Values) -> Values:
        """What lies beyond the argument's edges is left out."""
        window, source = stage.window, self.get(stage.window.uses.argument)
        at = [self.arith("addi", *pair) for pair in zip(stage.origin, position, strict=True)]
        edges = [(at[dim], size_of(self, source, dim)) for dim in range(len(at)) if not window.is_whole(dim)]

        def move() -> Values:
            attrs: dict[str, Attribute] = {SPECULATIVE: UNIT} if window.uses.may_write else {}
            (element,) = self.create("memref.load", [source, *at], [source.memref.element], attrs=attrs)
            return self.create("memref.store", [element, stage.buffer, *position])

        return self.if_else(self._all_below(edges), move, tuple)

    def _access(self, stage: _Stage, access: Access) -> Values:
        op, window = access.op, stage.window
        at = [self.arith("subi", *pair) for pair in zip(self.get_all(access.indices), stage.origin, strict=True)]
        is_inside = self._all_below(
            [
                (at[dim], window.sides[dim].length)
                for dim, span in enumerate(window.spans[access])
                if not window.is_whole(dim) and not (span and span.is_sure)
            ]
        )
        operands = self.get_all(op.operands)
        if op.results:
            return self.if_else(is_inside, lambda: [self.load(stage.buffer, *at)], lambda: [self.load(*operands)])
        self.copy(op)
        return self.if_else(is_inside, lambda: self.create(op.name, [operands[0], stage.buffer, *at]), tuple)

    def _tiled(self, loop: Op) -> Values:
        stages, counter = self._filled_in[loop], loop.body.args[0]
        start, stop, step = map(self._index, loop.operands[:3])
        length = self.select(self.compare("slt", start, stop), self.arith("subi", stop, start), 0)
        trips, done = self.arith("ceildivui", length, step), Value(INDEX)
        zero, one, steps = self.const(0), self.const(1), self.const(stages[0].window.steps)

        def tile(*carried: Value) -> Values:
            first = self.arith("addi", start, self.arith("muli", done, step))
            self.bind([counter], [self.resize(first, counter.type, is_signed=True)])
            self._fill(stages)
            left = self.arith("subi", trips, done)

            def iterate(count: Value) -> Values:
                def body(*now: Value) -> Values:
                    at = self.arith("addi", first, self.arith("muli", number, step))
                    return self.inline(loop.body, [self.resize(at, counter.type, is_signed=True), *now])

                number = Value(INDEX)
                return self.loop_nest([number], [(zero, count, one)], carried, body)

            def alone() -> Values:
                """A full tile has a loop of its own, which can be unrolled."""
                with self._where(None):
                    return self.if_else(self.compare("uge", left, steps), lambda: iterate(steps), lambda: iterate(left))

            if self._meeting.isdisjoint(loop.body.ops):
                results = self.if_else(self._active or self.const(1, I1), alone, lambda: carried)
            else:
                results = iterate(self.arith("minui", left, steps))
            self.create("gpu.barrier")  # before the next tile overwrites this one
            return results

        return self.loop_nest([done], [(zero, trips, steps)], self.get_all(loop.operands[3:]), tile)
