"""Copies the kernels and everything that they use into one `gpu.module`, and fixes their names and block sizes."""

from collections import Counter
from collections.abc import Mapping

from gpucc.analysis.symbols import REFERENCES, SymbolGraph
from gpucc.dialects import lookup
from gpucc.dialects.core import (
    CLUSTERED,
    FROM_LAUNCH,
    INTRINSIC,
    NO_ALIAS,
    PACK_NARROW,
    SOURCE_NAME,
    WIDEST_ALIGNMENT,
    is_restricted,
)
from gpucc.dialects.gpu.block_sizes import Sizes, check_block_size, declared_sizes, launch_sizes
from gpucc.dialects.gpu.bounds import BOUNDS
from gpucc.dialects.gpu.kernels import ATTRIBUTION_PROPS, KERNEL, device_modules, is_kernel
from gpucc.ir.attributes import UNIT, Attribute, symbol_text
from gpucc.ir.nodes import Block, Op, Value, walk
from gpucc.ir.spaces import Space
from gpucc.ir.types import I8, SCALARS, MemRefType, flat_memref
from gpucc.options import Options
from gpucc.passes.checks.intrinsics import check_intrinsic
from gpucc.passes.common.legality import unsupported
from gpucc.passes.context import Context
from gpucc.passes.prepare.resume import resumed
from gpucc.rewrite.rewriter import Rewriter
from gpucc.support.diagnostics import CompileError, error
from gpucc.support.names import Namespace, did_you_mean, identifier
from gpucc.support.typing import NamedTuple
from gpucc.target import Target

# Nnan and ninf are left out, since they make such values poison.
FAST_MATH = ("reassoc", "nsz", "arcp", "contract", "afn")


class _Entry(NamedTuple):
    kernel: Op
    device: Op
    graph: SymbolGraph
    name: str


def gather(module: Op, context: Context) -> Op:
    target, options = context.target, context.options
    entries = _entries(module, target)
    namespace = Namespace(entry.name for entry in entries)
    entries = _select(module, entries, options)
    if options.part:
        entries = [entries[position] for position in options.part]
    attrs = resumed(list(dict.fromkeys(entry.device for entry in entries)), target, options)
    graphs: dict[Op, SymbolGraph] = {}
    for graph, kernels in _by_module(entries).items():
        if not target.recursion and (call := graph.recursive_call(kernels)):
            raise call.error(f"is recursive, which {target.name} forbids; NVIDIA and AMD targets allow it")
        for op in graph.reachable(kernels):
            _check_uses(graph, op, target)
            graphs[op] = graph
    names = {entry.kernel: entry.name for entry in entries}
    ops = _externals([op for op in graphs if not _is_defined(op)], namespace)
    for op in graphs:
        if op not in names:
            names[op] = namespace.claim(target.entry_name(identifier(op.symbol))) if _is_defined(op) else op.symbol
    blocks, clusters = launch_sizes(module, "blockSize"), launch_sizes(module, "clusterSize")
    for op in filter(_is_defined, graphs):
        new = op if op.name == "memref.global" else _Renamer(op, target, options, graphs[op], names).run()
        if is_kernel(op):
            new = _as_kernel(new, blocks.get(op), clusters.get(op, ()), target, options)
        ops.append(new.with_parts({"sym_name": names[op]}))
    device = Op(
        lookup("gpu.module"), module.loc, props={"sym_name": "kernels"}, attrs=attrs, regions=[[Block((), ops)]]
    )
    layout: dict[str, Attribute] = {PACK_NARROW: UNIT} if options.pack_narrow else {}
    return Op(lookup("builtin.module"), module.loc, attrs=layout, regions=[[Block((), [device])]])


def entry_names(module: Op, target: Target) -> dict[Op, str]:
    """Returns the name that each kernel has in the output."""
    return {entry.kernel: entry.name for entry in _entries(module, target)}


def _entries(module: Op, target: Target) -> list[_Entry]:
    found: list[tuple[Op, Op, SymbolGraph]] = []
    for device in device_modules(module):
        graph = SymbolGraph(device)
        for op in device.body.ops:
            if op.spec.is_unread:
                from gpucc.frontend.unread import refuse_if_kernel

                refuse_if_kernel(op)
            elif not op.symbol and not op.spec.is_pure:
                raise op.error("must be inside a function")
            if is_kernel(op):
                found.append((device, op, graph))
    counts = Counter(op.symbol for _, op, _ in found)
    wanted = [op.symbol if counts[op.symbol] == 1 else f"{device.symbol}_{op.symbol}" for device, op, _ in found]
    # A kernel whose name is already legal keeps it, even if another kernel's name is rewritten to the same.
    kept = {op for (_, op, _), name in zip(found, wanted, strict=True) if target.entry_name(name) == op.symbol}
    namespace = Namespace(op.symbol for op in kept)
    return [
        _Entry(op, device, graph, name if op in kept else namespace.claim(target.entry_name(name)))
        for (device, op, graph), name in zip(found, wanted, strict=True)
    ]


def _select(module: Op, entries: list[_Entry], options: Options) -> list[_Entry]:
    wanted = options.kernels
    if not entries:
        from gpucc.frontend.unread import with_note

        raise with_note(_without_kernels(module, options), module)
    known = dict.fromkeys(name for entry in entries for name in (entry.name, entry.kernel.symbol))
    for name in wanted:
        if name not in known:
            hint = did_you_mean(name, known) or f"; the kernels are {', '.join(entry.name for entry in entries)}"
            raise error(module.loc, f"there is no kernel named '{name}'{hint}")
    return [entry for entry in entries if not wanted or entry.name in wanted or entry.kernel.symbol in wanted]


def _without_kernels(module: Op, options: Options) -> CompileError:
    from gpucc.dialects.gpu.mappings import PARALLEL_LOOPS

    message = "there is no kernel to compile: expected a gpu.func marked 'kernel', or a gpu.launch"
    hosts = (op for top in module.body.ops if top.name != "gpu.module" for op in walk(top))
    work = next((op for op in hosts if op.name in PARALLEL_LOOPS or op.spec.dialect == "linalg"), None)
    if options.offload:
        reason = "--remarks says why this stays on the host"
        problem = error(module.loc, f"{message}, or a linalg op on memrefs or a parallel loop that can be offloaded")
    else:
        reason = "this would become a kernel"
        problem = error(module.loc, f"{message}; --offload makes kernels of the host's linalg ops and parallel loops")
    return problem.note(work.loc, reason) if work else problem


def _by_module(entries: list[_Entry]) -> dict[SymbolGraph, list[Op]]:
    grouped: dict[SymbolGraph, list[Op]] = {}
    for entry in entries:
        grouped.setdefault(entry.graph, []).append(entry.kernel)
    return grouped


def _externals(declarations: list[Op], namespace: Namespace) -> list[Op]:
    """Returns one declaration for each external function. Their names must not change, since a library defines them."""
    found: dict[str, Op] = {}
    for op in declarations:
        type, first = op.props["function_type"], found.setdefault(op.symbol, op)
        if first.props["function_type"] is not type:
            raise op.error("differs from another declaration of that name").note(first.loc, "which is here")
        if first is op and (
            namespace.claim(op.symbol) != op.symbol or op.symbol.startswith("llvm.") or "\0" in op.symbol
        ):
            raise op.error("has a name that a kernel or LLVM itself has taken")
        plain = [*(t for t in type.inputs if not isinstance(t, MemRefType)), *type.results]
        if odd := next((t for t in plain if t not in SCALARS), None):
            raise op.error(
                f"has no body, so it can take only plain scalars and memrefs, and give scalars, but has {odd}"
            )
    return list(found.values())


def _check_uses(graph: SymbolGraph, op: Op, target: Target) -> None:
    if is_kernel(op) and (not op.regions[0] or op.props["function_type"].results):
        raise op.error("is a kernel, so it needs a body and cannot return a value")
    for use, definition in graph.uses(op):
        name = symbol_text(definition.symbol)
        if is_kernel(definition):
            raise use.error(f"cannot call {name}, which is a kernel").note(definition.loc, "defined here")
        if not _is_defined(definition) and not (target.links and definition.regions):
            hint = "; on NVIDIA and AMD, --link can add a library" if definition.regions else ""
            problem = use.error(
                f"uses the undefined symbol {name}: it is declared, but nothing in the file defines it{hint}"
            )
            raise problem.note(definition.loc, f"{name} is declared here")


def _is_defined(op: Op) -> bool:
    """Returns whether a symbol has a definition. Workgroup memory is never initialised, so a size is enough there."""
    if op.name != "memref.global":
        return bool(op.regions[0])
    type = op.props["type"]
    return "initial_value" in op.props or (type.space is Space.WORKGROUP and type.count > 0) or _is_dynamic_shared(op)


def _is_dynamic_shared(variable: Op) -> bool:
    """A workgroup global that is only declared, and has no elements, is dynamic shared memory, as in CUDA and HIP."""
    type = variable.props["type"]
    return type.space is Space.WORKGROUP and not (type.count or type.layout or "initial_value" in variable.props)


def _as_kernel(function: Op, block: Sizes | None, cluster: Sizes | None, target: Target, options: Options) -> Op:
    """Returns a `gpu.func` with only what later passes read. Sizes that it does not declare come from its launches."""
    props = {
        key: function.props[key] for key in ("function_type", "arg_attrs", *ATTRIBUTION_PROPS) if key in function.props
    }
    if is_restricted(function, options.restrict):
        inputs = props["function_type"].inputs
        given = zip(inputs, props.get("arg_attrs") or [{}] * len(inputs), strict=True)
        props["arg_attrs"] = [
            {**attrs, NO_ALIAS: UNIT} if isinstance(type, MemRefType) else attrs for type, attrs in given
        ]
    attrs: dict[str, Attribute] = {SOURCE_NAME: function.symbol}
    attrs |= {key: value for key, value in function.attrs.items() if key in BOUNDS or key.startswith("gpucc.")}
    for name, fallback in ("block", block or options.block_size), ("grid", None), ("cluster", cluster):
        if sizes := declared_sizes(function, f"known_{name}_size", target) or fallback:
            props[f"known_{name}_size"] = sizes
    if block and props["known_block_size"] is block and all(0 < size < 1 << 31 for size in block):
        attrs[FROM_LAUNCH] = UNIT
    elif (sizes := props.get("known_block_size")) and (FROM_LAUNCH not in attrs or min(sizes) < 1):
        check_block_size(function, sizes, target)
    if min(props.get("known_cluster_size", [1])) < 1:
        raise function.error(f"is launched with clusters of {list(cluster or ())}, but each size must be above zero")
    if cluster is None and "known_cluster_size" not in props:
        attrs[CLUSTERED] = UNIT
    return Op(lookup("gpu.func"), function.loc, (), (), {**props, KERNEL: True}, attrs, function.regions)


class _Renamer(Rewriter):
    def __init__(
        self, function: Op, target: Target, options: Options, graph: SymbolGraph, names: Mapping[Op, str]
    ) -> None:
        super().__init__(function, target.index_bits)
        self._target, self._table, self._names = target, graph.table, names
        self._fast_math = options.fast_math

    def visit(self, op: Op) -> None:
        # The symbols that these refer to are not gathered.
        if op.spec.is_symbol_table or op.name in ("func.constant", "gpu.launch_func"):
            raise unsupported(op, self._target)
        if op.name == INTRINSIC:
            check_intrinsic(op, self._target)
        if op.name == "memref.get_global" and _is_dynamic_shared(variable := self._table[op.props["name"]]):
            self.bind(op.results, [self._dynamic_shared(op.result.memref, variable.props.get("alignment", 1))])
        elif key := REFERENCES.get(op.name):
            self.copy(op, {**op.props, key: self._names[self._table[op.props[key]]]})
        elif self._fast_math and "fastmath" in op.spec.props:
            self.copy(op, {**op.props, "fastmath": tuple(dict.fromkeys((*op.props.get("fastmath", ()), *FAST_MATH)))})
        elif op.regions and op.attrs:
            from gpucc.passes.prepare.unrolling import with_plain_hint

            self.copy(with_plain_hint(op))
        elif op.name == "func.return" and is_kernel(self.function):
            self.create("gpu.return")
        else:
            self.copy(op)

    def _dynamic_shared(self, type: MemRefType, alignment: int) -> Value:
        memory = self.value("gpu.dynamic_shared_memory", (), flat_memref(I8, Space.WORKGROUP))
        if alignment > WIDEST_ALIGNMENT:
            memory = self.value("memref.assume_alignment", [memory], memory.type, alignment=alignment)
        plain = MemRefType(type.shape, type.element, None, memory.memref.memory_space)
        view = self.value("memref.view", [memory, self.const(0)], plain)
        return view if plain is type else self.value("memref.memory_space_cast", [view], type)
