"""The names of `typing` that the modules of a plain compilation use. mypy sees the real ones.

Importing `typing` would add a twentieth to a small compilation, and its `NamedTuple` checks and compiles each
annotation. Nothing reads these modules' annotations at run time, so stand-ins are enough.
"""

from collections import namedtuple

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "ClassVar",
    "Generic",
    "NamedTuple",
    "NoReturn",
    "Protocol",
    "Self",
    "TypeAlias",
    "TypeVar",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Generic, NamedTuple, NoReturn, Protocol, Self, TypeAlias, TypeVar
else:

    class _Hint:
        def __class_getitem__(cls, arguments: object) -> type:
            return cls

    Any = ClassVar = Generic = NoReturn = Protocol = Self = TypeAlias = _Hint

    def TypeVar(name: str) -> type:
        return _Hint

    class _Maker(type):
        def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
            plain = super().__new__(cls, name, (), body)
            if not bases:
                return plain
            fields = plain.__annotations__
            made = namedtuple(name, fields, defaults=[body[field] for field in fields if field in body])
            for key in (key for key in body if key not in fields):
                setattr(made, key, body[key])
            return made

    class NamedTuple(metaclass=_Maker):
        pass
