// NVIDIA's own calculator. Each line of input is a chip's number, its SM's threads and shared bytes, and a kernel's
// threads, registers and shared bytes. Each line of output is the blocks that are then resident.
#include <cstdio>
#include <cuda_occupancy.h>

int main() {
  cudaOccDeviceProp chip;
  cudaOccFuncAttributes kernel;
  cudaOccDeviceState state;
  int number, threads;
  while (scanf("%d %d %zu %d %d %zu", &number, &chip.maxThreadsPerMultiprocessor, &chip.sharedMemPerMultiprocessor,
               &threads, &kernel.numRegs, &kernel.sharedSizeBytes) == 6) {
    chip.computeMajor = number / 10, chip.computeMinor = number % 10;
    chip.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    chip.regsPerBlock = chip.regsPerMultiprocessor = 65536;
    chip.warpSize = 32, chip.numSms = 1, chip.sharedMemPerBlock = 48 << 10;
    chip.reservedSharedMemPerBlock = number >= 80 ? 1024 : 0;
    chip.sharedMemPerBlockOptin = chip.sharedMemPerMultiprocessor - chip.reservedSharedMemPerBlock;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &chip, &kernel, &state, threads, 0)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}
