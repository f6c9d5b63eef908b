"""Whether one thread of a kernel may read what another has written to a buffer.

A barrier or an atomic makes a write visible to other threads only if the buffer is declared `Coherent`. That can keep
the buffer out of a cache, so it is left off where nothing that synchronises comes after a write.
"""

from gpucc.core import writes_to
from gpucc.ir.nodes import Op, walk
from gpucc.spaces import Space


def needs_coherence(kernel: Op) -> bool:
    """Goes through the ops in order. Those of one loop count as one, since each may come before any other."""
    has_written = False
    pending = kernel.body.ops[::-1]
    while pending:
        op = pending.pop()
        if op.name == "scf.if":
            pending += reversed([inner for region in op.regions for block in region for inner in block.ops])
            continue
        together = walk(op)
        has_written |= any(writes_to(inner, Space.GLOBAL) for inner in together)
        if has_written and any(inner.name == "gpu.barrier" or "atomic_rmw" in inner.name for inner in together):
            return True
    return False
