"""What a kernel takes of a multiprocessor, and the occupancy that follows."""

import re
from typing import NamedTuple


class Resources(NamedTuple):
    registers: int  # of a thread; on AMD the vector ones
    spilled_bytes: int
    occupancy: float  # the share of a multiprocessor's subgroups that can be resident


def number(pattern: str, text: str) -> int:
    return int(re.search(pattern, text)[1])


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def of_sm_90(report: str, threads: int) -> Resources:
    """From `ptxas -v`. An SM has 64 warps, 4 files of 16,384 registers, and 228 KiB, of which each block costs 1."""
    registers, warps = number(r"Used (\d+) registers", report), -(-threads // 32)
    shared = number(r"(\d+) bytes smem", report) if "smem" in report else 0
    by_registers = 4 * (16384 // round_up(32 * registers, 256)) // warps
    blocks = min(32, 64 // warps, by_registers, 228 * 1024 // round_up(shared + 1024, 128))
    return Resources(registers, number(r"(\d+) bytes spill stores", report), blocks * warps / 64)


def of_cdna(assembly: str, threads: int) -> Resources:
    """For gfx90a and gfx942. A CU has 64 KiB and 4 SIMDs, each with 8 waves, 512 vector and 800 scalar registers."""

    def field(name: str) -> int:
        return number(rf"\.{name}:\s+(\d+)", assembly)

    registers, waves = field("vgpr_count"), -(-threads // 64)
    per_simd = min(8, 512 // round_up(registers, 8), 800 // field("sgpr_count"))
    blocks = min(4 * per_simd // waves, 65536 // round_up(field("group_segment_fixed_size") or 1, 512))
    return Resources(registers, 4 * (field("vgpr_spill_count") + field("sgpr_spill_count")), blocks * waves / 32)
