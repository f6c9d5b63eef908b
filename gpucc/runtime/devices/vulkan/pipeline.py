"""Builds a kernel into a compute pipeline."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import vulkan as vk

from gpucc.runtime.devices.arguments import WORD, Arguments
from gpucc.runtime.devices.vulkan.logical import Logical

COMPUTE, STORAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER


class Shader(NamedTuple):
    """All that a pipeline depends on."""

    binary: bytes
    name: str
    bindings: tuple[int, ...]
    push_bytes: int
    constants: tuple[int, ...]  # by specialization id; a module ignores those that it lacks


class Pipeline(NamedTuple):
    handle: Any
    layout: Any
    set_layout: Any


def push_constants(arguments: Arguments) -> bytes:
    data = b""
    for param, value in arguments.params:
        if isinstance(value, bytes):
            data = data.ljust(param["push_offset"], b"\0") + value.ljust(WORD, b"\0")
    return data


def build_pipeline(device: Logical, shader: Shader, cleanup: ExitStack) -> Pipeline:
    bindings = [
        vk.VkDescriptorSetLayoutBinding(binding=binding, descriptorType=STORAGE, descriptorCount=1, stageFlags=COMPUTE)
        for binding in shader.bindings
    ]
    set_layout = device.create(cleanup, "DescriptorSetLayout", pBindings=bindings)
    ranges = [vk.VkPushConstantRange(stageFlags=COMPUTE, size=shader.push_bytes)] if shader.push_bytes else []
    layout = device.create(cleanup, "PipelineLayout", pSetLayouts=[set_layout], pPushConstantRanges=ranges)
    module = device.create(cleanup, "ShaderModule", codeSize=len(shader.binary), pCode=shader.binary)
    constants = vk.ffi.new("uint32_t[]", shader.constants)
    entries = [vk.VkSpecializationMapEntry(constantID=i, offset=i * WORD, size=WORD) for i in range(len(constants))]
    specialization = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=vk.ffi.sizeof(constants), pData=constants)
    # The binding copies a struct into another without what it points to, so `stage` must outlive the call.
    stage = vk.VkPipelineShaderStageCreateInfo(
        stage=COMPUTE, module=module, pName=shader.name, pSpecializationInfo=specialization
    )
    info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
    (handle,) = vk.vkCreateComputePipelines(device.handle, None, 1, [info], None)
    cleanup.callback(vk.vkDestroyPipeline, device.handle, handle, None)
    return Pipeline(handle, layout, set_layout)
