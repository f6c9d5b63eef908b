"""The AMD back end, which writes a code object through LLVM and gpucc's own linker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gpucc.backends.interface import (
    BINARY,
    PART,
    BackEnd,
    Container,
    Emitted,
    LinkRequest,
    PartRules,
    Reflection,
    Request,
)
from gpucc.backends.rocdl import attributes, chips
from gpucc.backends.rocdl.libraries import ROCM
from gpucc.options import Options
from gpucc.support.diagnostics import error
from gpucc.support.typing import TYPE_CHECKING
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.backends.host.api import HostApi
    from gpucc.backends.resources import Resources
    from gpucc.backends.tools import Tool

OPS_PER_PART = 350  # LLVM takes a few times as long to compile these as a new child process takes to load


def _pack_bundle(outputs: Mapping[str, Mapping[str, bytes]], blame: str) -> bytes:
    from gpucc.backends.rocdl.hsaco import bundle

    return bundle([each[BINARY] for each in outputs.values()])


class Rocdl(BackEnd):
    name = "rocdl"
    chips = chips.CHIPS
    default_chip = "gfx90a"
    extensions = {BINARY: "hsaco", "asm": "s", "llvm": "ll"}
    temporaries = "llvm", "asm"
    containers = {"bundle": Container("hipfb", contents=[BINARY], pack=_pack_bundle)}
    has_host_api = True
    libraries = ROCM

    def target(self, chip: str) -> Target:
        return chips.target(chip)

    def emit(self, request: Request) -> Emitted:
        from gpucc.backends.llvm.module import compile_with_llvm
        from gpucc.backends.rocdl.intrinsics import VENDOR, RocdlFunction

        def repair(text: str, target: Target) -> str:
            from gpucc.backends.rocdl import repairs

            return repairs.repair(text, target, request.options.level)

        if PART in request.kinds and request.core.assembly:  # its text may refer to a symbol of any other part
            return Emitted({})
        vendor = VENDOR._replace(repair=repair, late_imports=[f"{__name__}.repairs", f"{__name__}.linker"])
        kinds = ["object" if kind in (BINARY, PART) else kind for kind in request.kinds]
        checks_stack = bool(kinds) and any(kernel.recursive_call for kernel in request.core.kernels)
        kinds += ["object"] if checks_stack else []
        if not (pieces := request.core.assembly):
            outputs, _ = compile_with_llvm(request, vendor, RocdlFunction, kinds)
        else:
            from gpucc.backends.rocdl import assembler

            outputs, _ = compile_with_llvm(request, vendor, RocdlFunction, ["asm", *({"llvm"} & {*kinds})])
            if "object" in kinds or request.options.validate:
                outputs |= assembler.object_of(request, outputs["asm"], is_needed=BINARY in request.kinds)
        if checks_stack and "object" in outputs:
            from gpucc.backends.rocdl.stack import warn_of_large_frames

            warn_of_large_frames(request, outputs["object"])
        if PART in request.kinds:
            return Emitted({}, part=outputs["object"])
        if BINARY in request.kinds:
            from gpucc.backends.rocdl.linker import UndefinedSymbol, link

            try:
                outputs[BINARY] = assembler.linked(outputs["object"], pieces) if pieces else link(outputs["object"])
            except UndefinedSymbol as symbol:
                raise error(request.location, f"the code object needs the undefined symbol '{symbol}'") from None
        _validate(request)
        return Emitted(outputs)

    def part_rules(self, target: Target, options: Options) -> PartRules | None:
        if options.debug or options.link or options.device_libs:
            return None  # each part would have its own copy of the line table's files or of a library
        return PartRules(kinds=[BINARY], ops_per_part=OPS_PER_PART)

    def link(self, request: LinkRequest) -> Emitted | None:
        from gpucc.backends.rocdl import elf
        from gpucc.backends.rocdl.linker import Linker, UndefinedSymbol
        from gpucc.backends.rocdl.merging import merge

        if not (merged := merge(map(elf.read, request.parts))):
            return None
        try:
            binary = Linker(merged).link()
        except UndefinedSymbol:
            return None
        _validate(request)
        return Emitted({BINARY: binary})

    def measure(self, binary: bytes, target: Target, options: Options) -> Mapping[str, Resources]:
        from gpucc.backends.rocdl.hsaco import measure

        return measure(binary, target.name)

    def tools(self) -> Sequence[Tool]:
        from gpucc.backends.rocdl.assembler import LLVM_MC

        return [LLVM_MC]

    def host_api(self, target: Target) -> HostApi:
        from gpucc.backends.rocdl.host import HipApi

        return HipApi()

    def settings_reader(self) -> type[attributes.RocdlSettings]:
        return attributes.RocdlSettings

    def describe_object(self, binary: bytes, reflection: Reflection, options: Options) -> str:
        return attributes.describe_object(reflection, options)


def _validate(request: Request | LinkRequest) -> None:
    if request.options.validate:
        from gpucc.backends.validation import warn_not_validated

        warn_not_validated(request, "AMD code objects have no validator")


BACK_END = Rocdl()
