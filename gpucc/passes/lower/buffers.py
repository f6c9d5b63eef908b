"""Decides where each buffer lives: a workgroup buffer becomes a global, and a private one an alloca of fixed size.

An allocation of dynamic size gets the largest buffer that it can need, as `bounded` describes.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

from gpucc.analysis.aliasing import possible_roots
from gpucc.dialects import lookup
from gpucc.dialects.core import ALIGN, WIDEST_ALIGNMENT
from gpucc.dialects.gpu.kernels import ATTRIBUTION_PROPS, attributions, scratch_arguments
from gpucc.ir.attributes import UNIT, Number
from gpucc.ir.cfg import may_repeat
from gpucc.ir.nodes import Block, Op, Props, Value, Values, is_memref, symbol_table, types_of, walk, with_body
from gpucc.ir.spaces import SPELLINGS, Space
from gpucc.ir.types import BaseMemRefType, FunctionType, MemorySpace, MemRefType
from gpucc.passes.context import Context
from gpucc.passes.optimize.prune import prune
from gpucc.passes.triggers import has_op
from gpucc.rewrite.rewriter import Rewriter, map_device_modules, map_functions
from gpucc.support.diagnostics import diagnose
from gpucc.support.names import Namespace, identifier
from gpucc.support.typing import TYPE_CHECKING
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.passes.lower.bounded import Bounds

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_LIFETIME = (*_ALLOCATIONS, "memref.dealloc")
ON_CHIP = (Space.WORKGROUP, Space.PRIVATE)


def inline_buffer_makers(module: Op, context: Context) -> Op:
    """Inlines each function that has an on-chip buffer and returns a memref, so that each call has its own buffer.

    It also inlines the calls that hide the bound on the size of an on-chip buffer.
    """

    def change(device: Op) -> Op:
        device = with_bounds_exposed(device, context, _is_on_chip)
        makers = (op for op in device.body.ops if op.name == "func.func" and _returns_a_memref(op))
        if not (buffers := {op for function in makers for op in walk(function) if _is_on_chip(op)}):
            return device
        from gpucc.passes.lower.inline import inline

        return prune(inline(device, context, buffers.__contains__), context)

    return map_device_modules(module, change) if has_op(*_ALLOCATIONS)(module, context) else module


def with_bounds_exposed(device: Op, context: Context, is_wanted: Callable[[Op], bool]) -> Op:
    """Inlines the calls that hide the bounds of the wanted allocations, if any of those has a dynamic size."""

    def is_dynamic(op: Op) -> bool:
        return op.name in _ALLOCATIONS and is_wanted(op) and not fixed_type(op.result.memref, op.group("dynamicSizes"))

    if not any(map(is_dynamic, walk(device))):
        return device
    from gpucc.passes.lower.bounded import inline_for_bounds

    return inline_for_bounds(device, context, is_dynamic)


def _returns_a_memref(function: Op) -> bool:
    return any(isinstance(type, BaseMemRefType) for type in function.props["function_type"].results)


def _is_on_chip(op: Op) -> bool:
    return op.name == "memref.alloca" or (op.name == "memref.alloc" and op.result.memref.space in ON_CHIP)


def _check_lifetimes(function: Op) -> None:
    """An on-chip buffer has one fixed place, so nothing may still need it when its op runs again."""
    for op in filter(_is_on_chip, loop_carried_allocations(function)):
        raise op.error("makes a buffer that a loop may carry into its next iteration: make it before the loop")
    if not _returns_a_memref(function):
        return
    roots = possible_roots(function)
    for end in (block.terminator for block in function.regions[0] if not block.terminator.successors):
        for root in (root for value in filter(is_memref, end.operands) for root in roots[value]):
            if root.op and _is_on_chip(root.op):
                problem = root.op.error(
                    f"makes a buffer that @{function.symbol} may return, but recursion keeps that function from being"
                    " inlined: make the buffer in the caller and pass it in"
                )
                raise problem.note(end.loc, "it is returned here")


def place_buffers(module: Op, context: Context) -> Op:
    def change(device: Op) -> Op:
        names, made = Namespace(symbol_table(device)), list[Op]()

        def placed(function: Op) -> Op:
            for arg in (scratch := scratch_arguments(function)):
                remark = "which no host can fill, so each block has a new buffer there and the parameter is ignored"
                context.report(
                    diagnose("warning", function.loc, f"the kernel takes %{arg.name} in workgroup memory, {remark}")
                )
            has_work = scratch or _has_buffers(function)
            return _Placer(function, context.target, names, made).run() if has_work else function

        device = map_functions(device, placed)
        return with_body(device, made + device.body.ops)

    return map_device_modules(module, change)


def _has_buffers(function: Op) -> bool:
    has_attributions = len(function.body.args) > len(function.props["function_type"].inputs)
    return has_attributions or any(op.name in _LIFETIME for op in walk(function))


def _alignment(attrs: Props) -> object:
    align = attrs.get(ALIGN)
    return align.value if isinstance(align, Number) else None


class BufferRewriter(Rewriter):
    """A rewriter that can ask how large the function's allocations may be."""

    def __init__(self, function: Op, target: Target) -> None:
        super().__init__(function, target.index_bits)
        self.target = target

    @cached_property
    def bounds(self) -> "Bounds":
        from gpucc.passes.lower.bounded import Bounds

        return Bounds(self.function, self.target)


class _Placer(BufferRewriter):
    def __init__(self, function: Op, target: Target, names: Namespace, made: list[Op]) -> None:
        super().__init__(function, target)
        self._names, self._made = names, made
        # `bounds` reads the old function, which `keep` would change.
        self.may_keep = not any(op.operands for op in walk(function) if op.name in _ALLOCATIONS)

    def run(self) -> Op:
        _check_lifetimes(self.function)
        body, results = self.body(self._enter), self.function.props["function_type"].results
        placed = self.function.with_parts({"function_type": FunctionType(types_of(body[0].args), results)}, [body])
        placed.props = {key: value for key, value in placed.props.items() if key not in ATTRIBUTION_PROPS}
        return placed

    def _enter(self) -> Values:
        function = self.function
        inputs = function.body.args[: len(function.props["function_type"].inputs)]
        self.bind(inputs, new := self.declare(inputs))
        arg_attrs = dict(zip(inputs, function.props.get("arg_attrs") or (), strict=False))
        for old in scratch_arguments(function):
            self.get(old).type = MemRefType(old.memref.shape, old.memref.element, old.memref.layout, MemorySpace(""))
            self._place(function, old, Space.WORKGROUP, (), _alignment(arg_attrs.get(old, {})))
        for space, values in attributions(function, len(inputs)).items():
            dictionaries: list[Props] = function.props.get(f"{space.value}_attrib_attrs") or [{}] * len(values)
            for value, attrs in zip(values, dictionaries, strict=True):
                if value.memref.space not in (space, Space.DEFAULT):
                    raise function.error(f"has %{value.name} as a {space.value} attribution, but it is {value.type}")
                self._place(function, value, space, (), _alignment(attrs))
        return new

    def visit(self, op: Op) -> None:
        if op.name not in _LIFETIME:
            return self.keep(op)
        space = getattr((op.results or op.operands)[0].type, "space", None)
        if _is_on_chip(op):
            if space is Space.CONSTANT:
                raise op.error("cannot make a buffer in constant memory, to which nothing can write")
            space = Space.PRIVATE if space is Space.DEFAULT else op.result.memref.space
            self._place(op, op.result, space, self.get_all(op.group("dynamicSizes")), op.props.get("alignment"))
        elif space not in ON_CHIP:
            self.copy(op)
        return None

    def _place(self, op: Op, old: Value, space: Space, sizes: Values, alignment: object) -> None:
        if op.name in _ALLOCATIONS and op.group("symbolOperands"):
            raise op.error(f"needs the layout of {old.type} to be fixed, with no symbols")
        if alignment is not None and not (isinstance(alignment, int) and alignment > 0 and alignment.bit_count() == 1):
            raise op.error(f"needs its alignment to be a power of two, but found {alignment}")
        if fixed := fixed_type(old.memref, sizes):
            buffer = self._buffer(op, old, fixed, space, alignment)
            buffer = buffer if fixed is old.type else self.value("memref.cast", [buffer], old.type)
        else:
            from gpucc.passes.lower.bounded import view_with_sizes

            largest = self._largest_type(op, old, space)
            buffer = self._buffer(op, old, largest, space, max(alignment or 1, WIDEST_ALIGNMENT))
            buffer = view_with_sizes(self, buffer, old.memref, sizes)
        self.values[old] = buffer

    def _largest_type(self, op: Op, old: Value, space: Space) -> MemRefType:
        if op.name not in _ALLOCATIONS:
            raise op.error(f"needs a fixed size for {old.type}; only gpu.dynamic_shared_memory is sized at the launch")
        limits = self.target.limits
        most_bytes = limits.shared if space is Space.WORKGROUP else limits.private or 0
        if not (largest := self.bounds.largest_type(op, most_bytes)):
            problem = self.bounds.problem(op, most_bytes)
            raise op.error(f"needs a fixed size or a bounded one for {old.type}, but {problem}")
        return largest

    def _buffer(self, op: Op, old: Value, fixed: MemRefType, space: Space, alignment: int | None) -> Value:
        """Returns a new buffer of the type `fixed`, which lies in that space."""
        type = (
            MemRefType(fixed.shape, fixed.element, fixed.layout, MemorySpace(SPELLINGS[space][0]))
            if space in ON_CHIP
            else fixed
        )
        props = {"alignment": alignment} if alignment else {}
        if space is not Space.WORKGROUP:  # a buffer in global memory goes on the stack too, which is part of it
            buffer = self.alloca(type, props)
        else:
            name = self._names.claim(identifier(f"{self.function.symbol}_{old.name or 'shared'}"))
            definition = {"sym_name": name, "sym_visibility": "private", "type": type, "initial_value": UNIT, **props}
            self._made.append(Op(lookup("memref.global"), op.loc, props=definition))
            buffer = self.value("memref.get_global", (), type, name=name)
        buffer.name = old.name
        return buffer if type is fixed else self.value("memref.memory_space_cast", [buffer], fixed)


def fixed_type(type: MemRefType, sizes: Values) -> MemRefType | None:
    """Returns the type with its dynamic sizes filled in, or None unless they are all constants."""
    given = iter(sizes)
    shape = tuple(getattr(next(given, None), "constant", None) if n is None else n for n in type.shape)
    is_fixed = all(size is not None and size >= 0 for size in shape)
    return MemRefType(shape, type.element, type.layout, type.memory_space) if is_fixed else None


def loop_carried_allocations(function: Op) -> Iterator[Op]:
    """Yields each allocation in a loop whose buffer may reach the next iteration.

    Such a buffer needs the heap, since on the stack every iteration would get the same memory.
    """
    roots = cache(partial(possible_roots, function))
    for repeated, carried in _loops(function):
        sources = {root for value in filter(is_memref, carried) for root in roots()[value]}
        for op in (op for block in repeated for top in block.ops for op in walk(top)) if sources else ():
            if op.name in _ALLOCATIONS and op.result in sources:
                yield op


def _loops(function: Op) -> Iterator[tuple[Sequence[Block], Values]]:
    """Yields the blocks of each loop, with the values that may come from an earlier iteration."""
    for op in walk(function):
        if op.name in ("scf.for", "scf.while"):
            yield [region[0] for region in op.regions], op.body.args
        elif op.regions and (blocks := may_repeat(op.regions[0])):
            yield blocks, [arg for block in blocks for arg in block.args]
