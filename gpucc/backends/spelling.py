"""Helps a back end to write down which ops it has, and what it calls them."""

from collections.abc import Iterable, Mapping

from gpucc.ir.types import Type

Row = tuple[Iterable[str], Iterable[Type]]  # ops, and the types that all of them take
Functions = Mapping[tuple[str, Type], str]  # for an op's form and its type, the function that computes it


def table(pairs: str, prefix: str = "") -> dict[str, str]:
    """From `key=value key=value ...`, with the prefix before each key."""
    return dict((prefix + pair).split("=") for pair in pairs.split())


def functions(pairs: str, *types: Type) -> dict[tuple[str, Type], str]:
    """From a table of `math` ops, named without their dialect."""
    return {(name, type): callee for name, callee in table(pairs, "math.").items() for type in types}


def rows_of(spelled: Functions) -> list[Row]:
    return [([name], [type]) for name, type in spelled]


def natives(*rows: Row) -> dict[str, set[str]]:
    """A target's `natives`."""
    found: dict[str, set[str]] = {}
    for names, types in rows:
        for name in names:
            found.setdefault(name, set()).update(type.text for type in types)
    return found
