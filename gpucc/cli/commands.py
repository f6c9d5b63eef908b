"""Declares commands and their parameters without click, whose import takes longer than the passes on a small kernel.

A declaration has two readers. `Command.read` understands the usual spellings of a correct command line.
`gpucc.cli.group` builds click's command from the same declaration, for help, completion, usage errors and every other
spelling.
"""

from collections.abc import Callable, Sequence

from gpucc.support.typing import Any

Function = Callable[..., None]
Decorator = Callable[[Function], Function]


class UsageError(Exception):
    """A mistake in the command line. A command raises it only before it has had any effect."""


class BadValue(UsageError):
    """A mistake in the value of one parameter."""


class Parameter:
    """An option, or an argument if it has no flags. The keywords in `settings` are click's."""

    def __init__(
        self,
        name: str,
        flags: Sequence[str],
        choices: Sequence[str] = (),
        least: int | None = None,  # if this is given, the value is an integer
        most: int | None = None,
        parse: Callable[[Any], Any] | None = None,  # converts the value, or the default, and may raise BadValue
        **settings: Any,
    ) -> None:
        self.name, self.flags, self.settings = name, flags, settings
        self.choices, self.least, self.most, self.parse = choices, least, most, parse
        self.is_flag, self.is_multiple = settings.get("is_flag", False), settings.get("multiple", False)

    def value(self, texts: Sequence[str]) -> object:
        """Returns what the command receives, given the text that came with each use of the parameter."""
        value: object
        if self.is_flag:
            value = bool(texts)
        elif self.is_multiple or not self.flags:
            value = tuple(map(self._convert, texts))
        else:
            value = self._convert(texts[-1]) if texts else self.settings.get("default")
        return self.parse(value) if self.parse else value

    def _convert(self, text: str) -> str | int:
        if self.choices and text not in self.choices:
            raise BadValue
        if self.least is None:
            return text
        try:
            number = int(text)
        except ValueError:
            raise BadValue from None
        if number < self.least or (self.most is not None and number > self.most):
            raise BadValue
        return number


class Command:
    """A function with the parameters that its decorators have declared. Its docstring is the help."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.parameters: Sequence[Parameter] = vars(function)["parameters"]

    def read(self, words: Sequence[str]) -> dict[str, object]:
        """Returns the function's arguments, for a command that takes options and one or more inputs.

        It raises UsageError for anything that it does not understand, and leaves the verdict to click.
        """
        options = {flag: parameter for parameter in self.parameters for flag in parameter.flags}
        (inputs,) = (parameter for parameter in self.parameters if not parameter.flags)
        texts: dict[Parameter, list[str]] = {parameter: [] for parameter in self.parameters}
        rest = iter(words)
        for word in rest:
            flag, equals, text = word.partition("=")
            if word == "-" or not word.startswith("-"):
                parameter, text = inputs, word
            elif flag in options and not equals:
                parameter = options[flag]
                if not parameter.is_flag and (text := next(rest, "--")) == "--":
                    raise UsageError
            elif flag in options and len(flag) > 2 and text and not options[flag].is_flag:  # as in --emit=asm
                parameter = options[flag]
            elif flag not in options and word[:2] in options and not options[word[:2]].is_flag:  # as in -O2
                parameter, text = options[word[:2]], word[2:]
            else:
                raise UsageError
            texts[parameter].append(text)
        if not texts[inputs]:
            raise UsageError
        return {parameter.name: parameter.value(texts[parameter]) for parameter in self.parameters}


def option(*names: str, **keywords: Any) -> Decorator:
    """Declares an option by its flags. The command's name for it comes last, if that differs from the last flag's."""
    flags = [name for name in names if name.startswith("-")]
    return _declaring(Parameter(names[-1].lstrip("-").replace("-", "_"), flags, **keywords))


def argument(name: str, **keywords: Any) -> Decorator:
    return _declaring(Parameter(name, (), **keywords))


def _declaring(parameter: Parameter) -> Decorator:
    def declare(function: Function) -> Function:
        vars(function).setdefault("parameters", []).insert(0, parameter)  # `functools.wraps` passes the list on
        return function

    return declare
