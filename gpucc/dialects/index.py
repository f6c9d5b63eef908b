"""The `index` dialect."""

from gpucc.dialects.arith import CMPI_PREDICATE
from gpucc.frontend.properties import BOOL, Enum, Int
from gpucc.frontend.verifier import Scope
from gpucc.ir.nodes import Op
from gpucc.ir.opdef import OpDef, Trait
from gpucc.ir.types import INDEX

_BINARY = "add sub mul divs divu ceildivs ceildivu floordivs rems remu mins minu maxs maxu shl shrs shru and or xor"

# Each binary op, and the one of `arith` that means the same.
AS_ARITH = {f"index.{name}": f"arith.{name}i" for name in _BINARY.split()}

_PREDICATE = Enum(" ".join(CMPI_PREDICATE.cases), "#index<cmp_predicate {}>")
GRAMMARS = {"#cmp_predicate": _PREDICATE.parse}


def _check_cast(op: Op, scope: Scope) -> None:
    source, result = op.operands[0].type, op.result.type
    if (source is INDEX) == (result is INDEX) or source.is_float or result.is_float:
        raise op.error(f"must go between index and an integer type, but goes from {source} to {result}")


OPS = [
    *(OpDef(name, "lhs:index rhs:index -> result:index", "$lhs, $rhs attrs", Trait.PURE) for name in AS_ARITH),
    *(
        OpDef(name, "in:scalar -> out:scalar", "$in attrs : type($in) to type($out)", Trait.PURE, check=_check_cast)
        for name in ("index.casts", "index.castu")
    ),
    OpDef(
        "index.cmp",
        "lhs:index rhs:index -> result:i1",
        "$pred($lhs, $rhs) attrs",
        Trait.PURE,
        props={"pred": _PREDICATE},
    ),
    OpDef("index.constant", "-> result:index", "attrs $value", Trait.PURE, props={"value": Int(INDEX)}),
    OpDef("index.bool.constant", "-> result:i1", "attrs $value", Trait.PURE, props={"value": BOOL}),
    OpDef("index.sizeof", "-> result:index", "attrs", Trait.PURE),
]
