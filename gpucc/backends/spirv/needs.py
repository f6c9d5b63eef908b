"""What a host must enable or check before it can use a module, under the names that Vulkan and OpenCL have for it.

Most of it follows from the module's capabilities and extensions, by the tables in Vulkan's vk.xml and in OpenCL's
SPIR-V environment. The writers add what no capability tells, such as the width of a float mode. Reflection gives the
result as `device`, and gpucc's own launchers go by that and by the tables here.
"""

from collections.abc import Iterable, Sequence

from gpucc.support.typing import NamedTuple

Version = tuple[int, int]
Need = tuple[str, object]  # a key of `device`, and a value for it

NEVER = 2, 0  # later than any version of Vulkan


class Feature(NamedTuple):
    struct: str  # the Vulkan structure that has it as a member, less the prefix `VkPhysicalDevice`
    extension: str = ""  # none for a feature of Vulkan 1.1


VULKAN_FEATURES = {
    "shaderInt16": Feature("Features"),
    "shaderInt64": Feature("Features"),
    "shaderFloat64": Feature("Features"),
    "storageBuffer16BitAccess": Feature("16BitStorageFeatures"),
    "storageBuffer8BitAccess": Feature("8BitStorageFeatures", "VK_KHR_8bit_storage"),
    "shaderInt8": Feature("ShaderFloat16Int8Features", "VK_KHR_shader_float16_int8"),
    "shaderFloat16": Feature("ShaderFloat16Int8Features", "VK_KHR_shader_float16_int8"),
    "shaderBufferInt64Atomics": Feature("ShaderAtomicInt64Features", "VK_KHR_shader_atomic_int64"),
    "shaderSharedInt64Atomics": Feature("ShaderAtomicInt64Features", "VK_KHR_shader_atomic_int64"),
    "shaderSubgroupExtendedTypes": Feature(
        "ShaderSubgroupExtendedTypesFeatures", "VK_KHR_shader_subgroup_extended_types"
    ),
    "vulkanMemoryModel": Feature("VulkanMemoryModelFeatures", "VK_KHR_vulkan_memory_model"),
    "vulkanMemoryModelDeviceScope": Feature("VulkanMemoryModelFeatures", "VK_KHR_vulkan_memory_model"),
    "subgroupSizeControl": Feature("SubgroupSizeControlFeatures", "VK_EXT_subgroup_size_control"),
    "computeFullSubgroups": Feature("SubgroupSizeControlFeatures", "VK_EXT_subgroup_size_control"),
    "maintenance4": Feature("Maintenance4Features", "VK_KHR_maintenance4"),
    "shaderIntegerDotProduct": Feature("ShaderIntegerDotProductFeatures", "VK_KHR_shader_integer_dot_product"),
    "cooperativeMatrix": Feature("CooperativeMatrixFeaturesKHR", "VK_KHR_cooperative_matrix"),
}

# The version of Vulkan that took each extension into its core.
VULKAN_EXTENSIONS = {
    "VK_KHR_8bit_storage": (1, 2),
    "VK_KHR_shader_float16_int8": (1, 2),
    "VK_KHR_shader_atomic_int64": (1, 2),
    "VK_KHR_shader_subgroup_extended_types": (1, 2),
    "VK_KHR_shader_float_controls": (1, 2),
    "VK_KHR_vulkan_memory_model": (1, 2),
    "VK_EXT_subgroup_size_control": (1, 3),
    "VK_KHR_maintenance4": (1, 3),
    "VK_KHR_shader_non_semantic_info": (1, 3),
    "VK_KHR_shader_integer_dot_product": (1, 3),
    "VK_KHR_cooperative_matrix": NEVER,
}

SUBGROUP_OPERATIONS = {
    "GroupNonUniform": "VK_SUBGROUP_FEATURE_BASIC_BIT",
    "GroupNonUniformArithmetic": "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT",
    "GroupNonUniformBallot": "VK_SUBGROUP_FEATURE_BALLOT_BIT",
    "GroupNonUniformShuffle": "VK_SUBGROUP_FEATURE_SHUFFLE_BIT",
    "GroupNonUniformClustered": "VK_SUBGROUP_FEATURE_CLUSTERED_BIT",
}
SUBGROUP_EXTENSIONS = {
    "GroupNonUniformArithmetic": "cl_khr_subgroup_non_uniform_arithmetic",
    "GroupNonUniformBallot": "cl_khr_subgroup_ballot",
    "GroupNonUniformShuffle": "cl_khr_subgroup_shuffle",
    "GroupNonUniformClustered": "cl_khr_subgroup_clustered_reduce",
}

# Optional features of OpenCL 3.0.
ACQUIRE_RELEASE = "__opencl_c_atomic_order_acq_rel"
SEQUENTIAL = "__opencl_c_atomic_order_seq_cst"
DEVICE_SCOPE = "__opencl_c_atomic_scope_device"
GENERIC_POINTERS = "__opencl_c_generic_address_space"
GLOBAL_VARIABLES = "__opencl_c_program_scope_global_variables"
SUBGROUPS = "__opencl_c_subgroups"

_ON_VULKAN: dict[str, Sequence[Need]] = {
    "Int8": [("features", "shaderInt8")],
    "Int16": [("features", "shaderInt16")],
    "Int64": [("features", "shaderInt64")],
    "Float16": [("features", "shaderFloat16")],
    "Float64": [("features", "shaderFloat64")],
    "StorageBuffer8BitAccess": [("features", "storageBuffer8BitAccess")],
    "StorageBuffer16BitAccess": [("features", "storageBuffer16BitAccess")],
    "VulkanMemoryModel": [("features", "vulkanMemoryModel")],
    "DotProduct": [("features", "shaderIntegerDotProduct")],
    "CooperativeMatrixKHR": [("features", "cooperativeMatrix")],
    "SPV_KHR_float_controls": [("extensions", "VK_KHR_shader_float_controls")],
    "SPV_KHR_non_semantic_info": [("extensions", "VK_KHR_shader_non_semantic_info")],
    **{capability: [("subgroup_operations", bit)] for capability, bit in SUBGROUP_OPERATIONS.items()},
}
_ON_OPENCL: dict[str, Sequence[Need]] = {
    "Float16": [("extensions", "cl_khr_fp16")],
    "Float64": [("extensions", "cl_khr_fp64")],
    "Int64Atomics": [("extensions", "cl_khr_int64_base_atomics"), ("extensions", "cl_khr_int64_extended_atomics")],
    "DotProduct": [("extensions", "cl_khr_integer_dot_product")],
    "GenericPointer": [("features", GENERIC_POINTERS)],
    "SubgroupDispatch": [("features", SUBGROUPS)],
    **{capability: [("extensions", extension)] for capability, extension in SUBGROUP_EXTENSIONS.items()},
}


class MatrixShape(NamedTuple):
    """The members that one of a device's `VkCooperativeMatrixPropertiesKHR` must have. None stands for any value."""

    MSize: int | None = None
    NSize: int | None = None
    KSize: int | None = None
    AType: str | None = None
    BType: str | None = None
    CType: str | None = None

    def given(self) -> dict[str, object]:
        return {member: value for member, value in self._asdict().items() if value is not None}


def float_property(mode: str, bits: int) -> str:
    """Returns the member of `VkPhysicalDeviceFloatControlsProperties` that allows an execution mode."""
    return f"shader{mode}Float{bits}"


def with_capability(name: str) -> str:
    """Returns the API's name for a message, after that of the capability which it stands for, if there is one."""
    for capability, needs in (*_ON_VULKAN.items(), *_ON_OPENCL.items()):
        if any(value == name for _, value in needs):
            return f"{capability} ({name})"
    return name


def vulkan_needs(requires: Iterable[str], more: Iterable[Need], api_version: Version) -> dict[str, object]:
    needs = [*more, *(need for name in requires for need in _ON_VULKAN.get(name, ()))]
    for feature in _listed(needs, "features"):
        extension = VULKAN_FEATURES[feature].extension
        if extension and api_version < VULKAN_EXTENSIONS[extension]:
            needs.append(("extensions", extension))
    keys = "extensions", "features", "properties", "subgroup_operations"
    shapes = [shape.given() for _, shape in needs if isinstance(shape, MatrixShape)]
    return {**{key: _listed(needs, key) for key in keys}, "matrices": shapes}


def opencl_needs(requires: Iterable[str], more: Iterable[Need], spirv_version: Version) -> dict[str, object]:
    needs = [*more, *(need for name in requires for need in _ON_OPENCL.get(name, ()))]
    return {
        "il_version": "SPIR-V_{}.{}".format(*spirv_version),
        "extensions": _listed(needs, "extensions"),
        "features": _listed(needs, "features"),
        **{key: value for key, value in needs if isinstance(value, int)},
    }


def _listed(needs: Iterable[Need], key: str) -> list[str]:
    return sorted({str(value) for found, value in needs if found == key})
