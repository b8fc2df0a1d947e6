"""Which columns hold the texts and the label."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import SelectiveError, listed, warn
from .options import ReadOptions

_PAIRS = (
    ("texta", "textb"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),
    ("query", "passage"),
)
_TEXTS = ("text", "sentence", "question", "utterance", "query", "content", "review", "message")
_LABELS = ("label", "goldlabel", "isduplicate", "category", "quality", "class", "intent", "labels")


def column_key(name: object) -> str:
    """Equal for names that differ in letter case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold()) or str(name).strip()


def known_keys(options: ReadOptions) -> set[str]:
    named = [column_key(name) for name in (options.text_a, options.text_b, options.label) if name]
    return {*(key for pair in _PAIRS for key in pair), *_TEXTS, *_LABELS, *named}


def cell(fields: Mapping[str, Any], name: str) -> Any:
    """A row's value, also where this row spells the column's name otherwise."""
    if name in fields:
        return fields[name]
    key = column_key(name)
    return next((value for own, value in fields.items() if column_key(own) == key), None)


@dataclass(frozen=True)
class Columns:
    """The columns of one source."""

    source: str
    names: Sequence[str]
    options: ReadOptions

    def find(self, name: str, flag: str) -> str:
        found = name if name in self.names else self._by_key(column_key(name))
        if found is None:
            raise SelectiveError(
                f"{self.source} has no column {name} (found: {listed(self.names)}). Check {flag}."
            )
        return found

    def texts(self, inputs: str | None, *, labelled: bool) -> tuple[str, ...]:
        """One column or two. A pair can also come in one, around the separator."""
        options = self.options
        if options.text_b and (inputs not in (None, "pair") or not options.text_a):
            raise SelectiveError("--text-b needs --text-a, and a model that takes pairs.")
        if options.text_a:
            named = (("--text-a", options.text_a), ("--text-b", options.text_b))
            return tuple(self.find(name, flag) for flag, name in named if name)
        if options.no_header:
            return self._by_position(inputs, labelled)
        pair = next((p for p in ([*map(self._by_key, keys)] for keys in _PAIRS) if all(p)), None)
        if pair and inputs in (None, "pair"):
            return tuple(map(str, pair))
        single = self._one_of(_TEXTS, "--text-a")
        if single:
            return (single,)
        if pair:
            raise SelectiveError(
                f"{self.source} holds pairs ({listed(pair)}), and the model takes single texts. "
                f"Name one side with --text-a {pair[0]}, or use a model for pairs."
            )
        flags = "Name it with --text-a NAME" + ("" if inputs == "text" else " (and --text-b NAME)")
        raise SelectiveError(
            f"{self.source} has no text column (found: {listed(self.names)}). {flags}. "
            "If its first row is data, pass --no-header."
        )

    def label(self, texts: Sequence[str]) -> str:
        if self.options.label:
            return self.find(self.options.label, "--label")
        others = [name for name in self.names if name not in texts]
        found = self._one_of(_LABELS, "--label")
        if self.options.no_header and len(others) == 1:
            return others[0]
        if found is None:
            raise SelectiveError(
                f"{self.source} has no label column (found: {listed(self.names)}). "
                f"Name it with --label {others[-1] if others else 'NAME'}."
            )
        return found

    def _by_key(self, key: str) -> str | None:
        return next((name for name in self.names if column_key(name) == key), None)

    def _one_of(self, keys: Sequence[str], flag: str) -> str | None:
        """The plain form's own name wins. Between two other usual names, the user chooses."""
        found = [name for name in map(self._by_key, keys) if name]
        if len(found) > 1 and column_key(found[0]) not in ("text", "label"):
            raise SelectiveError(
                f"{self.source} has the columns {listed(found)}, and any could be meant. "
                f"Choose with {flag} {found[0]}."
            )
        return found[0] if found else None

    def _by_position(self, inputs: str | None, labelled: bool) -> tuple[str, ...]:
        label = self.options.label or (self.names[-1] if labelled else None)
        texts = tuple(name for name in self.names if name != label)
        if len(texts) == 1 or (len(texts) == 2 and inputs in (None, "pair")):
            return texts
        raise SelectiveError(
            f"{self.source} has {len(self.names)} columns and no header. Name them by number, "
            "like --text-a 1 --text-b 2 --label 3."
        )


def free_names(own: Collection[str], ours: Iterable[str]) -> dict[str, str]:
    """New names for those of the user's columns that have a name of ours."""
    names = {}
    for name in ours:
        if name in own:
            names[name] = f"input_{name}"
            while names[name] in own:
                names[name] = f"input_{names[name]}"
            warn(f"The input has a column {name} of its own, which is written as {names[name]}.")
    return names
