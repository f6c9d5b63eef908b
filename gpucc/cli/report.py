"""Shows diagnostics on standard error, and ends the command."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import wraps

from gpucc.cli.commands import Function, option
from gpucc.driver.batch import Batch
from gpucc.driver.outcome import Outcome, Policy
from gpucc.support import files
from gpucc.support.diagnostics import CompileError, Diagnostic
from gpucc.support.typing import Any, NoReturn

_PATIENCE = 0.2  # the seconds after which a batch gets a progress bar
_STYLES = {"warning": "bold magenta", "note": "bold cyan"}


def policy_options(command: Function) -> Function:
    """Adds the options about diagnostics, which reach the command as `policy`."""

    @option(
        "--diagnostics",
        choices=["text", "json"],
        default="text",
        help="The format of diagnostics. With json, each line is one object.",
    )
    @option("-w", "hide", is_flag=True, help="Show no warnings.")
    @option("-Werror", "strict", is_flag=True, help="Make each warning an error.")
    @option("--time-passes", is_flag=True, help="Show how long each step took, on standard error.")
    @wraps(command)
    def with_policy(diagnostics: str, hide: bool, strict: bool, time_passes: bool, **others: Any) -> None:
        command(policy=Policy(diagnostics, hide, strict, time_passes), **others)

    return with_policy


def finish(outcomes: Batch | Sequence[Outcome]) -> NoReturn:
    """Shows each outcome as it arrives, and exits with the worst status."""
    status, failures, bar, is_json = 0, 0, None, False
    start, wants_bar = time.monotonic(), len(outcomes) > 1 and os.isatty(2) and os.environ.get("TERM") != "dumb"
    with closing(outcome for outcome in outcomes) as coming, ExitStack() as cleanup:
        for done, outcome in enumerate(coming, 1):
            is_json = outcome.policy.format == "json"
            if bar and (outcome.diagnostics or outcome.report or outcome.times):
                bar.hide()
            _show(outcome)
            status, failures = max(status, outcome.status), failures + bool(outcome.status)
            if not bar and wants_bar and not is_json and time.monotonic() - start > _PATIENCE:
                from gpucc.cli.progress import Bar

                bar = Bar(len(outcomes))
                cleanup.callback(bar.hide)
            if bar:
                bar.move_to(done)
    if failures and len(outcomes) > 1 and not is_json:
        _say(f"gpucc: {failures} of {len(outcomes)} inputs failed")
    sys.exit(status)


def _show(outcome: Outcome) -> None:
    if outcome.report and outcome.uses_stdout:
        _say(outcome.report.removesuffix("\n"))
    elif outcome.report:
        with outcome.catching():
            _report(outcome.report)
    show = _dump if outcome.policy.format == "json" else _draw if takes_colour(2) else _print
    for group in dict.fromkeys(_with_notes(outcome.diagnostics)):  # several targets often give the same error
        if group[0].severity == "internal error":
            from gpucc.cli.group import command_for

            group += (Diagnostic("note", group[0].place, f"to reproduce it: {command_for(outcome.path)}"),)
        show(group)
    if outcome.times:
        _show_times(outcome)


def _show_times(outcome: Outcome) -> None:
    name, times = files.display_name(outcome.path), {step: 1000 * time for step, time in outcome.times.items()}
    if outcome.policy.format == "json":
        import json

        return _say(json.dumps({"file": name, "milliseconds": times}))
    total = sum(times.values())
    rows = (f"{time:10.1f} ms {time / total:4.0%}  {step}" for step, time in (*times.items(), ("total", total)))
    return _say("\n".join([f"{name}:", *rows]))


def takes_colour(descriptor: int) -> bool:
    return os.isatty(descriptor) and not os.environ.get("NO_COLOR")


def _report(text: str) -> None:
    try:
        files.write_all({files.STANDARD_STREAM: text.encode(errors="surrogateescape")})
    except CompileError:
        files.discard(1)  # so that the error is reported only once
        raise


def _say(text: str) -> None:
    """Writes to standard error. If that has been closed, the work continues without diagnostics."""
    import click

    try:
        click.echo(text, err=True)
    except OSError:
        files.discard(2)


def _with_notes(diagnostics: Sequence[Diagnostic]) -> list[tuple[Diagnostic, ...]]:
    starts = [i for i, diagnostic in enumerate(diagnostics) if diagnostic.severity != "note"]
    return [tuple(diagnostics[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _print(group: Sequence[Diagnostic]) -> None:
    _say("\n".join(map(str, group)))


def _dump(group: Sequence[Diagnostic]) -> None:
    import json

    first, *notes = (
        {"severity": severity, "file": file, "line": line or None, "column": column or None, "message": message}
        for severity, (file, line, column), message, _, _ in group
    )
    _say(json.dumps({**first, "notes": notes}))


def _draw(group: Sequence[Diagnostic]) -> None:
    from rich.console import Console
    from rich.text import Text

    for diagnostic in group:
        severity = f"{diagnostic.severity}: ", _STYLES.get(diagnostic.severity, "bold red")
        text = Text.assemble((f"{diagnostic.place}: ", "bold"), severity, (diagnostic.message, "bold"))
        if diagnostic.excerpt:
            text.append(f"\n{diagnostic.excerpt}\n").append(diagnostic.pointer(), "bold green")
        Console(stderr=True).print(text, soft_wrap=True)
