"""Bounds on the input. Past one of them gpucc gives a located error instead of running out of stack or memory."""

NESTING = 200  # of regions, types, attributes, affine expressions and inlined calls
LITERAL_LENGTH = 4096  # characters of one number
EXPANSION = 1_000_000  # nodes from aliases; ops in one kernel after inlining
VECTOR_LENGTH = 4096  # elements, in compiled code
INITIAL_DATA = 1 << 26  # bytes of one global, unless they are all zero
LOOP_STEPS = 250_000  # iterations of one loop in the interpreter, unless the user allows more

# Python frames that input nested to the limit may need, with room to spare.
RECURSION = 50 * NESTING
