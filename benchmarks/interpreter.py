"""Times the interpreter, with all its checks, beside lavapipe on the same kernel."""

import os
import re
import statistics
import subprocess
from pathlib import Path

from measure import ROOT, megabytes, target

VULKAN = Path(os.environ.get("GPUCC_TOOLS", Path.home() / ".cache/gpucc-tools"), "vulkan")
LAVAPIPE = {
    "LD_LIBRARY_PATH": str(VULKAN / "lib"),
    "VK_DRIVER_FILES": str(VULKAN / "share/vulkan/icd.d/lvp_icd.x86_64.json"),
}
MAKE_MATRICES = """import numpy as np, sys
for name, shape in ("a", (SIZE, 256)), ("b", (256, SIZE)), ("c", (SIZE, SIZE)):
    np.save(f"{sys.argv[1]}/{name}.npy", np.random.default_rng(0).random(shape, np.float32))"""
# Its buffers stay the same, so that only the batches could make its memory grow with the grid.
PRIVATE_WORK = """gpu.module @m { gpu.func @k() workgroup(%tile: memref<256xindex, 3>) kernel {
  %t = gpu.thread_id x
  %b = gpu.block_id x
  memref.store %b, %tile[%t] : memref<256xindex, 3>
  gpu.barrier
  %v = affine.load %tile[255 - symbol(%t)] : memref<256xindex, 3>
  gpu.return
} }"""


def milliseconds(command: list, env: dict | None = None) -> float:
    output = subprocess.run(
        [*command, "--time"], env={**os.environ, **(env or {})}, capture_output=True, text=True, check=True
    )
    return float(re.search(r": ([\d.]+) ms", output.stdout)[1])


def interpreter(gpucc: Path, scratch: Path) -> list[bool]:
    def matmul(size: int) -> list:
        subprocess.run([gpucc.with_name("python"), "-c", MAKE_MATRICES.replace("SIZE", str(size)), scratch], check=True)
        launch = (
            "--kernel",
            "matmul_tiled",
            "--grid",
            f"{size // 16},{size // 16}",
            "--block",
            "16,16",
            "--save",
            scratch / "out",
        )
        return [
            gpucc,
            "run",
            ROOT / "tests/kernels/matmul_tiled.mlir",
            *launch,
            *(scratch / f"{name}.npy" for name in "abc"),
        ]

    def many_blocks(blocks: int) -> float:
        (scratch / "blocks.mlir").write_text(PRIVATE_WORK)
        launch = "--kernel", "k", "--grid", str(blocks), "--block", "256", "--save", scratch / "out"
        return megabytes([gpucc, "run", scratch / "blocks.mlir", *launch])

    small = matmul(256)
    rounds = [(milliseconds(small), milliseconds([*small, "--on", "vulkan"], LAVAPIPE)) for _ in range(9)]
    (ours, theirs), memory = map(statistics.median, zip(*rounds, strict=True)), megabytes(small)
    large = matmul(816)  # 10.2 times the work
    longer, more = statistics.median(milliseconds(large) for _ in range(3)), megabytes(large)
    few, many = many_blocks(10_000), many_blocks(100_000)
    print(f"\nmatmul_tiled, 256 x 256 x 256: {ours:.0f} ms and {memory:.0f} MB; on lavapipe, {theirs:.1f} ms")
    print(f"816 x 816 x 256: {longer:.0f} ms and {more:.0f} MB\n10,000 and 100,000 blocks: {few:.0f} and {many:.0f} MB")
    return [
        target("ratio of kernel times", ours / theirs, 150),
        target("growth of time for 10 times the work", longer / ours, 12),
        target("growth of memory for 10 times the work", more / memory, 11),
        target("growth of memory for 10 times the blocks", many / few, 1.2),
    ]
