"""Helps a back end to write down which ops it has, and what it calls them."""

from collections.abc import Iterable

from gpucc.ir.types import Type


def table(pairs: str) -> dict[str, str]:
    """From `key=value key=value ...`."""
    return dict(pair.split("=") for pair in pairs.split())


def natives(*rows: tuple[Iterable[str], Iterable[Type]]) -> dict[str, set[str]]:
    """A target's `natives`, from rows of ops and the types that all of them take."""
    found: dict[str, set[str]] = {}
    for names, types in rows:
        for name in names:
            found.setdefault(name, set()).update(type.text for type in types)
    return found
