"""Immutable objects of which equal ones are identical, so that comparing and hashing them costs nothing."""

from collections.abc import Hashable
from typing import Any

_instances: dict[tuple[type, tuple[Hashable, ...]], Any] = {}


class _Interning(type):
    def __call__(cls, *arguments: Hashable) -> Any:
        key = cls, arguments
        return _instances.get(key) or _instances.setdefault(key, super().__call__(*arguments))


class Interned(metaclass=_Interning):
    """A subclass's constructor takes all its arguments by position, has no defaults, and sets `text`."""

    text: str  # as MLIR writes it

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__
