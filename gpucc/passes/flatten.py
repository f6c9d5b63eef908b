"""Makes every memref a flat one and some indices, and gives kernels the parameters of their ABI.

Views become arithmetic on the offset, sizes and strides, and each access gets a single index.
"""

from collections.abc import Callable, Mapping, Sequence

from gpucc import limits
from gpucc.core import ACCESSES, PARAM, WIDEST_ALIGNMENT
from gpucc.dialects.common import mixed_items
from gpucc.dialects.gpu.kernels import is_kernel
from gpucc.dialects.memref.views import WINDOW, kept_dimensions
from gpucc.ir.attributes import UNIT, Attribute, DenseElements, Number, element_bits, wrap
from gpucc.ir.nodes import Op, Value, types_of
from gpucc.ir.numbers import fits
from gpucc.ir.types import I1, I8, I64, INDEX, FunctionType, MemRefType, TensorType, Type, flat_memref
from gpucc.options import Options
from gpucc.passes.builder import Builder, Values
from gpucc.passes.descriptors import Descriptor, checked, fields, stored_type
from gpucc.passes.legality import unsupported
from gpucc.passes.rewriter import (
    Splitter,
    is_memref,
    map_globals_and_functions,
)
from gpucc.passes.symbols import prune
from gpucc.spaces import Space
from gpucc.target import Target

_NO_OVERFLOW = {"overflowFlags": ("nsw",)}  # an element's index is within its buffer


def flatten(module: Op, target: Target, options: Options) -> Op:
    descriptor_abi = target.descriptor_abi and options.abi == "descriptor"
    return map_globals_and_functions(
        prune(module, target, options),
        lambda op: _flat_global(op, target),
        lambda function, variables: _Flattener(function, target, descriptor_abi, variables),
    )


# Buffers


def _flat_buffer(op: Op, type: Type, space: Space, index_bits: int) -> tuple[MemRefType, int]:
    """The flat type and the alignment of an alloca or a global."""
    type = checked(type, op.loc, index_bits)
    offset, *rest = (field.static for field in fields(type))
    extents = [extent for extent in rest if extent is not None and extent >= 0]
    if offset is None or offset < 0 or len(extents) < len(rest):
        raise op.error(f"needs the offset and strides of {type} to be fixed, and not negative")
    last = sum((size - 1) * stride for size, stride in zip(extents[: type.rank], extents[type.rank :], strict=True))
    element = stored_type(type.element, index_bits)
    flat = checked(flat_memref(element, space, max(offset + last + 1, 1)), op.loc, index_bits)
    size = (flat.count or 1) * element.bits // 8
    # As wide as pads nothing, so that neighbouring accesses can be joined. Bytes may be viewed as any type.
    natural = WIDEST_ALIGNMENT if type.element is I8 else min(size & -size, WIDEST_ALIGNMENT)
    return flat, max(natural, op.props.get("alignment", 1))


def _flat_global(op: Op, target: Target) -> Op:
    type, value = op.props["type"], op.props.get("initial_value", UNIT)
    space = Space.GLOBAL if type.space is Space.DEFAULT else type.space
    flat, alignment = _flat_buffer(op, type, space, target.index_bits)
    if space is Space.PRIVATE:
        raise op.error("cannot be in private memory: use a private attribution or a memref.alloca")
    if value is not UNIT:
        if space is Space.WORKGROUP:
            raise op.error("cannot have an initial value, since it is in workgroup memory")
        if not isinstance(value, DenseElements) or type.layout:
            raise op.error("can be compiled only with no layout, and an initial value that lists its elements")
        size = (flat.count or 1) * flat.element.bits // 8
        if size > limits.INITIAL_DATA and any(element_bits(e, flat.element, 64) for e in set(value.values)):
            raise op.error(f"has {size} bytes of initial data, but gpucc allows at most {limits.INITIAL_DATA}")
        if type.element is INDEX and not all(fits(int(element), target.index_bits) for element in value.values):
            raise op.error(f"holds a number that does not fit in the {target.index_bits}-bit index of {target.name}")
        elements = tuple(wrap(e, flat.element) if isinstance(e, int) else e for e in value.values)
        value = DenseElements(TensorType(flat.shape, flat.element, ""), elements) if type.count else UNIT
    return op.with_parts({"type": flat, "initial_value": value, "alignment": alignment})


def byte_view(b: Builder, base: Value, shift: Value, element: Type) -> Value:
    """A typed view of a flat memref of bytes. Core has no use for its size."""
    size = b.value("ub.poison", (), INDEX)
    return b.value("memref.view", [base, shift, size], flat_memref(element, base.memref.space))


class _Flattener(Splitter):
    def __init__(self, function: Op, target: Target, descriptor_abi: bool, variables: Mapping[str, Op]) -> None:
        super().__init__(function, target.index_bits)
        self._target, self._descriptor_abi, self._variables = target, descriptor_abi, variables
        self._descriptors: dict[Value, Descriptor] = {}
        self._params: list[dict[str, Attribute]] = []

    def run(self) -> Op:
        function = self.function
        region = self.body(self._enter_kernel if is_kernel(function) else None)
        results = self.split_types(function.props["function_type"].results)
        flat = function.with_parts({"function_type": FunctionType(types_of(region[0].args), tuple(results))}, [region])
        flat.props = {key: value for key, value in flat.props.items() if key not in ("arg_attrs", "res_attrs")}
        if self._params:
            flat.props["arg_attrs"] = self._params
        return flat

    def visit(self, op: Op) -> None:
        if not any(map(is_memref, op.operands)) and not any(map(is_memref, op.results)):
            self.copy(op)
        elif op.spec.forwards or op.name == "arith.select":
            self.forward(op)
        elif op.name in ACCESSES:
            self._access(op)
        elif op.name == "memref.dim":
            self.values[op.result] = self._size(op)
        elif op.name == "memref.rank":
            self.values[op.result] = self.const(len(self._source(op).sizes))
        elif op.name in _VIEWS:
            self._check(op.result.type)
            self._descriptors[op.result] = _VIEWS[op.name](self, op)
        else:
            raise unsupported(op, self._target)

    def _check(self, type: Type) -> MemRefType:
        return checked(type, self.loc, self.index_bits)

    def _source(self, op: Op) -> Descriptor:
        return self._descriptors[op.operands[0]]

    def _flat(self, type: MemRefType, space: Space) -> MemRefType:
        return flat_memref(stored_type(type.element, self.index_bits), space)

    def _describe(self, type: MemRefType, base: Value, passed: Values = ()) -> Descriptor:
        """From the type, and the fields that it leaves to be passed."""
        given = iter(passed)
        offset, *rest = (next(given) if field.is_passed else self.const(field.static or 0) for field in fields(type))
        sizes, strides = rest[: type.rank], rest[type.rank :]
        if type.layout is None:
            for dim in reversed(range(type.rank - 1)):
                strides[dim] = self.arith("muli", strides[dim + 1], sizes[dim + 1], **_NO_OVERFLOW)
        return Descriptor(base, offset, sizes, strides)

    def _passed(self, type: MemRefType, descriptor: Descriptor) -> Values:
        return [descriptor.field(field.role, field.dim) for field in fields(type) if field.is_passed]

    def _retyped(self, op: Op, descriptor: Descriptor) -> Descriptor:
        """Takes from the result's type what that knows better."""
        return self._describe(op.result.memref, descriptor.base, self._passed(op.result.memref, descriptor))

    # Calls, control flow and the kernel's parameters

    def part_types(self, type: Type) -> Sequence[Type]:
        type = self._check(type)
        return [self._flat(type, type.space), *(INDEX for field in fields(type) if field.is_passed)]

    def pack(self, old: Value) -> Values:
        descriptor, wanted = self._descriptors[old], self._flat(old.memref, old.memref.space)
        base = descriptor.base
        for cast, type in ("memref.cast", self._flat(base.memref, base.memref.space)), (_SPACE_CAST, wanted):
            base = base if base.type is type else self.value(cast, [base], type)
        return [base, *self._passed(old.memref, descriptor)]

    def unpack(self, old: Value, parts: Values) -> None:
        self._descriptors[old] = self._describe(old.memref, parts[0], parts[1:])

    def _enter_kernel(self) -> Values:
        return [param for arg, old in enumerate(self.function.body.args) for param in self._argument(arg, old)]

    def _argument(self, arg: int, old: Value) -> Values:
        """Binds an argument of a kernel, and gives the parameters that the ABI has for it."""
        params: list[Value] = []

        def add(type: Type, role: str, dim: int | None = None) -> Value:
            suffix = "" if role in ("value", "data") else f"_{role}{'' if dim is None else dim}"
            params.append(Value(type, (old.name if old.name[:1].isalpha() else f"arg{arg}") + suffix))
            place: dict[str, Attribute] = {} if dim is None else {"dim": Number(dim, I64)}
            self._params.append({PARAM: {"arg": Number(arg, I64), "role": role, **place}})
            return params[-1]

        if not is_memref(old):
            self.values[old] = self._from_memory(
                add(old.type if old.type is INDEX else stored_type(old.type, 0), "value"), old.type
            )
            return params
        type = self._check(old.type)
        if type.space in (Space.WORKGROUP, Space.PRIVATE):
            raise self.function.error(f"takes %{old.name} in {type.space.value} memory, which no host can pass")
        flat = self._flat(type, Space.GLOBAL if type.space is Space.DEFAULT else type.space)
        if self._descriptor_abi:
            add(flat, "allocated")
        base = add(flat, "data")
        given = [(f, add(INDEX, f.role, f.dim)) for f in fields(type) if f.is_passed or self._descriptor_abi]
        self.unpack(old, [base, *(value for field, value in given if field.is_passed)])
        return params

    # Accesses

    def _from_memory(self, value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        return self.compare("ne", value, 0) if type is I1 else self.from_bits(value, type)

    def _dot(self, start: Value, indices: Values, strides: Values) -> Value:
        for index, stride in zip(indices, strides, strict=True):
            start = self.arith("addi", start, self.arith("muli", index, stride, **_NO_OVERFLOW), **_NO_OVERFLOW)
        return start

    def _access(self, op: Op) -> None:
        memref = op.operand("memref")
        descriptor, element = self._descriptors[memref], memref.memref.element
        stored = descriptor.base.memref.element
        if len(op.group("indices")) != memref.memref.rank:  # of which the verifier may only have warned
            raise op.error(f"needs an index for each dimension of {memref.type}")
        if stored is not element and "atomic" in op.name:
            raise op.error(f"cannot work on elements of {element}")
        values = [self.get(value) for value in op.operands[: op.operands.index(memref)]]
        index = self._dot(descriptor.offset, self.get_all(op.group("indices")), descriptor.strides)
        operands = [*(value if stored is element else self.to_bits(value, stored) for value in values), descriptor.base]
        regions = [self.region(region) for region in op.regions]
        results = self.create(op.name, [*operands, index], [stored] * len(op.results), op.props, regions)
        for old, new in zip(op.results, results, strict=True):
            new.name = old.name
            self.values[old] = self._from_memory(new, element)

    def _size(self, op: Op) -> Value:
        sizes, dim = self._source(op).sizes, self.get(op.operands[1])
        if dim.constant is not None and dim.constant not in range(len(sizes)):
            raise op.error(f"asks for dimension {dim.constant} of {op.operands[0].type}, which has no such dimension")
        size = sizes[0]
        for position in range(1, len(sizes)):
            size = self.select(self.compare("eq", dim, position), sizes[position], size)
        return size

    # Ops that give a memref

    def _alloca(self, op: Op) -> Descriptor:
        type, alignment = _flat_buffer(op, op.result.type, Space.PRIVATE, self.index_bits)
        with self.at_end_of(self.prologue):
            base = self.alloca(type, {"alignment": alignment})
        base.name = op.result.name
        return self._describe(op.result.memref, base)

    def _global(self, op: Op) -> Descriptor:
        base = self.value(op.name, (), self._variables[op.props["name"]].props["type"], **op.props)
        base.name = op.result.name
        return self._describe(op.result.memref, base)

    def _dynamic_shared(self, op: Op) -> Descriptor:
        """Its size is 0, as upstream's is."""
        base = self.value(op.name, (), flat_memref(I8, Space.WORKGROUP))
        return self._describe(op.result.memref, base, [self.const(0)])

    def _view(self, op: Op) -> Descriptor:
        type, (shift, *sizes) = op.result.memref, self.get_all(op.operands[1:])
        base = byte_view(self, self._source(op).base, shift, stored_type(type.element, self.index_bits))
        return self._describe(type, base, sizes)

    def _window(self, op: Op) -> list[Values]:
        items = (mixed_items(op, *part) for part in WINDOW)
        return [[self.get(item) if isinstance(item, Value) else self.const(item) for item in part] for part in items]

    def _subview(self, op: Op) -> Descriptor:
        source, (starts, sizes, steps), kept = self._source(op), self._window(op), kept_dimensions(op) or ()
        strides = [self.arith("muli", source.strides[dim], steps[dim]) for dim in kept]
        offset = self._dot(source.offset, starts, source.strides)
        return self._retyped(op, Descriptor(source.base, offset, [sizes[dim] for dim in kept], strides))

    def _reinterpret(self, op: Op) -> Descriptor:
        (offset,), sizes, strides = self._window(op)
        return self._retyped(op, Descriptor(self._source(op).base, offset, sizes, strides))

    def _space_cast(self, op: Op) -> Descriptor:
        """The base keeps the best-known space until it is handed on."""
        source, wanted = self._source(op), op.result.memref.space
        actual = source.base.memref.space
        if wanted in (actual, Space.DEFAULT):
            return source
        if actual is not Space.DEFAULT:
            raise op.error(f"cannot move a buffer from {actual.value} memory to {wanted.value} memory")
        return source._replace(base=self.value(_SPACE_CAST, [source.base], self._flat(op.result.memref, wanted)))


_SPACE_CAST = "memref.memory_space_cast"

_VIEWS: dict[str, Callable[[_Flattener, Op], Descriptor]] = {
    "memref.alloca": _Flattener._alloca,
    "memref.get_global": _Flattener._global,
    "gpu.dynamic_shared_memory": _Flattener._dynamic_shared,
    "memref.view": _Flattener._view,
    "memref.subview": _Flattener._subview,
    "memref.reinterpret_cast": _Flattener._reinterpret,
    "memref.cast": lambda self, op: self._retyped(op, self._source(op)),
    "memref.assume_alignment": _Flattener._source,
    _SPACE_CAST: _Flattener._space_cast,
}
