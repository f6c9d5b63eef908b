"""Immutable objects of which equal ones are identical, so that comparing and hashing them costs nothing."""

from _thread import RLock
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

# Weak, or a program that goes on calling gpucc.compile would keep every type that it has ever named.
_instances: WeakValueDictionary[tuple[type, tuple[Hashable, ...]], Any] = WeakValueDictionary()
_adding = RLock()


class _Interning(type):
    def __call__(cls, *arguments: Hashable) -> Any:
        key = cls, arguments
        if known := _instances.get(key):
            return known
        new = super().__call__(*arguments)
        with _adding:
            return _instances.setdefault(key, new)


class Interned(metaclass=_Interning):
    """A subclass's constructor takes all its arguments by position, has no defaults, and sets `text`."""

    text: str  # as MLIR writes it

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__
