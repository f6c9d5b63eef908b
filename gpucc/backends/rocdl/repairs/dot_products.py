"""Restricts the combine that makes a `v_dot4` of a sum of products.

In LLVM 22 it takes factors of more than 8 bits for bytes, and other operations for additions (pull request 198412 of
llvm-project). So it stays on only in a module that can gain from it, and there it sees nothing but products of bytes.
"""

import re

from gpucc.backends.rocdl.chips import llvm_features
from gpucc.backends.rocdl.repairs.function import Function, Instruction
from gpucc.target import Target


def needs_feature(text: str) -> bool:
    """Returns whether the module calls for an instruction that `switch_off` would take away."""
    return "@llvm.amdgcn.udot" in text


def multiplies_bytes(function: Function) -> bool:
    """Returns whether the function has several products of extended bytes, as a dot product does."""
    return sum(_is_product_of_bytes(function, product) for product in function.scalar("mul")) > 1


def _is_product_of_bytes(function: Function, product: Instruction) -> bool:
    factors = map(function.definition, product.operands)
    return all(factor.opcode in ("sext", "zext") and factor.types[:1] == ["i8"] for factor in factors)


def hide_other_terms(function: Function) -> None:
    """Where two terms with products are added, hides each that is not a sum of products of bytes."""
    is_exact: dict[str, bool] = {}  # for each value that the combine could take for a sum of products
    for instruction in function.instructions():
        if not instruction.name or instruction.types[-1:] != ["i32"]:
            continue
        terms = {position: value for position, value in enumerate(instruction.operands) if value in is_exact}
        if instruction.opcode == "mul":
            is_exact[instruction.name] = _is_product_of_bytes(function, instruction)
        elif instruction.opcode == "add" and len(terms) == 2:
            for position, term in terms.items():
                if not is_exact[term]:
                    function.hide_operand(instruction, position)
            is_exact[instruction.name] = True
        elif instruction.opcode == "add" and terms:
            is_exact[instruction.name] = all(is_exact[term] for term in terms.values())
        elif any(function.definition(term).opcode == "mul" for term in terms.values()):
            is_exact[instruction.name] = False


def switch_off(text: str, target: Target) -> str:
    """Takes the feature that the combine needs from each function of a module.

    A function's features replace those of the whole module, so these are repeated. If the optimiser were given the
    same features, it would not inline the device libraries.
    """
    chosen = ["-+"[is_on] + name for name, is_on in target.features.items()]
    features = ",".join([*llvm_features(target), *chosen, "-dot7-insts"])
    groups = {"#" + group for group in re.findall(r"\ndefine .* #(\d+)", text)}

    def add(group: re.Match[str]) -> str:
        is_wanted = group[1] in groups and "target-features" not in group[0]
        return f'{group[0]} "target-features"="{features}"' if is_wanted else group[0]

    return re.sub(r"\nattributes (#\d+) = .*(?= }$)", add, text, flags=re.M)
