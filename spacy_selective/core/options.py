"""Declare an option once, as a dataclass field. Flags, keywords and configs follow from that.

A module that declares options imports no numpy, spaCy or torch, since `--help` reads it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from enum import StrEnum
from inspect import Parameter
from types import NoneType
from typing import Any, TypeVar, get_args

Record = TypeVar("Record")


class Panel(StrEnum):
    """The groups of options in `--help`, in their order."""

    EVERYDAY = "Options"
    ANSWERING = "How much to answer"
    TASK = "What the model predicts"
    TRAINING = "Training"
    CONFIDENCE = "How the confidence is learnt"
    READING = "Reading files"
    MODEL = "Running the model"
    LLM = "Labels from an LLM"
    JOBS = "Long jobs"
    OTHER = "Other options"


@dataclass(frozen=True)
class Option:
    """One declared option. `option` explains the fields."""

    name: str = ""
    annotation: Any = str
    default: Any = Parameter.empty
    flag: str = ""
    metavar: str = ""
    help: str = ""
    panel: str = Panel.EVERYDAY
    repeatable: bool = False
    least: int | None = None

    @property
    def scalar(self) -> type:
        """The type of one value on the command line."""
        types = {*get_args(self.annotation)} - {NoneType} or {self.annotation}
        return next((kind for kind in (bool, int, float) if types == {kind}), str)

    @property
    def flags(self) -> list[str]:
        """The flag, and then its negation if leaving the flag out does not mean False."""
        is_negatable = self.scalar is bool and self.default is not False
        return [self.flag, *[f"--no-{self.flag[2:]}"] * is_negatable]

    def parameter(self) -> Parameter:
        """Return the option as a keyword-only parameter of a function."""
        kind = Parameter.KEYWORD_ONLY
        return Parameter(self.name, kind, default=self.default, annotation=self.annotation)


class Scoped(ABC):
    """Options that are not passed down, but are in force while their command runs."""

    @abstractmethod
    def scope(self) -> AbstractContextManager[None]:
        """Return the context in which the command is to run."""


KEYWORDS: dict[str, Option] = {"--output": Option("output", flag="--output")}
"""Each flag that is also an argument of a public function."""


def option(default: Any, metavar: str, help: str, **details: Any) -> Any:
    """Return the dataclass field for an option. One whose `default` is MISSING is required.

    `metavar` stands for the value, and is empty for a switch. `help` makes sense alone, also as
    a keyword's documentation, and has literal values in backticks. `details` may give a `flag`
    other than the field's name, the `Panel` of `--help` as `panel`, whether the flag is
    `repeatable`, and the `least` number that the flag accepts.
    """
    declared = Option(metavar=metavar, help=help, **details)
    return field(default=default, metadata={"option": declared})


def options_of(kind: Any) -> Iterator[Option]:
    """Yield the options of the dataclass `kind`, with those of the dataclasses that it holds."""
    for entry in fields(kind):
        if is_dataclass(entry.type):
            yield from options_of(entry.type)
            continue
        declared = entry.metadata.get("option", Option())
        default = entry.default if entry.default_factory is MISSING else entry.default_factory()
        yield replace(
            declared,
            name=entry.name,
            annotation=entry.type,
            default=Parameter.empty if default is MISSING else default,
            flag=declared.flag or f"--{entry.name.replace('_', '-')}",
        )


def from_keywords(kind: Any, keywords: Mapping[str, Any]) -> Any:
    """Return an instance of the dataclass `kind`, from those of the flat `keywords` that it has."""
    values = {}
    for entry in fields(kind):
        if is_dataclass(entry.type):
            values[entry.name] = from_keywords(entry.type, keywords)
        elif entry.name in keywords:
            values[entry.name] = keywords[entry.name]
    return kind(**values)


def given_in(record: Any, *kinds: Any) -> list[Option]:
    """Return those options of the dataclasses `kinds` that `record` sets to a value of its own."""
    values = ((entry, getattr(record, entry.name)) for kind in kinds for entry in options_of(kind))
    return [entry for entry, value in values if value and value != entry.default]


def flags_for(values: Mapping[str, Any], *kinds: Any) -> list[str]:
    """Return the words that give a command line these keyword `values` of the options `kinds`."""
    words = []
    for entry in (entry for kind in kinds for entry in options_of(kind)):
        if (value := values.get(entry.name)) is None or value == entry.default:
            continue
        if isinstance(value, Mapping):
            value = [f"{name}={new}" for name, new in value.items()]
        for one in value if isinstance(value, list | tuple) else [value]:
            words.append(entry.flags[not one] if isinstance(one, bool) else f"{entry.flag}={one}")
    return words


def public(kind: type[Record]) -> type[Record]:
    """Note that a public function takes these options, so that messages can name its keywords."""
    KEYWORDS.update({flag: entry for entry in options_of(kind) for flag in entry.flags})
    return kind
