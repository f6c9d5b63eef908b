"""Which functions and globals use which."""

from collections.abc import Iterable, Mapping
from functools import cache

from gpucc.dialects.gpu.kernels import is_kernel
from gpucc.ir.nodes import Op, symbol_table, walk
from gpucc.passes.rewriter import map_device_modules, with_body

REFERENCES = {"func.call": "callee", "memref.get_global": "name"}  # the property that names the symbol


class SymbolGraph:
    def __init__(self, module: Op) -> None:
        self.table: Mapping[str, Op] = symbol_table(module)
        self.uses = cache(self._uses)

    def _uses(self, root: Op) -> list[tuple[Op, Op]]:
        """Each op inside the root that names a symbol, with that symbol's definition."""
        return [(op, self.table[op.props[REFERENCES[op.name]]]) for op in walk(root) if op.name in REFERENCES]

    def reachable(self, roots: Iterable[Op]) -> list[Op]:
        """The roots, then all that they use, directly or not."""
        found = list(roots)
        seen = set(found)
        for op in found:
            for _, definition in self.uses(op):
                if definition not in seen:
                    seen.add(definition)
                    found.append(definition)
        return found

    def recursive_call(self, roots: Iterable[Op]) -> Op | None:
        """A call that closes a cycle, if one can be reached."""
        finished: set[Op] = set()
        for root in roots:
            path = {root: iter(self.uses(root))}
            while path:
                caller = next(reversed(path))
                for call, callee in path[caller]:
                    if callee in path:
                        return call
                    if callee not in finished:
                        path[callee] = iter(self.uses(callee))
                        break
                else:
                    finished.add(caller)
                    del path[caller]
        return None


def prune(module: Op) -> Op:
    """Drops the functions and globals that no kernel uses."""

    def change(device: Op) -> Op:
        used = set(SymbolGraph(device).reachable(filter(is_kernel, device.body.ops)))
        return with_body(device, (op for op in device.body.ops if op in used))

    return map_device_modules(module, change)
