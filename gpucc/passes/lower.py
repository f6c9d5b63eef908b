"""Lowers what no back end ever sees: `affine`, `index`, and all control flow but if, for, while and plain branches."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from gpucc.dialects import lookup
from gpucc.dialects.common import mixed_items
from gpucc.ir.affine import AffineExpr, AffineMap, Binary, Constant, Dim, IntegerSet, Symbol
from gpucc.ir.cfg import successor_operands
from gpucc.ir.nodes import Block, Op, Region, Value, types_of
from gpucc.ir.signature import SEGMENTS
from gpucc.ir.types import I1, INDEX
from gpucc.options import Options
from gpucc.passes.builder import Body, Values
from gpucc.passes.rewriter import Rewriter, map_functions
from gpucc.target import Target

_AFFINE_OPERATORS = {"+": "addi", "-": "subi", "*": "muli", "floordiv": "floordivsi", "ceildiv": "ceildivsi"}


class _Lowering(Rewriter):
    def visit(self, op: Op) -> None:
        if (
            op.name.startswith("affine.")
            and op.name not in _RULES
            and op.name != "affine.yield"
            and not op.spec.is_pure
        ):
            raise op.error("cannot be compiled: gpucc has no lowering for it")  # nor could it stay, in an scf loop
        self.copy(op)

    def emit(self, op: Op) -> Values:
        if rule := _RULES.get(op.name):
            return rule(self, op)
        if op.name.startswith("index."):
            from gpucc.dialects.index import AS_ARITH

            return self.create(AS_ARITH[op.name], op.operands, [INDEX])
        return super().emit(op)


def lower(module: Op, target: Target, options: Options) -> Op:
    return map_functions(module, lambda function: _Lowering(function, target.index_bits).run())


# affine


def _evaluate(b: Rewriter, function: AffineMap | IntegerSet, operands: Values) -> list[Value]:
    def value_of(expr: AffineExpr) -> Value:
        if isinstance(expr, Constant):
            return b.const(expr.value)
        if isinstance(expr, Dim | Symbol):
            return operands[expr.position + (function.dims if isinstance(expr, Symbol) else 0)]
        assert isinstance(expr, Binary)
        left, right = value_of(expr.left), value_of(expr.right)
        if expr.operator != "mod":
            return b.arith(_AFFINE_OPERATORS[expr.operator], left, right)
        remainder = b.arith("remsi", left, right)  # the divisor is positive, and so is the result
        return b.select(b.compare("slt", remainder, 0), b.arith("addi", remainder, right), remainder)

    return [value_of(expr) for expr in function.results]


def _extreme(b: Rewriter, name: str, function: AffineMap, operands: Values) -> Value:
    return reduce(partial(b.arith, name), _evaluate(b, function, operands))


def _affine_access(b: Rewriter, op: Op) -> Values:
    indices = op.group("indices")
    operands = [*op.operands[: len(op.operands) - len(indices)], *_evaluate(b, op.props["map"], indices)]
    return b.create(op.name.replace("affine", "memref"), operands, types_of(op.results))


def _affine_for(b: Rewriter, op: Op) -> Values:
    lower = _extreme(b, "maxsi", op.props["lowerBoundMap"], op.group("lowerBoundOperands"))
    upper = _extreme(b, "minsi", op.props["upperBoundMap"], op.group("upperBoundOperands"))
    operands = [lower, upper, b.const(op.props["step"]), *op.group("inits")]
    return b.create("scf.for", operands, types_of(op.results), regions=_yielding(op))


def _affine_if(b: Rewriter, op: Op) -> Values:
    constraints: IntegerSet = op.props["condition"]
    holds = b.const(1, I1)
    for value, relation in zip(_evaluate(b, constraints, op.operands), constraints.relations, strict=True):
        holds = b.arith("andi", holds, b.compare("eq" if relation == "==" else "sge", value, 0))
    return b.create("scf.if", [holds], types_of(op.results), regions=_yielding(op))


def _yielding(op: Op) -> Sequence[Region]:
    """The op's new regions, changed to end in `scf.yield`."""
    for block in (block for region in op.regions for block in region):
        block.ops[-1] = Op(lookup("scf.yield"), block.terminator.loc, block.terminator.operands)
    return op.regions


# scf and cf


def _loop_nest(b: Rewriter, counters: Values, bounds: Sequence[Values], inits: Values, innermost: Body) -> Values:
    """Sequential loops, one for each counter. `innermost` takes the carried values."""
    if not counters:
        return innermost(*inits)
    carried = [Value(init.type) for init in inits]
    body = b.block([counters[0], *carried], lambda *_: _loop_nest(b, counters[1:], bounds[1:], carried, innermost))
    return b.create("scf.for", [*bounds[0], *inits], types_of(inits), regions=[[body]])


def _parallel(b: Rewriter, op: Op) -> Values:
    def innermost(*so_far: Value) -> Values:
        steps = zip(op.body.terminator.regions, so_far, b.splice(op.body), strict=True)
        return [b.inline(region[0], [total, value])[0] for region, total, value in steps]

    bounds = list(zip(op.group("lowerBound"), op.group("upperBound"), op.group("step"), strict=True))
    return _loop_nest(b, op.body.args, bounds, op.group("inits"), innermost)


def _forall(b: Rewriter, op: Op) -> Values:
    """As upstream does, each thread runs every iteration: a `mapping` only tells other passes what they may do."""
    lists = (mixed_items(op, f"dynamic{part}", f"static{part}") for part in ("LowerBound", "UpperBound", "Step"))
    bounds = [list(map(b.like, bound)) for bound in zip(*lists, strict=True)]
    return _loop_nest(b, op.body.args, bounds, (), lambda: b.splice(op.body))


def _index_switch(b: Rewriter, op: Op) -> Values:
    chosen = b.const(0)  # the number of a region
    for number, case in enumerate(op.props["cases"], 1):
        chosen = b.select(b.compare("eq", op.operands[0], case), b.const(number), chosen)
    return b.switch(chosen, [(number, partial(b.splice, region[0])) for number, region in enumerate(op.regions)])


def _region_op(b: Rewriter, op: Op) -> Values:
    if len(op.regions[0]) == 1:
        return b.splice(op.body)
    b.ops.append(op)
    return op.results


def _switch(b: Rewriter, op: Op) -> Values:
    from gpucc.dialects.cf import case_values

    (default, default_operands), *cases = zip(op.successors, successor_operands(op), strict=True)
    for value, (target, operands) in zip(case_values(op), cases, strict=True):
        matches, rest = b.compare("eq", op.operands[0], int(value)), Block()
        b.create("cf.cond_br", [matches, *operands], (), {SEGMENTS: (1, len(operands), 0)}, successors=[target, rest])
        b.continue_in(rest)
    return b.create("cf.br", default_operands, successors=[default])


_RULES: dict[str, Callable[[Rewriter, Op], Values]] = {
    "affine.apply": lambda b, op: _evaluate(b, op.props["map"], op.operands),
    "affine.min": lambda b, op: [_extreme(b, "minsi", op.props["map"], op.operands)],
    "affine.max": lambda b, op: [_extreme(b, "maxsi", op.props["map"], op.operands)],
    "affine.load": _affine_access,
    "affine.store": _affine_access,
    "affine.for": _affine_for,
    "affine.if": _affine_if,
    "index.constant": lambda b, op: [b.const(op.props["value"])],
    "index.bool.constant": lambda b, op: [b.const(op.props["value"], I1)],
    "index.sizeof": lambda b, op: [b.const(b.index_bits)],
    "index.cmp": lambda b, op: [b.compare(op.props["pred"], *op.operands)],
    "index.casts": lambda b, op: [b.resize(op.operands[0], op.result.type, is_signed=True)],
    "index.castu": lambda b, op: [b.resize(op.operands[0], op.result.type)],
    "scf.parallel": _parallel,
    "scf.forall": _forall,
    "scf.index_switch": _index_switch,
    "scf.execute_region": _region_op,
    "memref.alloca_scope": _region_op,
    "cf.switch": _switch,
}
