"""Measures the time of each step, for `--time-passes`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter

_times: ContextVar[dict[str, float] | None] = ContextVar("times", default=None)
_UNTIMED = nullcontext()


def record(times: dict[str, float] | None) -> None:
    """Accumulates the seconds of each later step in `times`. None turns timing off."""
    _times.set(times)


def timed(step: str) -> AbstractContextManager[None]:
    """Times the block as this step, excluding the time of the steps that are nested in it."""
    times = _times.get()
    return _UNTIMED if times is None else _timing(step, times)


@contextmanager
def _timing(step: str, times: dict[str, float]) -> Iterator[None]:
    times.setdefault(step, 0)
    start = perf_counter() - sum(times.values())
    try:
        yield
    finally:
        times[step] += perf_counter() - sum(times.values()) - start
