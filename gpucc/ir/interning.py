"""Interned objects are immutable, and equal ones are identical, so comparing and hashing them is free."""

from _thread import RLock
from _weakref import ref
from collections.abc import Hashable
from functools import partial

from gpucc.support.typing import Any

# Weak, or a program that goes on calling gpucc.compile would keep every type that it has ever named. It is not a
# WeakValueDictionary, whose callbacks are Python code: a signal's exception would be lost if it were raised in one.
_instances: dict[tuple[type, tuple[Hashable, ...]], ref[Any]] = {}
_adding = RLock()


class _Interning(type):
    def __call__(cls, *arguments: Hashable) -> Any:
        key = cls, arguments
        if (entry := _instances.get(key)) and (known := entry()):
            return known
        new = super().__call__(*arguments)
        with _adding:
            # Another thread may have added an equal object. Or it may be collecting one, and about to remove the entry.
            while entry := _instances.get(key):
                if known := entry():
                    return known
            _instances[key] = ref(new, partial(_instances.pop, key))
        return new


class Interned(metaclass=_Interning):
    """A subclass's constructor must take all its arguments by position, have no defaults, and set `text`."""

    text: str  # the object's MLIR syntax

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__
