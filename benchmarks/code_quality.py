"""Compares the machine code of the variants, without running it."""

import math
import statistics
from pathlib import Path

import listings
import resources
from cases import CASES
from compilers import FLAGS, assemble, build, disassemble, is_nvidia
from hot_loop import HotLoop, hot_loop
from report import at_most, each_at_most, table, verdict


def examine(name: str, path: Path, chip: str) -> tuple[HotLoop, resources.Resources]:
    threads = math.prod(CASES[name].block)
    if is_nvidia(chip):
        taken = resources.of_sm_90(assemble(path, chip), threads)
        code = listings.sass(disassemble(path.with_suffix(".cubin")))
    else:
        taken, code = resources.of_cdna(path.read_text(), threads), listings.amd(path.read_text())
    return hot_loop(code, CASES[name].work), taken


def length(loop: HotLoop) -> str:
    return f"{loop.per_element:.2f} ({loop.instructions}/{loop.elements}{'' if loop.is_loop else ', body'})"


def usage(taken: resources.Resources) -> str:
    return f"{taken.registers}, {taken.spilled_bytes}, {taken.occupancy:.0%}"


def code_quality(chip: str, names: list[str], variants: list[str], folder: Path) -> list[bool]:
    variants = [variant for variant in variants if is_nvidia(chip) or variant != "nvcc"]
    loops, taken = {}, {}
    for variant in variants:
        built = [name for name in names if CASES[name].has(variant, chip)]
        for name, path in zip(built, build(built, variant, chip, folder), strict=True):
            loops[name, variant], taken[name, variant] = examine(name, path, chip)
    for title, cell, figures in (
        ("instructions per element in the hot loop", length, loops),
        ("registers, spilled bytes, occupancy", usage, taken),
    ):
        rows = [[name, *(cell(figures[name, v]) if (name, v) in figures else "" for v in variants)] for name in names]
        table(f"{chip}: {title}", ["Kernel", *variants], rows)
    names = [name for name in names if CASES[name].is_plain]
    if not names or not {"gpucc", "upstream"} <= set(variants):
        return []
    ratios = {name: loops[name, "gpucc"].per_element / loops[name, "upstream"].per_element for name in names}
    spills = [
        f"{name} ({variant})"
        for (name, variant), each in taken.items()
        if name in names and variant in FLAGS and each.spilled_bytes and not taken[name, "upstream"].spilled_bytes
    ]
    targets = [
        verdict(f"Spills where upstream has none: {', '.join(spills) or 'none'}", not spills),
        each_at_most("gpucc's hot loop over upstream's", ratios, 1),
    ]
    if not is_nvidia(chip) and names == [name for name, case in CASES.items() if case.is_plain]:
        targets.append(at_most("Its geometric mean", statistics.geometric_mean(ratios.values()), 0.9))
    return targets
