"""Find which columns of a file hold the texts and the label."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ..core.errors import SelectiveError, clipped, listed, warn, withholds_text
from .formats.files import Row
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
TEXT_KEYS = ("text", "sentence", "question", "utterance", "query", "content", "review", "message")
LABEL_KEYS = (
    "label",
    "goldlabel",
    "isduplicate",
    "category",
    "quality",
    "class",
    "intent",
    "labels",
)
WRITTEN = (
    *("predicted", "cats", "maxprob", "calibrated_conf", "abstain", "abstain_reason"),
    *("truncated", "explanation", "shortlist", "model_predicted"),
)
"""The columns that `apply` adds to a row."""


def column_key(name: object) -> str:
    """Return a key that is equal for column names that differ in case, spacing or punctuation."""
    text = str(name)
    return _usual_key(text) if len(text) < 100 else _key(text)


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


_usual_key = lru_cache(maxsize=4096)(_key)  # Every row brings the same few names.


def known_keys(options: ReadOptions) -> set[str]:
    """Return the `column_key` of every usual text or label column, and of those named by flags."""
    named = [column_key(name) for name in (options.text_a, options.text_b, options.label) if name]
    return {*(key for pair in _PAIRS for key in pair), *TEXT_KEYS, *LABEL_KEYS, *named}


def cell(fields: Mapping[str, Any], name: str) -> Any:
    """Return the value of the column `name` in `fields`, however it is spelled there, or None."""
    if name in fields:
        return fields[name]
    key = column_key(name)
    return next((value for column, value in fields.items() if column_key(column) == key), None)


def value_in(row: Row, name: str) -> Any:
    """Return the value of the column `name` in `row`, or None.

    `name` can also be a path into the row as the file has it, like `data.text` or `turns.0`.
    """
    if (value := cell(row.fields, name)) is not None or name in row.fields:
        return value
    value = row.as_given
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = cell(value, step) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class Columns:
    """The column names of one input, and the rules that pick its text and label columns."""

    source: str
    """The name of the input in messages."""
    names: Sequence[str]
    options: ReadOptions
    rows: Sequence[Row] = ()
    """Some or all rows of the input, whose values help to tell the columns apart."""
    recorded: Collection[str] = ()
    """The columns with an annotator's answers. They are not among `names`, nor text or gold."""

    @classmethod
    def of(cls, source: str, rows: Sequence[Row], options: ReadOptions) -> "Columns":
        """Collect the columns that occur in any of `rows`, from the input named `source`."""
        return cls(
            source, list(dict.fromkeys(k for row in rows for k in row.fields)), options, rows
        )

    def sparing(self, recorded: Collection[str]) -> "Columns":
        """Return these columns with the `recorded` ones set apart."""
        return replace(self, names=[x for x in self.names if x not in recorded], recorded=recorded)

    def has(self, name: str | None) -> bool:
        """Return True if `name` is a column, however it is spelled, or a path into some row."""
        return bool(name) and (
            column_key(name) in map(column_key, self.names)
            or any(value_in(row, str(name)) is not None for row in self.rows)
        )

    def find(self, name: str, flag: str) -> str:
        """Return `name` as the input spells it, or raise SelectiveError that cites `flag`."""
        if not self.has(name):
            raise SelectiveError(
                f"{self.source} has no column {name} (found: {listed(self.names)}). Check {flag}."
            )
        return name if name in self.names else self._by_key(column_key(name)) or name

    def texts(self, inputs: str | None, *, labelled: bool) -> tuple[str, ...]:
        """Return the names of the one or two text columns, or raise SelectiveError with a hint.

        `inputs` is `pair`, `text`, or None for either. A pair may also come in one column, joined
        by the separator. `labelled` says that the last column of a table without a header is a
        label.
        """
        options = self.options
        if options.text_b and (inputs not in (None, "pair") or not options.text_a):
            raise SelectiveError("--text-b needs --text-a, and a model that takes pairs.")
        # The flags may be about another file of the same command, and `review` names its texts.
        is_review = "selective_sample" in self.names and not self.has(options.text_a)
        if options.text_a and not is_review:
            named = (("--text-a", options.text_a), ("--text-b", options.text_b))
            return tuple(self.find(name, flag) for flag, name in named if name)
        if options.no_header and not is_review:
            return self._by_position(inputs, labelled)
        pair = next((p for p in ([*map(self._by_key, keys)] for keys in _PAIRS) if all(p)), None)
        if pair and inputs in (None, "pair"):
            return tuple(map(str, pair))
        single = self._one_of(TEXT_KEYS, "--text-a")
        if single:
            return (single,)
        if pair:
            raise SelectiveError(
                f"{self.source} holds pairs ({listed(pair)}), and the model takes single texts. "
                f"Name one side with --text-a {pair[0]}, or use a model for pairs."
            )
        return (self._only_prose(inputs),)

    def _only_prose(self, inputs: str | None) -> str:
        """Return the column with by far the most text in an annotation tool's export.

        Such an export names its text as the project did. Any other file is refused, with the flag
        to pass.
        """
        sizes = Counter[str]()
        for row in self.rows:
            strings = ((k, v) for k, v in _strings(row.fields) if k not in self.recorded)
            sizes.update({k: len(v) for k, v in strings if not is_ours_or_id(k)})
        (longest, size), (_, second) = [*sizes.most_common(2), ("NAME", 0), ("", 0)][:2]
        is_export = any(row.answers is not None for row in self.rows)
        if is_export and size > 2 * second:
            if second:
                warn(
                    f"{self.source}: {clipped(longest, 100)} is taken for the text. "
                    "If not, pass --text-a."
                )
            return longest
        example = "NAME" if withholds_text.get() else shlex.quote(clipped(longest, 200))
        flags = f"--text-a {example}" + " (and for pairs --text-b)" * (inputs != "text")
        is_table = all(isinstance(v, str) for row in self.rows for v in row.as_given.values())
        has_sentence = is_table and any(" " in name or not name.islower() for name in self.names)
        raise SelectiveError(
            f"{self.source} has no text column (found: {listed(self.names)}). Name it, as with "
            f"{flags}." + " If its first row is data, pass --no-header." * has_sentence
        )

    def label(self, texts: Sequence[str]) -> str:
        """Return the name of the label column, which is none of `texts`, or refuse with a hint."""
        others = [name for name in self.names if name not in texts]
        found = self._one_of(LABEL_KEYS, "--label")
        if self.options.no_header and len(others) == 1:
            return others[0]
        if found is None and "abstain" not in self.names:
            found = self._by_key("tags")
        if found is None and "cats" in self.names and "abstain" not in self.names:
            return "cats"  # Beside `abstain` they are what `apply` predicted.
        if found is None:
            usable = [name for name in reversed(others) if self._could_be_labels(name)]
            usable.sort(key=self._variety)
            fix = f"Name it with --label {shlex.quote(usable[0])}" if usable else "Add one"
            besides = f" besides the annotator's {listed(self.recorded)}" * bool(self.recorded)
            raise SelectiveError(
                f"{self.source} has no label column{besides} (found: {listed(self.names)}). {fix}."
            )
        return found

    def _variety(self, name: str) -> tuple[bool, int]:
        """Sort first the column that looks most like labels: few values, but more than one."""
        count = len({str(row.fields.get(name)) for row in self.rows})
        return count < 2, count

    def _could_be_labels(self, name: str) -> bool:
        values = [row.fields.get(name) for row in self.rows]
        is_flat = not any(isinstance(value, dict | list | float) for value in values)
        return is_flat and not is_ours_or_id(name) and any(v not in (None, "") for v in values)

    def _by_key(self, key: str) -> str | None:
        return next((name for name in self.names if column_key(name) == key), None)

    def _one_of(self, keys: Sequence[str], flag: str) -> str | None:
        """Return the column that has one of `keys`, or None.

        `text` and `label` win over other names. Between two others the user has to choose with
        `flag`.
        """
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


def _strings(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the value of each string in a nested dict."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _strings(value, f"{prefix}{name}.")
        elif isinstance(value, str):
            yield prefix + name, value


def is_ours_or_id(name: str) -> bool:
    """Return True if the column is an id, starts with an underscore, or is one that we write."""
    is_id = name.casefold() == "id" or name.endswith("_id") or name.startswith("_")
    return is_id or name in WRITTEN or name.startswith("selective_")


def id_columns(names: Iterable[str]) -> list[str]:
    """Return the column `id` among these, however it is spelled, or nothing if there is none."""
    return [name for name in names if column_key(name) == "id"][:1]


def free_names(user_columns: Collection[str], ours: Iterable[str]) -> dict[str, str]:
    """Map each of the `user_columns` that is also in `ours` to an unused name, with a warning."""
    names = {}
    for name in ours:
        if name in user_columns:
            names[name] = f"input_{name}"
            while names[name] in user_columns:
                names[name] = f"input_{names[name]}"
            warn(f"The input has a column {name} of its own, which is written as {names[name]}.")
    return names
