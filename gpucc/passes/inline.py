"""Replaces calls with the bodies of the functions that they call."""

from collections.abc import Callable

from gpucc import limits
from gpucc.dialects.gpu.kernels import is_kernel
from gpucc.ir.nodes import Op, Region, types_of, walk
from gpucc.passes.builder import Values
from gpucc.passes.rewriter import Rewriter, map_device_modules, map_functions
from gpucc.passes.symbols import SymbolGraph


def inline(module: Op, index_bits: int, only_for: str = "") -> Op:
    """Inlines into kernels every function, or `only_for` those that reach an op of that name. Recursion stays."""

    def change(device: Op) -> Op:
        graph = SymbolGraph(device)
        wanted = _reaching(graph, only_for) if only_for else set(graph.table.values())

        def callee_of(call: Op) -> Op | None:
            callee = graph.table[call.props["callee"]]
            return callee if callee in wanted and callee.regions[0] else None

        return map_functions(device, lambda op: _Inliner(op, index_bits, callee_of).run() if is_kernel(op) else op)

    return map_device_modules(module, change)


def _reaching(graph: SymbolGraph, name: str) -> set[Op]:
    callers: dict[Op, list[Op]] = {op: [] for op in graph.table.values()}
    for caller in callers:
        for _, callee in graph.uses(caller):
            callers[callee].append(caller)
    pending = [function for function in callers if any(op.name == name for op in walk(function))]
    found: set[Op] = set()
    while pending:
        if (function := pending.pop()) not in found:
            found.add(function)
            pending += callers[function]
    return found


class _Inliner(Rewriter):
    def __init__(self, function: Op, index_bits: int, callee_of: Callable[[Op], Op | None]) -> None:
        super().__init__(function, index_bits)
        self._callee_of = callee_of
        self._active: set[Op] = set()
        self._depth = self._inlined = 0

    def region(self, old: Region, enter: Callable[[], Values] | None = None) -> Region:
        self._depth += 1
        region = super().region(old, enter)
        self._depth -= 1
        return region

    def visit(self, op: Op) -> None:
        self._inlined += bool(self._active)
        callee = self._callee_of(op) if op.name == "func.call" else None
        if callee and callee is not self.function and callee not in self._active:
            self._inline(op, callee)
        elif op.name == "func.return" and self._active:
            self.create("scf.yield", self.get_all(op.operands))
        else:
            self.copy(op)

    def _inline(self, call: Op, callee: Op) -> None:
        if self._depth >= limits.NESTING:
            raise call.error(f"is nested more than {limits.NESTING} levels deep once calls are inlined")
        if self._inlined > limits.EXPANSION:
            raise call.error(f"cannot be inlined: the kernel would have more than {limits.EXPANSION:,} ops")

        def enter() -> Values:
            self.bind(callee.body.args, self.get_all(call.operands))
            return ()

        self._active.add(callee)
        region = self.region(callee.regions[0], enter)
        self._active.remove(callee)
        if len(region) == 1:
            self.bind(call.results, self.splice(region[0]))
        else:
            self.bind(call.results, self.create("scf.execute_region", (), types_of(call.results), regions=[region]))
