"""The target record, which holds everything that the passes may know about a target.

A pass asks the record for facts. It never decides anything by the target's name or by its vendor.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto

from gpucc.ir.spaces import Space
from gpucc.support.typing import NamedTuple

# A target's cooperative matrices: for each shape (M, N, K), the combinations of element types that A, B and C may have.
# The empty shape stands for every shape.
MatrixTiles = Mapping[tuple[int, ...], Collection[tuple[str, str, str]]]


class Isa(Enum):
    """A set of instructions that only some chips have. A chip's record lists its sets, and no set implies another."""

    # NVIDIA's sets are named after the PTX target that introduced them.
    SM_70 = auto()  # warp shuffles, votes and matches, named barriers, and WMMA on f16
    SM_72 = auto()  # WMMA on bytes
    SM_75 = auto()  # ldmatrix, and the first shapes of mma.sync
    SM_80 = auto()  # cp.async, redux.sync, and matrix products of bf16, tf32 and f64
    SM_89 = auto()  # conversions of 8-bit floats
    SM_90 = auto()  # clusters of blocks, and elect.sync
    SM_90A = auto()  # warpgroup matrix products
    SM_100F = auto()  # conversions of 6-bit and 4-bit floats, and of f8E8M0FNU
    SM_100A = auto()  # redux.sync on f32

    # AMD's sets are named after LLVM's features: MAI is `mai-insts`, and WMMA_256B is `wmma-256b-insts`.
    GFX9 = auto()  # the instructions that all supported chips share
    MAI = auto()  # MFMA, the matrix products of CDNA
    GFX90A = auto()
    GFX940 = auto()
    GFX950 = auto()
    FP8 = auto()
    FNUZ_CONVERSIONS = auto()  # `fp8-conversion-insts`, for f8E4M3FNUZ and f8E5M2FNUZ
    OCP_CONVERSIONS = auto()  # the same instructions, for f8E4M3FN and f8E5M2
    XF32 = auto()
    DOT = auto()  # dot products of i8 and i4 that have one sign; from GFX11 on, the signs may differ
    GFX10 = auto()
    GFX10_3 = auto()
    GFX11 = auto()
    GFX12 = auto()
    WMMA_256B = auto()  # the matrix products of RDNA 3
    WMMA_128B = auto()  # the matrix products of RDNA 4


class Limits(NamedTuple):
    """The most that one kernel may use. Memory is measured in bytes, and None means that only the device knows."""

    # A block may have this many threads along each axis.
    block: tuple[int, int, int]
    # A block may have this many threads in all.
    threads: int
    # A block may have this much static workgroup memory.
    shared: int
    # A thread may have this much private memory.
    private: int | None = None
    # A kernel may use this much constant memory.
    constant: int | None = None
    # A kernel's parameters may take this many bytes.
    parameters: int | None = None
    # On Vulkan, push constants take the place of parameters. They have their own layout, and may take this many bytes.
    push_constants: int | None = None
    # A grid may have this many blocks along each axis.
    grid: tuple[int, int, int] | None = None
    # A grid may have this many threads along each axis.
    grid_threads: int | None = None
    # Every device takes this many blocks along each axis, although some devices take more.
    guaranteed_grid: int | None = None
    # Static and dynamic workgroup memory may take this much together. It is set only if it exceeds `shared`.
    all_shared: int | None = None
    # The limits hold for every device. If they do not, a device may launch larger blocks, so they bound no thread id.
    are_firm: bool = True


class Printf(NamedTuple):
    """The parts of C's format strings that a target's printf understands."""

    conversions: str = "diouxXcaAeEfFgG"
    flags: str = "-+ #0"
    # Each of these types needs a length modifier in its conversion.
    lengths: Mapping[str, str] = {"i64": "ll"}


class Target(NamedTuple):
    """A chip or an API version, together with the choices that the user has made for it."""

    # This is the name that `-t` takes. Passes use it only in messages.
    name: str
    # A value of type `index` has this many bits.
    index_bits: int
    # A subgroup has this many lanes. It is None if the device chooses the size.
    subgroup_size: int | None
    # Each memory space that the target has maps to an LLVM address space or a SPIR-V storage class.
    spaces: Mapping[Space, int | str]
    # Kernels and their launches must stay within these limits.
    limits: Limits
    # Each form of an op (see `core.forms`) maps to the types, as MLIR writes them, for which the back end takes it.
    # Short vectors are among those types, so this also says how far a vector must be split.
    natives: Mapping[str, Collection[str]]
    # This function turns a kernel's name into a name that the output format allows.
    entry_name: Callable[[str], str]

    # Instructions and dialects

    # The chip has these sets of instructions.
    isas: Collection[Isa] = ()
    # Beside `gpu`, the ops and attributes of these dialects are meant for the target. Other vendors' are not.
    dialects: Collection[str] = ()
    # The names of the target's own LLVM intrinsics start with this word. It is empty if the target has no intrinsics.
    intrinsic_prefix: str = ""
    # The device has these cooperative matrices.
    matrix_tiles: MatrixTiles = {}
    # Each op that the target lacks, and that no lowering can replace, maps to the explanation for its error message.
    lacks: Mapping[str, str] = {}
    # This function lists all known targets, each vendor's oldest first, so that an error can name a chip that would do.
    all_targets: Callable[[], Sequence["Target"]] = lambda: ()

    # The user's choices

    # The user may choose among these features. Each is written as +NAME or -NAME.
    offered_features: Collection[str] = ()
    # The chip has these features whatever is chosen, such as the PTX versions before its first. Each is written +NAME.
    implied_features: Collection[str] = ()
    # The user, the input or the device has switched these features on or off. The names have no sign.
    features: Mapping[str, bool] = {}
    # The user may choose among these subgroup sizes.
    subgroup_sizes: Collection[int] = ()
    # The user has required this size where the device would choose. A subgroup may still have inactive lanes.
    required_subgroup_size: int | None = None
    # A subgroup's barrier works where only some of its lanes reach it.
    partial_subgroup_barriers: bool = True
    # A shuffle may name a lane that is inactive, and then gives an arbitrary number.
    reads_any_lane: bool = False
    # Libraries are linked in, and may define the functions that the input only declares.
    links: bool = False
    # A memref's elements of 2 or 4 bits lie packed. `Context` copies this from the options.
    packs_narrow: bool = False

    # Kernels and calls

    # Kernels can have the descriptor ABI. Otherwise they always have the bare ABI.
    descriptor_abi: bool = True
    # A complex number or a wide integer is one parameter of a kernel. Otherwise each of its parts is one.
    compound_params: bool = False
    # A launch passes dynamic workgroup memory as the kernel's last parameter.
    dynamic_shared_param: bool = False
    # Control flow may be unstructured.
    branches: bool = True
    # Functions may be recursive.
    recursion: bool = True
    # The back end has an optimiser of its own.
    optimises: bool = True
    # The target's printf understands these formats.
    printf: Printf = Printf()
    # A failed `cf.assert` prints its message without the help of a `gpu.printf`.
    assert_prints: bool = False

    # Memory

    # The back end allocates private buffers in this space.
    alloca_space: Space = Space.PRIVATE
    # One workgroup or private buffer can be accessed as several types.
    mixed_views: bool = True
    # Even a parameter's buffer has just one type, and no buffer can hold integers of 8 or 16 bits.
    word_buffers: bool = False
    # A generic pointer can point to constant memory.
    constant_is_generic: bool = True
    # Atomics work through generic pointers on every runtime.
    generic_atomics: bool = True
    # One load or store can move at most this many elements.
    vector_length: int = 16
    # The `llvm` dialect's pointers into these spaces have 32 bits. The others have 64.
    short_pointers: Collection[Space] = ()
    # An integer in one of the `llvm` dialect's structs is aligned to its size, but to no more than this many bytes.
    widest_integer_alignment: int = 16
    # An atomic or a fence can be sequentially consistent.
    sequential_consistency: bool = True
    # An atomic or a fence can order accesses between blocks, and not only within one.
    orders_blocks: bool = True

    # Arithmetic

    # The instruction that reduces a subgroup can also reduce clusters of its lanes.
    clustered_reductions: bool = False
    # With the `afn` flag, `exp2` loses no accuracy except that it flushes subnormal numbers to zero.
    accurate_quick_exp2: bool = True
    # One instruction multiplies two `f32` numbers, adds a third, and converts the result to `f16`.
    narrowing_products: bool = False
    # A fused multiply-add rounds only once. Otherwise it may also round the product.
    exact_fma: bool = True
    # Division and square roots are correctly rounded. Otherwise they may be off by a few ULP.
    exact_division: bool = True
    # A conversion between floats turns every NaN into the one in which all bits but the sign are set.
    canonical_nan: bool = False
    # Packed `i8` and `i4` reach these float types faster by masks and a subtraction than by conversion instructions.
    converts_by_subtraction: Collection[str] = ()

    def forbids(self, feature: str) -> bool:
        """Returns whether the feature has been switched off."""
        return not self.features.get(feature, True)

    def has(self, isa: Isa) -> bool:
        """Returns whether the chip has a set of instructions."""
        assert isinstance(isa, Isa), f"{isa!r} is not a member of Isa"
        return isa in self.isas

    @property
    def subgroups(self) -> bool:
        """Whether the target has subgroup instructions."""
        return "gpu.lane_id" in self.natives

    @property
    def pointers(self) -> bool:
        """Whether a memref in any memory space can be a run-time value, and a module can own global memory."""
        return Space.DEFAULT in self.spaces


class Chips:
    """Describes the chips that have any of some sets of instructions, except for those that also have `unless`."""

    def __init__(self, *any_of: Isa, unless: Isa | None = None) -> None:
        self._any_of, self._unless = any_of, unless

    def include(self, target: Target) -> bool:
        return any(map(target.has, self._any_of)) and not (self._unless and target.has(self._unless))
