"""The op table. Each dialect is a module with a list `OPS`, and is imported when the input first uses it."""

from functools import cache
from importlib import import_module

from gpucc.ir.opdef import OpDef
from gpucc.names import did_you_mean

DIALECTS = ("affine", "arith", "builtin", "cf", "func", "gpu", "index", "math", "memref", "scf", "ub", "vector")


@cache
def ops_of(dialect: str) -> dict[str, OpDef]:
    return {spec.name: spec for spec in import_module(f"{__name__}.{dialect}").OPS}


@cache
def lookup(name: str) -> OpDef:
    """Raises LookupError with the end of a message that begins "unknown op"."""
    dialect = name.partition(".")[0]
    if dialect not in DIALECTS:
        raise LookupError(f": gpucc reads the dialects {', '.join(DIALECTS)}")
    if name not in ops_of(dialect):
        raise LookupError(did_you_mean(name, ops_of(dialect)))
    return ops_of(dialect)[name]
