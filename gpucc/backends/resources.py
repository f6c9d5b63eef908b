"""What a kernel takes of a multiprocessor, and the occupancy that follows."""

from typing import NamedTuple

from gpucc.ir.numbers import align_up


class Multiprocessor(NamedTuple):
    """What the waves of one block share: NVIDIA's SM, or AMD's compute unit or pair of them."""

    lanes: int  # of a wave
    simds: int  # each with registers of its own
    waves: int  # of a SIMD
    blocks: int
    registers: int  # of a SIMD, for each lane
    register_step: int  # in which a wave is given them
    shared: int  # bytes
    shared_step: int
    reserved_shared: int = 0  # for each block, by the driver
    scalar_registers: int | None = None  # of a SIMD, if they can run out
    counts_lone_waves: bool = True  # else only blocks of several waves count towards `blocks`


class Occupancy(NamedTuple):
    share: float  # of the multiprocessor's waves that can be resident
    blocks: int
    limited_by: str


class Resources(NamedTuple):
    multiprocessor: Multiprocessor
    registers: int  # of a thread
    spilled_bytes: int
    shared_bytes: int
    private_bytes: int
    scalar_registers: int | None = None  # of a wave
    dynamic_stack: bool = False  # its calls may take more private memory

    def occupancy(self, threads: int) -> Occupancy:
        """With that many threads in a block, and no dynamic shared memory."""
        unit = self.multiprocessor
        waves = -(-threads // unit.lanes)
        resident = {
            "threads": unit.waves,
            "registers": unit.registers // align_up(self.registers or 1, unit.register_step),
        }
        if unit.scalar_registers and self.scalar_registers:
            resident["scalar_registers"] = unit.scalar_registers // self.scalar_registers
        blocks = {limit: unit.simds * count // waves for limit, count in resident.items()}
        if waves > 1 or unit.counts_lone_waves:
            blocks["blocks"] = unit.blocks
        if shared := self.shared_bytes + unit.reserved_shared:
            blocks["shared_memory"] = unit.shared // align_up(shared, unit.shared_step)
        limit = min(blocks, key=blocks.__getitem__)
        return Occupancy(blocks[limit] * waves / (unit.simds * unit.waves), blocks[limit], limit)
