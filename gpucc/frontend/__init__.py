"""MLIR text in and out: the parser, the verifier and the printer. The ops come from gpucc.dialects."""
