"""Lay out `--help`: what a command does, an example, and then its options, the everyday ones first.

A command's docstring has its summary, an empty line, and its examples.
"""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

from ..core.options import Panel

_NAME_WIDTH = 24


class Command(TyperCommand):
    """A command whose help opens with an example."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [x for x in self.params if x.param_type_name == "argument"]
        required = [x for x in self.params if x.required and x not in arguments]
        flags = (f"{x.opts[0]} {x.metavar}" for x in required)
        return [*map(_term, arguments), *flags, "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {name: [] for name in ("Arguments", *Panel)}
        for parameter in self.get_params(ctx):
            is_argument = parameter.param_type_name == "argument"
            panel = getattr(parameter, "rich_help_panel", None) or Panel.OTHER
            rows = groups.setdefault("Arguments" if is_argument else panel, [])
            rows.append((_term(parameter), _description(parameter)))
        _write(self, ctx, formatter, groups)


class Program(TyperGroup):
    """The group of all commands, whose help lists them by what they are for."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            section = getattr(command, "rich_help_panel", None) or "Other commands"
            groups.setdefault(section, []).append((name, summary_and_examples(command)[0]))
        groups[Panel.EVERYDAY] = [(_term(x), _description(x)) for x in self.get_params(ctx)]
        _write(self, ctx, formatter, groups)


def summary_and_examples(command: Any) -> tuple[str, str]:
    """Return the first paragraph of a command's docstring as one line, and the rest as it is."""
    summary, _, examples = command.help.partition("\n\n")
    return " ".join(summary.split()), examples


def _write(
    command: Any, ctx: Any, formatter: Any, groups: Mapping[str, Iterable[tuple[str, str]]]
) -> None:
    summary, examples = summary_and_examples(command)
    formatter.write_text(summary)
    # Examples are not wrapped, so that they can be copied.
    formatter.write(f"\nExample:\n{textwrap.indent(examples, '  ')}\n\n")
    command.format_usage(ctx, formatter)
    for title, rows in groups.items():
        if rows := [*rows]:
            width = min(max(len(term) for term, _ in rows), _NAME_WIDTH)
            formatter.write(f"\n{title}:\n")
            formatter.write("".join(_row(*row, width, formatter.width) for row in rows))


def _row(term: str, description: str, term_width: int, width: int) -> str:
    """Return a term beside its description. The formatter's own lists break names at hyphens."""
    indent = " " * (term_width + 4)
    text = textwrap.fill(
        description, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    if len(term) > term_width:
        return f"  {term}\n{text}\n"
    return f"  {term:{term_width}}  {text.lstrip()}\n"


def _term(parameter: Any) -> str:
    """Return how an argument or an option is typed, as in `DATA...` or `-o, --output DIR`."""
    if parameter.param_type_name == "argument":
        name: str = parameter.name.upper() + "..." * (parameter.nargs < 0)
        return name if parameter.required else f"[{name}]"
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar}"


def _description(parameter: Any) -> str:
    if parameter.default is None or parameter.default is False or parameter.required:
        return str(parameter.help)
    return f"{parameter.help} Default: {'yes' if parameter.default is True else parameter.default}."
