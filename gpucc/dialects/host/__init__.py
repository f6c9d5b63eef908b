"""The dialects that gpucc reads so that a file's kernels can be compiled, though it compiles none of their ops."""
