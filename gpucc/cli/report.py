"""Shows diagnostics on standard error, and ends the command."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, NoReturn

import click

from gpucc.diagnostics import Diagnostic
from gpucc.outcome import Outcome, Policy

_STYLES = {"warning": "bold magenta", "note": "bold cyan"}


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options about diagnostics, which reach the command as `policy`."""

    @click.option(
        "--diagnostics",
        type=click.Choice(["text", "json"]),
        default="text",
        help="How to write diagnostics; json is one object to a line.",
    )
    @click.option("-w", "hide", is_flag=True, help="Show no warnings.")
    @click.option("-Werror", "strict", is_flag=True, help="Make each warning an error.")
    @wraps(command)
    def with_policy(diagnostics: str, hide: bool, strict: bool, **others: Any) -> None:
        command(policy=Policy(diagnostics, hide, strict), **others)

    return with_policy


def finish(outcomes: Iterable[Outcome]) -> NoReturn:
    """Exits with the worst status of all."""
    status = 0
    for outcome in outcomes:
        show = _dump if outcome.policy.format == "json" else _draw if sys.stderr.isatty() else _print
        for group in dict.fromkeys(_with_notes(outcome.diagnostics)):  # several targets often fail alike
            show(group)
        status = max(status, outcome.status)
    sys.exit(status)


def _with_notes(diagnostics: Sequence[Diagnostic]) -> list[tuple[Diagnostic, ...]]:
    starts = [i for i, diagnostic in enumerate(diagnostics) if diagnostic.severity != "note"]
    return [tuple(diagnostics[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _print(group: Sequence[Diagnostic]) -> None:
    print(*group, sep="\n", file=sys.stderr)


def _dump(group: Sequence[Diagnostic]) -> None:
    import json

    first, *notes = (
        {"severity": severity, "file": file, "line": line or None, "column": column or None, "message": message}
        for severity, (file, line, column), message, _, _ in group
    )
    print(json.dumps({**first, "notes": notes}), file=sys.stderr)


def _draw(group: Sequence[Diagnostic]) -> None:
    from rich.console import Console
    from rich.text import Text

    for diagnostic in group:
        severity = f"{diagnostic.severity}: ", _STYLES.get(diagnostic.severity, "bold red")
        text = Text.assemble((f"{diagnostic.place}: ", "bold"), severity, (diagnostic.message, "bold"))
        if diagnostic.excerpt:
            text.append(f"\n{diagnostic.excerpt}\n").append(diagnostic.pointer(), "bold green")
        Console(stderr=True).print(text, soft_wrap=True)
