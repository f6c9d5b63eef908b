"""NVIDIA's chips. Everything that gpucc knows of a chip is in its entry of `CHIPS`; nothing follows from its name."""

from functools import cache

from gpucc.backends import all_targets
from gpucc.backends.llvm.instructions import BASIC, EXTREMES, HEAP, ON_SIGNS, PRINTF, ROWS
from gpucc.backends.nvvm.math import FUNCTIONS, QUICK_TANH, TANH_NEEDS
from gpucc.backends.spelling import dot_products, natives, rows_of, table, vectors
from gpucc.dialects.core import CLUSTER_IDS
from gpucc.ir.spaces import Space
from gpucc.ir.types import BF16, F16, F32, I32, INDEX
from gpucc.support.names import identifier
from gpucc.support.typing import NamedTuple
from gpucc.target import Isa, Limits, Printf, Target

WARP_SIZE = 32
MOST_THREADS = 1024  # the most threads in a block
PORTABLE_CLUSTER = 8  # blocks; a host must ask for a larger cluster with a function attribute
LARGEST_CLUSTER = 16

_PTX_VERSIONS = (*range(62, 66), *range(70, 79), *range(80, 89), 90)  # the versions that LLVM 22 can write

_LIMITS = Limits(
    block=(1024, 1024, 64),
    threads=MOST_THREADS,
    shared=48 << 10,  # any more must be dynamic
    private=512 << 10,
    constant=64 << 10,
    parameters=4096,
    grid=((1 << 31) - 1, 65535, 65535),
)


class Chip(NamedTuple):
    """One of PTX's targets. Versions are written without their dot, so 86 means 8.6. Memory is measured in bytes."""

    compute_capability: int
    isas: tuple[Isa, ...]
    # gpucc writes this PTX version unless an instruction needs a later one, since the oldest loads on the most drivers.
    first_ptx: int
    # A streaming multiprocessor can hold this many threads and blocks at once, and has this much shared memory.
    sm_threads: int
    sm_blocks: int
    sm_shared: int
    # Shared memory is allocated in multiples of `shared_step`, and the driver takes `reserved_shared` for each block.
    shared_step: int = 128
    reserved_shared: int = 1024
    # This is the last PTX version that knows the chip by this name.
    last_ptx: int = _PTX_VERSIONS[-1]
    # The chip's PTX runs on every GPU of this or a later compute capability, and not only on the chip itself.
    is_portable: bool = True
    # Otherwise it runs on the GPUs of its family up to this compute capability, or with none given, only on its own.
    family_end: int | None = None
    limits: Limits = _LIMITS

    @property
    def ptx_versions(self) -> list[int]:
        return [version for version in _PTX_VERSIONS if self.first_ptx <= version <= self.last_ptx]


# The families, from which the chips derive. Each is the record of its first chip.

VOLTA = Chip(
    compute_capability=70,
    isas=(Isa.SM_70,),
    first_ptx=62,  # the first version with `activemask`
    sm_threads=2048,
    sm_blocks=32,
    sm_shared=96 << 10,
    shared_step=256,
    reserved_shared=0,
)
TURING = VOLTA._replace(
    compute_capability=75,
    isas=(Isa.SM_70, Isa.SM_72, Isa.SM_75),
    first_ptx=63,
    sm_threads=1024,
    sm_blocks=16,
    sm_shared=64 << 10,
)
AMPERE = Chip(
    compute_capability=80,
    isas=(*TURING.isas, Isa.SM_80),
    first_ptx=70,
    sm_threads=2048,
    sm_blocks=32,
    sm_shared=164 << 10,
)
AMPERE_RTX = AMPERE._replace(compute_capability=86, first_ptx=71, sm_threads=1536, sm_blocks=16, sm_shared=100 << 10)
ADA = AMPERE_RTX._replace(compute_capability=89, isas=(*AMPERE.isas, Isa.SM_89), first_ptx=78, sm_blocks=24)
HOPPER = AMPERE._replace(compute_capability=90, isas=(*ADA.isas, Isa.SM_90), first_ptx=78, sm_shared=228 << 10)
BLACKWELL = HOPPER._replace(compute_capability=100, first_ptx=86)
BLACKWELL_RTX = BLACKWELL._replace(
    compute_capability=120, first_ptx=87, sm_threads=1536, sm_blocks=24, sm_shared=100 << 10
)
THOR = BLACKWELL._replace(compute_capability=110, first_ptx=90, sm_threads=1536, sm_blocks=24)

# Blackwell's targets that end in `a` or `f` have more instructions, and their code does not run on later families.
_SPECIFIC = *BLACKWELL.isas, Isa.SM_100F

# The chips, oldest first. PTX 8.8 introduced the targets that end in `f`, and PTX 9.0 renamed sm_101 to sm_110.
CHIPS = {
    "sm_70": VOLTA,
    "sm_72": VOLTA._replace(compute_capability=72, isas=(Isa.SM_70, Isa.SM_72)),
    "sm_75": TURING,
    "sm_80": AMPERE,
    "sm_86": AMPERE_RTX,
    "sm_87": AMPERE_RTX._replace(compute_capability=87, first_ptx=74, sm_shared=164 << 10),
    "sm_88": AMPERE_RTX._replace(compute_capability=88, first_ptx=90),
    "sm_89": ADA,
    "sm_90": HOPPER,
    "sm_90a": HOPPER._replace(isas=(*HOPPER.isas, Isa.SM_90A), first_ptx=80, is_portable=False),
    "sm_100": BLACKWELL,
    "sm_100a": BLACKWELL._replace(isas=(*_SPECIFIC, Isa.SM_100A), is_portable=False),
    "sm_100f": BLACKWELL._replace(first_ptx=88, isas=_SPECIFIC, is_portable=False, family_end=109),
    "sm_101": THOR._replace(compute_capability=101, first_ptx=86, last_ptx=88),
    "sm_101a": THOR._replace(compute_capability=101, first_ptx=86, last_ptx=88, isas=_SPECIFIC, is_portable=False),
    "sm_101f": THOR._replace(compute_capability=101, first_ptx=88, last_ptx=88, isas=_SPECIFIC, is_portable=False),
    "sm_103": BLACKWELL._replace(compute_capability=103, first_ptx=88),
    "sm_103a": BLACKWELL._replace(compute_capability=103, first_ptx=88, isas=_SPECIFIC, is_portable=False),
    "sm_103f": BLACKWELL._replace(
        compute_capability=103, first_ptx=88, isas=_SPECIFIC, is_portable=False, family_end=109
    ),
    "sm_110": THOR,
    "sm_110a": THOR._replace(isas=_SPECIFIC, is_portable=False),
    "sm_110f": THOR._replace(isas=_SPECIFIC, is_portable=False, family_end=119),
    "sm_120": BLACKWELL_RTX,
    "sm_120a": BLACKWELL_RTX._replace(isas=_SPECIFIC, is_portable=False),
    "sm_120f": BLACKWELL_RTX._replace(first_ptx=88, isas=_SPECIFIC, is_portable=False, family_end=129),
    "sm_121": BLACKWELL_RTX._replace(compute_capability=121, first_ptx=88),
    "sm_121a": BLACKWELL_RTX._replace(compute_capability=121, first_ptx=88, isas=_SPECIFIC, is_portable=False),
    "sm_121f": BLACKWELL_RTX._replace(
        compute_capability=121, first_ptx=88, isas=_SPECIFIC, is_portable=False, family_end=129
    ),
}

SPACES = {Space.DEFAULT: 0, Space.GLOBAL: 1, Space.WORKGROUP: 3, Space.CONSTANT: 4, Space.PRIVATE: 5}

REDUCTIONS = table("add=add and=and or=or xor=xor minsi=min maxsi=max minui=umin maxui=umax", "gpu.subgroup_reduce/")

# ptxas refuses these names or crashes on them. LLVM takes the last for its own function, whatever the module defines.
_RESERVED = ("A7", "WARP_SZ", "function_name", "inlined_at", "__nvvm_reflect")
# ptxas adds functions and variables with these prefixes to a module that needs them.
_RESERVED_PREFIXES = (
    *("__cuda_sm", "__cuda__sm", "__cuda_cp_", "__cuda_dummy_", "__cuda_reduxsync_", "__cuda_sanitizer_"),
    *("__cuda_scalar_", "__cuda_syscall", "__cuda_uf_", "__nv_reservedSMEM"),
)


def _entry_name(name: str) -> str:
    legal = identifier(name, also="$")
    if legal.startswith(_RESERVED_PREFIXES):
        return "_" + legal
    return legal + "_" if legal in _RESERVED else legal


def chip_for_device(compute_capability: int) -> str | None:
    """Returns the newest chip whose PTX a GPU can run, with the most instructions, or None if the GPU is too old."""
    fitting = [
        name
        for name, chip in CHIPS.items()
        if chip.compute_capability == compute_capability
        or (chip.is_portable and chip.compute_capability < compute_capability)
    ]
    return max(fitting, key=lambda name: (CHIPS[name].compute_capability, len(CHIPS[name].isas)), default=None)


@cache
def target(name: str) -> Target:
    chip = CHIPS[name]
    rows = [*ROWS, *rows_of(FUNCTIONS), PRINTF, HEAP, (("gpu.shuffle/up", "gpu.shuffle/down"), [I32])]
    rows.append(([QUICK_TANH], [type for type, (isa, _) in TANH_NEEDS.items() if isa in chip.isas]))
    rows.append(((*BASIC, *ON_SIGNS, "math.fma"), vectors([2], F16)))
    rows.append(dot_products("s8s8", "u8u8", "s8u8"))
    if Isa.SM_80 in chip.isas:
        rows.append((REDUCTIONS, [I32]))
        rows.append(((*BASIC, *ON_SIGNS, *EXTREMES, "math.fma"), vectors([1, 2], F16, BF16)))
        rows.append((["arith.truncf"], vectors([2], F16, BF16, F32)))
    if Isa.SM_90 in chip.isas:
        rows.append((CLUSTER_IDS, [INDEX]))
    return Target(
        name,
        index_bits=64,
        compound_params=True,
        subgroup_size=WARP_SIZE,
        spaces=SPACES,
        limits=chip.limits._replace(all_shared=chip.sm_shared - chip.reserved_shared),
        natives=natives(*rows),
        entry_name=_entry_name,
        isas=chip.isas,
        dialects=("llvm", "nvvm", "nvgpu"),
        intrinsic_prefix="nvvm",
        all_targets=all_targets,
        offered_features=[f"+ptx{version}" for version in chip.ptx_versions],
        implied_features=[f"+ptx{version:02}" for version in range(chip.first_ptx)],
        subgroup_sizes=[WARP_SIZE],
        printf=Printf(conversions="diouxXcaAeEfgG"),
        assert_prints=True,
        canonical_nan=True,
        converts_by_subtraction=("f16", "f32", "bf16") if Isa.SM_80 in chip.isas else ("f16", "f32"),
        alloca_space=Space.DEFAULT,
    )
