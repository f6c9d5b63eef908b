"""Rewrites the optimised LLVM IR where LLVM 22's AMDGPU code generator would get it wrong, or abort.

This runs after the optimiser, which makes some of these shapes itself, and would undo a work-around for the others.
"""

import re

from gpucc.backends.llvm.conversions import compare_instead_of_converting
from gpucc.backends.rocdl.chips import CHIPS
from gpucc.backends.rocdl.repairs import arithmetic, dot_products
from gpucc.backends.rocdl.repairs.function import Function
from gpucc.backends.rocdl.repairs.irreducible import make_reducible
from gpucc.backends.rocdl.repairs.phis import screen_free_incoming_values
from gpucc.target import Target

_DEFINITION = re.compile(r"^(define .*\n(?:.*\n)*?})$", re.M)
_TRAP = re.compile(r"^(  .*call void )@llvm\.trap(?=\()", re.M)
_NARROW_ATOMIC_OF_ZERO = re.compile(r"^(  %.* = atomicrmw (?:volatile )?)(?:or|xor|sub)(?= .*, i(?:8|16) 0 )", re.M)


def repair(text: str, target: Target, level: int) -> str:
    chip = CHIPS[target.name]
    pieces = _DEFINITION.split(compare_instead_of_converting(_add_zero(text)))
    functions = [Function(definition) for definition in pieces[1::2]]
    keeps_dot_products = dot_products.needs_feature(text) or any(map(dot_products.multiplies_bytes, functions))
    for function in functions:
        make_reducible(function)
        screen_free_incoming_values(function)
        arithmetic.screen_masks_of_thread_ids(function)
        arithmetic.widen_dividends(function, level)
        arithmetic.hide_24_bit_factors(function)
        arithmetic.hide_carries(function)
        arithmetic.hide_float_constants(function, level)
        arithmetic.keep_signs_of_narrowed_products(function)
        arithmetic.hide_sign_bytes(function)
        if chip.miscompiles_bitop3:
            arithmetic.hide_shared_logic(function)
        if keeps_dot_products:
            dot_products.hide_other_terms(function)
    pieces[1::2] = map(str, functions)
    text = "".join(pieces)
    if chip.simulates_traps:
        text = _outline_traps(text)
    return text if keeps_dot_products else dot_products.switch_off(text, target)


def _add_zero(text: str) -> str:
    """Spells an atomic on 8 or 16 bits that changes nothing as an addition of zero.

    The optimiser turns every such atomic into an `or` with zero. The code generator changes an `or`, `xor` or `sub` of
    zero into an addition, but then forgets to widen it to 32 bits, and finds no instruction for it.
    """
    return _NARROW_ATOMIC_OF_ZERO.sub(r"\1add", text) if " = atomicrmw " in text else text


def _outline_traps(text: str) -> str:
    """Moves the traps into a function of their own.

    Where LLVM simulates a trap that ends a block, it leaves the pseudo-instructions of all later blocks unexpanded. An
    instruction after the trap would not be safe, since the code generator may delete it as unreachable.
    """
    if not _TRAP.search(text):
        return text
    name = "@gpucc.trap"
    while name in text:
        name += "_"
    # Callers would otherwise keep registers for the hidden arguments and the thread ids that any function may need.
    needs_nothing = " ".join(dict.fromkeys(re.findall(r'"amdgpu-no-[\w-]+"', text)))
    header = f"define internal void {name}() cold noinline norecurse noreturn nounwind {needs_nothing}"
    text = _TRAP.sub(rf"\1{name}", text)
    return f"{text}\n{header} {{\n  call void @llvm.trap()\n  unreachable\n}}\n"
