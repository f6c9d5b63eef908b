"""Gathers the kernels, and what they use, into one `gpu.module`. Settles their names and block sizes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpucc.core import SOURCE_NAME
from gpucc.diagnostics import error
from gpucc.dialects import lookup
from gpucc.dialects.gpu.kernels import ATTRIBUTION_PROPS, KERNEL, is_kernel
from gpucc.ir.attributes import symbol_text
from gpucc.ir.nodes import Block, Op
from gpucc.names import Namespace, did_you_mean, identifier
from gpucc.options import Options
from gpucc.passes.block_sizes import Sizes, check_block_size, declared_sizes, launch_sizes
from gpucc.passes.legality import unsupported
from gpucc.passes.rewriter import Rewriter
from gpucc.passes.symbols import REFERENCES, SymbolGraph
from gpucc.spaces import Space
from gpucc.target import Target


class _Entry(NamedTuple):
    kernel: Op
    graph: SymbolGraph
    name: str


def device_modules(module: Op) -> list[Op]:
    found = [module]
    for op in found:
        found += [inner for inner in op.body.ops if inner.spec.is_symbol_table]
    return sorted((op for op in found if op.name == "gpu.module"), key=lambda op: op.loc.offset)


def gather(module: Op, target: Target, options: Options) -> Op:
    entries = _entries(module, target)
    namespace = Namespace(entry.name for entry in entries)
    entries = _select(module, entries, options.kernels)
    names = {entry.kernel: entry.name for entry in entries}
    graphs: dict[Op, SymbolGraph] = {}
    for graph, kernels in _by_module(entries).items():
        if not target.recursion and (call := graph.recursive_call(kernels)):
            raise call.error(f"is recursive, which {target.name} forbids; NVIDIA and AMD targets allow it")
        for op in graph.reachable(kernels):
            _check_uses(graph, op)
            graphs[op] = graph
            if op not in names:
                names[op] = namespace.claim(target.entry_name(identifier(op.symbol)))
    launched = launch_sizes(module)
    ops = []
    for op, graph in graphs.items():
        new = op if op.name == "memref.global" else _Renamer(op, target, graph, names).run()
        new = _as_kernel(new, launched.get(op, options.block_size), target) if is_kernel(op) else new
        ops.append(new.with_parts({"sym_name": names[op]}))
    device = Op(lookup("gpu.module"), module.loc, props={"sym_name": "kernels"}, regions=[[Block((), ops)]])
    return Op(lookup("builtin.module"), module.loc, regions=[[Block((), [device])]])


def _entries(module: Op, target: Target) -> list[_Entry]:
    found: list[tuple[Op, Op, SymbolGraph]] = []
    for device in device_modules(module):
        graph = SymbolGraph(device)
        for op in device.body.ops:
            if not op.symbol and not op.spec.is_pure:
                raise op.error("must be inside a function")
            if is_kernel(op):
                found.append((device, op, graph))
    counts = Counter(op.symbol for _, op, _ in found)
    wanted = [op.symbol if counts[op.symbol] == 1 else f"{device.symbol}_{op.symbol}" for device, op, _ in found]
    # A kernel that can keep its own name does, whatever the others' are rewritten to.
    kept = {op for (_, op, _), name in zip(found, wanted, strict=True) if target.entry_name(name) == op.symbol}
    namespace = Namespace(op.symbol for op in kept)
    return [
        _Entry(op, graph, name if op in kept else namespace.claim(target.entry_name(name)))
        for (_, op, graph), name in zip(found, wanted, strict=True)
    ]


def _select(module: Op, entries: list[_Entry], wanted: Sequence[str]) -> list[_Entry]:
    if not entries:
        raise error(module.loc, "there is no kernel to compile: expected a gpu.func marked 'kernel', or a gpu.launch")
    known = dict.fromkeys(name for entry in entries for name in (entry.name, entry.kernel.symbol))
    for name in wanted:
        if name not in known:
            hint = did_you_mean(name, known) or f"; the kernels are {', '.join(entry.name for entry in entries)}"
            raise error(module.loc, f"there is no kernel named '{name}'{hint}")
    return [entry for entry in entries if not wanted or entry.name in wanted or entry.kernel.symbol in wanted]


def _by_module(entries: list[_Entry]) -> dict[SymbolGraph, list[Op]]:
    grouped: dict[SymbolGraph, list[Op]] = {}
    for entry in entries:
        grouped.setdefault(entry.graph, []).append(entry.kernel)
    return grouped


def _check_uses(graph: SymbolGraph, op: Op) -> None:
    if is_kernel(op) and (not op.regions[0] or op.props["function_type"].results):
        raise op.error("is a kernel, so it needs a body and cannot return a value")
    for use, definition in graph.uses(op):
        name = symbol_text(definition.symbol)
        if is_kernel(definition):
            raise use.error(f"cannot call {name}, which is a kernel").note(definition.loc, "defined here")
        if not _is_defined(definition):
            problem = use.error(f"uses the undefined symbol {name}: it is declared, but nothing in the file defines it")
            raise problem.note(definition.loc, f"{name} is declared here")


def _is_defined(op: Op) -> bool:
    """Workgroup memory has no initial value anyway, so there a declaration with a size will do."""
    if op.name != "memref.global":
        return bool(op.regions[0])
    type = op.props["type"]
    return "initial_value" in op.props or (type.space is Space.WORKGROUP and type.count > 0)


def _as_kernel(function: Op, block_size: Sizes | None, target: Target) -> Op:
    """A `gpu.func` with just what the later passes read. `block_size` counts if the kernel declares none."""
    props = {key: function.props[key] for key in ("function_type", *ATTRIBUTION_PROPS) if key in function.props}
    for name, fallback in ("known_block_size", block_size), ("known_grid_size", None):
        if sizes := declared_sizes(function, name) or fallback:
            props[name] = sizes
    if sizes := props.get("known_block_size"):
        check_block_size(function, sizes, target)
    props[KERNEL] = True
    return Op(lookup("gpu.func"), function.loc, (), (), props, {SOURCE_NAME: function.symbol}, function.regions)


class _Renamer(Rewriter):
    def __init__(self, function: Op, target: Target, graph: SymbolGraph, names: Mapping[Op, str]) -> None:
        super().__init__(function, target.index_bits)
        self._target, self._table, self._names = target, graph.table, names

    def visit(self, op: Op) -> None:
        if op.spec.is_symbol_table or op.name in ("func.constant", "gpu.launch_func"):  # what they name is gone
            raise unsupported(op, self._target)
        if key := REFERENCES.get(op.name):
            self.copy(op, {**op.props, key: self._names[self._table[op.props[key]]]})
        elif op.name == "func.return" and is_kernel(self.function):
            self.create("gpu.return")
        else:
            self.copy(op)
