"""What a device must have, and have enabled, for a module. It follows the tables of SPIR-V capabilities in vk.xml."""

from collections.abc import Iterator
from typing import NamedTuple

import vulkan as vk

from gpucc.runtime.devices.device import Json, lacks
from gpucc.runtime.devices.vulkan.physical import Physical


class Feature(NamedTuple):
    struct: str = ""  # less its `VkPhysicalDevice`; none for an extension that has nothing to switch on
    member: str = ""
    extension: str = ""
    core: tuple[int, int] = (1, 1)  # the version from which the extension is not needed


_FLOAT_CONTROLS = Feature(extension="VK_KHR_shader_float_controls", core=(1, 2))
_STORAGE_8 = Feature("8BitStorageFeatures", "storageBuffer8BitAccess", "VK_KHR_8bit_storage", (1, 2))
_INT8 = Feature("ShaderFloat16Int8Features", "shaderInt8", "VK_KHR_shader_float16_int8", (1, 2))
_ATOMICS = Feature("ShaderAtomicInt64Features", "shaderBufferInt64Atomics", "VK_KHR_shader_atomic_int64", (1, 2))
_SHARED_ATOMICS = _ATOMICS._replace(member="shaderSharedInt64Atomics")
_LOCAL_SIZE_ID = Feature("Maintenance4Features", "maintenance4", "VK_KHR_maintenance4", (1, 3))
_SUBGROUP_TYPES = Feature(
    "ShaderSubgroupExtendedTypesFeatures",
    "shaderSubgroupExtendedTypes",
    "VK_KHR_shader_subgroup_extended_types",
    (1, 2),
)
_MEMORY_MODEL = Feature("VulkanMemoryModelFeatures", "vulkanMemoryModel", "VK_KHR_vulkan_memory_model", (1, 2))
_MATRICES = Feature("CooperativeMatrixFeaturesKHR", "cooperativeMatrix", "VK_KHR_cooperative_matrix", (2, 0))

_FEATURES = {
    **dict.fromkeys(("VulkanMemoryModel", "SPV_KHR_vulkan_memory_model"), _MEMORY_MODEL),
    **dict.fromkeys(("CooperativeMatrixKHR", "SPV_KHR_cooperative_matrix"), _MATRICES),
    "Int8": _INT8,
    "Int16": Feature("Features", "shaderInt16"),
    "Int64": Feature("Features", "shaderInt64"),
    "Float16": _INT8._replace(member="shaderFloat16"),
    "Float64": Feature("Features", "shaderFloat64"),
    "Int64Atomics": _ATOMICS,
    "StorageBuffer8BitAccess": _STORAGE_8,
    "StorageBuffer16BitAccess": Feature("16BitStorageFeatures", "storageBuffer16BitAccess"),
    "SignedZeroInfNanPreserve": _FLOAT_CONTROLS,
    "RoundingModeRTE": _FLOAT_CONTROLS,
    "SPV_KHR_8bit_storage": _STORAGE_8,
    "SPV_KHR_float_controls": _FLOAT_CONTROLS,
    "SPV_KHR_non_semantic_info": Feature(extension="VK_KHR_shader_non_semantic_info", core=(1, 3)),
}
_SUBGROUP_OPERATIONS = {
    "GroupNonUniform": vk.VK_SUBGROUP_FEATURE_BASIC_BIT,
    "GroupNonUniformArithmetic": vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
    "GroupNonUniformBallot": vk.VK_SUBGROUP_FEATURE_BALLOT_BIT,
    "GroupNonUniformShuffle": vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
    "GroupNonUniformClustered": vk.VK_SUBGROUP_FEATURE_CLUSTERED_BIT,
}

_HEADER_WORDS, _OP_EXECUTION_MODE = 5, 16
_FLOAT_MODES = {4461: "SignedZeroInfNanPreserve", 4462: "RoundingModeRTE"}


def needed_features(physical: Physical, reflection: Json, binary: bytes) -> frozenset[Feature]:
    """Raises DeviceError for the first thing that the device lacks."""
    requires, target = reflection["requires"], reflection["target"]
    if target > "vulkan{}.{}".format(*physical.version):
        raise lacks(physical.name, target)
    features, operations = set(), physical.properties("SubgroupProperties").supportedOperations
    for name in requires:
        if feature := _FEATURES.get(name):
            if not _has(physical, feature):
                raise lacks(physical.name, f"{name} ({feature.member or feature.extension})")
            features.add(feature)
        elif name != "Shader" and not operations & _SUBGROUP_OPERATIONS.get(name, 0):
            raise lacks(physical.name, name)
    for member in _float_controls(binary):
        if not getattr(physical.properties("FloatControlsProperties"), member):
            raise lacks(physical.name, member)
    # No capability tells whether these are needed, so they are enabled wherever they may be.
    possible = {
        _LOCAL_SIZE_ID: target >= "vulkan1.3",
        _SHARED_ATOMICS: "Int64Atomics" in requires,
        _SUBGROUP_TYPES: "GroupNonUniform" in requires and bool({"Int8", "Int16", "Int64", "Float16"} & {*requires}),
    }
    return frozenset(features | {each for each, applies in possible.items() if applies and _has(physical, each)})


def _has(physical: Physical, feature: Feature) -> bool:
    if physical.version < feature.core and feature.extension not in physical.extensions:
        return False
    return not feature.struct or bool(getattr(physical.features(feature.struct), feature.member))


def _float_controls(binary: bytes) -> Iterator[str]:
    """A device has each float mode for some widths only, and just the module says which widths it uses."""
    words, at = memoryview(binary).cast("I"), _HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if opcode == _OP_EXECUTION_MODE and words[at + 2] in _FLOAT_MODES:
            yield f"shader{_FLOAT_MODES[words[at + 2]]}Float{words[at + 3]}"
        at += max(length, 1)
