"""Compiles one input for one target: parses, verifies, lowers and emits it."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial

from gpucc import dialects
from gpucc.backends.interface import BINARY, HEADER_PART, BackEnd, Request
from gpucc.dialects.data_layout import with_packing
from gpucc.frontend.parser import CanPassOver, Parser, parse
from gpucc.frontend.verifier import verify
from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.passes.context import Context
from gpucc.support import limits
from gpucc.support.diagnostics import CompileError, Diagnostic, InternalError, Report, Source
from gpucc.support.timing import timed
from gpucc.support.typing import TYPE_CHECKING
from gpucc.target import Target

if TYPE_CHECKING:
    from gpucc.dialects.core.records import Core

SEPARATOR = "// -----"


def extensions_of(back_end: BackEnd) -> dict[str, str]:
    """Returns each kind of output that `compile_module` can make with the back end, with its file extension."""
    extensions = {**back_end.extensions, "ir": "mlir", "reflect": "json"}
    return {**extensions, "header": "h"} if back_end.has_host_api else extensions


def load(source: Source, warn: Report, start: int = 0, stop: int | None = None) -> Op:
    """Parses and verifies the source, or a part of it. The ops that gpucc does not read are passed over."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), limits.RECURSION))
    warnings: list[Sequence[Diagnostic]] = []
    try:
        try:
            return _load(Parser, source, warnings.append, start, stop)
        except CanPassOver:
            pass
        except CompileError:
            if not source.mentions("tensor", start, stop):  # an op on tensors can fail in any way
                raise
        from gpucc.frontend.lenient import LenientParser

        warnings.clear()
        return _load(LenientParser, source, warnings.append, start, stop)
    finally:
        for warning in warnings:
            warn(warning)


def _load(parser: type[Parser], source: Source, warn: Report, start: int, stop: int | None) -> Op:
    with timed("parse"):
        module = parse(source, dialects, warn, start, stop, parser)
        if "gpucc." in source.text:  # Only IR that gpucc has printed can need an upgrade.
            from gpucc.dialects.core.upgrade import upgrade

            upgrade(module)
    with timed("verify"):
        verify(module, dialects, warn)
    return module


def sections(source: Source, split: bool) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each section between separators. Without `split`, there is one section."""
    start = 0
    for separator in re.finditer(rf"{SEPARATOR}[ \t]*$", source.text, re.MULTILINE) if split else ():
        yield start, separator.start()
        start = separator.end()
    yield start, len(source.text)


def run_passes(
    module: Op, names: Sequence[str], target: Target, after: Callable[[str, Op], None], options: Options, report: Report
) -> Op:
    from gpucc.passes.pipeline import run_named

    return run_named(module, names, Context(target, options, report), after)


def verify_pass(name: str, module: Op) -> None:
    """Verifies a pass's result. Invalid IR is a bug in the pass, so it raises InternalError."""
    try:
        verify(module, dialects, lambda warnings: None)
    except CompileError as problem:
        first = problem.diagnostics[0]
        raise InternalError(f"after the pass '{name}', the IR from {first.place} is invalid: {first.message}") from None


def compile_module(
    module: Op, back_end: BackEnd, target: Target, kinds: Collection[str], options: Options, warn: Report
) -> dict[str, bytes]:
    """Returns the bytes of each requested kind of output (see `extensions_of`). The module is not changed."""
    module, options = with_packing(module, options)
    work = partial(_compile, module, back_end, target, kinds)
    if not options.promotes_automatically:
        return work(options, warn)
    from gpucc.passes.lower.promote.fallback import with_fallback

    return with_fallback(work, module.loc, options, warn)


def _compile(
    module: Op, back_end: BackEnd, target: Target, kinds: Collection[str], options: Options, warn: Report
) -> dict[str, bytes]:
    from gpucc.driver.parts import compile_in_parts
    from gpucc.passes.pipeline import until_gather

    settings = back_end.settings_reader()(back_end.name, target, options, warn).read(module)
    if settings.features or settings.subgroup_size or target.features or target.matrix_tiles:
        from gpucc.backends.features import configure

        target = configure(back_end, target, settings, module.loc)
    if back_end.libraries:
        target = back_end.libraries.extend(target, options)
    context = Context(target, options, warn)
    outlined, target = until_gather(module, context), context.target
    outputs = compile_in_parts(outlined, back_end, target, kinds, options, warn)
    missing = [kind for kind in kinds if kind not in outputs]
    if missing or not outputs:
        core = _to_core(outlined, back_end, target, options, warn)
        if not outputs:
            outputs = _emit(outlined, core, back_end, missing, options, warn)
        elif missing != ["ir"]:  # the linked output has been validated already
            outputs = _emit(outlined, core, back_end, missing, options._replace(validate=False), warn) | outputs
        if "ir" in kinds:
            from gpucc.frontend.printer import print_module

            outputs["ir"] = print_module(core.module).encode(errors="surrogateescape")
    if options.offload and "reflect" in kinds:
        from gpucc.outputs.functions import describe_functions
        from gpucc.outputs.reflection import with_functions

        outputs["reflect"] = with_functions(
            outputs["reflect"], lambda kernels: [f.description for f in describe_functions(outlined, kernels, target)]
        )
    return {kind: outputs[kind] for kind in kinds}


def _to_core(outlined: Op, back_end: BackEnd, target: Target, options: Options, warn: Report) -> "Core":
    from gpucc.passes.pipeline import from_gather

    if leaner := back_end.leaner_target(target, outlined):
        core, warnings = None, list[Sequence[Diagnostic]]()
        with suppress(CompileError):
            core = from_gather(outlined, Context(leaner, options, warnings.append))
        if core:
            for warning in warnings:
                warn(warning)
            return core
    return from_gather(outlined, Context(target, options, warn))


def _emit(
    outlined: Op, core: "Core", back_end: BackEnd, kinds: Collection[str], options: Options, warn: Report
) -> dict[str, bytes]:
    from gpucc.passes.checks.intrinsics import blame_intrinsic
    from gpucc.passes.progress import refuse_lowered

    needed = dict.fromkeys(BINARY if kind == "header" else kind for kind in kinds)
    request = Request(core, [kind for kind in needed if kind in back_end.extensions], options, warn)
    try:
        with timed("emit"):
            emitted = back_end.emit(request)
    except InternalError as failure:
        blame_intrinsic(core.module, failure)
        raise
    outputs = dict(emitted.outputs)
    if "reflect" in kinds:
        from gpucc.outputs.reflection import describe_kernels, document

        outputs["reflect"] = document(core.target, emitted, describe_kernels(core, emitted))
    if "header" in kinds or HEADER_PART in kinds:
        from gpucc.outputs.header import header_part, write_header

        target, functions = core.target, []
        gathered = run_passes(outlined, ["gather"], target, lambda *_: None, options._replace(offload=False), warn)
        refuse_lowered(gathered, "--emit header")
        if options.offload:
            from gpucc.outputs.functions import describe_functions

            functions = describe_functions(outlined, {kernel.name for kernel in core.kernels}, target)
        api = back_end.host_api(target)
        part = partial(header_part, core, gathered, emitted, api, options.header_prefix, functions)
        if "header" in kinds:
            outputs["header"] = write_header([(part(is_for_api=False), outputs[BINARY])], api)
        if HEADER_PART in kinds:
            outputs[HEADER_PART] = part(is_for_api=True).encoded()
    return outputs
