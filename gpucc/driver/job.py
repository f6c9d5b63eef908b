"""Compiles one input for all its targets: makes the outputs that the plan names, and writes them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gpucc import backends
from gpucc.backends.interface import BINARY, HEADER_PART, Container
from gpucc.driver import compilation
from gpucc.driver.outcome import Outcome
from gpucc.driver.plan import API_HEADER, DEPFILE, MLIR, Output, Plan, PlanError, check_places
from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.support import files
from gpucc.support.diagnostics import Location, Report, error

Build = Mapping[str, bytes]  # the outputs of one compilation, by kind


def compile_file(plan: Plan, path: str) -> Outcome:
    outcome = Outcome(path, plan.policy)
    with outcome.catching():
        with outcome.warnings() as warn:
            module = compilation.load(files.read_source(path, plan.options.defines, plan.options.file_prefix_map), warn)
            targets = plan.targets or _own_targets(plan, module, warn)
        with _blaming(module.loc):
            outputs = plan.outputs(path, targets)
            check_places(outputs, plan.options.link)
        groups = [targets] if plan.joins(targets) else [[name] for name in targets]
        for group in groups:  # a group that fails writes nothing, and does not stop the other groups
            with outcome.catching():
                with outcome.warnings() as warn:
                    maker = _OutputMaker(plan, path, module, [o for o in outputs if o.targets[0] in group], warn)
                    made = maker.make_all()
                    report = "".join(map(maker.report, group)) if plan.report else ""
                if plan.folder:
                    files.make_folder(plan.folder)
                files.write_all(made)
                if report:
                    outcome.report += report
                    outcome.uses_stdout = any(_is_stdout(output.path) for output in outputs)
    return outcome


def _is_stdout(path: str) -> bool:
    return path == files.STANDARD_STREAM or files.place_of(path) == files.place_of("/dev/stdout") != os.devnull


@contextmanager
def _blaming(location: Location) -> Iterator[None]:
    """Reports a PlanError as an error in the input.

    The command line has been checked already, but without knowing the input's own targets or their device libraries.
    """
    try:
        yield
    except PlanError as problem:
        raise error(location, str(problem)) from None


def _own_targets(plan: Plan, module: Op, warn: Report) -> list[str]:
    from gpucc.backends.attached import attached_targets, warn_of_foreign_targets

    warn_of_foreign_targets(module, warn)
    targets = attached_targets(module)
    if not targets:
        raise error(
            module.loc, "there is no target: pass -t, as in -t sm_90, or give the gpu.module a target attribute"
        )
    for name, location in targets.items():
        with _blaming(location):
            plan.back_end(name)
    return list(targets)


class _OutputMaker:
    """Makes the bytes of each output. It compiles the input once for each target, however many outputs need that."""

    def __init__(self, plan: Plan, path: str, module: Op, outputs: Sequence[Output], warn: Report) -> None:
        self._plan, self._path, self._module, self._outputs, self._warn = plan, path, module, outputs, warn
        self._name = files.display_name(path)
        self._file_builds: dict[str, Build] = {}  # by target
        self._module_builds: dict[str, list[Build]] = {}  # by target; `--emit mlir` compiles each gpu.module apart

    def make_all(self) -> dict[str, bytes]:
        """Returns the contents of each file, by its path."""
        if self._plan.options.device_libs:
            with _blaming(self._module.loc):
                check_places(self._outputs, self._libraries([name for o in self._outputs for name in o.targets]))
        made = {output.path: self._make(output) for output in self._outputs}
        # A target that no kernel is compiled for has empty temporaries.
        return {path: data for path, data in made.items() if data}

    def report(self, target: str) -> str:
        from gpucc.backends.blame import BadAssembly
        from gpucc.outputs.report import report

        builds, plan = self._builds(target), self._plan
        try:
            return (
                report(self._module.loc.source, target, builds, plan.report, plan.options, self._warn) if builds else ""
            )
        except BadAssembly as fault:
            raise fault.located(self._module) from None

    def _make(self, output: Output) -> bytes:
        kind, targets = output.kind, output.targets
        if kind == DEPFILE:
            from gpucc.outputs.depfile import depfile

            inputs = [] if self._path == files.STANDARD_STREAM else [self._path]
            made, prefixes = [each.path for each in output.describes], self._plan.options.file_prefix_map
            return depfile(made, inputs + self._libraries(targets), self._name, prefixes)
        if kind == MLIR:
            from gpucc.outputs.binaries import with_binaries

            plan = self._plan
            return with_binaries(self._module, plan.targets, plan.options, self._compile_module, self._warn)
        if kind == API_HEADER:
            from gpucc.outputs.header import api_header

            (back_end, target), builds = backends.find(targets[0]), self._compile_all(targets)
            embedded = self._embedded(targets[0])
            packed = embedded.pack(builds, self._name) if embedded else None
            return api_header(builds.values(), back_end.host_api(target), packed, self._name)
        if container := backends.find(targets[0])[0].containers.get(kind):
            return container.pack(self._compile_all(targets), self._name)
        if output.is_temporary:
            return b"\n".join(build[kind] for build in self._builds(targets[0]))
        return self._compile_file(targets[0])[kind]

    def _embedded(self, name: str) -> Container | None:
        """Returns the container that the header for the target's API is to hold."""
        back_end, target = backends.find(name)
        kind = back_end.host_api(target).container if self._plan.embeds_fatbin else None
        return back_end.containers[kind] if kind else None

    def _compile_all(self, targets: Sequence[str]) -> dict[str, Build]:
        return {backends.find(name)[1].name: self._compile_file(name) for name in targets}

    def _builds(self, target: str) -> Sequence[Build]:
        """Returns what has been compiled for the target so far."""
        return [self._file_builds[target]] if target in self._file_builds else self._module_builds.get(target, [])

    def _compile_file(self, target: str) -> Build:
        """Compiles all the input's kernels to every kind of output that is needed for the target."""
        if target not in self._file_builds:
            containers = backends.find(target)[0].containers
            kinds = [BINARY, "reflect"] if self._plan.report else []
            for output in self._outputs:
                if target not in output.targets or output.kind in (DEPFILE, MLIR):
                    continue
                if output.kind == API_HEADER:
                    embedded = self._embedded(target)
                    kinds += HEADER_PART, BINARY, *(embedded.contents if embedded else ())
                else:
                    kinds += containers[output.kind].contents if output.kind in containers else [output.kind]
            self._file_builds[target] = self._compile(self._module, target, kinds, self._plan.options)
        return self._file_builds[target]

    def _compile_module(self, module: Op, target: str, options: Options) -> Build:
        """Compiles the kernels of one `gpu.module`, for `--emit mlir`."""
        temporaries = (output.kind for output in self._outputs if output.is_temporary and target in output.targets)
        build = self._compile(module, target, [BINARY, "reflect", *temporaries], options)
        self._module_builds.setdefault(target, []).append(build)
        return build

    def _compile(self, module: Op, target: str, kinds: Sequence[str], options: Options) -> Build:
        return compilation.compile_module(module, *backends.find(target), dict.fromkeys(kinds), options, self._warn)

    def _libraries(self, targets: Sequence[str]) -> list[str]:
        """Returns the files that compiling for the targets reads, besides the input."""
        options, paths = self._plan.options, list[str]()
        for name in dict.fromkeys(targets):
            if libraries := backends.find(name)[0].libraries:
                paths += options.link
                if options.device_libs:
                    paths += libraries.find(options.device_libs, self._name)
        return paths
