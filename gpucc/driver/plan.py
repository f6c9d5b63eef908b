"""Decides which outputs to make of each input, and where each output goes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpucc import backends
from gpucc.backends.interface import BINARY, BackEnd
from gpucc.driver import compilation
from gpucc.driver.outcome import Policy
from gpucc.options import Options
from gpucc.support.files import STANDARD_STREAM, is_stream, place_of
from gpucc.support.typing import NamedTuple

MLIR, DEPFILE, API_HEADER = "mlir", "depfile", "api-header"


class PlanError(Exception):
    """The outputs cannot be made as the user has asked."""


class Output(NamedTuple):
    kind: str
    targets: Sequence[str]
    path: str
    is_temporary: bool = False  # it is written for --save-temps
    describes: Sequence["Output"] = ()  # for a depfile, the outputs whose rule it holds


class Plan(NamedTuple):
    targets: Sequence[str]  # empty if the input's attributes decide
    kinds: Sequence[str]
    options: Options
    policy: Policy
    named: Mapping[str, str]  # the path of each kind of output for which the user has given one
    folder: str  # where the other outputs go
    depfiles: bool = False  # write a depfile beside each output, unless `named` has one for them all
    save_temps: bool = False
    report: str = ""  # the style of the report, `table` or `json`; empty for no report
    embeds_fatbin: bool = False  # the header for an API holds its container, if it has one, in place of the binaries

    def joins(self, targets: Sequence[str]) -> bool:
        """Returns whether some file is about all the targets, in which case they succeed or fail together."""
        return DEPFILE in self.named or any(self.is_joint(kind, targets) for kind in self.kinds)

    def is_joint(self, kind: str, targets: Sequence[str]) -> bool:
        """Returns whether one output of that kind holds the code for several targets."""
        return kind in (MLIR, API_HEADER) or any(kind in self.back_end(name).containers for name in targets)

    def outputs(self, path: str, targets: Sequence[str]) -> list[Output]:
        """Returns everything that is written for one input."""
        start = os.path.join(self.folder, stem(path))
        extensions = {name: extensions_of(self.back_end(name)) for name in targets}
        found: list[Output] = []
        for kind in sorted(self.kinds, key=lambda kind: kind == "reflect"):  # ninja wants the main output first
            having = [name for name in targets if kind in extensions[name]]
            if not having:
                raise _lacks(targets[0], kind, extensions[targets[0]])
            files: dict[str, list[str]] = {}  # the targets in each file, by its ending
            for name in having:
                files.setdefault(ending(kind, name), []).append(name)
            if kind in self.named and len(files) > 1:
                if kind == API_HEADER:
                    raise PlanError(f"a header is for one API, but {', '.join(having)} are for several: use --out-dir")
                raise PlanError(f"-o and --reflect take one target, but the input has {', '.join(having)}: pass -t")
            found += (Output(kind, names, self.named.get(kind) or f"{start}.{end}") for end, names in files.items())
        temporaries = list(self._temporaries(path, targets)) if self.save_temps else []
        return [*found, *self._depfiles(found, targets), *temporaries]

    def back_end(self, target: str) -> BackEnd:
        """Returns the target's back end, after checking that it has the kinds of output that the plan asks for.

        It may lack another back end's container, which is for other targets, as long as it has something to write.
        """
        try:
            back_end = backends.find(target)[0]
        except LookupError as problem:
            raise PlanError(str(problem)) from None
        extensions = extensions_of(back_end)
        lacking = [kind for kind in self.kinds if kind not in extensions]
        for kind in lacking:
            if len(lacking) == len(self.kinds) or not any(kind in each.containers for each in backends.all_back_ends()):
                raise _lacks(target, kind, extensions)
        return back_end

    def _depfiles(self, outputs: Sequence[Output], targets: Sequence[str]) -> list[Output]:
        if DEPFILE not in self.named and not self.depfiles:
            return []
        files = [output for output in outputs if output.path != STANDARD_STREAM]
        if DEPFILE in self.named:
            found = [Output(DEPFILE, targets, self.named[DEPFILE], describes=files)] if files else []
        else:
            found = [Output(DEPFILE, o.targets, o.path + ".d", describes=[o]) for o in files if not is_stream(o.path)]
        if not found:
            raise PlanError("a depfile needs an output that is a file")
        return found

    def _temporaries(self, path: str, targets: Sequence[str]) -> Iterator[Output]:
        """Yields the files for --save-temps.

        They take the folder and the stem of the file that -o names, since one input may be compiled in several ways.
        """
        named = [file for kind, file in self.named.items() if kind not in (DEPFILE, "reflect") and not is_stream(file)]
        start = os.path.splitext(named[0])[0] if named else os.path.join(self.folder, stem(path))
        for name in targets:
            back_end = self.back_end(name)
            extensions = extensions_of(back_end)
            written = {extensions.get(kind) for kind in self.kinds if not is_stream(self.named.get(kind, ""))}
            own_start = start.removesuffix(f".{name}") if named else start
            for kind in "ir", *back_end.temporaries:
                if extensions[kind] not in written:
                    yield Output(kind, [name], f"{own_start}.{name}.{extensions[kind]}", is_temporary=True)


def extensions_of(back_end: BackEnd) -> dict[str, str]:
    """Returns each kind of output that `--emit` takes for the back end, with its file extension."""
    containers = {kind: container.extension for kind, container in back_end.containers.items()}
    header = {API_HEADER: "h"} if back_end.has_host_api else {}
    return {**compilation.extensions_of(back_end), **containers, **header, MLIR: "binary.mlir"}


def ending(kind: str, name: str) -> str:
    """Returns what follows the stem in the name of the target's output of that kind."""
    back_end, target = backends.find(name)
    extension = extensions_of(back_end)[kind]
    if kind == API_HEADER:
        return f"{back_end.host_api(target).name}.{extension}"
    return extension if kind == MLIR or kind in back_end.containers else f"{name}.{extension}"


def _lacks(target: str, kind: str, kinds: Iterable[str]) -> PlanError:
    return PlanError(f"{target} has no output of the kind '{kind}'; it has {', '.join(kinds)}")


def stem(path: str) -> str:
    return "stdin" if path == STANDARD_STREAM else os.path.splitext(os.path.basename(path))[0]


def check_places(outputs: Iterable[Output], inputs: Iterable[str]) -> None:
    """Raises PlanError if an output would overwrite an input or another output."""
    sources = {place_of(path) for path in inputs if path != STANDARD_STREAM and os.path.isfile(path)}
    taken: dict[str, Output] = {}
    for output in outputs:
        place = place_of("/dev/stdout" if output.path == STANDARD_STREAM else output.path)
        if place in sources:
            raise PlanError(f"the output {output.path} would overwrite an input")
        if (other := taken.get(place)) and place != os.devnull:
            # Where the binary is assembly, the two kinds have one extension and the same bytes.
            are_the_same = {output.kind, other.kind} == {BINARY, "asm"} and output.path == other.path
            if not are_the_same:
                raise PlanError(
                    f"the outputs {other.path} ({other.kind}) and {output.path} ({output.kind}) are the same file"
                )
        taken[place] = output
