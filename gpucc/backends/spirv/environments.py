"""Describes each version of Vulkan and OpenCL as a target."""

import re
from collections.abc import Collection, Mapping

from gpucc.backends import all_targets
from gpucc.backends.spelling import dot_products, natives
from gpucc.backends.spirv.instructions import DOT_PRODUCTS, OPENCL_3_NATIVES, OPENCL_NATIVES, VULKAN_NATIVES
from gpucc.dialects.gpu.subgroups import without_subgroups
from gpucc.ir.nodes import Op
from gpucc.ir.spaces import Space
from gpucc.support.typing import NamedTuple
from gpucc.target import Limits, MatrixTiles, Printf, Target

VULKAN_SPACES = {
    Space.GLOBAL: "StorageBuffer",
    Space.WORKGROUP: "Workgroup",
    Space.CONSTANT: "StorageBuffer",
    Space.PRIVATE: "Function",
}
OPENCL_1_SPACES = {
    Space.GLOBAL: "CrossWorkgroup",
    Space.WORKGROUP: "Workgroup",
    Space.CONSTANT: "UniformConstant",
    Space.PRIVATE: "Function",
}
OPENCL_SPACES = {**OPENCL_1_SPACES, Space.DEFAULT: "Generic"}
OPENCL_ADDRESS_SPACES = {"Function": 0, "CrossWorkgroup": 1, "UniformConstant": 2, "Workgroup": 3, "Generic": 4}


class Environment(NamedTuple):
    is_shader: bool
    api_version: tuple[int, int]
    version: tuple[int, int]  # the SPIR-V version
    validator_name: str  # spirv-val's name for the environment
    spaces: Mapping[Space, str]
    natives: Mapping[str, Collection[str]]
    address_spaces: Mapping[str, int] = {}  # the runtime's number for each storage class
    local_size_id: bool = False  # whether each entry point can take its block size from specialization constants

    @property
    def has_memory_model(self) -> bool:
        """OpenCL 1.2 has none, and allows just one scope and one order for barriers, and one of each for atomics."""
        return self.is_shader or self.api_version >= (2, 0)


def _vulkan(api_version: tuple[int, int], version: tuple[int, int]) -> Environment:
    return Environment(True, api_version, version, "vulkan{}.{}".format(*api_version), VULKAN_SPACES, VULKAN_NATIVES)


def _opencl(api_version: tuple[int, int]) -> Environment:
    """Every runtime that takes SPIR-V takes 1.0. Only some subgroup ops need more."""
    name = "opencl{}.{}".format(*api_version)
    return Environment(False, api_version, (1, 0), name, OPENCL_SPACES, OPENCL_NATIVES, OPENCL_ADDRESS_SPACES)


ENVIRONMENTS = {
    "vulkan1.1": _vulkan((1, 1), version=(1, 3)),
    "vulkan1.2": _vulkan((1, 2), version=(1, 5)),
    "vulkan1.3": _vulkan((1, 3), version=(1, 6))._replace(local_size_id=True),
    "opencl1.2": _opencl((1, 2))._replace(spaces=OPENCL_1_SPACES),
    "opencl2.0": _opencl((2, 0)),
    "opencl2.1": _opencl((2, 1)),
    "opencl2.2": _opencl((2, 2)),
    "opencl3.0": _opencl((3, 0))._replace(validator_name="spv1.3", natives=OPENCL_3_NATIVES),
}

# The device has the last word. These are what the roomiest common GPUs allow; private memory is a CPU's stack.
_LIMITS = Limits(block=(1024, 1024, 1024), threads=1024, shared=64 << 10, private=16 << 20, are_firm=False)
_CONSTANT_BYTES_GUARANTEED = 64 << 10  # the least that OpenCL guarantees

# The validation layer warns about %f for an f64, but it does not print %lf at all.
_DEBUG_PRINTF = Printf("diouxXaAeEfFgG", "0", {"i64": "l"})

_LACKS = {
    **dict.fromkeys(
        ("memref.alloc", "memref.dealloc"),
        "its buffer has no bounded size or escapes, so it needs a heap, which only NVIDIA and AMD targets have",
    ),
    "memref.extract_aligned_pointer_as_index": "its buffers have no addresses; on NVIDIA, AMD and opencl2.0 they do",
}

RELAXED_ATOMICS = "RelaxedAtomics"  # a feature by which the user says that no atomic has to order other accesses

# Without any one of these, all subgroup ops go through workgroup memory.
SUBGROUP_CAPABILITIES = (
    "GroupNonUniform",
    "GroupNonUniformArithmetic",
    "GroupNonUniformBallot",
    "GroupNonUniformShuffle",
)
_CAPABILITIES = (
    "Float16",
    "Float64",
    "Int8",
    "Int16",
    "Int64Atomics",
    *SUBGROUP_CAPABILITIES,
    "GroupNonUniformClustered",
    "DotProduct",
)
_SHADER_CAPABILITIES = (
    *(*_CAPABILITIES, "Int64", "StorageBuffer8BitAccess", "StorageBuffer16BitAccess"),
    *("SignedZeroInfNanPreserve", "RoundingModeRTE", "CooperativeMatrixKHR"),
)
_KERNEL_CAPABILITIES = *_CAPABILITIES, "Groups", "GenericPointer", "Vector16"

# Only the device knows its cooperative matrices. These are the shapes that a feature can name, and the usual element
# types.
_TILES = ("8x8x8", "8x8x16", "8x8x32", "8x16x16", "8x16x32", "16x8x8", "16x8x16", "16x8x32", "16x16x16", "16x16x32")
_TILE_TYPES = ("f16", "f16", "f16"), ("f16", "f16", "f32"), ("si8", "si8", "i32"), ("ui8", "ui8", "i32")

_MAX_NAME = 1024  # the most characters in a name, since an instruction's length is limited


def _entry_name(name: str) -> str:
    """Returns a legal entry point name, which is any UTF-8 string without a NUL."""
    return re.sub("[\0\ud800-\udfff]", "_", name[:_MAX_NAME]) or "_"


def target(name: str) -> Target:
    environment = ENVIRONMENTS[name]
    is_shader = environment.is_shader
    return Target(
        name,
        index_bits=32 if is_shader else 64,
        subgroup_size=None,
        spaces=environment.spaces,
        limits=_LIMITS._replace(push_constants=256, guaranteed_grid=65535) if is_shader else _LIMITS,
        natives=environment.natives,
        entry_name=_entry_name,
        dialects=("spirv",),
        all_targets=all_targets,
        descriptor_abi=False,
        dynamic_shared_param=not is_shader,
        mixed_views=not is_shader,
        constant_is_generic=False,
        generic_atomics=False,
        partial_subgroup_barriers=is_shader,
        sequential_consistency=not is_shader,
        orders_blocks=environment.has_memory_model,
        branches=not is_shader,
        vector_length=4 if is_shader else 16,
        clustered_reductions=True,
        printf=_DEBUG_PRINTF if is_shader else Printf(lengths={"i64": "l"}),
        lacks=_LACKS,
        optimises=False,
        recursion=False,
        accurate_quick_exp2=False,
        exact_fma=not is_shader,
        exact_division=False,
        offered_features=[
            *(sign + c for c in (_SHADER_CAPABILITIES if is_shader else _KERNEL_CAPABILITIES) for sign in "+-"),
            *(f"+CooperativeMatrix{tile}" for tile in _TILES if is_shader),
        ],
        subgroup_sizes=(4, 8, 16, 32, 64, 128),
    )


def leaner(target: Target, module: Op) -> Target | None:
    """Global variables are optional in OpenCL 3.0, but tables in constant memory are not.

    A generic pointer cannot point to constant memory, so the tables go there only if the module does without those.
    """
    if ENVIRONMENTS[target.name].api_version < (3, 0) or not target.pointers or not _has_global_variables(module):
        return None
    limits = target.limits._replace(constant=_CONSTANT_BYTES_GUARANTEED)
    return target._replace(spaces=OPENCL_1_SPACES, limits=limits)


def _has_global_variables(module: Op) -> bool:
    tables = [module]
    for table in tables:
        tables += [op for op in table.body.ops if op.spec.is_symbol_table]
    variables = (
        op for table in tables if table.name == "gpu.module" for op in table.body.ops if op.name == "memref.global"
    )
    return any(op.props["type"].space in (Space.DEFAULT, Space.GLOBAL) for op in variables)


def _matrix_tiles(target: Target) -> MatrixTiles:
    """Returns the cooperative matrices that the features enable. Any that the target already has are a device's."""
    named = [tuple(map(int, tile.split("x"))) for tile in _TILES if f"CooperativeMatrix{tile}" in target.features]
    if not (target.subgroups and target.features.get("CooperativeMatrixKHR", bool(named))):
        return {}
    if target.matrix_tiles:
        return {shape: types for shape, types in target.matrix_tiles.items() if shape in named or not named}
    return dict.fromkeys(named or [()], _TILE_TYPES)


def with_features(target: Target) -> Target:
    """Removes the disabled features that passes can work around. `Module` refuses any other use of them."""
    if any(map(target.forbids, SUBGROUP_CAPABILITIES)):
        target = without_subgroups(target)
    if target.features.get("DotProduct"):  # a host must enable it, so it is used only on request
        target = target._replace(natives={**target.natives, **natives(dot_products(*DOT_PRODUCTS))})
    if target.forbids("GenericPointer"):
        target = target._replace(spaces=OPENCL_1_SPACES)
    return target._replace(
        matrix_tiles=_matrix_tiles(target),
        clustered_reductions=not target.forbids("GroupNonUniformClustered"),
        vector_length=4 if target.forbids("Vector16") else target.vector_length,
    )
