"""Reads what a kernel takes from the listings that all the compilers give. gpucc has the rules for occupancy."""

import re
from typing import NamedTuple

from gpucc.backends.nvvm import ptx
from gpucc.backends.rocdl import hsaco


class Resources(NamedTuple):
    registers: int  # of a thread; on AMD the vector ones
    spilled_bytes: int
    occupancy: float


def summary(taken, threads: int) -> Resources:
    return Resources(taken.registers, taken.spilled_bytes, taken.occupancy(threads).share)


def of_sm_90(report: str, threads: int) -> Resources:
    """From `ptxas -v`."""
    return summary(ptx.resources(report, "sm_90"), threads)


def of_cdna(assembly: str, threads: int) -> Resources:
    """From the metadata at its end."""
    kernel = {name: int(number) for name, number in re.findall(r"(\.\w+): +(\d+)\n", assembly)}
    return summary(hsaco.resources(kernel, re.search(r"amdhsa--(\w+)", assembly)[1]), threads)
