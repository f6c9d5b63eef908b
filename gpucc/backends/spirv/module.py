"""A SPIR-V module under construction. A capability is declared only when an instruction first needs it."""

from collections.abc import Callable, Iterable, Sequence

from gpucc.backends.spirv.encoding import (
    MAX_WORDS,
    Id,
    Instruction,
    Literal,
    Operand,
    enum,
    float_number,
    instruction,
    number,
    string,
)
from gpucc.backends.spirv.environments import Environment
from gpucc.backends.spirv.needs import Need
from gpucc.dialects.core.records import Variable
from gpucc.dialects.gpu.attributes import MatrixType
from gpucc.ir.types import BF16, F16, I1, I32, MemRefType, Type, VectorType, bits_of
from gpucc.support.diagnostics import Location, Report, diagnose, error
from gpucc.support.typing import NamedTuple
from gpucc.target import Target

_INTEGER_CAPABILITIES = {8: "Int8", 16: "Int16", 64: "Int64"}
_MATRIX_USES = {"AOp": "MatrixAKHR", "BOp": "MatrixBKHR", "COp": "MatrixAccumulatorKHR"}
_FLOAT_CAPABILITIES = {16: "Float16", 64: "Float64"}

_MAX_LENGTH = (1 << 32) - 1  # an array's length is a 32-bit constant

# The extension that each of these capabilities and instruction sets needs, and the SPIR-V version that made it core.
_EXTENSIONS = {
    "StorageBuffer8BitAccess": ("SPV_KHR_8bit_storage", (1, 5)),
    "SignedZeroInfNanPreserve": ("SPV_KHR_float_controls", (1, 4)),
    "NonSemantic.DebugPrintf": ("SPV_KHR_non_semantic_info", (1, 6)),
    "RoundingModeRTE": ("SPV_KHR_float_controls", (1, 4)),
    "VulkanMemoryModel": ("SPV_KHR_vulkan_memory_model", (1, 5)),
    "DotProduct": ("SPV_KHR_integer_dot_product", (1, 6)),
    "CooperativeMatrixKHR": ("SPV_KHR_cooperative_matrix", (2, 0)),  # no version has made it core
}


class Sections(NamedTuple):
    """A module's sections, in the order that the specification requires."""

    capabilities: Sequence[Instruction]
    extensions: Sequence[Instruction]
    imports: Sequence[Instruction]
    memory_model: Sequence[Instruction]
    entry_points: Sequence[Instruction]
    modes: Sequence[Instruction]
    strings: Sequence[Instruction]
    names: Sequence[Instruction]
    decorations: Sequence[Instruction]
    declarations: Sequence[Instruction]
    code: Sequence[Instruction]

    def requirements(self) -> list[str]:
        named = (operands[0] for _, operands, _, _ in (*self.capabilities, *self.extensions))
        return [name.text.strip('"') for name in named if isinstance(name, Literal)]


class Finished(NamedTuple):
    sections: Sections
    version: tuple[int, int]
    bound: int
    needs: Sequence[Need]  # what the device needs, beyond the capabilities and extensions


class Module:
    def __init__(self, environment: Environment, target: Target, location: Location, warn: Report) -> None:
        self.blame: Callable[[], Location] = lambda: location  # returns the location of what is being written
        self.environment, self.target, self.warn = environment, target, warn
        self.version = environment.version
        self.has_vulkan_model = False  # whether the module uses Vulkan's memory model, which needs more operands
        self.halves_are_bits = False  # an f16 is held in an integer, as a bf16 always is
        self.bound = 1
        self.source: Id = 0  # the id of the source file's name, if there is a line table
        self.code: list[Instruction] = []  # the functions' instructions
        self._needs: dict[Need, None] = {}
        self._missed: set[str] = set()
        self._capabilities: dict[str, None] = {}
        self._extensions: dict[str, None] = {}
        self._imports: dict[str, Id] = {}
        self._memory_model: list[Instruction] = []
        self._entry_points: list[Instruction] = []
        self._modes: list[Instruction] = []
        self._strings: list[Instruction] = []
        self._names: list[Instruction] = []
        self._decorations: list[Instruction] = []
        self._declarations: list[Instruction] = []
        self._unique: dict[tuple[object, ...], Id] = {}
        self._types: dict[Type, Id] = {}

    def finished(self) -> Finished:
        sections = Sections(
            [instruction("OpCapability", [enum("Capability", name)]) for name in self._capabilities],
            [instruction("OpExtension", [string(name)]) for name in self._extensions],
            [instruction("OpExtInstImport", [string(name)], result) for name, result in self._imports.items()],
            self._memory_model,
            self._entry_points,
            self._modes,
            self._strings,
            self._names,
            self._decorations,
            self._declarations,
            self.code,
        )
        return Finished(sections, self.version, self.bound, list(self._needs))

    def fresh(self) -> Id:
        self.bound += 1
        return self.bound - 1

    def require(self, *capabilities: str) -> None:
        for capability in capabilities:
            if self.target.forbids(capability):
                location = self.blame()
                raise error(location, f"'{location.op_name}' needs {capability}, which --features forbids")
            self._capabilities[capability] = None
            self._extend_for(capability)

    def need(self, key: str, value: object) -> None:
        """Notes something that the device must have, and that no capability tells."""
        self._needs[key, value] = None

    def need_if_present(self, key: str, name: str, otherwise: str) -> bool:
        """Like `need`, but if the target is fitted to a device that lacks the item, it warns and returns False."""
        if not self.target.forbids(name):
            self.need(key, name)
            return True
        if name not in self._missed:
            self._missed.add(name)
            self.warn(diagnose("warning", self.blame(), f"the device lacks {name}, so {otherwise}"))
        return False

    def _extend_for(self, name: str) -> None:
        if name in _EXTENSIONS and self.environment.version < _EXTENSIONS[name][1]:
            self._extensions[_EXTENSIONS[name][0]] = None

    def imported(self, name: str) -> Id:
        if name not in self._imports:
            self._imports[name] = self.fresh()
            self._extend_for(name)
        return self._imports[name]

    def has_imported(self, name: str) -> bool:
        return name in self._imports

    def memory_model(self, addressing: str, model: str) -> None:
        operands = enum("AddressingModel", addressing), enum("MemoryModel", model)
        self._memory_model = [instruction("OpMemoryModel", operands)]

    def entry_point(self, model: str, function: Id, name: str, interface: Iterable[Id]) -> None:
        operands: list[Operand] = [enum("ExecutionModel", model), function, string(name), *interface]
        self._entry_points.append(instruction("OpEntryPoint", operands))

    def execution_mode(self, function: Id, mode: str, *operands: Operand) -> None:
        name = "OpExecutionModeId" if mode.endswith("Id") else "OpExecutionMode"
        self._modes.append(instruction(name, (function, enum("ExecutionMode", mode), *operands)))

    def text(self, text: str) -> Id:
        """Declares a string. SPIR-V requires UTF-8, so invalid bytes become question marks."""
        result = self.fresh()
        self._strings.append(instruction("OpString", [string(text.encode(errors="replace").decode())], result))
        return result

    def describe_source(self, name: str) -> None:
        self.source = self.text(name)
        self._strings.append(instruction("OpSource", (enum("SourceLanguage", "Unknown"), number(0), self.source)))

    def name(self, target: Id, name: str) -> None:
        self._names.append(instruction("OpName", (target, string(self.target.entry_name(name)))))

    def decorate(self, target: Id, decoration: str, *operands: Operand) -> None:
        self._decorations.append(("OpDecorate", (target, enum("Decoration", decoration), *operands), 0, 0))

    # Types, constants and variables

    def declare(self, name: str, *operands: Operand, type: Id = 0) -> Id:
        result = self.fresh()
        self._declarations.append(instruction(name, operands, result, type))
        return result

    def unique(self, name: str, *operands: Operand, type: Id = 0) -> Id:
        """Returns the id of a declaration, adding it only if the module does not have an equal one."""
        key = name, type, *operands
        if key not in self._unique:
            self._unique[key] = self.declare(name, *operands, type=type)
        return self._unique[key]

    def type(self, type: Type) -> Id:
        if type not in self._types:
            self._types[type] = self._new_type(type)
        return self._types[type]

    def _new_type(self, type: Type) -> Id:
        if isinstance(type, MemRefType):
            return self.pointer(self.environment.spaces[type.space], self.type(type.element))
        if isinstance(type, VectorType):
            return self.vector(type.element, type.shape[0])
        if isinstance(type, MatrixType):
            self.require("CooperativeMatrixKHR")
            scope, use = enum("Scope", "Subgroup"), enum("CooperativeMatrixUse", _MATRIX_USES[type.role])
            numbers = (self.constant(I32, value) for value in (*scope.words, *type.shape, *use.words))
            return self.unique("OpTypeCooperativeMatrixKHR", self.type(type.element), *numbers)
        if type is I1:
            return self.unique("OpTypeBool")
        bits, is_float = bits_of(type, self.target.index_bits), self.is_float(type)
        if capability := (_FLOAT_CAPABILITIES if is_float else _INTEGER_CAPABILITIES).get(bits):
            self.require(capability)
        return self.number_type(bits, is_float)

    def is_float(self, type: Type) -> bool:
        """Returns whether SPIR-V holds the type as a float, and not as an integer with the same bits."""
        return type.is_float and type is not BF16 and not (type is F16 and self.halves_are_bits)

    def number_type(self, bits: int, is_float: bool) -> Id:
        """Declares the type without the capability for computing with it."""
        if is_float:
            return self.unique("OpTypeFloat", number(bits))
        return self.unique("OpTypeInt", number(bits), number(0))

    def pointer(self, storage: str, pointee: Id) -> Id:
        if storage == "Generic":
            self.require("GenericPointer")
        return self.unique("OpTypePointer", enum("StorageClass", storage), pointee)

    def vector(self, element: Type, length: int) -> Id:
        if length == 1:  # SPIR-V has no such vector
            return self.type(element)
        if length > 4:
            self.require("Vector16")
        return self.unique("OpTypeVector", self.type(element), number(length))

    def array(self, element: Type, length: int) -> Id:
        return self.unique("OpTypeArray", self.type(element), self.constant(I32, length))

    def block(self, members: Iterable[tuple[Id, int]]) -> Id:
        """Declares the struct type of a buffer, given its members' types and offsets."""
        types, offsets = zip(*members, strict=True)
        block = self.declare("OpTypeStruct", *types)
        self.decorate(block, "Block")
        for member, offset in enumerate(offsets):
            operands = block, number(member), enum("Decoration", "Offset"), number(offset)
            self._decorations.append(instruction("OpMemberDecorate", operands))
        return block

    def constant(self, type: Type, bits: int) -> Id:
        if type is I1:
            return self.unique("OpConstantTrue" if bits else "OpConstantFalse", type=self.type(I1))
        is_float = self.is_float(type)
        literal = float_number(bits, type) if is_float else number(bits, bits_of(type, self.target.index_bits))
        return self.unique("OpConstant", literal, type=self.type(type))

    def variable(self, storage: str, pointee: Id, *initial_value: Id) -> Id:
        pointer = self.pointer(storage, pointee)
        return self.declare("OpVariable", enum("StorageClass", storage), *initial_value, type=pointer)

    def global_array(self, variable: Variable, storage: str, element: Type, group: int = 1) -> Id:
        """Declares a global as an array of that element, which need not be its own, in vectors of `group`."""
        size = element.bits // 8
        if (length := -(-variable.size // (size * group))) > _MAX_LENGTH:
            counts = f"{length} elements, but SPIR-V allows at most {_MAX_LENGTH}"
            raise error(variable.location, f"'memref.global' has {counts}")
        item = VectorType((group,), element, frozenset()) if group > 1 else element
        array, data, initial_value = self.array(item, length), variable.data or b"", []
        if any(data):
            if len(data) > (MAX_WORDS - 3) * size:
                counts = f"{len(data) // size} initial values, but SPIR-V allows at most {MAX_WORDS - 3}"
                raise error(variable.location, f"'memref.global' has {counts}: pass it as an argument")
            starts = range(0, length * group * size, size)
            items = [self.constant(element, int.from_bytes(data[at : at + size], "little")) for at in starts]
            if group > 1:
                groups = (items[at : at + group] for at in range(0, len(items), group))
                items = [self.unique("OpConstantComposite", *each, type=self.type(item)) for each in groups]
            initial_value = [self.unique("OpConstantComposite", *items, type=array)]
        elif storage != "Workgroup":
            initial_value = [self.unique("OpConstantNull", type=array)]
        result = self.variable(storage, array, *initial_value)
        self.name(result, variable.name)
        return result

    def builtin(self, name: str, type: Id) -> Id:
        if (name,) not in self._unique:
            variable = self._unique[(name,)] = self.variable("Input", type)
            self.decorate(variable, "BuiltIn", enum("BuiltIn", name))
        return self._unique[(name,)]
