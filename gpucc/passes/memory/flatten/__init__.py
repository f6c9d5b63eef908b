"""Makes every memref one-dimensional, and gives kernels the parameters of their ABI.

Views become arithmetic on the offset, sizes and strides, and each access gets a single index.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

from gpucc.analysis.aliasing import possible_roots
from gpucc.dialects.core import (
    ALIGN,
    EXTENT,
    FIXED,
    INDEX32,
    MEMBER,
    MULTIPLE_OF,
    NO_ALIAS,
    PARAM,
    POINTER,
    REGROUP,
    TENSOR_MAP,
    VIEW_AT,
    promised_number,
)
from gpucc.dialects.data_layout import checked, field_name, fields, is_regrouping, part_type, parts_in, stored_type
from gpucc.dialects.gpu.kernels import is_kernel
from gpucc.ir.attributes import UNIT, Attribute, Number
from gpucc.ir.nodes import Op, Props, Value, Values, has_memrefs, is_memref, symbol_table, types_of, walk, with_body
from gpucc.ir.spaces import Space
from gpucc.ir.types import I64, INDEX, FunctionType, Type, VectorType, is_compound
from gpucc.passes.common.legality import unsupported
from gpucc.passes.context import Context
from gpucc.passes.memory.flatten import accesses, storage, views
from gpucc.passes.memory.flatten.rewriter import DescriptorRewriter
from gpucc.passes.optimize.prune import prune
from gpucc.rewrite.rewriter import map_device_modules
from gpucc.support.typing import NamedTuple
from gpucc.target import Target

_VIEWS = {**storage.RULES, **views.RULES}
_POSITIONS = 1 << 31  # a memref that has the promise INDEX32 has at most so many
_BINDING = "spirv.interface_var_abi"
_KEPT = {"data": (NO_ALIAS, ALIGN, _BINDING), "value": (_BINDING, TENSOR_MAP)}  # an argument's attributes, by role


def flatten(module: Op, context: Context) -> Op:
    target = context.target
    descriptor_abi = target.descriptor_abi and context.options.abi == "descriptor"

    def change(device: Op) -> Op:
        flat = {
            name: op if op.regions else storage.flat_global(op, target) for name, op in symbol_table(device).items()
        }
        global_may_be_stack = any(
            op.name == "memref.alloca" and op.result.memref.space is Space.GLOBAL for op in walk(device)
        )
        ops = [
            _Flattener(op, target, flat, global_may_be_stack, descriptor_abi).run() if op.regions else op
            for op in flat.values()
        ]
        return with_body(device, ops)

    return map_device_modules(prune(module, context), change)


def _origin(position: int, attrs: Props, kernel: Op) -> tuple[int, int | None]:
    """Returns which of the source's arguments a kernel's argument is, and which of its members if that is a struct."""
    match attrs.get(MEMBER):
        case None:
            return position, None
        case {"arg": Number(int(arg), _), "dim": Number(int(dim), _)} if min(arg, dim) >= 0:
            return arg, dim
    raise kernel.error(f"needs the {MEMBER} of its argument {position} to give an arg and a dim")


def _promises_for(promised: Props, role: str, dim: int | None) -> Props:
    """Returns those of an argument's promises that are about one of its parameters."""
    found = {key: promised[key] for key in (MULTIPLE_OF, FIXED) if key in promised}
    if role != "value":
        found = {key: numbers[name] for key, numbers in found.items() if (name := field_name(role, dim)) in numbers}
    return found | ({INDEX32: UNIT} if INDEX32 in promised and role != "allocated" else {})


class _Slot(NamedTuple):
    """One of the parameters that the ABI passes for a memref."""

    role: str
    dim: int | None = None
    is_needed: bool = True


class _Flattener(DescriptorRewriter):
    def __init__(
        self, function: Op, target: Target, symbols: Mapping[str, Op], global_may_be_stack: bool, descriptor_abi: bool
    ) -> None:
        super().__init__(function, target, symbols, global_may_be_stack)
        self._descriptor_abi = descriptor_abi
        self._params: list[dict[str, Attribute]] = []

    def run(self) -> Op:
        function = self.function
        if function.regions[0]:
            flat = self.with_signature(self.body(self._enter_kernel if is_kernel(function) else None))
        else:
            signature = function.props["function_type"]
            inputs = tuple(part for type in signature.inputs for part in self._external_types(type))
            flat = function.with_parts({"function_type": FunctionType(inputs, signature.results)})
        flat.props = {key: value for key, value in flat.props.items() if key not in ("arg_attrs", "res_attrs")}
        if self._params:
            flat.props["arg_attrs"] = self._params
        return flat

    def visit(self, op: Op) -> None:
        if op.name in accesses.RULES:
            self.bind_results(op, accesses.RULES[op.name](self, op))
        elif op.name == REGROUP and is_regrouping(op):
            self.bind_results(op, accesses.convert_parts(self, op))
        elif not has_memrefs(op):
            self.keep(op)
        elif op.name == "func.call" and not self.symbols[op.props["callee"]].regions[0]:
            operands = [part for old in op.operands for part in self._external_operands(old)]
            self.bind(op.results, self.create(op.name, operands, types_of(op.results), op.props))
        elif op.spec.forwards or op.name == "arith.select":
            self.forward(op)
        elif op.name == "ub.poison":
            self.bind(op.results, [self.value(op.name, (), type) for type in self.part_types(op.result.type)])
        elif op.name in _VIEWS:
            self.bind_results(op, _VIEWS[op.name](self, op))
        else:
            raise unsupported(op, self.target)

    # The ABI: of kernels, and of the functions that a library supplies

    def _slots(self, type: Type) -> Iterator[_Slot]:
        if self._descriptor_abi:
            yield _Slot("allocated", is_needed=False)
        yield _Slot("data")
        for field in fields(checked(type, self.loc, self.index_bits)):
            if field.is_passed or self._descriptor_abi:
                yield _Slot(field.role, field.dim, field.is_passed)

    def _external_types(self, type: Type) -> list[Type]:
        if not isinstance(type, self.KIND):
            return [type]
        return [self.part_types(type)[0] if slot.role in ("allocated", "data") else INDEX for slot in self._slots(type)]

    def _external_operands(self, old: Value) -> Values:
        if not is_memref(old):
            return [self.get(old)]
        pointer, descriptor = self.pack(old)[0], self.descriptors[old]
        return [
            pointer if role in ("allocated", "data") else descriptor.field(role, dim)
            for role, dim, _ in self._slots(old.type)
        ]

    @cached_property
    def _recast(self) -> set[Value]:
        """The buffers that have a view which may reach beyond their own elements."""
        casts = [op for op in walk(self.function) if op.name in ("memref.reinterpret_cast", "memref.reshape", VIEW_AT)]
        roots = possible_roots(self.function) if casts else {}
        return {root for op in casts for root in roots[op.operands[0]]}

    def _enter_kernel(self) -> Values:
        args = self.function.body.args
        all_attrs = self.function.props.get("arg_attrs") or [{}] * len(args)
        found = [
            (*_origin(at, attrs, self.function), old, attrs)
            for at, (old, attrs) in enumerate(zip(args, all_attrs, strict=True))
        ]
        return [param for each in sorted(found, key=lambda each: each[0]) for param in self._argument(*each)]

    def _argument(self, arg: int, member: int | None, old: Value, promised: Props) -> Values:
        """Binds one of a kernel's arguments or a struct's members, and returns the ABI's parameters for it."""

        def param(type: Type, role: str, dim: int | None = None) -> Value:
            suffix = f"_{role}{'' if dim is None else dim}" if dim is not None or role not in ("value", "data") else ""
            dim = member if dim is None else dim
            place: dict[str, Attribute] = {} if dim is None else {"dim": Number(dim, I64)}
            if dim and role == "value" and self.target.compound_params and is_compound(old.type):
                place["continues"] = UNIT
            if role == "data" and self.per_byte(old.memref.element) > 1:
                place["packed_bits"] = Number(old.memref.element.scalar.bits, I64)
            kept = {key: promised[key] for key in _KEPT.get(role, ()) if key in promised}
            if role != "value" or type is old.type:
                kept |= _promises_for(promised, role, dim)
            if role == "data" and INDEX32 in promised and not old.memref.layout and old not in self._recast:
                most = math.prod(_POSITIONS - 1 if size is None else size for size in old.memref.shape)
                kept[EXTENT] = Number(min(most * parts_in(old.memref.element), _POSITIONS), I64)
            self._params.append({PARAM: {"arg": Number(arg, I64), "role": role, **place}, **kept})
            return Value(type, (old.name if old.name[:1].isalpha() else f"arg{arg}") + suffix)

        if not is_memref(old):
            scalar, count = part_type(old.type), parts_in(old.type)
            has_parts = count > 1 or isinstance(old.type, VectorType)
            type = scalar if scalar is INDEX else stored_type(scalar, self.index_bits)
            params = [param(type, "value", at if has_parts else None) for at in range(count)]
            self.bind_elements(old, [self.from_memory(value, scalar) for value in params])
            return params
        memref, slots = checked(old.type, self.loc, self.index_bits), list(self._slots(old.type))
        if memref.space is Space.PRIVATE:
            raise self.function.error(f"takes %{old.name} in private memory, which no host can pass")
        flat = self.flat(memref, Space.GLOBAL if memref.space is Space.DEFAULT else memref.space)
        if POINTER in promised and memref.shape == (None,) and not memref.layout:
            self.unpack(old, [data := param(flat, "data"), self.const(0)])
            self.arguments.add(data)
            return [data]
        params = [param(flat if role in ("allocated", "data") else INDEX, role, dim) for role, dim, _ in slots]
        fixed = (promised_number(promised, FIXED, field_name(role, dim)) for role, dim, _ in slots)
        values = (value if number is None else self.const(number) for value, number in zip(params, fixed, strict=True))
        self.unpack(old, [value for slot, value in zip(slots, values, strict=True) if slot.is_needed])
        self.arguments.update(params)
        return params
