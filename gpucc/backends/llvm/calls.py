"""Writes `llvm.gpucc.call` as a call of an intrinsic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from gpucc.backends.llvm.function import LlvmFunction
from gpucc.backends.llvm.unit import address_space
from gpucc.ir.nodes import Op, Value
from gpucc.ir.spaces import Space
from gpucc.ir.types import Type
from gpucc.support.typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpucc.dialects.core.intrinsic import Slot


def write_call(function: LlvmFunction, op: Op) -> list[str]:
    if feature := op.props.get("feature"):
        function.unit.need(feature, op)
    return call_with_slots(function, op, f"@llvm.{op.props['callee']}")


def call_with_slots(function: LlvmFunction, op: Op, callee: str) -> list[str]:
    results = iter(op.results)
    groups = [(slot, list(islice(results, slot.length))) for slot in op.props["returns"]]
    types = [_passed_type(function, *group) for group in groups]
    whole = f"{{ {', '.join(types)} }}" if len(types) > 1 else "".join(types) or "void"
    call = _call(function, op, whole, callee, op.props["params"], iter(op.operands))
    if "independent" not in op.props:
        # LLVM 22 does not declare NVIDIA's matrix intrinsics convergent, so it could sink them into a divergent branch.
        call += " convergent"
    if not types:
        function.add(call)
        return []
    returned, names = function.define(call), list[str]()
    for position, (passed, (_, values)) in enumerate(zip(types, groups, strict=True)):
        name = function.define(f"extractvalue {whole} {returned}, {position}") if len(types) > 1 else returned
        type = _own_type(function, values)
        name = _bitcast(function, passed, name, type)
        extracts = (f"extractelement {type} {name}, i32 {at}" for at in range(len(values)))
        names += map(function.define, extracts) if len(values) > 1 else [name]
    return names


def _own_type(function: LlvmFunction, values: Sequence[Value]) -> str:
    element = function.type(values[0].type)
    return f"<{len(values)} x {element}>" if len(values) > 1 else element


def _passed_type(function: LlvmFunction, slot: Slot, values: Sequence[Value]) -> str:
    return function.type(slot.type) if isinstance(slot.type, Type) else _own_type(function, values)


def _bitcast(function: LlvmFunction, source: str, name: str, wanted: str) -> str:
    return name if source == wanted else function.define(f"bitcast {source} {name} to {wanted}")


def _call(
    function: LlvmFunction, op: Op, result: str, callee: str, params: Sequence[Slot], operands: Iterator[Value]
) -> str:
    return f"call {result} {callee}({', '.join([_argument(function, op, slot, operands) for slot in params])})"


def _argument(function: LlvmFunction, op: Op, slot: Slot, operands: Iterator[Value]) -> str:
    if slot.callee:
        call = _call(function, op, str(slot.type), f"@llvm.{slot.callee}", slot.params, operands)
        return f"{slot.type} {function.define(call)}"
    if not slot.length:
        memref, index = islice(operands, 2)
        return _address(function, op, memref, index, slot.type if isinstance(slot.type, Space) else memref.memref.space)
    values = list(islice(operands, slot.length))
    type, passed = _own_type(function, values), _passed_type(function, slot, values)
    name = function.name(values[0]) if len(values) == 1 else "poison"
    for at, value in enumerate(values if len(values) > 1 else ()):
        name = function.define(f"insertelement {type} {name}, {function.typed(value)}, i32 {at}")
    return f"{passed} {_bitcast(function, type, name, passed)}"


def _address(function: LlvmFunction, op: Op, memref: Value, index: Value, space: Space) -> str:
    own = memref.memref.space
    if own is not space and Space.DEFAULT not in (own, space):
        raise op.error(f"needs a buffer in {space.value} memory, but this one is in {own.value} memory")
    source, wanted = function.type(memref.type), "ptr" + address_space(space, function.target)
    pointer = function.define(f"getelementptr {function.type(memref.memref.element)}, {function.typed(memref, index)}")
    return (
        f"{wanted} {pointer if source == wanted else function.define(f'addrspacecast {source} {pointer} to {wanted}')}"
    )
