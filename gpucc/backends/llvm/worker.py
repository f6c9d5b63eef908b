"""The program that runs LLVM: it answers each job on its standard input, until that ends.

It is run by its path and imports nothing of gpucc's, so that it loads while its parent is parsing.
"""

import marshal
import os
import sys
from contextlib import suppress

from llvmlite import binding


def compile_job(text: str, triple: str, chip: str, level: int, kinds: list[str]) -> dict[str, bytes]:
    target = binding.Target.from_triple(triple)
    machine = target.create_target_machine(cpu=chip, opt=level, reloc="pic", codemodel="default")
    module = binding.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}', binding.create_context())
    module.name = "gpucc"
    module.verify()
    if level:  # a pass manager serves only once
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=level))
        builder.getModulePassManager().run(module, builder)
    outputs = {"llvm": str(module).encode()} if "llvm" in kinds else {}
    if "asm" in kinds:  # code generation changes the module
        outputs["asm"] = machine.emit_assembly(module.clone() if "object" in kinds else module).encode()
    if "object" in kinds:
        outputs["object"] = machine.emit_object(module)
    return outputs


def main() -> None:
    with suppress(ImportError):  # only Unix has core dumps
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever LLVM prints must not pass for an answer
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        marshal.dump(compile_job(*marshal.load(sys.stdin.buffer)), answers)
        answers.flush()
    os._exit(0)  # with no teardown


if __name__ == "__main__":
    try:
        main()
    except Exception as problem:
        sys.exit(f"{type(problem).__name__}: {problem}")
