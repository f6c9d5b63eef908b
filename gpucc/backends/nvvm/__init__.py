"""The NVIDIA back end, which writes PTX through LLVM."""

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
from gpucc.backends.nvvm import attributes, chips
from gpucc.backends.nvvm.libraries import LIBDEVICE
from gpucc.backends.nvvm.math import QUICK_TANH, TANH_NEEDS
from gpucc.ir.types import F32
from gpucc.options import Options
from gpucc.support.typing import TYPE_CHECKING
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.backends.host.api import HostApi
    from gpucc.backends.resources import Resources
    from gpucc.backends.tools import Tool

OPS_PER_PART = 700  # LLVM takes a few times as long to compile these as a new child process takes to load


def _pack_fatbin(outputs: Mapping[str, Mapping[str, bytes]], blame: str) -> bytes:
    from gpucc.backends.nvvm.ptx import fatbin

    return fatbin(outputs, blame)


class Nvvm(BackEnd):
    name = "nvvm"
    chips = chips.CHIPS
    default_chip = "sm_75"  # the oldest chip that CUDA 13 supports; its PTX runs on every later chip
    extensions = {BINARY: "ptx", "asm": "ptx", "llvm": "ll", "cubin": "cubin"}
    temporaries = "llvm", "asm"
    containers = {"fatbin": Container("fatbin", contents=["cubin", "asm"], pack=_pack_fatbin)}
    has_host_api = True
    libraries = LIBDEVICE

    def target(self, chip: str) -> Target:
        return chips.target(chip)

    def with_features(self, target: Target) -> Target:
        """The math library computes `tanh` if the chosen PTX version is too old for the instruction."""
        if target.features and max(target.features) < TANH_NEEDS[F32][1]:
            return target._replace(natives={**target.natives, QUICK_TANH: ()})
        return target

    def emit(self, request: Request) -> Emitted:
        from gpucc.backends.llvm.module import compile_with_llvm
        from gpucc.backends.nvvm.demands import check_demands, check_register_changes
        from gpucc.backends.nvvm.intrinsics import VENDOR, NvvmFunction

        for kernel in request.core.kernels:
            check_demands(kernel, request.target, request.warn)
            if request.core.assembly:
                check_register_changes(kernel, request.target, request.warn)
        kinds = ["llvm"] if "llvm" in request.kinds else []
        if request.options.validate or any(kind != "llvm" for kind in request.kinds):
            kinds.append("asm")
        outputs, symbols = compile_with_llvm(request, VENDOR, NvvmFunction, kinds)
        if PART in request.kinds:
            return Emitted({}, part=(outputs["asm"], symbols))
        if "asm" in outputs:
            outputs |= _made_from_ptx(request, outputs["asm"])
        return Emitted(outputs)

    def part_rules(self, target: Target, options: Options) -> PartRules | None:
        if options.debug or options.link or options.device_libs or not options.level:
            return None  # each part would have its own copy of the line table's files, a library or unused strings
        return PartRules(
            kinds=[BINARY, "asm", "cubin"],
            ops_per_part=OPS_PER_PART,
            ops_with_symbols=["gpu.printf", "cf.assert", "gpu.dynamic_shared_memory"],
        )

    def link(self, request: LinkRequest) -> Emitted | None:
        from gpucc.backends.nvvm.ptx import link

        ptx = link(request.parts)
        outputs = _made_from_ptx(request, ptx) if ptx else {}
        return Emitted(outputs) if outputs else None

    def measure(self, binary: bytes, target: Target, options: Options) -> Mapping[str, Resources]:
        from gpucc.backends.nvvm.ptx import measure

        return measure(binary, target.name, options)

    def host_api(self, target: Target) -> HostApi:
        from gpucc.backends.nvvm.host import CudaApi

        return CudaApi()

    def settings_reader(self) -> type[attributes.NvvmSettings]:
        return attributes.NvvmSettings

    def describe_object(self, binary: bytes, reflection: Reflection, options: Options) -> str:
        return attributes.describe_object(binary, reflection, options)

    def tools(self) -> Sequence[Tool]:
        from gpucc.backends.nvvm.tools import FATBINARY, PTXAS

        return PTXAS, FATBINARY


def _made_from_ptx(request: Request | LinkRequest, ptx: bytes) -> dict[str, bytes]:
    """Returns the PTX as each kind of output. It is assembled if a cubin or validation is requested."""
    outputs = {BINARY: ptx, "asm": ptx}
    if "cubin" in request.kinds or request.options.validate:
        from gpucc.backends.blame import BadAssembly
        from gpucc.backends.nvvm.tools import PTXAS, ptxas_arguments
        from gpucc.backends.validation import run_tool

        arguments = ptxas_arguments(request.target.name, request.options)
        needed_for = "a cubin" if "cubin" in request.kinds else ""
        try:
            outputs["cubin"] = run_tool(request, PTXAS, arguments, ptx, needed_for)
        except BadAssembly as fault:
            if isinstance(request, Request):
                raise fault.located(request.core.module) from None
            return {}  # the module is then compiled as a whole, which finds the op
    return outputs


BACK_END = Nvvm()
