"""Shows diagnostics on standard error, and ends the command."""

import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

from gpucc.batch import Outcome
from gpucc.diagnostics import Diagnostic

_STYLES = {"warning": "bold magenta", "note": "bold cyan"}


def finish(outcomes: Iterable[Outcome]) -> NoReturn:
    """Exits with the worst status of all."""
    status = 0
    for outcome in outcomes:
        _show(list(dict.fromkeys(outcome.diagnostics)))  # several targets often fail alike
        status = max(status, outcome.status)
    sys.exit(status)


def _show(diagnostics: Sequence[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        if sys.stderr.isatty():
            _draw(diagnostic)
        else:
            print(diagnostic, file=sys.stderr)


def _draw(diagnostic: Diagnostic) -> None:
    from rich.console import Console
    from rich.text import Text

    severity = f"{diagnostic.severity}: ", _STYLES.get(diagnostic.severity, "bold red")
    text = Text.assemble((f"{diagnostic.place}: ", "bold"), severity, (diagnostic.message, "bold"))
    if diagnostic.excerpt:
        text.append(f"\n{diagnostic.excerpt}\n").append(diagnostic.pointer(), "bold green")
    Console(stderr=True).print(text, soft_wrap=True)
