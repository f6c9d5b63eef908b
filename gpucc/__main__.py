"""The entry point of the `gpucc` command. Under `gpucc serve`, it hands the work over before it imports anything."""

import os
import sys


def main() -> None:
    if address := os.environ.get("GPUCC_SERVER"):
        from gpucc.serving import hand_over

        hand_over(address)
    from gpucc import backends

    backends.prepare_for(sys.argv)  # LLVM takes as long to load as the rest of gpucc takes to have work for it
    from gpucc import cli

    cli.main()


if __name__ == "__main__":
    main()
