"""Links shader modules that do not refer to each other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from gpucc.backends.spirv.encoding import Id, Instruction, Operand, enum
from gpucc.backends.spirv.module import Finished, Module, Sections
from gpucc.backends.spirv.needs import Need
from gpucc.backends.spirv.vulkan_abi import tied_block_sizes
from gpucc.dialects.core.records import Kernel
from gpucc.support.typing import NamedTuple

_INPUT = enum("StorageClass", "Input")


class Part(NamedTuple):
    module: Finished
    premises: Hashable  # the part's module-wide choices, on which all parts must agree


def as_part(module: Module, kernels: Sequence[Kernel]) -> Part:
    return Part(module.finished(), (module.has_vulkan_model, tied_block_sizes(module, kernels)))


def link(parts: Iterable[Part]) -> Finished | None:
    """Merges the parts, renumbering their ids and sharing equal declarations. Returns None if they disagree."""
    linked: list[list[Instruction]] = [[] for _ in Sections._fields]
    known: dict[Hashable, Id] = {}
    needs: dict[Need, None] = {}
    chosen, version, bound = set(), (1, 0), 1
    for module, premises in parts:
        chosen.add(premises)
        if len(chosen) > 1:
            return None
        ids = [0, *range(bound, bound + module.bound - 1)]
        version, bound = max(version, module.version), bound + module.bound - 1
        needs |= dict.fromkeys(module.needs)
        _share_declarations(module.sections, ids, known)
        for section, instructions in zip(linked, module.sections, strict=True):
            section += [
                (name, tuple([ids[o] if isinstance(o, int) else o for o in operands]), ids[result], ids[type])
                for name, operands, result, type in instructions
            ]
    *heads, code = linked
    sections = Sections._make([*(list(dict.fromkeys(section)) for section in heads), code])
    return Finished(sections, version, bound, list(needs))


def _share_declarations(sections: Sections, ids: list[Id], known: dict[Hashable, Id]) -> None:
    """Gives equal declarations with equal decorations one id, as SPIR-V requires of types. Data is never shared."""
    decorations = defaultdict[Operand, list[Operand]](list)
    for _, (target, *decoration), _, _ in sections.decorations:
        decorations[target] += decoration
    for name, operands, result, type in (*sections.imports, *sections.strings, *sections.declarations):
        if result and (name != "OpVariable" or operands[0] == _INPUT):
            key = name, ids[type], *(ids[o] if isinstance(o, int) else o for o in operands), *decorations[result]
            ids[result] = known.setdefault(key, ids[result])
