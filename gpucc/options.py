"""The user's choices for one compilation."""

from gpucc.support.typing import NamedTuple


class Options(NamedTuple):
    level: int = 3  # the optimisation level
    abi: str = "descriptor"  # `descriptor` or `bare`
    kernels: tuple[str, ...] = ()  # the kernels to compile; empty means all
    defines: tuple[tuple[str, str], ...] = ()  # for -D: each alias with its new value, which the `Source` takes
    block_size: tuple[int, ...] | None = None  # applies to kernels that do not fix their own
    check_stages: bool = False  # check the IR after each stage of the pipeline; `validate` implies it
    validate: bool = False
    fast_math: bool = False
    debug: bool = False  # write line tables
    file_prefix_map: tuple[tuple[str, str], ...] = ()  # each old prefix with its new one, which the `Source` takes
    device_libs: str | None = None  # the folder of the vendor's libraries, or `auto`
    link: tuple[str, ...] = ()  # files of LLVM bitcode
    restrict: bool = False  # promise that no two memref arguments overlap
    promote: tuple[int, ...] = ()  # the arguments to stage through workgroup memory
    promote_auto: bool = False
    promotion_has_failed: bool = False  # compile again, without automatic promotion
    offload: bool = False
    transfers: bool = (
        False  # with `offload`, the host code is an output, so it must copy buffers to and from the device
    )
    remarks: bool = False
    requires_matrix_unit: bool = False  # a matrix product that does not use the matrix unit is an error
    pack_narrow: bool = False  # a memref's elements of 2 or 4 bits lie packed
    fixed: tuple[tuple[str, str], ...] = ()  # for --set: an argument's name or position, perhaps a field, and a value
    multiples: tuple[tuple[str, str], ...] = ()  # the same for --multiple-of
    alignments: tuple[tuple[str, str], ...] = ()  # the same for --align, where an empty name means every memref
    index32: bool = False
    features: tuple[str, ...] = ()  # each is written +NAME or -NAME
    subgroup_size: int | None = None
    header_prefix: str | None = None  # the prefix of the names in a header
    cores: int = 1  # how many cores one compilation may use
    part: tuple[int, ...] = ()  # the positions of the kernels in one part of a large module; empty for all

    @property
    def has_promises(self) -> bool:
        """Whether there are flags for the pass `promises` to turn into attributes."""
        return bool(self.fixed or self.multiples or self.alignments or self.index32)

    def without_promises(self) -> "Options":
        return self._replace(fixed=(), multiples=(), alignments=(), index32=False)

    @property
    def promotes(self) -> bool:
        return bool(self.promote) or self.promotes_automatically

    @property
    def promotes_automatically(self) -> bool:
        """Whether gpucc chooses what to promote in some kernels. It does so unasked in those that `offload` makes."""
        return not self.promotion_has_failed and (self.promote_auto or (self.offload and self.level > 0))
