"""Prints verified IR as text that both gpucc and mlir-opt read. Values keep their names; locations are left out."""

from collections.abc import Collection, Iterable

from gpucc.frontend.formats import compiled
from gpucc.frontend.parser import RESOURCES
from gpucc.frontend.properties import properties_of
from gpucc.ir.attributes import Attribute, dictionary_text
from gpucc.ir.nodes import Block, Op, Region, Value, types_of
from gpucc.ir.types import FunctionType
from gpucc.names import Namespace


class Printer:
    def __init__(self, generic: bool) -> None:
        self._generic = generic
        self._indent = ""
        self._names: dict[Value, str] = {}
        self._labels: dict[Block, str] = {}
        self._namespace = Namespace()
        self._numbered = 0

    def value(self, value: Value) -> str:
        if value not in self._names:
            if value.name[:1] in "0123456789":  # has none, or a number: these are counted afresh
                self._names[value] = f"%{self._numbered}"
                self._numbered += 1
            else:
                self._names[value] = "%" + self._namespace.claim(value.name)
        return self._names[value]

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def argument(self, value: Value) -> str:
        return f"{self.value(value)}: {value.type}"

    def label(self, block: Block) -> str:
        return self._labels[block]

    def newline(self) -> str:
        return "\n" + self._indent

    def dictionary(self, op: Op, covered: Collection[str]) -> str:
        """The op's attributes, with the properties that the rest of its text does not cover; empty if it has none."""
        entries = _encoded(op, [name for name in op.props if name not in covered]) | op.attrs
        return dictionary_text(entries) if entries else ""

    def region(self, op: Op, region: Region, arguments: bool = True, implied: bool = True) -> str:
        """Without `arguments`, the op has shown those of the entry block. An `implied` terminator is left out."""
        implied_name = op.spec.terminator if implied and not self._generic else ""
        self._labels.update((block, f"^bb{number}") for number, block in enumerate(region))
        outer, lines = self._indent, ["{"]
        self._indent += "  "
        for block in region:
            is_entry = block is region[0]
            if not is_entry or (arguments and block.args) or (self._generic and not block.ops):
                args = f"({', '.join(map(self.argument, block.args))})" if block.args else ""
                lines.append(f"{outer}{self.label(block)}{args}:")
            shown = (inner for inner in block.ops if inner.name != implied_name or inner.operands or inner.attrs)
            lines += [self._indent + self.op(inner) for inner in shown]
        self._indent = outer
        return "\n".join([*lines, outer + "}"])

    def op(self, op: Op) -> str:
        results = f"{self.values(op.results)} = " if op.results else ""
        outer = self._namespace, self._numbered
        if op.spec.is_isolated and not self._generic:  # mlir-opt starts a scope of names only in custom form
            self._namespace, self._numbered = Namespace(), 0
        text = self._generic_op(op) if self._generic else op.name + compiled(op.spec).show(self, op)
        if op.spec.is_isolated and not self._generic:
            self._namespace, self._numbered = outer
        return results + (text.removeprefix("builtin.") if op.spec.is_symbol_table else text)

    def _generic_op(self, op: Op) -> str:
        inherent = [name for name, kind in properties_of(op.spec).items() if kind.inherent and name in op.props]
        parts = [f'"{op.name}"({self.values(op.operands)})']
        if op.successors:
            parts[0] += f"[{', '.join(map(self.label, op.successors))}]"
        if inherent:
            parts.append(f"<{dictionary_text(_encoded(op, inherent))}>")
        if op.regions:
            parts.append(f"({', '.join(self.region(op, region) for region in op.regions)})")
        parts += self.dictionary(op, inherent), f": {FunctionType(types_of(op.operands), types_of(op.results))}"
        return " ".join(filter(None, parts))


def _encoded(op: Op, names: list[str]) -> dict[str, Attribute]:
    kinds = properties_of(op.spec) if names else {}
    return {name: kinds[name].encode(op.props[name]) for name in sorted(names) if name in kinds}


def print_module(module: Op, generic: bool = False) -> str:
    resources: str = module.props.get(RESOURCES, "")
    return f"{Printer(generic).op(module)}\n{resources}"
