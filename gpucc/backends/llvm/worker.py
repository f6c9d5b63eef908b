"""The program that runs LLVM: it answers each job on its standard input, until that ends.

It is run by its path and imports nothing of gpucc's, so that it loads while its parent is parsing. Its arguments are
the parent's `sys.path`, which spares it Python's own search for packages.

A job can ask for a repair. The worker then sends the optimised IR as a string, and waits for the text that should go
to code generation in its place, or for None if that is the same.
"""

from __future__ import annotations

import _thread
import gc
import marshal
import os
import resource
import select
import sys
from contextlib import nullcontext
from functools import lru_cache
from types import SimpleNamespace

TYPE_CHECKING = False  # the parent may be waiting, and `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Package(str):
    """The name of a package that is loaded. As with a path, `/` gives a file in its folder."""

    def __truediv__(self, file: str) -> str:
        return os.path.join(sys.modules[self].__path__[0], file)


class _Unused:
    def __getattr__(self, name: str) -> None:
        return None


def _replace_slow_imports() -> None:
    """Stands in for the modules that would take half of llvmlite's time to load.

    It finds its library with `importlib.resources`, and needs the others only for its IR builder, its JIT and its
    readers of graphs and object files.
    """
    resources = SimpleNamespace(files=_Package, as_file=nullcontext)
    modules: dict[str, Any] = {"importlib.resources": resources, "llvmlite.ir": _Unused()}
    for name in "analysis", "dylib", "executionengine", "object_file", "orcjit":
        modules[f"llvmlite.binding.{name}"] = SimpleNamespace()
    sys.modules.update(modules)


if __name__ == "__main__":
    gc.disable()
    sys.path = sys.argv[1:]
    sys.tracebacklimit = 0  # the parent shows only the first lines of an error
    _replace_slow_imports()

from llvmlite import binding  # noqa: E402

Library = tuple[str, bytes]  # a path, and the bitcode in that file
_VERSION_FLAG = r'!"amdhsa_code_object_version", i32 \d+'


class Refusal(Exception):
    """An error that is the user's fault. Its arguments are a library's path or "", a symbol or "", and the problem."""


def _undefined(module: Any, provided: list[str]) -> list[str]:
    names = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    return [name for name in names if not name.startswith("llvm.") and name not in provided]


def _run(passes: Any, module: Any, builder: Any) -> None:
    """Runs a pass manager and frees it. llvmlite never would: the empty `_dispose` of its first base class wins."""
    passes.run(module, builder)
    binding.NewPassManager._dispose(passes)


def _link(module: Any, context: Any, library: Library, only_if_used: bool) -> None:
    path, data = library
    try:
        other = binding.parse_bitcode(data, context)
    except RuntimeError as problem:
        raise Refusal(path, "", f"this is not bitcode that LLVM 22 reads: {str(problem).splitlines()[-1]}") from None
    if other.triple.partition("-")[0] != module.triple.partition("-")[0]:
        raise Refusal(path, "", f"this bitcode is for {other.triple or 'no target'}, not for {module.triple}")
    if not only_if_used and "amdgcn" in module.triple:  # clang may have marked it with another code object version
        import re

        (own,) = re.findall(_VERSION_FLAG, str(module))
        other = binding.parse_assembly(re.sub(_VERSION_FLAG, own, str(other)), context)
    other.triple, other.data_layout = module.triple, module.data_layout
    wanted = {
        function.name: str(function.global_value_type) for function in module.functions if function.is_declaration
    }
    for function in (function for function in other.functions if not function.is_declaration):
        if function.name in wanted and wanted[function.name] != (type := str(function.global_value_type)):
            raise Refusal("", function.name, f"is {type} in {path}, but is called as {wanted[function.name]}")
        if only_if_used and function.linkage == binding.Linkage.external:
            function.linkage = "linkonce_odr"
    try:
        module.link_in(other)
    except RuntimeError as problem:
        raise Refusal(path, "", f"cannot link this file: {problem}") from None


def _link_all(
    module: Any,
    context: Any,
    machine: Any,
    own: list[Library],
    vendors: list[Library],
    exported: list[str],
    provided: list[str],
) -> None:
    """Links the libraries, and removes every definition that the kernels do not need."""
    for library in own:
        _link(module, context, library, only_if_used=False)
    for library in vendors:
        if _undefined(module, provided):
            _link(module, context, library, only_if_used=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported and not value.name.startswith("llvm."):
            value.visibility, value.linkage = "default", "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    _run(passes, module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=0)))
    for name in _undefined(module, provided):
        raise Refusal("", name, "is defined by none of the libraries")


def _new_machine(triple: str, chip: str, features: str, level: int) -> Any:
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu=chip, features=features, opt=level, reloc="pic", codemodel="default")


_kept_machine = lru_cache(maxsize=1)(_new_machine)


def compile_job(
    text: str,
    triple: str,
    chip: str,
    features: str,
    level: int,
    kinds: list[str],
    linking: tuple[Any, ...],
    repair: Callable[[str], str | None] | None,
) -> dict[str, bytes]:
    context = binding.create_context()
    # AMD's machine builds large tables of registers, so it is kept if a job leaves no trace in it. The attributes of a
    # library's functions may change its options, and NVPTX's machine numbers the calls of all its jobs.
    is_kept = "amdgcn" in triple and not linking
    machine = (_kept_machine if is_kept else _new_machine)(triple, chip, features, level)
    module = binding.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}', context)
    module.name = "gpucc"
    if linking:
        _link_all(module, context, machine, *linking)
    module.verify()
    if level:  # a pass manager can be run only once
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=level))
        _run(builder.getModulePassManager(), module, builder)
    if repair and (repaired := repair(str(module))):
        module = binding.parse_assembly(repaired, binding.create_context())
        module.name = "gpucc"
        module.verify()
    outputs = {"llvm": str(module).encode()} if "llvm" in kinds else {}
    if "asm" in kinds:  # code generation changes the module
        outputs["asm"] = machine.emit_assembly(module.clone() if "object" in kinds else module).encode()
    if "object" in kinds:
        outputs["object"] = machine.emit_object(module)
    return outputs


def _end_with_parent() -> None:
    """Exits as soon as the parent has gone, since a large job could otherwise run on for minutes."""
    watch = select.poll()
    watch.register(0, select.POLLHUP)
    watch.poll()
    os._exit(0)


def initialise() -> None:
    binding.set_option("", "-lsr-exp-narrow")  # this saves address computations in unrolled, strided loops
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _thread.start_new_thread(_end_with_parent, ())
    gc.freeze()
    gc.enable()
    jobs, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # LLVM's own output must not be mistaken for an answer

    def send(answer: Any) -> None:
        marshal.dump(answer, answers)
        answers.flush()

    def ask_parent(optimised: str) -> Any:
        send(optimised)
        return marshal.load(jobs)

    while jobs.peek(1):
        *job, repairs = marshal.load(jobs)
        try:
            send(compile_job(*job, repair=ask_parent if repairs else None))  # type: ignore[misc]
        except Refusal as refusal:
            send(refusal.args)
    os._exit(0)  # skip Python's teardown


if __name__ == "__main__":
    initialise()
    serve()
