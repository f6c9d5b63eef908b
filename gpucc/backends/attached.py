"""Reads the targets that a module's own attributes name, for when the command line names none."""

import re

from gpucc.diagnostics import Location
from gpucc.ir.attributes import Opaque
from gpucc.ir.nodes import Op, walk


def attached_targets(module: Op) -> dict[str, Location]:
    """Each target's name, with the first module that asks for it."""
    found: dict[str, Location] = {}
    for op in walk(module):
        if op.spec.is_symbol_table:
            for attribute in (*op.props.get("targets", ()), op.attrs.get("spirv.target_env")):
                if isinstance(attribute, Opaque) and (name := _target_name(attribute.text)):
                    found.setdefault(name, op.loc)
    return found


def _target_name(text: str) -> str | None:
    if vendor := re.match(r"#(nvvm|rocdl)\.target\b", text):
        chip = re.search(r'\bchip\s*=\s*"([^"]*)"', text)
        return chip[1] if chip else vendor[1]
    if not (spirv := re.match(r"#spirv\.target_env<\s*#spirv\.vce<\s*v1\.([0-9])\s*,\s*\[([^]]*)\]", text)):
        return None
    if re.search(r"\bKernel\b", spirv[2]):
        return "opencl3.0"
    return "vulkan1.1" if spirv[1] <= "3" else "vulkan1.2" if spirv[1] <= "5" else "vulkan1.3"  # the first to take it
