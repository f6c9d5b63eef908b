"""The `affine` dialect."""

from collections.abc import Sequence

from gpucc.diagnostics import counted
from gpucc.dialects import common
from gpucc.dialects.common import ARROW, YIELD_SYNTAX
from gpucc.frontend.affine_syntax import parse_expr
from gpucc.frontend.formats import Custom, Draft, Use
from gpucc.frontend.parser import Argument, Parser
from gpucc.frontend.printer import Printer
from gpucc.frontend.properties import MAP, SET, Int
from gpucc.frontend.verifier import Scope
from gpucc.ir.affine import AffineExpr, AffineMap, Constant, Dim, IntegerSet, Symbol
from gpucc.ir.nodes import Op, Value, types_of
from gpucc.ir.opdef import OpDef, Trait
from gpucc.ir.types import INDEX

LOOP_BOUNDS = (("lowerBoundMap", "lowerBoundOperands"), ("upperBoundMap", "upperBoundOperands"))
_ONE_SYMBOL = AffineMap(0, 1, (Symbol(0),))


def _applied(prop: str, slot: str) -> Custom:
    """`map(%dims)[%symbols]`, or the same of a set."""

    def parse(p: Parser, draft: Draft) -> None:
        function = draft.props[prop] = draft.spec.props[prop].parse(p)
        dims = p.enclosed("(", p.use)
        if len(dims) != function.dims:
            raise draft.error(f"needs {counted(function.dims, 'dimension')} in parentheses, but has {len(dims)}")
        draft.uses[slot] = dims + (p.enclosed("[", p.use) if p.token == "[" else [])

    def show(out: Printer, op: Op) -> str:
        function, values = op.props[prop], op.group(slot)
        symbols = f"[{out.values(values[function.dims :])}]" if function.symbols else ""
        return f" {function}({out.values(values[: function.dims])}){symbols}"

    return Custom(parse, show, (prop,))


def _check_inputs(op: Op, function: AffineMap | IntegerSet, values: Sequence[Value]) -> None:
    wanted = function.dims + function.symbols
    if len(values) != wanted:
        raise op.error(f"needs {counted(wanted, 'operand')} for {function}, but has {len(values)}")


def _check_apply(op: Op, scope: Scope) -> None:
    count = len(op.props["map"].results)
    _check_inputs(op, op.props["map"], op.operands)
    if count == 0 or (count > 1 and op.name == "affine.apply"):
        raise op.error(f"cannot take a map with {count} results")


def _parse_subscripts(p: Parser, draft: Draft) -> None:
    dims: dict[str, Use] = {}
    symbols: dict[str, Use] = {}

    def leaf() -> AffineExpr:
        if is_symbol := p.accept("symbol"):
            p.expect("(")
        use = p.use()
        if is_symbol:
            p.expect(")")
        uses = symbols if use.name in symbols or (is_symbol and use.name not in dims) else dims
        uses.setdefault(use.name, use)
        return (Symbol if uses is symbols else Dim)(list(uses).index(use.name))

    results = p.enclosed("[", lambda: parse_expr(p, leaf))
    draft.props["map"] = AffineMap(len(dims), len(symbols), tuple(results))
    draft.uses["indices"] = [*dims.values(), *symbols.values()]


def _show_subscripts(out: Printer, op: Op) -> str:
    function: AffineMap = op.props["map"]
    names = [out.value(value) for value in op.group("indices")]
    symbols = [f"symbol({name})" for name in names[function.dims :]]
    return f"[{', '.join(expr.show(names, symbols) for expr in function.results)}]"


_SUBSCRIPTS = Custom(_parse_subscripts, _show_subscripts, ("map",))


def _check_access(op: Op, scope: Scope) -> None:
    type, count = op.operand("memref").memref, len(op.props["map"].results)
    _check_inputs(op, op.props["map"], op.group("indices"))
    if count != type.rank:
        raise op.error(f"needs {counted(type.rank, 'subscript')} for {type}, but has {count}")


def _parse_bound(p: Parser, draft: Draft, prop: str, slot: str, keyword: str) -> None:
    has_keyword = p.accept(keyword)
    if p.at_use():
        draft.props[prop], draft.uses[slot] = _ONE_SYMBOL, [p.use()]
    elif p.at_number():
        draft.props[prop] = AffineMap(0, 0, (Constant(p.integer()),))
    else:
        _applied(prop, slot).parse(p, draft)
        if len(draft.props[prop].results) > 1 and not has_keyword:
            raise draft.error(f"needs '{keyword}' before a bound with several results")


def _show_bound(out: Printer, op: Op, prop: str, slot: str, keyword: str) -> str:
    bound: AffineMap = op.props[prop]
    if bound is _ONE_SYMBOL:
        return " " + out.values(op.group(slot))
    if len(bound.results) > 1:
        return f" {keyword}{_applied(prop, slot).show(out, op)}"
    is_plain = isinstance(bound.results[0], Constant) and not op.group(slot)
    return " " + bound.results[0].show((), ()) if is_plain else _applied(prop, slot).show(out, op)


def _parse_for(p: Parser, draft: Draft) -> None:
    counter = p.use()
    p.origins.trailing()
    p.expect("=")
    _parse_bound(p, draft, *LOOP_BOUNDS[0], "max")
    p.expect("to")
    _parse_bound(p, draft, *LOOP_BOUNDS[1], "min")
    draft.props["step"] = p.integer() if p.accept("step") else 1
    p.region(draft, [Argument(counter, INDEX), *common.parse_iter_args(p, draft)])


def _show_for(out: Printer, op: Op) -> str:
    counter = out.value(op.body.args[0])
    lower, upper = _show_bound(out, op, *LOOP_BOUNDS[0], "max"), _show_bound(out, op, *LOOP_BOUNDS[1], "min")
    step = "" if op.props["step"] == 1 else f" step {op.props['step']}"
    return f" {counter} ={lower} to{upper}{step}{common.show_iter_args(out, op)} {out.region(op, op.regions[0], False)}"


def _check_for(op: Op, scope: Scope) -> None:
    for prop, slot in LOOP_BOUNDS:
        _check_inputs(op, op.props[prop], op.group(slot))
        if not op.props[prop].results:
            raise op.error("needs each bound to have at least one result")
    if op.props["step"] <= 0:
        raise op.error("needs its step to be above zero")
    common.check_region(op, op.regions[0], (INDEX, *types_of(op.results)), types_of(op.results))


def _check_if(op: Op, scope: Scope) -> None:
    _check_inputs(op, op.props["condition"], op.operands)
    common.check_branches(op, scope)


OPS = [
    *(
        OpDef(
            name,
            "operands*:index -> result:index",
            (_applied("map", "operands"), "attrs"),
            Trait.PURE,
            props={"map": MAP},
            check=_check_apply,
        )
        for name in ("affine.apply", "affine.min", "affine.max")
    ),
    OpDef(
        "affine.load",
        "memref:memref indices*:index -> result:element(memref)",
        ("$memref", _SUBSCRIPTS, "attrs : type($memref)"),
        Trait.REMOVABLE,
        props={"map": MAP},
        check=_check_access,
    ),
    OpDef(
        "affine.store",
        "value:element(memref) memref:memref indices*:index",
        ("$value, $memref", _SUBSCRIPTS, "attrs : type($memref)"),
        props={"map": MAP},
        check=_check_access,
    ),
    OpDef(
        "affine.for",
        "lowerBoundOperands*:index upperBoundOperands*:index inits*:=results -> results*:any",
        (Custom(_parse_for, _show_for, ("lowerBoundMap", "upperBoundMap", "step")), "attrs"),
        Trait.REMOVABLE,
        props={"lowerBoundMap": MAP, "upperBoundMap": MAP, "step": Int(INDEX)},
        regions=1,
        terminator="affine.yield",
        check=_check_for,
    ),
    OpDef(
        "affine.if",
        "operands*:index -> results*:any",
        (_applied("condition", "operands"), ARROW, common.BRANCHES, "attrs"),
        Trait.REMOVABLE,
        props={"condition": SET},
        regions=2,
        terminator="affine.yield",
        check=_check_if,
    ),
    OpDef("affine.yield", "operands*:any", YIELD_SYNTAX, Trait.TERMINATOR, parents=("affine.for", "affine.if")),
]
