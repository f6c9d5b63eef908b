"""The registry of back ends. Each is a package with a `BACK_END`, imported when one of its targets is named."""

from importlib import import_module

from gpucc.backends.interface import BackEnd
from gpucc.names import nearest
from gpucc.target import Target

# Each back end's package, and how the names of its chips begin. The package's own name stands for its default chip.
_REGISTRY = {"nvvm": ("sm_",), "rocdl": ("gfx",), "spirv": ("vulkan", "opencl")}


def _load(package: str) -> BackEnd:
    back_end: BackEnd = import_module(f"{__name__}.{package}").BACK_END
    return back_end


def all_targets() -> list[Target]:
    return [back_end.target(chip) for back_end in map(_load, _REGISTRY) for chip in back_end.chips]


def short_names() -> dict[str, str]:
    return {package: _load(package).default_chip for package in _REGISTRY}


def find(name: str) -> tuple[BackEnd, Target]:
    """Raises LookupError with a message that lists the nearest known targets."""
    packages = [package for package, prefixes in _REGISTRY.items() if name == package or name.startswith(prefixes)]
    for package in packages:
        back_end = _load(package)
        chip = back_end.default_chip if name == package else name
        if chip in back_end.chips:
            return back_end, back_end.target(chip)
    known = [chip for package in packages or _REGISTRY for chip in (*_load(package).chips, package)]
    close = nearest(name.lower(), known, count=5, cutoff=0.5)
    if close:
        raise LookupError(f"unknown target '{name}'; the nearest known ones are {', '.join(sorted(close))}")
    raise LookupError(f"unknown target '{name}'; the known ones are {', '.join(known)}")
