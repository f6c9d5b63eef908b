"""Finds and reads the bitcode that is linked in: the user's own, and the vendor's device libraries."""

import os
from collections.abc import Callable, Iterable, Sequence

from gpucc.backends.spelling import Functions, Row, functions, natives, rows_of
from gpucc.ir.types import F32, F64, Type
from gpucc.options import Options
from gpucc.support.diagnostics import file_error
from gpucc.support.typing import NamedTuple
from gpucc.target import Target

AUTO = "auto"

# Both vendors' libraries have these functions, under their C names.
_MATH = (
    "acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 log"
    " log10 log1p log2 rsqrt sin sinh tan tanh pow"
)


class DeviceLibraries(NamedTuple):
    files: Sequence[str]
    subfolders: Sequence[str]  # where the files may be within an installation
    installations: Callable[[], Iterable[str | None]]  # glob patterns for the places that `auto` searches
    source: str  # tells the user how to get the libraries
    spellings: tuple[str, str]  # the pattern of a math function's name, for f32 and for f64
    more: Sequence[Row] = ()  # the other ops that the libraries implement
    settings: Callable[[Target], Sequence[str]] = lambda target: ()  # defines the globals that the libraries read

    @property
    def math(self) -> Functions:
        found: dict[tuple[str, Type], str] = {}
        for spelling, type in zip(self.spellings, (F32, F64), strict=True):
            pairs = (f"{name}{'f' if name == 'pow' else ''}={spelling.format(name)}" for name in _MATH.split())
            found |= functions(" ".join(pairs), type)
        return found

    def extend(self, target: Target, options: Options) -> Target:
        if options.device_libs:
            rows = natives(*rows_of(self.math), *self.more)
            added = {name: {*types, *target.natives.get(name, ())} for name, types in rows.items()}
            lacks = {name: reason for name, reason in target.lacks.items() if name not in added}
            target = target._replace(natives={**target.natives, **added}, lacks=lacks)
        return target._replace(links=bool(options.device_libs or options.link))

    def find(self, choice: str, blame: str) -> list[str]:
        """Returns the libraries' paths, given the value of `--device-libs`.

        An error is reported at the file `blame`.
        """
        from glob import escape, glob

        for root in self.installations() if choice == AUTO else [escape(choice)]:
            for subfolder in ("", *self.subfolders) if root else ():
                for first in sorted(glob(os.path.join(str(root), subfolder, self.files[0])), reverse=True):
                    return [os.path.join(os.path.dirname(first), name) for name in self.files]
        where = "any of the usual places" if choice == AUTO else choice
        raise file_error(blame, f"--device-libs finds no {self.files[0]} in {where}: {self.source}")


def read(path: str) -> tuple[str, bytes]:
    try:
        with open(path, "rb") as file:
            return path, file.read()
    except OSError as problem:
        raise file_error(path, f"cannot read this file: {problem.strerror}") from None
