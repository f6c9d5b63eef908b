"""Writes one core function as LLVM IR text."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

from gpucc.backends.flow import BasicBlock, FunctionWriter
from gpucc.backends.llvm.instructions import ATOMICS, CASTS, FLOAT_TYPES, INTRINSICS, MAY_POISON, PLAIN
from gpucc.backends.llvm.unit import LlvmUnit, address_space, symbol
from gpucc.dialects.core import (
    CLUSTER_IDS,
    FENCE,
    FREEZE,
    FROM_ADDRESS,
    LOADS,
    ORDERING,
    REINTERPRET,
    STORES,
    access_alignment,
    accessed,
    failure_order,
    forms,
    memory_order,
    memory_scope,
    unroll_times,
)
from gpucc.dialects.core.records import Param
from gpucc.ir.nodes import Op, Value, types_of
from gpucc.ir.numbers import signed
from gpucc.ir.types import BF16, F32, I32, MemRefType, Type, VectorType, bits_of
from gpucc.support.typing import ClassVar
from gpucc.target import Target

_MAX_I32 = (1 << 31) - 1
_SIZES = ("gpu.block_dim", "gpu.grid_dim", "gpu.cluster_dim", "gpu.cluster_dim_blocks")
_SHORT_LOOP = 33  # ops, with the loop's test
_UNROLLED = 4  # the unroll count for a short loop


def type_text(type: Type, target: Target) -> str:
    if isinstance(type, MemRefType):
        return "ptr" + address_space(type.space, target)
    if isinstance(type, VectorType):
        return f"<{type.shape[0]} x {type_text(type.element, target)}>"
    return FLOAT_TYPES.get(type) or f"i{bits_of(type, target.index_bits)}"


class LlvmFunction(FunctionWriter[str, str]):
    VENDOR_WRITERS: ClassVar[Mapping[str, "Writer"]]  # for the ops that differ between vendors

    def __init__(self, function: Op, unit: LlvmUnit) -> None:
        self._count = 0
        self._types: dict[Type, str] = {}
        super().__init__(function, unit.target)
        self.unit, self._vendor, self._scope = unit, unit.vendor, unit.scope(function)
        self.attributes: dict[str, None] = {}  # the function attributes that its ops need, in order

    @abstractmethod
    def read_geometry(self, op: str, axis: str, known: str) -> str:
        """Reads an id or a size as an i32, given the op's name, the axis and a range attribute."""

    def text(
        self, prefix: str, attributes: str, promises: Mapping[Value, str] = {}, params: Sequence[Param] = ()
    ) -> str:
        """`params` are the parameters of a kernel, some of which may hold several of the function's arguments."""
        args = self.function.body.args
        self.names.update((arg, f"%arg{position}") for position, arg in enumerate(args))
        self.write_body()
        results = self._aggregate(self.function.props["function_type"].results)
        attributes = " ".join([*self.attributes, attributes])
        attributes += self._scope and f" !dbg {self._scope}"
        declared = {arg: f"{self.type(arg.type)}{promises.get(arg, '')} {self.name(arg)}" for arg in args}
        for param in (param for param in params if param.rest):
            declared[param.value] = self._compound_param([param.value, *param.rest])
            for part in param.rest:
                del declared[part]
        listed = ", ".join(declared.values())
        lines = [f"define {prefix} {results} {symbol(self.function.symbol)}({listed}) {attributes} {{"]
        for block in self.blocks:
            lines.append(block.label[1:] + ":")
            for name, type, incoming in block.phis():
                lines.append(f"  {name} = phi {self.type(type)} {', '.join(f'[{v}, {b}]' for v, b in incoming)}")
            lines += ["  " + line for line in block.code]
        return "\n".join([*lines, "}"])

    def _compound_param(self, parts: Sequence[Value]) -> str:
        """Returns the declaration of a parameter that is laid out as upstream's, and extracts its parts on entry."""
        name, part, count = self.name(parts[0]) + ".whole", self.type(parts[0].type), len(parts)
        if count > 2 and parts[0].type is I32:  # a wide integer
            whole, words = f"i{32 * count}", f"<{count} x i32>"
            code = [f"{name}.words = bitcast {whole} {name} to {words}"]
            code += (f"{self.name(x)} = extractelement {words} {name}.words, i32 {at}" for at, x in enumerate(parts))
        else:
            whole = f"[{count} x {part}]"
            code = [f"{self.name(x)} = extractvalue {whole} {name}, {at}" for at, x in enumerate(parts)]
        self.blocks[0].code[:0] = code
        return f"{whole} {name}"

    def add(self, line: str) -> None:
        if self._scope:
            line += f", !dbg {self.unit.place(self.location, self._scope)}"
        self.blocks[-1].code.append(line)

    def local(self, type: str) -> str:
        """Allocates a local variable in the entry block, and returns its address."""
        name = self.fresh()
        self.blocks[0].code.insert(0, f"{name} = alloca {type}")
        return name

    def call_out(self, result: str, name: str, *arguments: tuple[str, str]) -> str:
        """Calls an external function. Each argument is a pair of a type and a value."""
        self.unit.declare(name, result, ", ".join(type for type, _ in arguments), self.location)
        call = f"call {result} {symbol(name)}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.define(call)
        self.add(call)
        return ""

    def define(self, instruction: str) -> str:
        name = self.fresh()
        self.add(f"{name} = {instruction}")
        return name

    def type(self, type: Type) -> str:
        if type not in self._types:
            self._types[type] = type_text(type, self.target)
        return self._types[type]

    def typed(self, *values: Value) -> str:
        return ", ".join([f"{self.type(value.type)} {self.name(value)}" for value in values])

    def _aggregate(self, types: Sequence[Type]) -> str:
        listed = ", ".join(map(self.type, types))
        return f"{{ {listed} }}" if len(types) > 1 else listed or "void"

    # What FunctionWriter needs

    def fresh(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def constant(self, type: Type, bits: int | None) -> str:
        if bits is None:
            return "poison"
        number = signed(bits, bits_of(type, self.target.index_bits))
        return f"bitcast (i{type.bits} {number} to {self.type(type)})" if type.is_float else str(number)

    def write_jump(self, label: str) -> None:
        self.add(f"br label {label}")

    def write_branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.add(f"br i1 {condition}, label {if_true}, label {if_false}")

    def write_structure(self, merge: str, continues: str | None, unroll: int | None = None) -> None:
        """LLVM finds its loops by itself."""

    def mark_loop(self, loop: Op, latch: BasicBlock[str, str]) -> None:
        """Passes on the user's hint. Otherwise it unrolls a short loop that loads, to put several loads in flight."""
        if (times := unroll_times(loop)) is not None:
            latch.code[-1] += f", !llvm.loop {self.unit.unrolling(times)}"
            return
        body = [op for region in loop.regions for op in region[0].ops[:-1]]
        is_plain = len(body) <= _SHORT_LOOP and all(op.spec.is_pure or op.name in (*LOADS, *STORES) for op in body)
        if self._vendor.unrolls in loop.attrs and is_plain and any(op.name in LOADS for op in body):
            latch.code[-1] += f", !llvm.loop {self.unit.unrolling(_UNROLLED)}"

    def instruction(self, op: Op) -> Sequence[str]:
        if callee := self.function_for(op, self.unit.functions):
            return [self._math(op, callee)]
        result = (self.VENDOR_WRITERS.get(op.name) or _WRITERS[op.name])(self, op)
        return [result] if isinstance(result, str) else result or ()

    # Arithmetic

    def flags(self, op: Op) -> str:
        if not op.props:
            return ""
        flags = (
            op.props.get("fastmath") or op.props.get("overflowFlags") or (("exact",) if "isExact" in op.props else ())
        )
        return "".join([" " + flag for flag in flags])

    def _operands(self, op: Op) -> str:
        return f"{self.type(op.operands[0].type)} {', '.join(self.all_names(op.operands))}"

    def plain(self, op: Op) -> str:
        return self.define(f"{PLAIN[op.name]}{self.flags(op)} {self._operands(op)}")

    def _compare(self, op: Op) -> str:
        instruction = "icmp" if op.name == "arith.cmpi" else "fcmp"
        return self.define(f"{instruction}{self.flags(op)} {op.props['predicate']} {self._operands(op)}")

    def _intrinsic(self, op: Op) -> str:
        arguments = self.typed(*op.operands) + (", i1 false" if op.name in MAY_POISON else "")
        return self.define(f"call{self.flags(op)} {self.type(op.result.type)} @llvm.{INTRINSICS[op.name]}({arguments})")

    def _arguments(self, op: Op) -> list[tuple[str, str]]:
        return [(self.type(value.type), self.name(value)) for value in op.operands]

    def _math(self, op: Op, callee: str) -> str:
        if not callee.startswith("llvm."):
            return self.call_out(self.type(op.result.type), callee, *self._arguments(op))
        return self.define(f"call{self.flags(op)} {self.type(op.result.type)} @{callee}({self.typed(*op.operands)})")

    def _to_elements(self, op: Op) -> Sequence[str]:
        return [self.define(f"extractelement {self.typed(*op.operands)}, i32 {at}") for at in range(len(op.results))]

    def _from_elements(self, op: Op) -> str:
        vector = "poison"
        for at, element in enumerate(op.operands):
            vector = self.define(f"insertelement {self.type(op.result.type)} {vector}, {self.typed(element)}, i32 {at}")
        return vector

    def cast(self, op: Op) -> str:
        (source,), name = op.operands, CASTS[op.name]
        if self.type(source.type) == self.type(op.result.type):
            return self.name(source)
        if name == "fpext" and source.type is BF16 and self.unit.rounds_to_f16:
            return self._extend_by_shift(source, op.result.type)
        if name in ("sext", "zext"):
            widths = [bits_of(value.type, self.target.index_bits) for value in (source, op.result)]
            name = "trunc" if widths[0] > widths[1] else name
        return self.define(f"{name}{self.flags(op)} {self.typed(source)} to {self.type(op.result.type)}")

    def _extend_by_shift(self, source: Value, type: Type) -> str:
        """Hides that a value is a `bfloat`. If an op's result is rounded to `half` and its operands are extensions of
        `bfloat`, LLVM's optimiser does the op in `half`, where they may overflow.
        """
        bits = self.define(f"bitcast {self.typed(source)} to i16")
        word = self.define(f"zext i16 {bits} to i32")
        shifted = self.define(f"shl i32 {word}, 16")
        single = self.define(f"bitcast i32 {shifted} to float")
        return single if type is F32 else self.define(f"fpext float {single} to {self.type(type)}")

    # Memory

    def _element(self, memref: Value, index: Value) -> str:
        element = self.type(memref.memref.element)
        return self.define(f"getelementptr inbounds {element}, {self.typed(memref, index)}")

    def address(self, op: Op) -> str:
        """Returns the pointer that an access names, after its type."""
        memref, index = accessed(op)
        return f"{self.type(memref.type)} {self._element(memref, index)}"

    def _access_options(self, op: Op) -> str:
        return f"align {access_alignment(op)}" + (", !nontemporal !{i32 1}" if op.props.get("nontemporal") else "")

    def _load(self, op: Op) -> str:
        return self.define(f"load {self.type(op.result.type)}, {self.address(op)}, {self._access_options(op)}")

    def _store(self, op: Op) -> None:
        self.add(f"store {self.typed(op.operands[0])}, {self.address(op)}, {self._access_options(op)}")

    def scope_of(self, op: Op) -> str:
        """Returns the `syncscope` of an atomic or a fence."""
        return self._vendor.scopes(self.target)[memory_scope(op)]

    def _ordering(self, op: Op, ordering: str) -> str:
        return f'syncscope("{self.scope_of(op)}") {ordering}, {self._access_options(op)}'

    def atomic(self, op: Op) -> str:
        """Writes an atomic update, or the volatile or atomic access that the update stands for."""
        words, address, value = op.props.get(ORDERING, ()), self.address(op), self.typed(op.operands[0])
        volatile, options = " volatile" if "volatile" in words else "", f" {self._ordering(op, memory_order(op))}"
        if "load" not in words and "store" not in words:
            hints = self._vendor.float_atomic_hints if op.props["kind"] == "addf" and self.scope_of(op) else ""
            return self.define(f"atomicrmw{volatile} {ATOMICS[forms(op)[0]]} {address}, {value}{options}{hints}")
        kind = f" atomic{volatile}"
        if memory_order(op) not in words:
            kind, options = volatile, f", {self._access_options(op)}"
        if "load" in words:
            return self.define(f"load{kind} {self.type(op.result.type)}, {address}{options}")
        self.add(f"store{kind} {value}, {address}{options}")
        return "poison"

    def atomic_load(self, op: Op) -> str:
        type = self.type(op.result.type)
        return self.define(f"load atomic {type}, {self.address(op)} {self._ordering(op, 'monotonic')}")

    def compare_and_swap(self, op: Op, expected: str, new: str) -> tuple[str, str]:
        type, ordering = (
            self.type(op.result.type),
            self._ordering(op, f"{memory_order(op)} {failure_order(op) or 'monotonic'}"),
        )
        volatile = " volatile" if "volatile" in op.props.get(ORDERING, ()) else ""
        pair = self.define(f"cmpxchg{volatile} {self.address(op)}, {type} {expected}, {type} {new} {ordering}")
        seen = self.define(f"extractvalue {{ {type}, i1 }} {pair}, 0")
        return seen, self.define(f"icmp ne {type} {seen}, {expected}")

    def _alloca(self, op: Op) -> str:
        type, space = op.result.memref, address_space(self.target.alloca_space, self.target)
        array = f"[{type.count} x {self.type(type.element)}]"
        pointer = self.define(f"alloca {array}, align {op.props['alignment']}{space and ','}{space}")
        return self.space_cast(f"ptr{space}", pointer, type)

    def space_cast(self, source: str, pointer: str, type: Type | None) -> str:
        """Casts a pointer to the address space of `type`, or to a generic pointer if `type` is None."""
        wanted = self.type(type) if type else "ptr"
        return pointer if source == wanted else self.define(f"addrspacecast {source} {pointer} to {wanted}")

    def _global(self, op: Op) -> str:
        own = "ptr" + address_space(op.result.memref.space, self.unit.core.target)
        return self.space_cast(own, symbol(op.props["name"]), op.result.type)

    def _memref_cast(self, op: Op) -> str:
        return self.space_cast(self.type(op.operands[0].type), self.name(op.operands[0]), op.result.type)

    def address_of(self, op: Op) -> str:
        """Returns the generic address of the op's memref, as an integer."""
        (memref,) = op.operands
        return self.define(f"ptrtoint ptr {self.space_cast(self.type(memref.type), self.name(memref), None)} to i64")

    def bytes_wanted(self, op: Op) -> str:
        return self.define(f"mul {self.typed(*op.operands)}, {op.result.memref.element.bits // 8}")

    # Calls and the launch

    def _call(self, op: Op) -> Sequence[str]:
        type, callee, count = self._aggregate(types_of(op.results)), op.props["callee"], len(op.results)
        if self.unit.is_external(callee):
            self.unit.declare(callee, type, ", ".join(type for type, _ in self._arguments(op)), op.loc)
        call = f"call {type} {symbol(callee)}({self.typed(*op.operands)})" + (
            " noinline" if "no_inline" in op.props else ""
        )
        if not op.results:
            self.add(call)
            return ()
        result = self.define(call)
        return [self.define(f"extractvalue {type} {result}, {i}") for i in range(count)] if count > 1 else [result]

    def _return(self, op: Op) -> None:
        type = self._aggregate(types_of(op.operands))
        if len(op.operands) < 2:
            return self.add(f"ret {self.typed(*op.operands) or type}")
        result = "poison"
        for position, value in enumerate(op.operands):
            result = self.define(f"insertvalue {type} {result}, {self.typed(value)}, {position}")
        return self.add(f"ret {type} {result}")

    def _geometry(self, op: Op) -> str:
        least = 1 if op.name in _SIZES else 0  # a size may equal its bound, but an id is below it
        known = f"range(i32 {least}, {signed(min(op.props.get('upper_bound', _MAX_I32), _MAX_I32) + least, 32)})"
        value = self.read_geometry(op.name, op.props["dimension"], known)
        return self.define(f"zext i32 {value} to {self.type(op.result.type)}")


Writer = Callable[[LlvmFunction, Op], str | Sequence[str] | None]  # returns the names of the op's results

_WRITERS: dict[str, Writer] = {
    **dict.fromkeys(PLAIN, LlvmFunction.plain),
    **dict.fromkeys(INTRINSICS, LlvmFunction._intrinsic),
    **dict.fromkeys(CASTS, LlvmFunction.cast),
    **dict.fromkeys(("arith.cmpi", "arith.cmpf"), LlvmFunction._compare),
    "arith.select": lambda self, op: self.define(f"select {self.typed(*op.operands)}"),
    **dict.fromkeys(LOADS, LlvmFunction._load),
    **dict.fromkeys(STORES, LlvmFunction._store),
    "vector.to_elements": LlvmFunction._to_elements,
    "vector.from_elements": LlvmFunction._from_elements,
    "memref.extract_aligned_pointer_as_index": lambda self, op: self.define(
        f"ptrtoint {self.typed(*op.operands)} to i64"
    ),
    FROM_ADDRESS: lambda self, op: self.define(f"inttoptr {self.typed(*op.operands)} to {self.type(op.result.type)}"),
    FENCE: lambda self, op: self.add(f'fence syncscope("{self.scope_of(op)}") {memory_order(op)}'),
    FREEZE: lambda self, op: self.define(f"freeze {self.typed(*op.operands)}"),
    "memref.atomic_rmw": LlvmFunction.atomic,
    "memref.alloca": LlvmFunction._alloca,
    "memref.get_global": LlvmFunction._global,
    "memref.view": lambda self, op: self._element(op.operands[0], op.operands[1]),
    **dict.fromkeys(("memref.cast", "memref.memory_space_cast", REINTERPRET), LlvmFunction._memref_cast),
    "func.call": LlvmFunction._call,
    **dict.fromkeys(("func.return", "gpu.return"), LlvmFunction._return),
    **dict.fromkeys(
        ("gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim", *CLUSTER_IDS), LlvmFunction._geometry
    ),
    "gpu.dynamic_shared_memory": lambda self, op: symbol(self.unit.dynamic_shared),
}
