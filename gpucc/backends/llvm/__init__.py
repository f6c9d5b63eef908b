"""Core to LLVM IR, and LLVM itself: all that the NVVM and ROCDL back ends share."""
