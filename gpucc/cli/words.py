"""Expands `@FILE` in the words of the command line."""

import os
from collections.abc import Iterable, Iterator

import click

from gpucc.support.files import place_of


def expand(words: Iterable[str], within: tuple[str, ...] = ()) -> Iterator[str]:
    """Replaces each `@FILE` by the words in that file. As in gcc, the word is kept if there is no such file."""
    for word in words:
        if not (word.startswith("@") and os.path.exists(word[1:])):
            yield word
        elif (place := place_of(word[1:])) in within:
            raise click.UsageError(f"{word} names itself")
        else:
            yield from expand(_read(word[1:]), (*within, place))


def _read(path: str) -> Iterator[str]:
    """Yields the file's words.

    Each line is split as a shell would split it, unless the whole line is a file name, as in the output of `find` or
    `ls`.
    """
    import shlex

    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read()
    except OSError as problem:
        raise click.UsageError(f"cannot read @{path}: {problem.strerror}") from None
    if "\0" in text:
        raise click.UsageError(f"@{path} is binary or UTF-16; save it as UTF-8 text")
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from [line] if os.path.exists(line) else () if line.lstrip().startswith("#") else shlex.split(line)
        except ValueError as problem:
            raise click.UsageError(f"{path}:{number}: {str(problem).lower()}") from None
