"""The registry of back ends. A back end is imported when one of its targets is first named."""

from __future__ import annotations

from importlib import import_module
from itertools import pairwise

TYPE_CHECKING = False  # `prepare` runs before anything else is imported, even `typing`
if TYPE_CHECKING:
    from gpucc.backends.interface import BackEnd
    from gpucc.target import Target


class _Entry:
    """What gpucc knows about a back end without importing it.

    The name of each of the back end's chips starts with one of the `prefixes`. If the back end compiles in another
    process, `child` names the module that manages that process, with the functions `start` and `stop`.
    """

    def __init__(self, *prefixes: str, child: str | None = None) -> None:
        self.prefixes, self.child = prefixes, child


# Each key names a module of this package that defines a `BACK_END`. As a target, the key means the default chip.
_REGISTRY = {
    "nvvm": _Entry("sm_", child="llvm.child"),
    "rocdl": _Entry("gfx", child="llvm.child"),
    "spirv": _Entry("vulkan", "opencl"),
    "webgpu": _Entry("webgpu"),
}


def named(name: str) -> BackEnd | None:
    """Returns the back end that is registered under the name, if there is one."""
    return _load(name) if name in _REGISTRY else None


def all_back_ends() -> list[BackEnd]:
    return [_load(name) for name in _REGISTRY]


def all_targets() -> list[Target]:
    return [back_end.target(chip) for back_end in all_back_ends() for chip in back_end.chips]


def short_names() -> dict[str, str]:
    """Returns each back end's name, with the chip that the name stands for if that is another."""
    return {name: chip for name in _REGISTRY if (chip := _load(name).default_chip) != name}


def find(target: str) -> tuple[BackEnd, Target]:
    """Looks up a target by name. Raises LookupError, with a message that lists the nearest known names."""
    candidates = _candidates(target)
    for name in candidates:
        back_end = _load(name)
        chip = back_end.default_chip if target == name else target
        if chip in back_end.chips:
            return back_end, back_end.target(chip)
    from gpucc.support.names import nearest

    known = list(dict.fromkeys(chip for name in candidates or _REGISTRY for chip in (*_load(name).chips, name)))
    # The stricter cutoff keeps h100 from matching sm_100.
    close = nearest(target.lower(), known, count=5, cutoff=0.5 if candidates else 0.7)
    if close:
        raise LookupError(f"unknown target '{target}'; the nearest known ones are {', '.join(sorted(close))}")
    raise LookupError(f"unknown target '{target}'; the known ones are {', '.join(known)}")


def prepare(target: str) -> None:
    """Starts the target's child process, if it has one, so that the child loads while the input is being parsed."""
    for child in _children(target):
        import_module(child).start()


def likely_targets(words: list[str]) -> list[str]:
    """Returns the targets that a command line seems to name, without parsing it. This may miss some."""
    return [target for flag, target in pairwise(words) if flag in ("-t", "--target")]


def prepare_for(argv: list[str]) -> None:
    """Prepares each target that `gpucc compile` seems to be given. If this misses one, its child starts later."""
    if argv[1:2] == ["compile"]:
        for target in likely_targets(argv):
            prepare(target)


def release(target: str) -> None:
    """Stops the child process that `prepare` started."""
    for child in _children(target):
        import_module(child).stop()


def _candidates(target: str) -> list[str]:
    """Returns the names of the back ends to which the target may belong."""
    return [name for name, entry in _REGISTRY.items() if target == name or target.startswith(entry.prefixes)]


def _children(target: str) -> list[str]:
    return [f"{__name__}.{child}" for name in _candidates(target) if (child := _REGISTRY[name].child)]


def _load(name: str) -> BackEnd:
    back_end: BackEnd = import_module(f"{__name__}.{name}").BACK_END
    return back_end
