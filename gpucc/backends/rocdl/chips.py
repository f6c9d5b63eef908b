"""AMD's chips. Everything that gpucc knows of a chip is in its entry of `CHIPS`; nothing follows from its name."""

import re
from functools import cache

from gpucc.backends import all_targets
from gpucc.backends.llvm.instructions import BASIC, EXTREMES, ON_SIGNS, ROWS
from gpucc.backends.rocdl.math import FUNCTIONS
from gpucc.backends.spelling import Row, dot_products, natives, rows_of, vectors
from gpucc.ir.spaces import Space
from gpucc.ir.types import BF16, F16, F32, I32
from gpucc.support.names import identifier
from gpucc.support.typing import NamedTuple
from gpucc.target import Isa, Limits, Target


class Chip(NamedTuple):
    """One of LLVM's AMDGPU processors. Memory is measured in bytes."""

    # ROCm's device libraries know the chip by this number: 1000 * major + 100 * minor + stepping.
    isa_version: int
    isas: tuple[Isa, ...]
    # The user may switch these LLVM features on or off.
    modes: tuple[str, ...]
    # A wave can have these sizes. The first is the default.
    wave_sizes: tuple[int, ...]
    # A thread may have this much private memory.
    private: int
    # A compute unit has this many SIMDs, and a SIMD can hold this many waves at once.
    simds: int
    simd_waves: int
    # A SIMD has this many vector registers for each lane of a default wave, and allocates them in these steps.
    vector_registers: int
    register_step: int
    # A SIMD has this many scalar registers. It is None if they never limit occupancy.
    scalar_registers: int | None = None
    # A compute unit has this much workgroup memory, all of which one block may use, and allocates it in these steps.
    shared: int = 64 << 10
    shared_step: int = 512

    # Faults of LLVM 22 that gpucc works round

    # `s_trap 2` can do nothing on the chip, so LLVM follows it with code that halts, and mishandles later blocks.
    simulates_traps: bool = False
    # The chip has `v_bitop3_b32`, whose truth table LLVM can get wrong.
    miscompiles_bitop3: bool = False
    # An LLVM process keeps the first default that it computes for `s_waitcnt_depctr`, and RDNA 1 has another default
    # than later chips. Only chips of the same group share a process.
    process_group: str = ""


# The families, from which the chips derive. Each is the record of its first chip.

VEGA = Chip(
    isa_version=9000,
    isas=(Isa.GFX9,),
    modes=("xnack",),
    wave_sizes=(64,),
    private=131056,
    simds=4,
    simd_waves=10,
    vector_registers=256,
    register_step=4,
    scalar_registers=800,
)
CDNA1 = VEGA._replace(isa_version=9008, isas=(*VEGA.isas, Isa.MAI, Isa.DOT), modes=("xnack", "sramecc"))
CDNA2 = CDNA1._replace(
    isa_version=9010, isas=(*CDNA1.isas, Isa.GFX90A), simd_waves=8, vector_registers=512, register_step=8
)
CDNA3 = CDNA2._replace(isa_version=9402, isas=(*CDNA2.isas, Isa.GFX940, Isa.FP8, Isa.FNUZ_CONVERSIONS, Isa.XF32))
CDNA4 = CDNA2._replace(
    isa_version=9500,
    isas=(*CDNA2.isas, Isa.GFX940, Isa.FP8, Isa.OCP_CONVERSIONS, Isa.GFX950),
    shared=160 << 10,
    shared_step=1280,
    miscompiles_bitop3=True,
)
RDNA1 = Chip(
    isa_version=10100,
    isas=(Isa.GFX9, Isa.GFX10),
    modes=("xnack", "cumode"),
    wave_sizes=(32, 64),
    private=262112,
    simds=2,
    simd_waves=20,
    vector_registers=1024,
    register_step=8,
    process_group="RDNA 1",
)
RDNA2 = Chip(
    isa_version=10300,
    isas=(*RDNA1.isas, Isa.GFX10_3, Isa.DOT),
    modes=("cumode",),
    wave_sizes=(32, 64),
    private=262112,
    simds=2,
    simd_waves=16,
    vector_registers=1024,
    register_step=16,
)
RDNA3_5 = RDNA2._replace(isa_version=11500, isas=(*RDNA2.isas, Isa.GFX11, Isa.WMMA_256B), private=262136)
RDNA3 = RDNA3_5._replace(isa_version=11000, vector_registers=1536, register_step=24, simulates_traps=True)
RDNA4 = RDNA2._replace(
    isa_version=12000,
    isas=(*RDNA2.isas, Isa.GFX11, Isa.GFX12, Isa.OCP_CONVERSIONS, Isa.WMMA_128B),
    private=2097144,
    vector_registers=1536,
    register_step=24,
)

# The chips, oldest first.
CHIPS = {
    "gfx908": CDNA1,
    "gfx909": VEGA._replace(isa_version=9009),
    "gfx90a": CDNA2,
    "gfx90c": VEGA._replace(isa_version=9012),
    "gfx942": CDNA3,
    "gfx950": CDNA4,
    "gfx1010": RDNA1,
    "gfx1011": RDNA1._replace(isa_version=10101, isas=(*RDNA1.isas, Isa.DOT)),
    "gfx1012": RDNA1._replace(isa_version=10102, isas=(*RDNA1.isas, Isa.DOT)),
    "gfx1013": RDNA1._replace(isa_version=10103),
    "gfx1030": RDNA2,
    "gfx1031": RDNA2._replace(isa_version=10301),
    "gfx1032": RDNA2._replace(isa_version=10302),
    "gfx1033": RDNA2._replace(isa_version=10303),
    "gfx1034": RDNA2._replace(isa_version=10304),
    "gfx1035": RDNA2._replace(isa_version=10305),
    "gfx1036": RDNA2._replace(isa_version=10306),
    "gfx1100": RDNA3,
    "gfx1101": RDNA3._replace(isa_version=11001),
    "gfx1102": RDNA3._replace(isa_version=11002, vector_registers=1024, register_step=16),
    "gfx1103": RDNA3._replace(isa_version=11003, vector_registers=1024, register_step=16),
    "gfx1150": RDNA3_5,
    "gfx1151": RDNA3_5._replace(isa_version=11501, vector_registers=1536, register_step=24),
    "gfx1152": RDNA3_5._replace(isa_version=11502),
    "gfx1153": RDNA3_5._replace(isa_version=11503),
    "gfx1200": RDNA4,
    "gfx1201": RDNA4._replace(isa_version=12001),
}

SPACES = {Space.DEFAULT: 0, Space.GLOBAL: 1, Space.WORKGROUP: 3, Space.CONSTANT: 4, Space.PRIVATE: 5}

_BROADCASTS = ("gpu.subgroup_broadcast/first_active_lane", "gpu.subgroup_broadcast/specific_lane"), [I32]

LIBRARY_SOURCE = "it comes with ROCm, which ROCM_PATH can name, and as rocm-device-libs from Debian and conda-forge"
_NEEDS_OCKL = (
    f"needs AMD's library ockl, so pass --device-libs auto or its folder ({LIBRARY_SOURCE}), or use an NVIDIA target"
)
_NEEDS_HEAP = "its buffer has no bounded size or escapes, and a heap " + _NEEDS_OCKL
_LACKS = {"gpu.printf": "printing " + _NEEDS_OCKL, "memref.alloc": _NEEDS_HEAP, "memref.dealloc": _NEEDS_HEAP}

_GRID_THREADS = (1 << 32) - 1  # a dispatch packet counts threads in 32 bits
_STACK_RESERVE = 1 << 10  # bytes of private memory that are left for what LLVM adds to a frame

# LLVM reserves these dotted names. Among them are the names of the symbols that it derives from a kernel's name.
_RESERVED = r"(llvm|amdgpu|)\..*|.*\.(kd|(num|numbered|private|uses|has)_\w+)"


def _entry_name(name: str) -> str:
    return identifier(name, also="$" if re.fullmatch(_RESERVED, name) else "$.")


def llvm_features(target: Target) -> list[str]:
    """Returns the features that LLVM needs in addition to the user's."""
    is_default = target.subgroup_size == CHIPS[target.name].wave_sizes[0]
    return [] if is_default else [f"+wavefrontsize{target.subgroup_size}"]


def _packed_rows(chip: Chip) -> list[Row]:
    """No chip has arithmetic on bf16. LLVM computes it in f32, which would round `math.fma` twice."""
    rows: list[Row] = [
        ((*BASIC, *ON_SIGNS, *EXTREMES, "math.fma"), vectors([2], F16)),
        ((*BASIC, *ON_SIGNS, *EXTREMES), vectors([2], BF16)),
        (["arith.truncf"], vectors([2], F16, BF16, F32)),
    ]
    if Isa.GFX90A in chip.isas:
        rows.append(((*BASIC, "math.fma"), vectors([2], F32)))
    if Isa.DOT in chip.isas:
        rows.append(dot_products("s8s8", "u8u8", "s4s4", "u4u4"))
    if Isa.GFX11 in chip.isas:
        rows.append(dot_products("s8u8", "s4u4"))
    return rows


@cache
def target(name: str) -> Target:
    chip = CHIPS[name]
    return Target(
        name,
        index_bits=64,
        compound_params=True,
        subgroup_size=chip.wave_sizes[0],
        spaces=SPACES,
        short_pointers=(Space.WORKGROUP, Space.PRIVATE),
        widest_integer_alignment=8,
        limits=Limits(
            block=(1024, 1024, 1024),
            threads=1024,
            shared=chip.shared,
            private=chip.private - _STACK_RESERVE,
            grid_threads=_GRID_THREADS,
        ),
        natives=natives(*ROWS, *rows_of(FUNCTIONS), _BROADCASTS, *_packed_rows(chip)),
        entry_name=_entry_name,
        isas=chip.isas,
        dialects=("llvm", "rocdl", "amdgpu"),
        intrinsic_prefix="amdgcn",
        lacks=_LACKS,
        all_targets=all_targets,
        offered_features=[sign + mode for mode in chip.modes for sign in "+-"],
        subgroup_sizes=chip.wave_sizes,
        converts_by_subtraction=["f16"],
        reads_any_lane=True,
        narrowing_products=Isa.MAI in chip.isas or Isa.GFX10 in chip.isas,
    )
