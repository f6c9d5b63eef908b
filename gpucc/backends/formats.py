"""What is done with a back end's binaries once they are made: packing, measuring, and describing them to MLIR."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from gpucc.backends import find
from gpucc.backends.interface import BINARY
from gpucc.backends.llvm.libraries import DeviceLibraries
from gpucc.backends.resources import Resources
from gpucc.options import Options

Reflection = Mapping[str, Any]

_PACKAGES = {"ptx": "nvvm", "hsaco": "rocdl", "spv": "spirv"}  # which has a module of that name, with a `FORMAT`


class Format(NamedTuple):
    # A binary's target attribute, and what comes between that and its bytes in a `#gpu.object`.
    describe: Callable[[bytes, Reflection, Options], str]
    # Of each kernel in a binary for a chip, by name. Raises ToolError.
    measure: Callable[[bytes, str, Options], Mapping[str, Resources]] = lambda binary, chip, options: {}
    # A container, from each chip's outputs and the file that an error is about.
    pack: Callable[[Mapping[str, Mapping[str, bytes]], str], bytes] | None = None
    libraries: DeviceLibraries | None = None  # None if it links nothing at all

    def linked(self, options: Options, blame: str) -> list[str]:
        """The files that a compilation reads, beside its input."""
        if not self.libraries:
            return []
        return [*options.link, *(self.libraries.find(options.device_libs, blame) if options.device_libs else ())]


def format_of(target: str) -> Format:
    extension = find(target)[0].extensions[BINARY]
    format: Format = import_module(f"{__package__}.{_PACKAGES[extension]}.{extension}").FORMAT
    return format
