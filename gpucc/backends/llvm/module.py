"""Writes core as a module of LLVM IR, and has LLVM optimise and compile it."""

from collections.abc import Collection

from gpucc.backends.interface import Request
from gpucc.backends.llvm import child
from gpucc.backends.llvm.function import LlvmFunction, address_space, symbol
from gpucc.backends.llvm.vendor import Vendor
from gpucc.core import WIDEST_ALIGNMENT, Core, Variable
from gpucc.ir.nodes import symbol_table
from gpucc.names import Namespace
from gpucc.spaces import Space
from gpucc.target import Target

# LLVM drops `convergent` from the functions that reach no barrier. `nobuiltin` keeps a user's `exp` their own.
_ATTRIBUTES = "convergent nounwind"


def compile_with_llvm(request: Request, vendor: Vendor, kinds: Collection[str]) -> dict[str, bytes]:
    """The kinds are among `llvm`, `asm` and `object`."""
    if not kinds:
        return {}
    text = module_text(request.core, vendor)
    return child.run(text, vendor.triple, request.core.target.name, request.options.level, list(kinds))


def module_text(core: Core, vendor: Vendor) -> str:
    target = core.target
    dynamic_shared = Namespace(symbol_table(core.module.body.ops[0])).claim("__dynamic_shared")
    parts = ['source_filename = "gpucc"', f'target triple = "{vendor.triple}"']
    parts += [_variable(variable, target, vendor) for variable in core.variables.values()]
    if any(kernel.dynamic_shared for kernel in core.kernels):
        space = address_space(Space.WORKGROUP, target)
        parts.append(f"{symbol(dynamic_shared)} = external{space} global [0 x i8], align {WIDEST_ALIGNMENT}")
    for function in core.functions:
        attributes = f"{_ATTRIBUTES} nobuiltin" + (" noinline" if "no_inline" in function.props else "")
        parts.append(LlvmFunction(function, target, vendor, dynamic_shared).text("internal", attributes))
    for kernel in core.kernels:
        attributes = f"{_ATTRIBUTES} {vendor.launch_bounds(kernel.block_size, target.limits.threads)}"
        writer = LlvmFunction(kernel.function, target, vendor, dynamic_shared)
        parts.append(writer.text(f"{vendor.public_visibility} {vendor.kernel_convention}", attributes))
    for number, flag in enumerate(vendor.module_flags):
        parts += f"!llvm.module.flags = !{{!{number}}}", f"!{number} = !{{{flag}}}"
    return "\n".join(parts) + "\n"


def _variable(variable: Variable, target: Target, vendor: Vendor) -> str:
    """Every variable is declared as bytes: an access says its own type."""
    if variable.data is None:
        value = "undef" if variable.space is Space.WORKGROUP else "zeroinitializer"
    else:
        value = 'c"\\' + variable.data.hex("\\") + '"' if any(variable.data) else "zeroinitializer"
    linkage = vendor.public_visibility if variable.is_public else "internal"
    kind = "constant" if variable.is_constant and variable.data is not None else "global"
    if variable.is_public and kind == "global":  # the host may set it before a launch
        kind = "externally_initialized global"
    definition = f"{linkage}{address_space(variable.space, target)} {kind} [{variable.size} x i8] {value}"
    return f"{symbol(variable.name)} = {definition}, align {variable.alignment}"
