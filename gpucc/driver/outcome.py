"""Records the result of the work on one input: its diagnostics and its exit status."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpucc.support import timing
from gpucc.support.diagnostics import CompileError, Diagnostic, InternalError, Place, Report, as_severity
from gpucc.support.files import display_name
from gpucc.support.typing import NamedTuple

INPUT_ERROR, INTERNAL_ERROR = 1, 70


class Policy(NamedTuple):
    """The user's choices about diagnostics."""

    format: str = "text"  # `text` or `json`
    hide_warnings: bool = False
    warnings_are_errors: bool = False
    time_passes: bool = False


class Outcome:
    def __init__(self, path: str, policy: Policy) -> None:
        self.path, self.policy = path, policy
        self.diagnostics: list[Diagnostic] = []
        self.status = 0
        self.report = ""  # the text of --report for this input
        self.uses_stdout = False  # an output went to stdout, so the report must not
        self.times: dict[str, float] = {}  # the seconds of each step, for --time-passes
        timing.record(self.times if policy.time_passes else None)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Records any failure inside the block, and lets the caller continue."""
        try:
            yield
        except CompileError as problem:
            self.diagnostics += problem.diagnostics
            self.status = max(self.status, INPUT_ERROR)
        except OSError as problem:  # This is not a bug in gpucc: the system is out of disk space, files or processes.
            cause = f"{problem.strerror}: {problem.filename}" if problem.filename else problem.strerror or str(problem)
            self.diagnostics.append(Diagnostic("error", Place(display_name(self.path)), cause))
            self.status = max(self.status, INPUT_ERROR)
        except Exception as problem:
            self.diagnostics.append(Diagnostic("internal error", Place(display_name(self.path)), describe_bug(problem)))
            self.status = INTERNAL_ERROR

    @contextmanager
    def warnings(self) -> Iterator[Report]:
        """Collects the warnings of one step.

        If warnings count as errors, the step fails after it has given them all.
        """
        found: list[Diagnostic] = []

        def report(diagnostics: Sequence[Diagnostic]) -> None:
            if diagnostics and diagnostics[0].severity == "remark":  # remarks were requested, so they are always shown
                self.diagnostics += diagnostics
            elif not self.policy.hide_warnings:
                found.extend(diagnostics)

        try:
            yield report
        finally:
            self.diagnostics += as_severity(found, "error") if self.policy.warnings_are_errors else found
        if found and self.policy.warnings_are_errors:
            raise CompileError([])


def describe_bug(bug: Exception) -> str:
    if isinstance(bug, InternalError):
        return f"{bug}; this is a bug in gpucc"
    from traceback import extract_tb

    frame = extract_tb(bug.__traceback__)[-1]
    return f"{bug!r:.300} at {os.path.basename(frame.filename)}:{frame.lineno}; this is a bug in gpucc"
