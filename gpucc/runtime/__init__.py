"""`gpucc run`: the interpreter, and launchers for real devices. Only this package needs the extra `run`."""
