"""Make a command's flags from the dataclasses that declare its options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from ..core.keywords import set_parameters
from ..core.options import Option, options_of
from ..judge.options import model_option
from .terminal import running


@dataclass(frozen=True)
class Setup:
    """Flags that have no keyword: a Python program imports its code, and calls `use_gpu`."""

    code: list[str] | None = model_option(
        None, "FILE", "A Python file to import first.", repeatable=True
    )
    gpu: bool = model_option(False, "", "Run on the GPU.")


def _plain_flags(parameters: list[Any]) -> list[Any]:
    """Hide the placeholder in the help of each flag that takes no value, --help among them."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class Program(TyperGroup):
    """The group of all commands, whose help shows no placeholder after a switch."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _plain_flags(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _plain_flags(super().get_params(ctx))


def _flag(option: Option) -> inspect.Parameter:
    """Return the parameter from which Typer makes the option's flag."""
    flag = typer.Option(
        "/".join(option.flags),
        metavar=option.metavar or None,
        min=option.least,
        help=option.help + " Repeatable." * option.repeatable,
        rich_help_panel=option.panel,
    )
    kind: Any = list[str] if option.repeatable else option.scalar
    kind = kind | None if option.default is None else kind
    return option.parameter().replace(annotation=Annotated[kind, flag])


def command(app: typer.Typer, *kinds: type) -> Callable[[Callable[..., None]], None]:
    """Return a decorator that adds a command to `app`, with a flag for each option of `kinds`.

    The command gets their values as `**options`, except for those of `Setup`.
    """

    def register(function: Callable[..., None]) -> None:
        @functools.wraps(function)
        def run(*, code: list[str] | None = None, gpu: bool = False, **arguments: Any) -> None:
            with running():
                from ..serving.setup import set_up

                set_up([*map(Path, code or ())], gpu)
                function(**arguments)

        *arguments, _ = inspect.signature(function).parameters.values()
        set_parameters(run, [*arguments, *(_flag(x) for kind in kinds for x in options_of(kind))])
        app.command(cls=_Command)(run)

    return register
