"""Rewrites each op that the target lacks into simpler ones, and those again, until the target has them all."""

from gpucc.ir.nodes import Op
from gpucc.ir.types import INDEX
from gpucc.options import Options
from gpucc.passes import float_rules, integer_rules, statement_rules
from gpucc.passes.builder import Values
from gpucc.passes.legality import foreign_type, is_core
from gpucc.passes.rewriter import Rewriter, map_functions
from gpucc.spaces import Space
from gpucc.target import Target

_RULES = {**integer_rules.RULES, **float_rules.RULES, **statement_rules.RULES}

# The property of a kernel that fixes each size, and so bounds each id.
_SIZES = {"gpu.block_dim": "known_block_size", "gpu.grid_dim": "known_grid_size"}
_IDS = {"gpu.thread_id": "known_block_size", "gpu.block_id": "known_grid_size"}


def expand(module: Op, target: Target, options: Options) -> Op:
    return map_functions(module, lambda function: _Expander(function, target).run())


class _Expander(Rewriter):
    def __init__(self, function: Op, target: Target) -> None:
        super().__init__(function, target.index_bits)
        self._target = target

    def emit(self, op: Op) -> Values:
        """An op that no rule takes stays, for the checker to report if it is still needed by then."""
        if op.name in _SIZES or op.name in _IDS:
            return self._geometry(op)
        if op.name in statement_rules.ATOMICS and op.operand("memref").memref.space is Space.PRIVATE:
            return statement_rules.private_atomic(self, op)
        if is_core(op, self._target) or foreign_type(op):
            return super().emit(op)
        if folded := self.fold(op):
            return [folded]
        if op.name.startswith("math.") and op.name not in _RULES:
            from gpucc.passes.mathlib import expand_math

            if (results := expand_math(self, op, self._target)) is not None:
                return results
        for rule in integer_rules.widen_bools, float_rules.widen_halves, _RULES.get(op.name):
            if rule and (results := rule(self, op)) is not None:
                return results
        return super().emit(op)

    def _geometry(self, op: Op) -> Values:
        axis = "xyz".index(op.props["dimension"])
        key = _SIZES.get(op.name) or _IDS[op.name]
        size = self.function.props[key][axis] if key in self.function.props else None
        if size is not None and (op.name in _SIZES or size == 1):
            return [self.const(size if op.name in _SIZES else 0, INDEX)]
        limit = self._target.limits.block[axis] if key == "known_block_size" else None
        if bounds := [bound for bound in (size, limit, op.props.get("upper_bound")) if bound and bound > 0]:
            op.props = {**op.props, "upper_bound": min(bounds)}
        return super().emit(op)
