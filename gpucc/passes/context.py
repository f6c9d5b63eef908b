"""The state of one compilation, which every pass takes: a pass is a function `(module, context) -> module`."""

from collections.abc import Callable, Sequence

from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.support.diagnostics import Diagnostic, Report
from gpucc.support.typing import Any, TypeVar
from gpucc.target import Target

_Result = TypeVar("_Result")


def _discard(diagnostics: Sequence[Diagnostic]) -> None:
    pass


class Context:
    """One module's compilation for one target. Compilations share no state, so threads may compile at the same time."""

    def __init__(self, target: Target, options: Options, report: Report = _discard) -> None:
        self.target = target._replace(packs_narrow=True) if options.pack_narrow else target
        self.options = options
        self.report = report  # receives warnings and remarks; errors are raised instead
        self._cache: dict[tuple[Callable[[Op], Any], Op], Any] = {}

    def cached(self, analyse: Callable[[Op], _Result], op: Op) -> _Result:
        """Returns `analyse(op)`, and reuses the result until the pipeline has run a pass that changes the module."""
        if (analyse, op) not in self._cache:
            self._cache[analyse, op] = analyse(op)
        result: _Result = self._cache[analyse, op]
        return result

    def invalidate(self) -> None:
        """Forgets every cached result."""
        self._cache.clear()
