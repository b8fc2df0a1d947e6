"""Make a command's flags from the dataclasses that declare its options."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from ..core.keywords import set_parameters
from ..core.options import Option, Panel, options_of
from ..judge.options import model_option
from .help import Command
from .suggestions import flags_of, repeating
from .terminal import running


@dataclass(frozen=True)
class Setup:
    """Flags that have no keyword: a Python program imports its code, and calls `use_gpu`."""

    code: list[str] | None = model_option(
        None,
        "FILE",
        "A Python file to import first, such as one that defines your own component.",
        repeatable=True,
    )
    gpu: bool = model_option(False, "", "Run the models on the GPU.")


def _flag(option: Option, is_everyday: bool) -> inspect.Parameter:
    """Return the parameter from which Typer makes the option's flag."""
    flag = typer.Option(
        "/".join(option.flags),
        metavar=option.metavar or None,
        min=option.least,
        help=option.help + " Can be repeated." * option.repeatable,
        rich_help_panel=Panel.EVERYDAY if is_everyday else option.panel,
    )
    kind: Any = list[str] if option.repeatable else option.scalar
    kind = kind | None if option.default is None else kind
    return option.parameter().replace(annotation=Annotated[kind, flag])


def command(
    app: typer.Typer, *kinds: type, section: str | None = None, everyday: Sequence[str] = ()
) -> Callable[[Callable[..., None]], None]:
    """Return a decorator that adds a command to `app`, with a flag for each option of `kinds`.

    The command gets their values as `**options`, except for those of `Setup`. The program's help
    lists it under `section`. Its own help shows the flags `everyday` first, with those that were
    declared without a panel.
    """

    def register(function: Callable[..., None]) -> None:
        @functools.wraps(function)
        def run(*, code: list[str] | None = None, gpu: bool = False, **arguments: Any) -> None:
            with running(), repeating(code or (), arguments.get("base_url")):
                from ..serving.setup import set_up

                set_up([*map(Path, code or ())], gpu)
                function(**arguments)

        *arguments, _ = inspect.signature(function).parameters.values()
        declared = {x.flag: x for kind in kinds for x in options_of(kind)}
        flags_of[function.__name__] = declared.keys()
        in_order = {flag: declared[flag] for flag in everyday} | declared
        flags = (_flag(x, x.flag in everyday) for x in in_order.values())
        set_parameters(run, [*arguments, *flags])
        app.command(cls=Command, rich_help_panel=section)(run)

    return register
