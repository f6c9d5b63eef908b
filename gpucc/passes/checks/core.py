"""The core checker. Only it creates a `Core`, so no back end sees an op, a type or a size that it cannot compile."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from gpucc.analysis.aliasing import shared_by_threads
from gpucc.analysis.symbols import SymbolGraph
from gpucc.dialects.core import (
    ALIGN,
    ASSEMBLY,
    BALLOT,
    DEFERRED_ERROR,
    FIXED,
    INDEX32,
    INTRINSIC,
    MATRIX_COMPUTE,
    MULTIPLE_OF,
    NO_ALIAS,
    PARAM,
    SOURCE_NAME,
    TENSOR_MAP,
    WIDEST_ALIGNMENT,
    accessed,
    dynamic_shared_alignment,
    promised_number,
    viewed,
    writes_to,
)
from gpucc.dialects.core.records import Core, Kernel, Param, ParamPromises, Variable
from gpucc.dialects.gpu.block_sizes import check_limit, checked_block_size
from gpucc.dialects.gpu.kernels import is_kernel
from gpucc.ir.attributes import DenseElements, Number, element_bits
from gpucc.ir.nodes import Op, Props, Value, is_memref, walk
from gpucc.ir.numbers import align_up, fits
from gpucc.ir.spaces import Space
from gpucc.ir.types import I64, INDEX, SCALARS
from gpucc.passes.common.legality import VALUE_TYPES, foreign_type, is_core, unsupported
from gpucc.support.diagnostics import Report
from gpucc.support.typing import NamedTuple
from gpucc.target import Isa, Target

# This finds a matrix product in the name of an intrinsic, or in inline assembly.
_PRODUCT = r"\bmma(_async)?\.|\b(amdgcn\.|v_)(mfma|smfmac|wmma|swmmac)"


class _Needs(NamedTuple):
    """The memory and the instructions that one function uses, apart from its callees and from globals."""

    private_bytes: int
    dynamic_shared: int  # its alignment, or 0 if the function has none
    heap_allocation: Op | None
    assembly: Sequence[Op]
    matrix_unit: bool


def check_core(module: Op, target: Target, warn: Report) -> Core:
    (device,) = module.body.ops
    functions = [op for op in device.body.ops if op.regions and op.regions[0]]
    needs = {function: _check_function(function, target) for function in functions}
    found = sorted((_variable(op) for op in device.body.ops if not op.regions), key=lambda v: -v.alignment)
    variables, graph = {variable.name: variable for variable in found}, SymbolGraph(device)
    kernels = [_kernel(op, graph, needs, variables, target, warn) for op in functions if is_kernel(op)]
    constant_bytes = _laid_out(variable for variable in found if variable.space is Space.CONSTANT)
    check_limit(kernels[0].function, constant_bytes, target.limits.constant, "bytes of constant memory", target)
    assembly = [op for found in needs.values() for op in found.assembly]
    return Core(target, module, kernels, [op for op in functions if not is_kernel(op)], variables, assembly)


def _check_function(function: Op, target: Target) -> _Needs:
    private_bytes, dynamic_shared, heap_allocation, constants, assembly = 0, 0, None, [], []
    matrix_unit = False
    for block in function.regions[0]:
        for value in block.args:
            if value.type not in (SCALARS if block is function.body else VALUE_TYPES) and not is_memref(value):
                raise function.error(f"takes %{value.name}, but no target computes with {value.type}")
    for op in walk(function):
        if op.name == "arith.constant":  # an error is more helpful at the op that uses the constant
            constants.append(op)
            continue
        if foreign_type(op) or not is_core(op, target):
            raise unsupported(op, target)
        if op.name == DEFERRED_ERROR:
            raise op.error(op.props["message"])
        if op.name == BALLOT and op.result.type.bits != target.subgroup_size:
            raise op.error(f"needs a bit for each of the {target.subgroup_size} lanes, but returns {op.result.type}")
        for value in op.operands:
            if value.type is INDEX:
                _check_index(op, value, target)
        if op.spec.dialect == "arith":  # most ops are, and nothing below applies to them
            continue
        _check_constant_memory(op, target)
        if op.name in (INTRINSIC, ASSEMBLY, MATRIX_COMPUTE):
            matrix_unit = matrix_unit or _is_matrix_product(op)
        if op.name == "memref.alloca":
            type = op.result.memref
            private_bytes = align_up(private_bytes, op.props["alignment"]) + (type.count or 0) * type.element.bits // 8
        elif op.name == "memref.alloc":
            heap_allocation = heap_allocation or op
        elif op.name == ASSEMBLY and op.props["asm_string"].strip():
            assembly.append(op)
        elif op.name == "gpu.dynamic_shared_memory":
            dynamic_shared = max(dynamic_shared, dynamic_shared_alignment(op))
    for op in constants:
        if not isinstance(op.props["value"], Number):
            raise op.error(f"cannot be compiled for {target.name}: its value must be a number")
    return _Needs(private_bytes, dynamic_shared, heap_allocation, assembly, matrix_unit)


def _is_matrix_product(op: Op) -> bool:
    if op.name == MATRIX_COMPUTE:
        return True
    text = op.props["callee" if op.name == INTRINSIC else "asm_string"]
    return "ma" in text and bool(re.search(_PRODUCT, text))  # most kernels then compile no pattern


def _check_index(op: Op, value: Value, target: Target) -> None:
    if (number := value.constant) and not fits(number, target.index_bits):
        raise op.error(f"needs the index {number}, but that of {target.name} has {target.index_bits} bits")


def _check_constant_memory(op: Op, target: Target) -> None:
    if writes_to(op, Space.CONSTANT):
        if not target.pointers and viewed(accessed(op)[0]).op:
            raise op.error(
                f"writes to a memref.global, which on {target.name} can only be read: pass it as an argument"
            )
        raise op.error("writes to constant memory")
    is_constant = op.name == "memref.memory_space_cast" and op.operands[0].memref.space is Space.CONSTANT
    if is_constant and not target.constant_is_generic:
        raise op.error(f"hands on constant memory as a memref with no memory space, which {target.name} cannot do")


def _variable(op: Op) -> Variable:
    props, data = op.props, None
    type, value = props["type"], props["initial_value"]
    if isinstance(value, DenseElements):
        bits = type.element.bits
        data = b"".join(element_bits(e, type.element, bits).to_bytes(bits // 8, "little") for e in value.values)
        data = data * (type.count // len(value.values)) if any(data) else b""
    is_public = props.get("sym_visibility", "public") == "public" and type.space is not Space.WORKGROUP
    alignment, is_constant = props["alignment"], "constant" in props
    return Variable(op.symbol, op.loc, type.space, type.element, type.count, alignment, data, is_constant, is_public)


def _laid_out(variables: Iterable[Variable]) -> int:
    end = 0
    for variable in sorted(variables, key=lambda variable: -variable.alignment):
        end = align_up(end, variable.alignment) + variable.size
    return end


def _kernel(
    op: Op,
    graph: SymbolGraph,
    needs: Mapping[Op, _Needs],
    variables: Mapping[str, Variable],
    target: Target,
    warn: Report,
) -> Kernel:
    reached = graph.reachable([op])
    functions, limits = [found for found in reached if found in needs], target.limits
    used = (variables[found.symbol] for found in reached if not found.regions)
    shared_bytes = _laid_out(variable for variable in used if variable.space is Space.WORKGROUP)
    dynamic_alignment, padding = max(needs[found].dynamic_shared for found in functions), 0
    if dynamic_alignment > WIDEST_ALIGNMENT and target.dynamic_shared_param:
        padding = dynamic_alignment - WIDEST_ALIGNMENT
    elif dynamic_alignment > WIDEST_ALIGNMENT:  # it follows the static buffers
        shared_bytes = align_up(shared_bytes, dynamic_alignment)
    params, param_bytes = _params(op, target), 0
    for param in params:
        param_bytes = align_up(param_bytes, param.size(target)) + param.size(target)

    block_size = checked_block_size(op, target, warn)
    check_limit(op, shared_bytes, limits.shared, "bytes of static shared memory", target)
    private_bytes = sum(needs[found].private_bytes for found in functions)
    check_limit(op, private_bytes, limits.private, "bytes of private memory", target)
    check_limit(op, param_bytes, limits.parameters, "bytes of parameters", target)
    return Kernel(
        function=op,
        source_name=str(op.attrs[SOURCE_NAME]),
        params=params,
        block_size=block_size,
        callees=functions[1:],
        shared_bytes=shared_bytes,
        dynamic_shared=bool(dynamic_alignment),
        dynamic_shared_alignment=dynamic_alignment,
        dynamic_shared_padding=padding,
        unaliased=_unaliased(op),
        cluster_size=op.props.get("known_cluster_size"),
        private_bytes=private_bytes,
        recursive_call=graph.recursive_call([op]),
        heap_allocation=next(filter(None, (needs[found].heap_allocation for found in functions)), None),
        matrix_unit=any(needs[found].matrix_unit for found in functions),
    )


def _params(kernel: Op, target: Target) -> list[Param]:
    params: list[Param] = []
    for value, attrs in zip(kernel.body.args, kernel.props.get("arg_attrs", ()), strict=True):
        about = attrs[PARAM]
        if TENSOR_MAP in attrs:
            params.append(_tensor_map(kernel, value, attrs, target))
        elif "continues" not in about:
            dim, bits = (about[key].value if key in about else None for key in ("dim", "packed_bits"))
            params.append(
                Param(value, about["arg"].value, about["role"], dim, promises=_promises(value, attrs), packed_bits=bits)
            )
        elif target.compound_params and params and params[-1].value.type is value.type and not is_memref(value):
            params[-1] = params[-1]._replace(dim=None, rest=(*params[-1].rest, value))
        else:
            raise kernel.error(f"is already lowered, but %{value.name} cannot continue the parameter before it")
    return params


def _tensor_map(kernel: Op, value: Value, attrs: Props, target: Target) -> Param:
    from gpucc.dialects.nvgpu import TensorMapType
    from gpucc.dialects.vendor.tensor_maps import encoding_of

    if not isinstance(type := attrs[TENSOR_MAP], TensorMapType) or value.type is not I64:
        raise kernel.error(f"can have {TENSOR_MAP} only on an i64, and with the type of a tensor map")
    if not target.has(Isa.SM_90):
        first = next(each.name for each in target.all_targets() if each.has(Isa.SM_90))
        raise kernel.error(
            f"takes %{value.name}, but {target.name} has no tensor maps: the first chip with them is {first}"
        )
    return Param(value, attrs[PARAM]["arg"].value, "tensor_map", tensor_map=encoding_of(kernel, value.name, type))


def _promises(param: Value, attrs: Props) -> ParamPromises:
    alignment, fixed = promised_number(attrs, ALIGN) or 0, promised_number(attrs, FIXED)
    if param.type.is_float and FIXED in attrs:
        fixed = element_bits(attrs[FIXED].value, param.type, param.type.bits)
    align = alignment & -alignment if is_memref(param) and alignment > 0 else None
    return ParamPromises(align, promised_number(attrs, MULTIPLE_OF), fixed, INDEX32 in attrs or None)


def _unaliased(kernel: Op) -> Collection[Value]:
    given = zip(kernel.body.args, kernel.props.get("arg_attrs", ()), strict=True)
    if not (promised := [value for value, attrs in given if NO_ALIAS in attrs]):
        return ()
    return set(promised) - shared_by_threads(kernel)
