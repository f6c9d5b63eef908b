"""Vulkan and OpenCL: SPIR-V, written directly."""

from gpucc.backends.interface import BINARY, BackEnd, Emitted, Request
from gpucc.backends.spirv.environments import ENVIRONMENTS, target, with_features
from gpucc.backends.tools import run_tool


def _emit(request: Request) -> Emitted:
    from gpucc.backends.spirv.encoding import assembly, binary
    from gpucc.backends.spirv.module import Module

    environment = ENVIRONMENTS[request.core.target.name]
    if environment.is_shader:
        from gpucc.backends.spirv.vulkan import write_kernels
    else:
        from gpucc.backends.spirv.opencl import write_kernels

    module = Module(environment, request.core.target, request.core.module.loc)
    if request.options.debug:
        module.describe_source(request.core.module.loc.source.name)
    placements = write_kernels(module, request)
    instructions = module.instructions()
    outputs = {BINARY: binary(instructions, module.version, module.bound)}
    if "asm" in request.kinds:
        outputs["asm"] = assembly(instructions, module.version)
    if request.options.validate:
        run_tool(request, ("spirv-val", "--target-env", environment.validator_name, "input"), outputs[BINARY])
    return Emitted(outputs, module.requirements(), placements)


BACK_END = BackEnd(
    chips=ENVIRONMENTS,
    default_chip="vulkan1.2",
    target=target,
    extensions={BINARY: "spv", "asm": "spvasm"},
    emit=_emit,
    with_features=with_features,
)
