"""Comparing and renaming labels. They are matched by name, never by position."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .errors import SelectiveError

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(?:\.0+|,00?)?")
_PLACEHOLDER = re.compile(r"label (\d+)")
_WORD_GAP = re.compile(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])")
_SIDES = ("model", "data")
NO_LABEL_FITS = "none of these"
"""The choice that `review` adds for a row out of scope. Any answer to such a row is wrong."""


class ClassName(str):
    """The name that a data set gives a numbered class, which a model may know only by `number`."""

    number: int

    @classmethod
    def of(cls, name: str, number: int) -> "ClassName":
        """Return the string `name`, with the class's `number` attached."""
        class_name = cls(name)
        class_name.number = number
        return class_name


def label_text(value: object) -> str:
    """Return a label as a string without stray spaces, or "" for None.

    Whole numbers and booleans get one spelling: 1, 1.0, "1" and TRUE all give "1".
    """
    if value is None:
        return ""
    text = " ".join(str(value).split())
    if text.casefold() in ("true", "false"):
        return str(int(text.casefold() == "true"))
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def label_key(value: object) -> str:
    """Return a key that is equal for labels that differ only in case or in how words are joined.

    The placeholder LABEL_1 has the same key as 1.
    """
    key = _WORD_GAP.sub(" ", unicodedata.normalize("NFKC", label_text(value)).casefold())
    placeholder = _PLACEHOLDER.fullmatch(key)
    return placeholder[1] if placeholder else key


def is_missing(label: str) -> bool:
    """Return True for "" and "-", which data sets write where no label was agreed.

    It is False for -1, which can be a real label.
    """
    return label in ("", "-")


def match_labels(names: Iterable[str], labels: Sequence[str]) -> dict[str, int | None]:
    """Map each of `names` to its position in `labels`, or to None if it is not among them.

    An exact match is preferred to one by `label_key`.
    """
    exact = {label: index for index, label in enumerate(labels)}
    loose = {label_key(label): index for label, index in exact.items()}
    return {name: exact.get(name, loose.get(label_key(name))) for name in set(names)}


@dataclass(frozen=True)
class LabelMap:
    """The new names that `--label-map` gives the model's labels and the data's, by `label_key`."""

    model: Mapping[str, str]
    data: Mapping[str, str]

    @classmethod
    def parse(cls, entries: Mapping[str, str] | Iterable[str] | None) -> "LabelMap":
        """Build the map from a dict, or from strings of the form `FROM=TO`.

        A `FROM` that starts with `model:` or `data:` applies to that side alone. Raises
        SelectiveError if an entry is malformed, or if a label gets two names.
        """
        if isinstance(entries, str):
            entries = [entries]
        pairs = entries.items() if isinstance(entries, Mapping) else _split(entries or ())
        renames: dict[str, dict[str, str]] = {side: {} for side in _SIDES}
        for source, target in pairs:
            prefix, colon, rest = str(source).partition(":")
            one_sided = bool(colon) and prefix in _SIDES
            for side in [prefix] if one_sided else _SIDES:
                key, name = label_key(rest if one_sided else source), label_text(target)
                if renames[side].setdefault(key, name) != name:
                    raise SelectiveError(f"--label-map renames {source} twice. Keep one of them.")
        return cls(**renames)

    def for_model(self, label: str) -> str:
        """Return the new name of one of the model's labels, or the label if it is not renamed."""
        return self.model.get(label_key(label), label)

    def for_data(self, value: object) -> str:
        """Return the new name of a label in the data, or its `label_text` if it is not renamed."""
        if isinstance(value, ClassName) and label_key(value) not in self.data:
            return self.data.get(str(value.number), label_text(value))
        return self.data.get(label_key(value), label_text(value))

    def joins(self, value: object) -> bool:
        """Return True if this label of the data is one of several that get the same new name."""
        name = self.data.get(label_key(value))
        return list(self.data.values()).count(name or "") > 1


def is_chain(names: Mapping[str, str]) -> bool:
    """Return True if one side of a `LabelMap` would rename a label again, as a swap does."""
    return any(label_key(names.get(key, key)) != key for key in map(label_key, names.values()))


def _split(entries: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each (FROM, TO). One entry may hold several, as `1=yes,0=no` does, or none."""
    for entry in filter(None, entries):
        for rename in re.split(r",(?=[^,=]+=)", entry) if entry.count("=") > 1 else [entry]:
            source, _, target = rename.partition("=")
            if not source.strip() or not target.strip():
                raise SelectiveError(f"--label-map {rename} is not FROM=TO. Write it like 1=yes.")
            yield source.strip(), target
