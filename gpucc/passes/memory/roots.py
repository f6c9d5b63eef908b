"""Makes each access name its buffer, for targets that have no pointers.

A memref that is chosen at run time becomes a root's number and an offset in bytes, and an access to it branches on that
number. Such a target also has no global memory that a module can own, so globals become constants.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from gpucc.analysis.aliasing import possible_roots
from gpucc.dialects.core import ACCESSES, FROM_ADDRESS, REINTERPRET, accessed, root_key
from gpucc.dialects.data_layout import scalars_in
from gpucc.ir.nodes import Op, Value, Values, has_memrefs, is_memref, types_of, walk, with_body
from gpucc.ir.spaces import Space
from gpucc.ir.types import I8, INDEX, Type, flat_memref
from gpucc.passes.context import Context
from gpucc.rewrite.rewriter import Splitter, map_device_modules
from gpucc.support.typing import NamedTuple

_BUFFERS = "memref.alloca", "memref.get_global"
_NO_BUFFERS = FROM_ADDRESS, "ub.poison"  # an access refuses such a root, or skips it


class _RootOffset(NamedTuple):
    number: Value
    shift: Value


def resolve_roots(module: Op, context: Context) -> Op:
    target = context.target

    def change(device: Op) -> Op:
        variables = {op.symbol: _off_chip_constant(op) for op in device.body.ops if not op.regions}
        unresolved = {op.symbol for op in device.body.ops if op.regions and not _names_its_roots(op)}
        if unresolved:
            from gpucc.passes.common.budget import within_budget

            device = within_budget(device, target, switches=True)

        def resolved(kernel: Op) -> Op:
            return _Resolver(kernel, target.index_bits, variables).run() if kernel.symbol in unresolved else kernel

        return with_body(device, (variables.get(op.symbol) or resolved(op) for op in device.body.ops))

    return map_device_modules(module, change)


def _names_its_roots(kernel: Op) -> bool:
    """Returns whether every memref is a parameter or an on-chip buffer that is used only by accesses."""
    ops = (op for op in walk(kernel) if op.name not in ACCESSES and has_memrefs(op))
    return all(op.name in _BUFFERS and op.result.memref.space is not Space.GLOBAL for op in ops)


def _off_chip_constant(op: Op) -> Op:
    type = op.props["type"]
    if type.space is not Space.GLOBAL:
        return op
    return op.with_parts({"type": flat_memref(type.element, Space.CONSTANT, type.count), "constant": True})


class _Resolver(Splitter):
    def __init__(self, kernel: Op, index_bits: int, variables: Mapping[str, Op]) -> None:
        super().__init__(kernel, index_bits)
        self._variables = variables
        self._possible = possible_roots(kernel)
        as_bytes = (op.result for op in walk(kernel) if op.name == REINTERPRET and op.result.memref.element is I8)
        self._viewed = {root_key(root) for memref in as_bytes for root in self._possible[memref]}  # may have a shift
        self._numbers: dict[Value | str, int] = {}
        self._places: dict[Value, _RootOffset] = {}

    def run(self) -> Op:
        return self.function.with_parts(regions=[self.body(self._enter)])

    def _enter(self) -> Values:
        params = [Value(old.type, old.name) for old in self.function.body.args]
        self.values.update(zip(self.function.body.args, params, strict=True))
        for old in filter(is_memref, self.function.body.args):
            self._start(old)
        return params

    def _number(self, root: Value) -> int:
        return self._numbers.setdefault(root_key(root), len(self._numbers))

    def _start(self, root: Value) -> None:
        self._places[root] = _RootOffset(self.const(self._number(root)), self.const(0))

    def part_types(self, type: Type) -> Sequence[Type]:
        return INDEX, INDEX

    def pack(self, old: Value) -> Values:
        return self._places[old]

    def unpack(self, old: Value, parts: Values) -> None:
        self._places[old] = _RootOffset(*parts)

    def visit(self, op: Op) -> None:
        if op.name in ACCESSES:
            self._access(op)
        elif not has_memrefs(op):
            self.keep(op)
        elif op.spec.forwards or op.name == "arith.select":
            self.forward(op)
        elif not any(map(is_memref, op.results)):
            self.copy(op)
        elif op.name in _NO_BUFFERS:
            self._places[op.result] = _RootOffset(self.const(-1), self.const(0))
        elif op.operands:  # the op is a cast or a view
            number, shift = self._places[op.operands[0]]
            more = self.get(op.operands[1]) if op.name == "memref.view" else 0
            self._places[op.result] = _RootOffset(number, self.arith("addi", shift, more))
        else:
            self._start(op.result)
            if op.name == "memref.alloca":
                self.values[op.result] = self.alloca(op.result.type, op.props)

    def _root(self, old: Value) -> Value:
        """Returns a root's new value. A global or dynamic shared memory is named again, as its op may not dominate."""
        if old.op is None or old.op.name == "memref.alloca":
            return self.values[old]
        type = self._variables[old.op.props["name"]].props["type"] if old.op.props else old.type
        return self.value(old.op.name, (), type, **old.op.props)

    def _buffers(self, access: Op, memref: Value) -> Iterator[Value]:
        """Yields the memref's roots, except for null pointers and poison, through which no access can happen."""
        for root in self._possible[memref]:
            if not root.op or root.op.name not in _NO_BUFFERS:
                yield root
            elif root.op.name == FROM_ADDRESS and root.op.operands[0].constant != 0:
                problem = access.error(
                    "cannot be compiled for a target without pointers: gpucc cannot find the buffer that it accesses"
                )
                raise problem.note(root.op.loc, "the pointer comes from a number or from memory here")

    def _access(self, op: Op) -> None:
        memref, old_index = accessed(op)
        element, place = memref.memref.element, self._places[memref]

        def access(old_root: Value) -> Values:
            root, index = self._root(old_root), self.get(old_index)
            if root.memref.element is I8 or root_key(old_root) in self._viewed:
                index = self.arith(
                    "addi", index, self.arith("shrui", place.shift, (element.bits // 8).bit_length() - 1)
                )
            root = self.retype(root, element)
            operands, regions = self.get_all(op.operands[:-2]), [self.region(region) for region in op.regions]
            results = self.create(op.name, [*operands, root, index], types_of(op.results), op.props, regions)
            return self.create("vector.to_elements", results, types) if is_split else results

        roots = {self._number(root): root for root in self._buffers(op, memref)}
        is_split = op.name == "vector.load" and len(roots) != 1  # a branch cannot yield a vector
        types = [element] * scalars_in(op.result.type) if is_split else types_of(op.results)
        # The op's body is visited once for each root.
        may_keep, self.may_keep = self.may_keep, self.may_keep and len(roots) == 1
        if roots:
            results = self.switch(place.number, [(n, partial(access, roots[n])) for n in sorted(roots)])
        else:
            results = [self.value("ub.poison", (), type) for type in types]
        self.bind(op.results, [self.value("vector.from_elements", results, op.result.type)] if is_split else results)
        self.may_keep = may_keep
