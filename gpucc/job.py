"""One input and all its targets: names the outputs, makes them and writes them."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpucc import backends, driver, files
from gpucc.backends.interface import BackEnd
from gpucc.diagnostics import error
from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.outcome import Outcome, Policy


class Plan(NamedTuple):
    """What to make of each input."""

    targets: Sequence[str]  # empty if the input is to say
    kinds: Sequence[str]
    options: Options
    policy: Policy
    named: Mapping[str, str]  # the path of each kind of output that the user has named
    folder: str  # for the others

    def outputs(self, path: str, target: str, back_end: BackEnd) -> dict[str, str]:
        """The path of each kind of output. Raises LookupError if the target lacks one of the kinds."""
        extensions = {**back_end.extensions, **driver.COMMON_EXTENSIONS}
        for kind in self.kinds:
            if kind not in extensions:
                raise LookupError(f"{target} has no output of the kind '{kind}'; it has {', '.join(extensions)}")
        start = os.path.join(self.folder, f"{stem(path)}.{target}")
        return {kind: self.named.get(kind) or f"{start}.{extensions[kind]}" for kind in self.kinds}


def stem(path: str) -> str:
    return "stdin" if path == files.STANDARD_STREAM else os.path.splitext(os.path.basename(path))[0]


def compile_file(plan: Plan, path: str) -> Outcome:
    outcome = Outcome(path, plan.policy)
    with outcome.catching():
        with outcome.warnings() as warn:
            module = driver.load(files.read_source(path), warn)
        for name in plan.targets or _own_targets(plan, path, module):
            with outcome.catching():
                back_end, target = backends.find(name)
                paths = plan.outputs(path, name, back_end)
                with outcome.warnings() as warn:
                    made = driver.compile_module(module, back_end, target, paths, plan.options, warn)
                if plan.folder:
                    files.make_folder(plan.folder)
                files.write_all({paths[kind]: data for kind, data in made.items()})
    return outcome


def _own_targets(plan: Plan, path: str, module: Op) -> list[str]:
    from gpucc.backends.attached import attached_targets

    targets = attached_targets(module)
    if not targets:
        raise error(
            module.loc, "there is no target: pass -t, as in -t sm_90, or give the gpu.module a target attribute"
        )
    for position, (name, location) in enumerate(targets.items()):
        if position and plan.named:
            raise error(location, f"-o and --reflect take one target, but the input has {', '.join(targets)}: pass -t")
        try:
            plan.outputs(path, name, backends.find(name)[0])
        except LookupError as problem:
            raise error(location, str(problem)) from None
    return list(targets)
