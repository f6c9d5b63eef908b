"""For targets whose variables have one type: holds bytes that are accessed as several types in 32-bit words.

A parameter needs none of this, since the back end can bind its buffer once for each type.
"""

from collections import defaultdict

from gpucc.core import ACCESSES, accessed, root_key, viewed
from gpucc.ir.nodes import Op, Value, walk
from gpucc.ir.types import I32, I64, Type, integer
from gpucc.options import Options
from gpucc.passes.builder import Values
from gpucc.passes.flatten import byte_view
from gpucc.passes.rewriter import Rewriter, map_functions
from gpucc.target import Target


def pack_words(module: Op, target: Target, options: Options) -> Op:
    def change(kernel: Op) -> Op:
        accesses: dict[Value | str, list[Op]] = defaultdict(list)
        for op in walk(kernel):
            if op.name in ACCESSES and (root := viewed(accessed(op)[0])).op:
                accesses[root_key(root)].append(op)
        mixed = {op for ops in accesses.values() if len(set(map(_element, ops))) > 1 for op in ops}
        return _Packer(kernel, target, mixed).run() if mixed else kernel

    return map_functions(module, change)


def _element(op: Op) -> Type:
    return accessed(op)[0].memref.element


class _Packer(Rewriter):
    def __init__(self, kernel: Op, target: Target, mixed: set[Op]) -> None:
        super().__init__(kernel, target.index_bits)
        self._target, self._mixed = target, mixed

    def visit(self, op: Op) -> None:
        if op not in self._mixed or _element(op) is I32:
            return self.copy(op)
        element, (memref, index) = _element(op), self.get_all(accessed(op))
        words, bits = byte_view(self, viewed(memref), self.const(0), I32), integer(element.bits)
        if op.name == "memref.load":
            return self.bind(op.results, [self.cast("bitcast", self._load(words, index, bits), element)])
        if op.name == "memref.store":
            return self._store(self.cast("bitcast", self.get(op.operands[0]), bits), words, index)
        raise op.error(
            f"cannot work on {element} in a buffer that is viewed as other types too, on {self._target.name}"
        )

    def _halves(self, index: Value) -> Values:
        low = self.arith("muli", index, 2)
        return low, self.arith("addi", low, 1)

    def _within_word(self, index: Value, type: Type) -> Values:
        """The index of the word that holds a narrow element, and the element's first bit."""
        per_word = 32 // type.bits
        lane = self.resize(self.arith("remui", index, per_word), I32)
        return self.arith("divui", index, per_word), self.arith("muli", lane, type.bits)

    def _load(self, words: Value, index: Value, type: Type) -> Value:
        if type is I32:
            return self.load(words, index)
        if type is I64:
            low, high = (self.resize(self.load(words, at), I64) for at in self._halves(index))
            return self.arith("ori", low, self.arith("shli", high, 32))
        at, shift = self._within_word(index, type)
        return self.resize(self.arith("shrui", self.load(words, at), shift), type)

    def _store(self, value: Value, words: Value, index: Value) -> None:
        if value.type is I32:
            self.store(value, words, index)
        elif value.type is I64:
            for half, at in zip((value, self.arith("shrui", value, 32)), self._halves(index), strict=True):
                self.store(self.resize(half, I32), words, at)
        else:  # other threads may be writing the rest of the word
            at, shift = self._within_word(index, value.type)
            mask = self.arith("shli", self.const((1 << value.type.bits) - 1, I32), shift)
            placed = self.arith("shli", self.resize(value, I32), shift)
            for kind, operand in ("andi", self.arith("xori", mask, -1)), ("ori", placed):
                self.value("memref.atomic_rmw", [operand, words, at], I32, kind=kind)
