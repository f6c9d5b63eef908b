"""Writes depfiles, each of which is one rule in make's syntax.

Ninja's syntax is nearly the same. Where it differs, the only effect is that Ninja rebuilds the output.
"""

import os
import re
from collections.abc import Sequence
from glob import glob

from gpucc.support.diagnostics import PrefixMap, file_error, mapped
from gpucc.support.files import place_of

# make reads these as its own syntax, however they are escaped.
_UNWRITABLE = {
    r"[\x00-\x1f\x7f]": "has a control character",
    r"[;=|]": "has one of ; = |",
    r"\A~": "begins with ~",
    r"[\\ &]\Z": "ends in a backslash, a space or &",
    r".\(.*\)\Z": "ends in parentheses",
}


def depfile(outputs: Sequence[str], inputs: Sequence[str], blame: str, prefixes: PrefixMap = ()) -> bytes:
    outputs, inputs = ([_respelled(path, prefixes) for path in paths] for paths in (outputs, inputs))
    for path in *outputs, *inputs:
        for pattern, fault in _UNWRITABLE.items():
            if re.search(pattern, path):
                raise file_error(blame, f"a depfile cannot name {path!r}: make misreads a path that {fault}")
    targets = (_escaped(path, "%") for path in dict.fromkeys(outputs))  # an unescaped % would make this a pattern rule
    return os.fsencode(" ".join(targets) + ":" + "".join(" " + _escaped(path) for path in dict.fromkeys(inputs)) + "\n")


def _respelled(path: str, prefixes: PrefixMap) -> str:
    """Returns the path with its prefix mapped, if make would still find the same file by it."""
    new = mapped(path, prefixes)
    return new if place_of(new) == place_of(path) else path


def _escaped(path: str, also: str = "") -> str:
    """Escapes a path for make.

    Ninja has no escape for wildcards, so they are escaped only if they match another file.
    """
    if set(glob(path)) - {path}:
        path = re.sub(r"[*?[\\]", r"\\\g<0>", path)
    return re.sub(rf"(\\*)([ #:{also}])", r"\1\1\\\2", path).replace("$", "$$")
