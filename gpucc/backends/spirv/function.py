"""Writes one core function as SPIR-V. This is the part that Vulkan and OpenCL share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from gpucc.backends.flow import BasicBlock, FunctionWriter
from gpucc.backends.spelling import Functions
from gpucc.backends.spirv.encoding import Id, Instruction, Operand, enum, instruction, number
from gpucc.backends.spirv.instructions import (
    ATOMICS,
    CASTS,
    COMPARISONS,
    DOT_CAPABILITIES,
    DOT_PRODUCTS,
    LOGICAL,
    PLAIN,
)
from gpucc.backends.spirv.module import Module
from gpucc.dialects.core import (
    ACQUIRING,
    BARRIERS,
    DOT,
    FENCE,
    FREEZE,
    LOADS,
    RELEASING,
    STORES,
    UNROLL_FULLY,
    failure_order,
    forms,
    memory_order,
    ordering_words,
)
from gpucc.ir.nodes import Op
from gpucc.ir.spaces import Space
from gpucc.ir.types import I1, I32, I64, INDEX, Type, VectorType
from gpucc.support.diagnostics import Location
from gpucc.support.typing import ClassVar

_BUILTINS = {
    "gpu.thread_id": "LocalInvocationId",
    "gpu.block_id": "WorkgroupId",
    "gpu.block_dim": "WorkgroupSize",
    "gpu.grid_dim": "NumWorkgroups",
}

_ORDERS = {"acquire": "Acquire", "release": "Release", "acq_rel": "AcquireRelease", "seq_cst": "SequentiallyConsistent"}
WITHIN_BLOCK = ("thread", "subgroup", "block")  # all become Workgroup, since a subgroup may be wider than the device's

_REGROUPING = "vector.to_elements", "vector.from_elements"
_IN_STEP = 8  # a subgroup of at most this many lanes runs in lockstep


class SpirvFunction(FunctionWriter[Id, Instruction]):
    EXTENDED_SET: ClassVar[str]
    EXTENDED: ClassVar[Mapping[str, str]]
    FUNCTIONS: ClassVar[Functions]
    GLOBAL_MEMORY: ClassVar[str]  # the memory semantics bit for global memory

    def __init__(self, function: Op, module: Module) -> None:
        self.module = module
        super().__init__(function, module.target)
        self.inputs: dict[Id, None] = {}  # the built-in variables that the function reads
        self._locals: list[Instruction] = []
        self.prologue: list[Instruction] = []  # these come first, whenever they are added
        self._marked: tuple[Id, Location] | None = None  # the block and the location of the last OpLine

    @abstractmethod
    def address(self, op: Op) -> Id:
        """Returns a pointer to the element that an access names."""

    @abstractmethod
    def other(self, op: Op) -> Sequence[Id]:
        """Writes a call, or an op that returns a memref."""

    @abstractmethod
    def printf(self, op: Op) -> None: ...

    @abstractmethod
    def use_subgroups(self) -> None:
        """Asks for whatever lets a kernel name its subgroup."""

    @abstractmethod
    def atomic_scope(self, op: Op) -> Id:
        """Returns the scope of an atomic or a fence, and asks for what the device needs in order to do it."""

    def held(self, type: Type) -> Type:
        """Returns the type in which the function holds a value of that type."""
        return type

    def type(self, type: Type) -> Id:
        return self.module.type(self.held(type))

    def stored_type(self, type: Type) -> Id:
        """Returns the type that a value has in memory."""
        return self.module.type(type)

    def finish(self, result: Id, returns: Id, params: Sequence[tuple[Id, Id]]) -> None:
        """Adds the function to the module. Each parameter is a pair of its id and its type."""
        module = self.module
        type = module.unique("OpTypeFunction", returns, *(type for _, type in params))
        module.code.append(instruction("OpFunction", (enum("FunctionControl", "None"), type), result, returns))
        module.code += [instruction("OpFunctionParameter", (), *param) for param in params]
        for block in self.blocks:
            module.code.append(instruction("OpLabel", (), block.label))
            module.code += (*self._locals, *self.prologue) if block is self.blocks[0] else ()
            for name, phi_type, incoming in block.phis():
                operands = [part for pair in incoming for part in pair]
                module.code.append(instruction("OpPhi", operands, name, self.type(phi_type)))
            module.code += block.code
        module.code.append(instruction("OpFunctionEnd"))

    def add(self, line: Instruction) -> None:
        if self.module.source and self._marked != (here := (self.blocks[-1].label, self.location)):
            self._marked, (_, row, column) = here, self.location.source.place(self.location.offset)
            super().add(instruction("OpLine", (self.module.source, number(row), number(column))))
        self.blocks[-1].code.append(line)

    def do(self, name: str, *operands: Operand) -> None:
        self.add((name, operands, 0, 0))

    def define(self, name: str, type: Id, *operands: Operand) -> Id:
        result = self.module.fresh()
        self.add((name, operands, result, type))
        return result

    def local_array(self, element: Type, length: int) -> Id:
        return self.local(self.module.array(element, length))

    def local(self, pointee: Id) -> Id:
        storage = self.module.environment.spaces[Space.PRIVATE]
        type, result = self.module.pointer(storage, pointee), self.fresh()
        self._locals.append(instruction("OpVariable", [enum("StorageClass", storage)], result, type))
        return result

    # What FunctionWriter needs

    def fresh(self) -> Id:
        return self.module.fresh()

    def constant(self, type: Type, bits: int | None) -> Id:
        module, type = self.module, self.held(type)
        return module.unique("OpUndef", type=module.type(type)) if bits is None else module.constant(type, bits)

    def write_jump(self, label: Id) -> None:
        self.do("OpBranch", label)

    def write_branch(self, condition: Id, if_true: Id, if_false: Id) -> None:
        self.do("OpBranchConditional", condition, if_true, if_false)

    def mark_loop(self, loop: Op, latch: BasicBlock[Id, Instruction]) -> None:
        """Adds no hints of its own, since the driver knows its device better."""

    def loop_control(self, unroll: int | None) -> Sequence[Operand]:
        """Before SPIR-V 1.4, a loop can ask to be unrolled but cannot say how often."""
        if unroll is None or unroll == 1:
            return [enum("LoopControl", "DontUnroll" if unroll else "None")]
        if unroll == UNROLL_FULLY or self.module.version < (1, 4):
            return [enum("LoopControl", "Unroll")]
        return [enum("LoopControl", "Unroll", "PartialCount"), number(unroll)]

    def access_hints(self, op: Op) -> Sequence[str]:
        return ["Nontemporal"] if op.props.get("nontemporal") else []

    def instruction(self, op: Op) -> Sequence[Id]:
        name = op.name
        if name in PLAIN or name in CASTS or name in COMPARISONS or name in self.EXTENDED or op.spec.dialect == "math":
            return [self.compute(op)]
        if name in _BUILTINS:
            return [self.geometry(op)]
        if name == FREEZE or (name in _REGROUPING and len(op.operands) == len(op.results)):
            return [self.name(op.operands[0])]  # SPIR-V has no poison, and holds a vector of one element as a scalar
        if name == "vector.bitcast":
            return [self.convert("arith.bitcast", self.name(op.operands[0]), op.operands[0].type, op.result.type)]
        if name == "vector.to_elements":
            type, vector = self.type(op.result.type), self.name(op.operands[0])
            return [self.define("OpCompositeExtract", type, vector, number(at)) for at in range(len(op.results))]
        if name == "vector.from_elements":
            return [self.define("OpCompositeConstruct", self.type(op.result.type), *self.all_names(op.operands))]
        if name == DOT:
            return [self._dot(op)]
        if name in LOADS:
            return [self.load(op)]
        if name == "memref.atomic_rmw":
            return [self._update(op)]
        if name == "gpu.printf":
            self.printf(op)
        elif name in STORES:
            self.store(op, self.name(op.operands[0]))
        elif name in BARRIERS:
            self.barrier(op)
        elif name == FENCE:
            self._fence(op)
        elif op.spec.is_terminator and not op.operands:
            self.do("OpReturn")
        else:
            return self.other(op)
        return ()

    # Instructions

    def compute(self, op: Op) -> Id:
        module, name, result = self.module, op.name, op.results[0].type
        type, operands = self.type(result), self.all_names(op.operands)
        if callee := self.function_for(op, self.FUNCTIONS) or self.EXTENDED.get(name):
            library = module.imported(self.EXTENDED_SET)
            return self.define("OpExtInst", type, library, enum(self.EXTENDED_SET, callee), *operands)
        if name in CASTS:
            return self.convert(name, operands[0], op.operands[0].type, result)
        if name == "arith.select" and isinstance(result, VectorType):  # a single condition needs SPIR-V 1.4
            (count,) = result.shape
            operands[0] = self.define("OpCompositeConstruct", module.vector(I1, count), *[operands[0]] * count)
        if name in COMPARISONS:
            return self.define(COMPARISONS[name][op.props["predicate"]], type, *operands)
        return self.define(LOGICAL[name] if result is I1 and name in LOGICAL else PLAIN[name], type, *operands)

    def _dot(self, op: Op) -> Id:
        self.module.require(*DOT_CAPABILITIES)
        (x, y, total), type = self.all_names(op.operands), self.type(I32)
        format = enum("PackedVectorFormat", "PackedVectorFormat4x8Bit")
        return self.define("OpIAdd", type, total, self.define(DOT_PRODUCTS[op.props["kind"]], type, x, y, format))

    def convert(self, name: str, value: Id, source: Type, result: Type) -> Id:
        """Writes the cast of that name."""
        type = self.type(result)
        return value if self.type(source) == type else self.define(CASTS[name], type, value)

    def load(self, op: Op) -> Id:
        return self.define("OpLoad", self.stored_type(op.result.type), self.address(op), *self.access_options(op))

    def store(self, op: Op, value: Id) -> None:
        self.do("OpStore", self.address(op), value, *self.access_options(op))

    def read_builtin(self, name: str, type: Id) -> Id:
        variable = self.module.builtin(name, type)
        self.inputs[variable] = None
        return self.define("OpLoad", type, variable)

    def geometry(self, op: Op) -> Id:
        loaded, axis = (
            self.read_builtin(_BUILTINS[op.name], self.module.vector(INDEX, 3)),
            "xyz".index(op.props["dimension"]),
        )
        return self.define("OpCompositeExtract", self.module.type(INDEX), loaded, number(axis))

    def access_options(self, op: Op) -> Sequence[Operand]:
        return ()

    def word(self, kind: str, *names: str) -> Id:
        """Returns a scope or a memory semantics mask as a constant, which is how instructions take them."""
        return self.module.constant(I32, enum(kind, *names).words[0])

    def _semantics(self, order: str) -> Id:
        flushes = []
        if self.module.has_vulkan_model and order != "Acquire":
            flushes.append("MakeAvailable")
        if self.module.has_vulkan_model and order != "Release":
            flushes.append("MakeVisible")
        return self.word("MemorySemantics", order, "WorkgroupMemory", self.GLOBAL_MEMORY, *flushes)

    def barrier(self, op: Op) -> None:
        """Writes a barrier for the block or the subgroup.

        Lavapipe treats a subgroup's control barrier as the block's. Its few lanes run in lockstep, so a memory barrier
        is enough there.
        """
        lanes = op.props.get("lanes")
        if lanes:
            self.use_subgroups()
        order = "AcquireRelease" if self.module.environment.has_memory_model else "SequentiallyConsistent"
        scope = self.word("Scope", "Subgroup" if lanes else "Workgroup")
        if self.module.environment.is_shader and lanes and lanes <= _IN_STEP:
            self.do("OpMemoryBarrier", scope, self._semantics(order))
        else:
            self.do("OpControlBarrier", scope, scope, self._semantics(order))

    # Atomics and fences

    def atomic_order(self, order: str) -> Id:
        """Returns the memory semantics for one of core's orders, and asks for what the device needs."""
        return self._semantics(_ORDERS[order]) if order in _ORDERS else self.word("MemorySemantics")

    def _fence(self, op: Op) -> None:
        if self.module.environment.has_memory_model:
            return self.do("OpMemoryBarrier", self.atomic_scope(op), self.atomic_order(memory_order(op)))
        return self.do("OpMemoryBarrier", self.word("Scope", "Workgroup"), self._semantics("SequentiallyConsistent"))

    def _atomic(self, name: str, op: Op, orders: Sequence[str], *operands: Id) -> Id:
        """OpenCL 1.2 has only relaxed atomics, so there each half of an ordering is a `mem_fence`."""
        if op.result.type is I64:
            self.module.require("Int64Atomics")
        needs_fences, result = not self.module.environment.has_memory_model, 0
        if needs_fences and orders[0] in RELEASING:
            self._fence(op)
        operands = self.address(op), self.atomic_scope(op), *map(self.atomic_order, orders), *operands
        if name == "OpAtomicStore":
            self.do(name, *operands)
        else:
            result = self.define(name, self.module.type(op.result.type), *operands)
        if needs_fences and orders[0] in ACQUIRING:
            self._fence(op)
        return result

    def _update(self, op: Op) -> Id:
        """OpenCL 1.2 has no atomic load or store, so there the update that stands for one stays an update."""
        words = ordering_words(op) if self.module.environment.has_memory_model else ()
        if "load" in words:
            return self._atomic("OpAtomicLoad", op, [memory_order(op)])
        name = "OpAtomicStore" if "store" in words else ATOMICS[forms(op)[0]]
        return self._atomic(name, op, [memory_order(op)], self.name(op.operands[0]))

    def atomic_load(self, op: Op) -> Id:
        """On OpenCL 1.2 this is a plain load. The value is only a guess, which the swap checks."""
        if self.module.environment.has_memory_model:
            return self._atomic("OpAtomicLoad", op, ["monotonic"])
        return self.define("OpLoad", self.module.type(op.result.type), self.address(op))

    def compare_and_swap(self, op: Op, expected: Id, new: Id) -> tuple[Id, Id]:
        orders = memory_order(op), failure_order(op) or "monotonic"
        seen = self._atomic("OpAtomicCompareExchange", op, orders, new, expected)
        return seen, self.define("OpINotEqual", self.module.type(I1), seen, expected)
