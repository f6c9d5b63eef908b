"""Which ops are core on a target, and what to tell the user about one that is not."""

import math

from gpucc import limits
from gpucc.core import forms
from gpucc.diagnostics import CompileError
from gpucc.ir.nodes import Op, types_of
from gpucc.ir.types import SCALARS, BaseMemRefType, Type, VectorType
from gpucc.target import Target

# Every back end takes these, on any scalar type.
_ALWAYS = frozenset(
    (
        *("gpu.func", "gpu.return", "gpu.barrier", "gpu.dynamic_shared_memory"),
        *("gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim"),
        *("func.func", "func.call", "func.return"),
        *("scf.if", "scf.while", "scf.condition", "scf.yield", "scf.execute_region"),  # the last holds branches
        *("memref.alloca", "memref.get_global", "memref.view", "memref.cast", "memref.memory_space_cast"),
        *("memref.load", "memref.store", "memref.atomic_yield", "arith.constant", "arith.select", "ub.poison"),
    )
)
_BRANCHES = ("cf.br", "cf.cond_br")
_HOST_ONLY = (
    *("gpu.launch", "gpu.launch_func", "gpu.alloc", "gpu.dealloc", "gpu.memcpy", "gpu.memset", "gpu.wait"),
    *("gpu.host_register", "gpu.host_unregister", "gpu.set_default_device", "vector.print"),
)

# For some ops, the values of one property that core allows.
_VARIANTS = {
    "arith.cmpf": ("predicate", ("oeq", "ogt", "oge", "olt", "ole", "one", "ueq", "ugt", "uge", "ult", "ule", "une")),
    **{f"arith.{name}f": ("roundingmode", (None, "to_nearest_even")) for name in ("trunc", "add", "sub", "mul", "div")},
}


def _computed_types(op: Op) -> tuple[Type, ...]:
    if op.name in ("arith.cmpi", "arith.cmpf"):
        return types_of(op.operands)
    return types_of(op.results) if op.name.startswith("memref.") else types_of((*op.operands, *op.results))


def _odd_variant(op: Op) -> str:
    key, allowed = _VARIANTS.get(op.name, ("", (None,)))
    return "" if op.props.get(key) in allowed else op.props[key]


def foreign_type(op: Op) -> Type | None:
    """A type of the op's that no kernel can compute with."""
    for value in (*op.operands, *op.results):
        if value.type not in SCALARS and not isinstance(value.type, BaseMemRefType):
            return value.type
    return None


def is_core(op: Op, target: Target) -> bool:
    """For an op with no foreign type."""
    if op.name in _ALWAYS:
        return True
    if op.name in _BRANCHES:
        return target.branches
    types = _computed_types(op)
    if op.name == "arith.truncf" and types[0].bits > 2 * types[1].bits:  # many drivers would round twice
        return False
    natives = (target.natives[form] for form in forms(op) if form in target.natives)
    return any(all(type.text in native for type in types) for native in natives) and not _odd_variant(op)


def unsupported(op: Op, target: Target) -> CompileError:
    if op.name in _HOST_ONLY:
        return op.error("runs on the host, so it cannot be in a kernel or in a function that one calls")
    if op.name in _BRANCHES:
        reason = "its control flow must be structured: use scf ops, or an NVIDIA, AMD or OpenCL target"
    elif lengths := [
        n
        for v in (*op.operands, *op.results)
        if isinstance(v.type, VectorType) and (n := math.prod(v.type.shape)) > limits.VECTOR_LENGTH
    ]:
        reason = f"it has a vector of {lengths[0]} elements, and the limit is {limits.VECTOR_LENGTH}"
    elif type := foreign_type(op):
        reason = f"gpucc has no lowering for the type {type}"
    elif op.name in target.natives:
        lacking = [type.text for type in _computed_types(op) if type.text not in target.natives[op.name]]
        reason = f"gpucc has no lowering for it {f'with {odd}' if (odd := _odd_variant(op)) else f'on {lacking[0]}'}"
    else:
        reason = "gpucc has no lowering for it"
    return op.error(f"cannot be compiled for {target.name}: {reason}")


def check_limit(kernel: Op, needed: int, limit: int | None, what: str, target: Target) -> None:
    if limit is not None and needed > limit:
        raise kernel.error(f"needs {needed} {what}, but {target.name} allows at most {limit}")
