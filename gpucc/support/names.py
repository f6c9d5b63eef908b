"""Makes names unique and legal, and suggests the name that a user may have meant."""

import re
from collections.abc import Iterable

ALIAS_NAME = r"[#!][A-Za-z0-9_$\-]+"  # a regular expression
_LONGEST_COMPARED = 100


class Namespace:
    """Hands out unique names. It numbers duplicates as MLIR does: `a`, `a_0`, `a_1`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._next = dict.fromkeys(taken, 0)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._next:
            name = f"{wanted}_{self._next[wanted]}"
            self._next[wanted] += 1
        self._next[name] = 0
        return name


def identifier(name: str, also: str = "") -> str:
    """Returns a name that every output format accepts.

    A C identifier is unchanged, and `also` allows more characters.
    """
    if name.isascii() and name.isidentifier() and name != "_":
        return name
    plain = re.sub(rf"[^\w{also}]", "_", name, flags=re.ASCII)
    return plain if re.match(r"[A-Za-z]|\D.", plain) else "_" + (plain or "_")


def nearest(name: str, known: Iterable[str], count: int = 1, cutoff: float = 0.7) -> list[str]:
    from difflib import get_close_matches

    candidates = [other for other in known if len(other) <= _LONGEST_COMPARED]  # comparing takes quadratic time
    return get_close_matches(name[:_LONGEST_COMPARED], candidates, count, cutoff)


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """Returns a suggestion to append to a message about an unknown name, or "" if no known name is close."""
    return "".join(f"; did you mean '{match}'?" for match in nearest(name, known, 1, cutoff))
