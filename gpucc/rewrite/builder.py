"""Appends new ops to a block, and folds them as they are created."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from gpucc.dialects import lookup
from gpucc.dialects.core import REINTERPRET
from gpucc.dialects.gpu.attributes import MatrixType
from gpucc.ir.attributes import Attribute, Number, element_bits, wrap
from gpucc.ir.nodes import Block, Op, Props, Region, Value, Values, types_of
from gpucc.ir.numbers import MANTISSA_BITS, float_literal, signed
from gpucc.ir.signature import SEGMENTS
from gpucc.ir.types import I1, INDEX, Type, VectorType, bits_of, flat_memref, integer
from gpucc.support import limits
from gpucc.support.diagnostics import Location, error
from gpucc.support.typing import Any

Body = Callable[..., Values]  # takes a block's arguments, creates its ops, and returns the values to yield


def _identity(number: Number) -> Number:
    """Returns a key for a constant. A float is keyed by its bits, since one value has many spellings."""
    value, type = number
    return Number(element_bits(value, type, type.bits), type) if type in MANTISSA_BITS else number


class Builder:
    """Builds one function. Where a method accepts a Python integer in place of a value, it creates that constant."""

    def __init__(self, location: Location, index_bits: int) -> None:
        self.loc = location  # the location of the user's op that is being replaced
        self.index_bits = index_bits
        self.ops: list[Op] = []  # new ops are appended here
        self.prologue: list[Op] = []  # these ops go at the start of the function
        self._constants: dict[tuple[object, Type], Value] = {}  # by `_identity`
        # The number of ops that may still be created. It stops a lowering whose growth `budget` did not foresee.
        self._room = limits.EXPANSION

    def emit(self, op: Op) -> Values:
        """Adds an op whose regions are complete, and returns the values that stand for its results.

        Every new op passes through this method, so a subclass can override it to rewrite them.
        """
        if folded := self.fold(op):
            return [folded]
        self.ops.append(op)
        return op.results

    def fold(self, op: Op) -> Value | None:
        if op.name == "arith.constant" and isinstance(number := op.props["value"], Number):
            return self._constant(number, op.result.name)
        if not op.spec.fold:
            return None
        folded = op.spec.fold(op, self.index_bits)
        if isinstance(folded, int):
            return self.const(signed(folded, self.bits(op.result.type)), op.result.type)
        return folded

    def create(
        self,
        name: str,
        operands: Values = (),
        types: Sequence[Type] = (),
        props: Props | None = None,
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        attrs: dict[str, Attribute] | None = None,
    ) -> Values:
        self._room -= 1
        if self._room < 0:
            problem = f"lowering it adds more than {limits.EXPANSION:,} ops to its function, which is the limit"
            raise error(self.loc, f"'{self.loc.op_name}' makes too much code: {problem}")
        results = [Value(types[0])] if len(types) == 1 else [Value(type) for type in types]
        return self.emit(Op(lookup(name), self.loc, operands, results, props, attrs, regions, successors))

    def value(self, name: str, operands: Values, type: Type, /, **props: Any) -> Value:
        return self.create(name, operands, [type], props)[0]

    def bits(self, type: Type) -> int:
        return bits_of(type, self.index_bits)

    # Scalars

    def const(self, value: int, type: Type = INDEX) -> Value:
        """Returns a constant. For a float type, `value` gives its bits."""
        if known := self._constants.get((value, type)):
            return known
        return self._constant(Number(float_literal(value, type) if type.is_float else wrap(value, type), type))

    def _constant(self, number: Number, name: str = "") -> Value:
        """Returns the function's one definition of this constant, which is in the prologue."""
        if (key := _identity(number)) not in self._constants:
            result = self._constants[key] = Value(number.type, name)
            self.prologue.append(Op(lookup("arith.constant"), self.loc, (), [result], {"value": number}))
        return self._constants[key]

    def adopt(self, constant: Op) -> Value:
        """Moves another function's constant into the prologue unless an equal one is there, and returns it."""
        if (key := _identity(constant.props["value"])) not in self._constants:
            self._constants[key] = constant.result
            self.prologue.append(constant)
        return self._constants[key]

    def like(self, value: Value | int, type: Type = INDEX) -> Value:
        return value if isinstance(value, Value) else self.const(value, type)

    def arith(self, name: str, a: Value, b: Value | int, **props: Any) -> Value:
        return self.create("arith." + name, [a, self.like(b, a.type)], [a.type], props)[0]

    def cast(self, name: str, value: Value, type: Type) -> Value:
        return value if value.type is type else self.value("arith." + name, [value], type)

    def compare(self, predicate: str, a: Value, b: Value | int) -> Value:
        name = "arith.cmpf" if a.type.is_float else "arith.cmpi"
        return self.value(name, [a, self.like(b, a.type)], I1, predicate=predicate)

    def select(self, condition: Value, a: Value, b: Value | int) -> Value:
        if isinstance(a.type, MatrixType):  # SPIR-V cannot select between matrices
            return self.if_else(condition, lambda: [a], lambda: [self.like(b)])[0]
        return self.value("arith.select", [condition, a, self.like(b, a.type)], a.type)

    def resize(self, value: Value, type: Type, is_signed: bool = False) -> Value:
        """Casts between any two integer types."""
        if INDEX in (value.type, type):
            return self.cast("index_cast" if is_signed else "index_castui", value, type)
        return self.cast("trunci" if type.bits < value.type.bits else "extsi" if is_signed else "extui", value, type)

    def convert(self, value: Value, element: Type, is_signed: bool = True) -> Value:
        """Widens or narrows a float or an integer, or each element of a vector of them."""
        wider, narrower = ("extf", "truncf") if element.is_float else ("extsi" if is_signed else "extui", "trunci")
        return self.cast(
            wider if element.bits > value.type.scalar.bits else narrower, value, value.type.with_scalar(element)
        )

    def from_elements(self, elements: Values, type: Type) -> Value:
        """Returns the vector that has these elements, or the only one if the type is a scalar."""
        return self.value("vector.from_elements", elements, type) if isinstance(type, VectorType) else elements[0]

    def to_bits(self, value: Value, type: Type) -> Value:
        """Returns the bits of any scalar as an integer of the given type, truncated or zero-extended."""
        if value.type is not INDEX:
            value = self._same_bits(value, integer(value.type.bits))
        return self.resize(value, type)

    def from_bits(self, bits: Value, type: Type) -> Value:
        """Returns the scalar that has these bits. This is the inverse of `to_bits`."""
        return self._same_bits(self.resize(bits, type if type is INDEX else integer(type.bits)), type)

    def signless(self, value: Value) -> Value:
        return value if value.type.is_int else self._same_bits(value, integer(value.type.bits))

    def _same_bits(self, value: Value, type: Type) -> Value:
        if value.type is type or value.type.is_float or type.is_float:
            return self.cast("bitcast", value, type)
        return self.value("builtin.unrealized_conversion_cast", [value], type)  # arith takes only signless integers

    # Memory

    def load(self, memref: Value, *indices: Value) -> Value:
        return self.value("memref.load", [memref, *indices], memref.memref.element)

    def store(self, value: Value, memref: Value, *indices: Value) -> None:
        self.create("memref.store", [value, memref, *indices])

    def size_of(self, memref: Value, dimension: int) -> Value:
        size = memref.memref.shape[dimension]
        return self.value("memref.dim", [memref, self.const(dimension)], INDEX) if size is None else self.const(size)

    def alloca(self, type: Type, props: Props) -> Value:
        return self.create("memref.alloca", (), [type], {**props, SEGMENTS: (0, 0)})[0]

    def view(self, base: Value, shift: Value, element: Type) -> Value:
        """Returns a typed view of a flat memref of bytes. The view's size is poison, since core never reads it."""
        size = self.value("ub.poison", (), INDEX)
        return self.value("memref.view", [base, shift, size], flat_memref(element, base.memref.space))

    def retype(self, base: Value, element: Type) -> Value:
        """Returns a flat memref reinterpreted with another element type."""
        is_same = base.memref.element is element
        return base if is_same else self.value(REINTERPRET, [base], flat_memref(element, base.memref.space))

    def generic_atomic(self, place: Values, update: Callable[[Value], Value], props: Props | None = None) -> Value:
        type = place[0].memref.element
        body = self.block([Value(type)], lambda old: [update(old)], "memref.atomic_yield")
        return self.create("memref.generic_atomic_rmw", place, [type], props, [[body]])[0]

    # Control flow

    @contextmanager
    def at_end_of(self, ops: list[Op]) -> Iterator[None]:
        outer = self.ops, self.loc
        self.ops = ops
        yield
        self.ops, self.loc = outer

    def block(self, args: Values, body: Body, terminator: str = "scf.yield") -> Block:
        block = Block(args)
        with self.at_end_of(block.ops):
            self.create(terminator, body(*args))
        return block

    def splice(self, block: Block) -> Values:
        """Moves the ops of a newly built block here, and returns the values that it yields."""
        self.ops += block.ops[:-1]
        return block.terminator.operands

    def if_else(self, condition: Value, then: Body, otherwise: Body) -> Values:
        if condition.constant is not None:
            return then() if condition.constant else otherwise()
        blocks = self.block((), then), self.block((), otherwise)
        types = types_of(blocks[0].terminator.operands)
        return self.create("scf.if", [condition], types, regions=[[block] for block in blocks])

    def switch(self, number: Value, cases: Sequence[tuple[int, Body]]) -> Values:
        """Runs the case whose number matches, by a binary tree of ifs. The cases must be sorted, and one must match."""
        if len(cases) == 1:
            return cases[0][1]()
        low, high = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        is_low = self.compare("ult", number, high[0][0])
        return self.if_else(is_low, lambda: self.switch(number, low), lambda: self.switch(number, high))

    def loop(self, inits: Values, condition: Callable[..., Value], body: Body, args: Values = ()) -> Values:
        """Creates an `scf.while`. If `args` is given, those values become the arguments of its body."""
        types = types_of(inits)
        before = self.block([Value(type) for type in types], lambda *now: [condition(*now), *now], "scf.condition")
        after = self.block(args or [Value(type) for type in types], body)
        return self.create("scf.while", inits, types, regions=[[before], [after]])

    def loop_nest(self, counters: Values, bounds: Sequence[Values], inits: Values, innermost: Body) -> Values:
        """Creates nested `scf.for` loops, one for each counter.

        Each entry of `bounds` is a lower bound, an upper bound and a step. `innermost` takes the loop-carried values.
        """
        if not counters:
            return innermost(*inits)
        carried = [Value(init.type) for init in inits]
        inner = partial(self.loop_nest, counters[1:], bounds[1:], carried, innermost)
        body = self.block([counters[0], *carried], lambda *_: inner())
        return self.create("scf.for", [*bounds[0], *inits], types_of(inits), regions=[[body]])
