"""gpucc compiles MLIR's gpu dialect to PTX, HSACO and SPIR-V. Its only public Python name is `__version__`."""

__version__ = "0.1.0"
