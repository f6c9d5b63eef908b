"""The interface between the driver and a back end.

A back end is an instance of a subclass of `BackEnd`. It must name itself, its chips and its kinds of output, describe
each chip as a `Target`, and turn core into bytes. Everything else has a default.

Every compilation imports its back end's module, so that module should import little. Each method imports what it needs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from gpucc.ir.nodes import Op, Value
from gpucc.options import Options
from gpucc.support.diagnostics import Location, Report
from gpucc.support.typing import TYPE_CHECKING, Any, NamedTuple
from gpucc.target import Target

if TYPE_CHECKING:
    from typing import Protocol

    from gpucc.backends.host.api import HostApi
    from gpucc.backends.resources import Resources
    from gpucc.backends.settings import SettingsReader
    from gpucc.backends.tools import Tool
    from gpucc.dialects.core.records import Core

    class Libraries(Protocol):
        """The vendor's device libraries, which `--device-libs` links."""

        @property
        def files(self) -> Sequence[str]: ...

        @property
        def source(self) -> str:
            """Tells the user how to get the libraries."""

        def find(self, choice: str, blame: str) -> list[str]:
            """Returns their paths, given the value of `--device-libs`. An error is reported at the file `blame`."""

        def extend(self, target: Target, options: Options) -> Target:
            """Returns the target with the ops that the linked libraries implement."""


BINARY = "bin"  # the default kind of output: what a GPU driver loads
PART = "part"  # an internal kind of output, requested alone: one part of a large module, for `BackEnd.link`
HEADER_PART = "header-part"  # an internal kind of output: one target's share of the header for its API

Reflection = Mapping[str, Any]  # the JSON of `--reflect`, or one kernel's entry in it
Placements = Mapping[Value, Mapping[str, int]]  # more keys of reflection for each kernel parameter
Pipelines = Mapping[str, Reflection]  # more keys of reflection for each kernel, by the kernel's name


class Request(NamedTuple):
    """What `BackEnd.emit` is given. `kinds` is empty if only reflection or core IR is wanted."""

    core: "Core"
    kinds: Collection[str]
    options: Options
    warn: Report

    @property
    def target(self) -> Target:
        return self.core.target

    @property
    def location(self) -> Location:
        return self.core.module.loc


class LinkRequest(NamedTuple):
    """What `BackEnd.link` is given."""

    parts: Iterable[Any]  # each part's `Emitted.part`, in order; the iteration waits for parts that are not ready
    target: Target
    location: Location
    kinds: Collection[str]
    options: Options
    warn: Report


class Emitted(NamedTuple):
    """What `BackEnd.emit` and `BackEnd.link` return."""

    outputs: Mapping[str, bytes]  # by kind, for at least the kinds that were requested
    requires: list[str] | None = None  # for reflection: the module's capabilities and extensions
    device: Mapping[str, Any] = {}  # for reflection: what the host must enable or check, by the API's own names
    placements: Placements = {}
    pipelines: Pipelines = {}
    part: object = None  # the output of the kind PART, which must survive pickling; None asks for a whole build


class Container(NamedTuple):
    """A kind of output that holds the code for several of a back end's chips."""

    extension: str
    contents: Sequence[str]  # the kinds of output that it is made from
    # Takes each chip's outputs, and the name of the file at which to report an error.
    pack: Callable[[Mapping[str, Mapping[str, bytes]], str], bytes]


class PartRules(NamedTuple):
    """How a large module may be split for a back end that can link the parts."""

    kinds: Collection[str]  # the kinds of output that `BackEnd.link` can make
    # A part is worth a process of its own if it has at least this many kernels and this many ops.
    kernels_per_part: int = 1
    ops_per_part: int = 0
    # Each part may have its own copy of a function or a global. That is safe only on a target where no kernel can see
    # what another kernel has stored in a global. Otherwise, kernels that share a symbol stay in one part.
    may_copy_symbols: bool = False
    # The back end makes module-level symbols for these ops, so all the kernels that have one stay in one part.
    ops_with_symbols: Collection[str] = ()


class BackEnd(ABC):
    name: str  # its key in the registry, which is also the dialect of its target attribute in MLIR
    chips: Collection[str]
    default_chip: str
    # The file extension of each of its own kinds of output, which must include BINARY. If two kinds have the same
    # extension, they must have the same bytes.
    extensions: Mapping[str, str]

    temporaries: Sequence[str] = ()  # the kinds of output that `--save-temps` keeps
    containers: Mapping[str, Container] = {}  # by kind of output
    has_host_api = False  # whether it implements `host_api`, which `--emit header` needs
    libraries: "Libraries | None" = None  # None if neither `--device-libs` nor `--link` applies

    # Targets

    @abstractmethod
    def target(self, chip: str) -> Target:
        """Returns the description of one of `chips`, which is all that the passes know about it."""

    def with_features(self, target: Target) -> Target:
        """Returns the target without whatever its `features` switch off."""
        return target

    def leaner_target(self, target: Target, module: Op) -> Target | None:
        """Returns a variant of the target that asks less of the device, if one is worth trying for the module.

        The driver lowers the module for the variant first, and falls back to the full target if that fails.
        """
        return None

    # Code

    @abstractmethod
    def emit(self, request: Request) -> Emitted:
        """Compiles core to the requested kinds of output."""

    def part_rules(self, target: Target, options: Options) -> PartRules | None:
        """Returns how a large module may be split, or None if it must be compiled whole.

        A back end that returns rules must implement `link`, and must be able to emit the kind PART.
        """
        return None

    def link(self, request: LinkRequest) -> Emitted | None:
        """Links the parts of a module. Returns None if they do not fit together, and the driver compiles it whole."""
        raise NotImplementedError

    def measure(self, binary: bytes, target: Target, options: Options) -> Mapping[str, "Resources"]:
        """Returns the resources of each kernel, by name, for `--report`. May raise ToolError.

        A kernel that is left out is reported with only the figures that reflection has.
        """
        return {}

    def host_api(self, target: Target) -> "HostApi":
        """Returns the writer of the C code that passes a kernel's arguments to the API that launches it."""
        raise NotImplementedError

    # MLIR's attributes and runtime

    def target_in_attribute(self, text: str) -> str | None:
        """Returns the target that an attribute of the back end's dialect names, or None if it names no target."""
        from gpucc.backends.settings import chip_in_attribute

        return chip_in_attribute(text, self.name)

    def settings_reader(self) -> type["SettingsReader"]:
        """Returns the class that reads features and other settings from the input's attributes."""
        from gpucc.backends.settings import SettingsReader

        return SettingsReader

    def describe_object(self, binary: bytes, reflection: Reflection, options: Options) -> str:
        """Returns what `--emit mlir` writes in a `#gpu.object` before the `=`: a target attribute and a format."""
        return f'#{self.name}.target<O = {options.level}, chip = "{reflection["target"]}">, bin'

    def binds_arguments(self, target: Target) -> bool:
        """Returns whether MLIR's runtime binds a launch's arguments itself, so that `--emit mlir` must keep them."""
        return False

    def check_launch(self, launch: Op, kernel: Reflection, target: Target, warn: Report) -> None:  # noqa: B027
        """Warns if MLIR's runtime cannot perform a `gpu.launch_func` of the kernel in `--emit mlir`."""

    # What `gpucc doctor` checks

    def sample_targets(self) -> Sequence[str]:
        """Returns the targets for which to compile a trial kernel."""
        return [self.name]

    def tools(self) -> Sequence["Tool"]:
        """Returns the outside programs that the back end may run."""
        return ()
