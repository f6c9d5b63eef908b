"""Gives each buffer its home: one in workgroup memory becomes a global, and a private one an alloca of fixed size."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from gpucc.dialects import lookup
from gpucc.dialects.gpu.kernels import ATTRIBUTION_PROPS, attributions
from gpucc.ir.attributes import UNIT, Number
from gpucc.ir.cfg import may_repeat
from gpucc.ir.nodes import Block, Op, Props, Value, symbol_table, walk
from gpucc.ir.types import MemorySpace, MemRefType
from gpucc.names import Namespace, identifier
from gpucc.options import Options
from gpucc.passes.builder import Values
from gpucc.passes.memref_flow import possible_roots
from gpucc.passes.rewriter import Rewriter, is_memref, map_device_modules, map_functions, with_body
from gpucc.spaces import SPELLINGS, Space
from gpucc.target import Target

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_ON_CHIP = (Space.WORKGROUP, Space.PRIVATE)


def place_buffers(module: Op, target: Target, options: Options) -> Op:
    def change(device: Op) -> Op:
        names, made = Namespace(symbol_table(device)), list[Op]()
        device = map_functions(device, lambda function: _Placer(function, target.index_bits, names, made).run())
        return with_body(device, made + device.body.ops)

    return map_device_modules(module, change)


class _Placer(Rewriter):
    def __init__(self, function: Op, index_bits: int, names: Namespace, made: list[Op]) -> None:
        super().__init__(function, index_bits)
        self._names, self._made = names, made

    def run(self) -> Op:
        _check_lifetimes(self.function)
        placed = self.function.with_parts(regions=[self.body(self._enter)])
        placed.props = {key: value for key, value in placed.props.items() if key not in ATTRIBUTION_PROPS}
        return placed

    def _enter(self) -> Values:
        function = self.function
        inputs = function.body.args[: len(function.props["function_type"].inputs)]
        self.bind(inputs, new := self.declare(inputs))
        for space, values in attributions(function, len(inputs)).items():
            dictionaries: list[Props] = function.props.get(f"{space.value}_attrib_attrs") or [{}] * len(values)
            for value, attrs in zip(values, dictionaries, strict=True):
                if value.memref.space not in (space, Space.DEFAULT):
                    raise function.error(f"has %{value.name} as a {space.value} attribution, but it is {value.type}")
                align = attrs.get("llvm.align")
                self._place(function, value, space, (), align.value if isinstance(align, Number) else None)
        return new

    def visit(self, op: Op) -> None:
        if op.name in _ALLOCATIONS:
            space = op.result.memref.space
            if op.name == "memref.alloca" and space is Space.DEFAULT:
                space = Space.PRIVATE
            if space not in _ON_CHIP:
                raise op.error(f"cannot make {op.result.type} on the device: use a private or workgroup memref.alloca")
            self._place(op, op.result, space, self.get_all(op.group("dynamicSizes")), op.props.get("alignment"))
        elif op.name != "memref.dealloc" or getattr(op.operands[0].type, "space", None) not in _ON_CHIP:
            self.copy(op)

    def _place(self, op: Op, old: Value, space: Space, sizes: Values, alignment: object) -> None:
        given = iter(sizes)
        shape = tuple(getattr(next(given, None), "constant", None) if n is None else n for n in old.memref.shape)
        if any(size is None or size < 0 for size in shape):
            raise op.error(f"needs a fixed size for {old.type}; only gpu.dynamic_shared_memory is sized at the launch")
        if alignment is not None and not (isinstance(alignment, int) and alignment > 0 and alignment.bit_count() == 1):
            raise op.error(f"needs its alignment to be a power of two, but found {alignment}")
        fixed = MemRefType(shape, old.memref.element, old.memref.layout, old.memref.memory_space)
        type = MemRefType(shape, fixed.element, fixed.layout, MemorySpace(SPELLINGS[space][0]))
        props = {"alignment": alignment} if alignment else {}
        if space is Space.PRIVATE:
            buffer = self.alloca(type, props)
        else:
            name = self._names.claim(identifier(f"{self.function.symbol}_{old.name or 'shared'}"))
            definition = {"sym_name": name, "sym_visibility": "private", "type": type, "initial_value": UNIT, **props}
            self._made.append(Op(lookup("memref.global"), op.loc, props=definition))
            buffer = self.value("memref.get_global", (), type, name=name)
        buffer.name = old.name
        for cast, wanted in ("memref.memory_space_cast", fixed), ("memref.cast", old.type):
            buffer = buffer if buffer.type is wanted else self.value(cast, [buffer], wanted)
        self.values[old] = buffer


def _check_lifetimes(function: Op) -> None:
    """An allocation in a loop gives the same buffer each time round, so no iteration may hand it to the next."""
    roots = cache(partial(possible_roots, function))
    for repeated, carried in _loops(function):
        sources = {root for value in filter(is_memref, carried) for root in roots()[value]}
        for op in (op for block in repeated for top in block.ops for op in walk(top)) if sources else ():
            if op.name in _ALLOCATIONS and op.result in sources:
                raise op.error("makes a buffer that a loop may carry into its next iteration: make it before the loop")


def _loops(function: Op) -> Iterator[tuple[Sequence[Block], Values]]:
    """The blocks of each loop, and the values that may come from an earlier iteration."""
    for op in walk(function):
        if op.name in ("scf.for", "scf.while"):
            yield [region[0] for region in op.regions], op.body.args
        elif op.regions and (blocks := may_repeat(op.regions[0])):
            yield blocks, [arg for block in blocks for arg in block.args]
