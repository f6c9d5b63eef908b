"""The back end for Vulkan and OpenCL, which writes SPIR-V directly."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from gpucc.backends.interface import BINARY, PART, BackEnd, Emitted, LinkRequest, PartRules, Reflection, Request
from gpucc.backends.spirv import attributes, environments
from gpucc.backends.spirv.environments import ENVIRONMENTS
from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.support.diagnostics import Report, diagnose
from gpucc.support.typing import TYPE_CHECKING
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.backends.host.api import HostApi
    from gpucc.backends.spirv.module import Finished
    from gpucc.backends.tools import Tool

KERNELS_PER_PART = 25  # these take several times as long to compile as a worker takes to start


class Spirv(BackEnd):
    name = "spirv"
    chips = ENVIRONMENTS
    default_chip = "vulkan1.2"
    extensions = {BINARY: "spv", "asm": "spvasm"}
    temporaries = ("asm",)
    has_host_api = True

    def target(self, chip: str) -> Target:
        return environments.target(chip)

    def with_features(self, target: Target) -> Target:
        return environments.with_features(target)

    def leaner_target(self, target: Target, module: Op) -> Target | None:
        return environments.leaner(target, module)

    def emit(self, request: Request) -> Emitted:
        from gpucc.backends.spirv.module import Module

        environment = ENVIRONMENTS[request.target.name]
        if environment.is_shader:
            from gpucc.backends.spirv.vulkan import write_kernels
        else:
            from gpucc.backends.spirv.opencl import write_kernels

        module = Module(environment, request.target, request.location, request.warn)
        if request.options.debug:
            module.describe_source(request.location.source.recorded_name)
        placements, pipelines = write_kernels(module, request)
        if PART in request.kinds:
            from gpucc.backends.spirv.linker import as_part

            return Emitted({}, placements=placements, pipelines=pipelines, part=as_part(module, request.core.kernels))
        return _emitted(request, module.finished())._replace(placements=placements, pipelines=pipelines)

    def part_rules(self, target: Target, options: Options) -> PartRules | None:
        """A shader has its callees inlined, and no global that outlives a launch. OpenCL's kernels share both."""
        return PartRules(self.extensions, KERNELS_PER_PART, may_copy_symbols=True) if _is_shader(target) else None

    def link(self, request: LinkRequest) -> Emitted | None:
        from gpucc.backends.spirv.linker import link

        linked = link(request.parts)
        return _emitted(request, linked) if linked else None

    def host_api(self, target: Target) -> HostApi:
        from gpucc.backends.spirv.host import OpenClApi, VulkanApi

        return VulkanApi() if _is_shader(target) else OpenClApi()

    def target_in_attribute(self, text: str) -> str | None:
        return attributes.target_in_attribute(text)

    def settings_reader(self) -> type[attributes.SpirvSettings]:
        return attributes.SpirvSettings

    def describe_object(self, binary: bytes, reflection: Reflection, options: Options) -> str:
        return attributes.describe_object(binary, reflection)

    def binds_arguments(self, target: Target) -> bool:
        return _is_shader(target)

    def check_launch(self, launch: Op, kernel: Reflection, target: Target, warn: Report) -> None:
        if not _is_shader(target):
            return
        needs = []
        if any("push_offset" in param for param in kernel["params"]):
            needs.append("push constants")
        if kernel["dynamic_shared"] or not kernel["block_size"]:
            needs.append("specialization constants")
        if needs:
            message = f"needs {' and '.join(needs)}, which upstream's Vulkan runtime does not set"
            warn(diagnose("warning", launch.loc, f"'{launch.loc.op_name}' {message}"))

    def sample_targets(self) -> Sequence[str]:
        return "vulkan1.2", "opencl3.0"

    def tools(self) -> Sequence[Tool]:
        return [_validator()]


def _is_shader(target: Target) -> bool:
    return ENVIRONMENTS[target.name].is_shader


def _validator() -> Tool:
    from gpucc.backends.tools import Tool

    return Tool("spirv-val", source="it comes with SPIRV-Tools and the Vulkan SDK")


def encode(request: Request | LinkRequest, module: Finished, environment: environments.Environment) -> dict[str, bytes]:
    """Returns a finished module's outputs."""
    from gpucc.backends.spirv.encoding import assembly, binary

    outputs = {BINARY: binary(chain(*module.sections), module.version, module.bound)}
    if "asm" in request.kinds:
        outputs["asm"] = assembly(chain(*module.sections), module.version)
    if request.options.validate:
        from gpucc.backends.validation import run_tool

        run_tool(request, _validator(), ["--target-env", environment.validator_name, "input"], outputs[BINARY])
    return outputs


def _emitted(request: Request | LinkRequest, module: Finished) -> Emitted:
    """Returns a finished module's outputs, and what it needs of the device."""
    from gpucc.backends.spirv.needs import opencl_needs, vulkan_needs

    environment = ENVIRONMENTS[request.target.name]
    outputs, requires = encode(request, module, environment), module.sections.requirements()
    if environment.is_shader:
        return Emitted(outputs, requires, vulkan_needs(requires, module.needs, environment.api_version))
    return Emitted(outputs, requires, opencl_needs(requires, module.needs, module.version))


BACK_END = Spirv()
