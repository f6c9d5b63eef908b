"""Writes one core function as LLVM IR text."""

from collections.abc import Callable, Sequence

from gpucc.backends.flow import FunctionWriter
from gpucc.backends.llvm.instructions import ATOMICS, CASTS, FLOAT_TYPES, INTRINSICS, MAY_POISON, PLAIN
from gpucc.backends.llvm.vendor import Vendor
from gpucc.core import access_alignment, accessed, forms
from gpucc.ir.attributes import quoted
from gpucc.ir.nodes import Op, Value, types_of
from gpucc.ir.numbers import signed
from gpucc.ir.types import MemRefType, Type, bits_of
from gpucc.spaces import Space
from gpucc.target import Target

_MAX_I32 = (1 << 31) - 1


def symbol(name: str) -> str:
    return "@" + (name if name.isascii() and name.isidentifier() else quoted(name))


def address_space(space: Space, target: Target) -> str:
    number = target.spaces[space]
    return f" addrspace({number})" if number else ""


def type_text(type: Type, target: Target) -> str:
    if isinstance(type, MemRefType):
        return "ptr" + address_space(type.space, target)
    return FLOAT_TYPES.get(type) or f"i{bits_of(type, target.index_bits)}"


class LlvmFunction(FunctionWriter[str, str]):
    def __init__(self, function: Op, target: Target, vendor: Vendor, dynamic_shared: str) -> None:
        self._count = 0
        super().__init__(function, target)
        self._vendor, self._dynamic_shared = vendor, dynamic_shared

    def text(self, prefix: str, attributes: str) -> str:
        args = self.function.body.args
        self.names.update((arg, f"%arg{position}") for position, arg in enumerate(args))
        self.write_body()
        results = self._aggregate(self.function.props["function_type"].results)
        lines = [f"define {prefix} {results} {symbol(self.function.symbol)}({self._typed(*args)}) {attributes} {{"]
        for block in self.blocks:
            lines.append(block.label[1:] + ":")
            for name, type, incoming in block.phis():
                lines.append(f"  {name} = phi {self._type(type)} {', '.join(f'[{v}, {b}]' for v, b in incoming)}")
            lines += ["  " + line for line in block.code]
        return "\n".join([*lines, "}"])

    def define(self, instruction: str) -> str:
        name = self.fresh()
        self.add(f"{name} = {instruction}")
        return name

    def _type(self, type: Type) -> str:
        return type_text(type, self.target)

    def _typed(self, *values: Value) -> str:
        return ", ".join([f"{self._type(value.type)} {self.name(value)}" for value in values])

    def _aggregate(self, types: Sequence[Type]) -> str:
        listed = ", ".join(map(self._type, types))
        return f"{{ {listed} }}" if len(types) > 1 else listed or "void"

    # What FunctionWriter needs

    def fresh(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def constant(self, type: Type, bits: int | None) -> str:
        if bits is None:
            return "poison"
        number = signed(bits, bits_of(type, self.target.index_bits))
        return f"bitcast (i{type.bits} {number} to {self._type(type)})" if type.is_float else str(number)

    def write_jump(self, label: str) -> None:
        self.add(f"br label {label}")

    def write_branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.add(f"br i1 {condition}, label {if_true}, label {if_false}")

    def write_structure(self, merge: str, continues: str | None) -> None:
        """LLVM finds its loops by itself."""

    def instruction(self, op: Op) -> Sequence[str]:
        if op.name.startswith("math.") and (callee := self.function_for(op, self._vendor.functions)):
            type = self._type(op.result.type)
            return [self.define(f"call{self._flags(op)} {type} @{callee}({self._typed(*op.operands)})")]
        result = _WRITERS[op.name](self, op)
        return [result] if isinstance(result, str) else result or ()

    # Arithmetic

    def _flags(self, op: Op) -> str:
        flags = op.props.get("fastmath") or op.props.get("overflowFlags") or ("exact",) * ("isExact" in op.props)
        return "".join([" " + flag for flag in flags])

    def _operands(self, op: Op) -> str:
        return f"{self._type(op.operands[0].type)} {', '.join(self.all_names(op.operands))}"

    def _plain(self, op: Op) -> str:
        return self.define(f"{PLAIN[op.name]}{self._flags(op)} {self._operands(op)}")

    def _compare(self, op: Op) -> str:
        return self.define(f"{op.name[-1]}cmp{self._flags(op)} {op.props['predicate']} {self._operands(op)}")

    def _intrinsic(self, op: Op) -> str:
        arguments = self._typed(*op.operands) + (", i1 false" if op.name in MAY_POISON else "")
        return self.define(
            f"call{self._flags(op)} {self._type(op.result.type)} @llvm.{INTRINSICS[op.name]}({arguments})"
        )

    def _cast(self, op: Op) -> str:
        (source,), name = op.operands, CASTS[op.name]
        if self._type(source.type) == self._type(op.result.type):
            return self.name(source)
        if name in ("sext", "zext"):
            widths = [bits_of(value.type, self.target.index_bits) for value in (source, op.result)]
            name = "trunc" if widths[0] > widths[1] else name
        return self.define(f"{name}{self._flags(op)} {self._typed(source)} to {self._type(op.result.type)}")

    # Memory

    def _element(self, memref: Value, index: Value) -> str:
        element = self._type(memref.memref.element)
        return self.define(f"getelementptr inbounds {element}, {self._typed(memref, index)}")

    def _address(self, op: Op) -> str:
        memref, index = accessed(op)
        return f"{self._type(memref.type)} {self._element(memref, index)}"

    def _access_options(self, op: Op) -> str:
        return f"align {access_alignment(op)}" + (", !nontemporal !{i32 1}" if op.props.get("nontemporal") else "")

    def _load(self, op: Op) -> str:
        return self.define(f"load {self._type(op.result.type)}, {self._address(op)}, {self._access_options(op)}")

    def _store(self, op: Op) -> None:
        self.add(f"store {self._typed(op.operands[0])}, {self._address(op)}, {self._access_options(op)}")

    def _ordering(self, op: Op, ordering: str) -> str:
        in_block = accessed(op)[0].memref.space is Space.WORKGROUP
        scope = self._vendor.block_scope if in_block else self._vendor.device_scope
        return f'syncscope("{scope}") {ordering}, {self._access_options(op)}'

    def _atomic(self, op: Op) -> str:
        operands = f"{self._address(op)}, {self._typed(op.operands[0])}"
        return self.define(f"atomicrmw {ATOMICS[forms(op)[0]]} {operands} {self._ordering(op, 'acq_rel')}")

    def atomic_load(self, op: Op) -> str:
        type = self._type(op.result.type)
        return self.define(f"load atomic {type}, {self._address(op)} {self._ordering(op, 'monotonic')}")

    def compare_and_swap(self, op: Op, expected: str, new: str) -> tuple[str, str]:
        type, ordering = self._type(op.result.type), self._ordering(op, "acq_rel monotonic")
        pair = self.define(f"cmpxchg {self._address(op)}, {type} {expected}, {type} {new} {ordering}")
        seen = self.define(f"extractvalue {{ {type}, i1 }} {pair}, 0")
        return seen, self.define(f"icmp ne {type} {seen}, {expected}")

    def _alloca(self, op: Op) -> str:
        type, space = op.result.memref, address_space(self.target.alloca_space, self.target)
        array = f"[{type.count} x {self._type(type.element)}]"
        pointer = self.define(f"alloca {array}, align {op.props['alignment']}{space and ','}{space}")
        return self._space_cast(f"ptr{space}", pointer, type)

    def _space_cast(self, source: str, pointer: str, type: Type) -> str:
        wanted = self._type(type)
        return pointer if source == wanted else self.define(f"addrspacecast {source} {pointer} to {wanted}")

    def _memref_cast(self, op: Op) -> str:
        return self._space_cast(self._type(op.operands[0].type), self.name(op.operands[0]), op.result.type)

    # Calls and the launch

    def _call(self, op: Op) -> Sequence[str]:
        type = self._aggregate(types_of(op.results))
        call = f"call {type} {symbol(op.props['callee'])}({self._typed(*op.operands)})"
        call += " noinline" if "no_inline" in op.props else ""
        if not op.results:
            self.add(call)
            return ()
        result, count = self.define(call), len(op.results)
        return [self.define(f"extractvalue {type} {result}, {i}") for i in range(count)] if count > 1 else [result]

    def _return(self, op: Op) -> None:
        type = self._aggregate(types_of(op.operands))
        if len(op.operands) < 2:
            return self.add(f"ret {self._typed(*op.operands) or type}")
        result = "poison"
        for position, value in enumerate(op.operands):
            result = self.define(f"insertvalue {type} {result}, {self._typed(value)}, {position}")
        return self.add(f"ret {type} {result}")

    def _geometry(self, op: Op) -> str:
        least = int(op.name.endswith("_dim"))  # a size is at most its bound, and an id below it
        known = f"range(i32 {least}, {signed(min(op.props.get('upper_bound', _MAX_I32), _MAX_I32) + least, 32)})"
        value = self._vendor.read_geometry(self, op.name, op.props["dimension"], known)
        return self.define(f"zext i32 {value} to {self._type(op.result.type)}")

    def _barrier(self, op: Op) -> None:
        for line in self._vendor.barrier:
            self.add(line)


_WRITERS: dict[str, Callable[[LlvmFunction, Op], str | Sequence[str] | None]] = {
    **dict.fromkeys(PLAIN, LlvmFunction._plain),
    **dict.fromkeys(INTRINSICS, LlvmFunction._intrinsic),
    **dict.fromkeys(CASTS, LlvmFunction._cast),
    **dict.fromkeys(("arith.cmpi", "arith.cmpf"), LlvmFunction._compare),
    "arith.select": lambda self, op: self.define(f"select {self._typed(*op.operands)}"),
    "memref.load": LlvmFunction._load,
    "memref.store": LlvmFunction._store,
    "memref.atomic_rmw": LlvmFunction._atomic,
    "memref.alloca": LlvmFunction._alloca,
    "memref.get_global": lambda self, op: symbol(op.props["name"]),
    "memref.view": lambda self, op: self._element(op.operands[0], op.operands[1]),
    **dict.fromkeys(("memref.cast", "memref.memory_space_cast"), LlvmFunction._memref_cast),
    "func.call": LlvmFunction._call,
    **dict.fromkeys(("func.return", "gpu.return"), LlvmFunction._return),
    **dict.fromkeys(("gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim"), LlvmFunction._geometry),
    "gpu.barrier": LlvmFunction._barrier,
    "gpu.dynamic_shared_memory": lambda self, op: symbol(self._dynamic_shared),
}
