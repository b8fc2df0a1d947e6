"""Find which columns of a file hold the texts and the label."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any

from ..core.errors import SelectiveError, clipped, listed, warn
from .formats.files import Row
from .guesses import flag, header_is_data, likely_labels, likely_texts, values_by_path
from .options import ReadOptions

PAIR_KEYS = (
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
_NAMED_AS_TEXT = re.compile(r"(?i:(?:^|[\W_])text|^summary)$|[a-z]Text$")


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
    return {*(key for pair in PAIR_KEYS for key in pair), *TEXT_KEYS, *LABEL_KEYS, *named}


def other_delimiter(header: str, options: ReadOptions) -> str | None:
    """Return the character at which the one name `header` splits into known columns, or None."""
    marks = set(re.findall(r"[^\w\s\"]|\t", header))
    mark = marks.pop() if len(marks) == 1 else None
    is_known = mark and not known_keys(options).isdisjoint(map(column_key, header.split(mark)))
    return mark if is_known else None


def cell(fields: Mapping[str, Any], name: str) -> Any:
    """Return the value of the column `name` in `fields`, however it is spelled there, or None."""
    if name in fields:
        return fields[name]
    key = column_key(name)
    return next((value for column, value in fields.items() if column_key(column) == key), None)


def value_in(row: Row, name: str) -> Any:
    """Return the value of the column `name` in `row`, or None.

    `name` can also be a path into the row as the file has it, like `data.text` or `turns.0`.
    A path through a list of objects, like `labels.name`, gives a list.
    """
    if (value := cell(row.fields, name)) is not None or name in row.fields:
        return value
    if (value := row.as_given).get(name) is not None:
        return value[name]
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, list) and not step.isdecimal():
            items = (cell(item, step) for item in value if isinstance(item, dict))
            value = [item for item in items if item is not None]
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
            or any(value_in(row, str(name)) not in (None, []) for row in self.rows)
        )

    def find(self, name: str, option: str) -> str:
        """Return `name` as the input spells it, or raise SelectiveError that cites `option`."""
        if not self.has(name):
            self._require_columns()
            near = get_close_matches(name[:100], [x for x in self.names if len(x) < 100], n=1)
            fix = f"Perhaps you mean {flag(option, near[0])}" if near else f"Check {option}"
            raise SelectiveError(
                f"{self.source} has no column {name} (found: {listed(self.names)}). {fix}."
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
            return tuple(self.find(name, option) for option, name in named if name)
        if options.no_header and not is_review and all(map(str.isdecimal, self.names)):
            return self._by_position(inputs, labelled)
        pair = next(filter(all, ([*map(self._by_key, keys)] for keys in PAIR_KEYS)), None)
        if pair and inputs in (None, "pair"):
            return tuple(map(str, pair))
        single = self._jira_summary() or self._one_of(TEXT_KEYS, "--text-a")
        if single:
            return (single,)
        if pair:
            raise SelectiveError(
                f"{self.source} holds pairs ({listed(pair)}), and the model takes single texts. "
                f"Name one side with {flag('--text-a', str(pair[0]))}, or use a model for pairs."
            )
        return (self._only_prose(inputs, labelled),)

    def texts_by_name(self, inputs: str) -> tuple[str, ...]:
        """Return the text columns of a row on its own, or none if they lack a usual name.

        A guess from its values would take another field for the text in each row.
        """
        try:
            return replace(self, rows=()).texts(inputs, labelled=False)
        except SelectiveError:
            return ()

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """The filled values of each column or nested path that could be a text or gold."""
        values = values_by_path(row.fields for row in self.rows)
        return {k: v for k, v in values.items() if k not in self.recorded and not is_ours_or_id(k)}

    def label_flag(self, taken: Collection[str]) -> str | None:
        """Return the flag that names the likeliest labels besides the columns `taken`, or None."""
        usable = likely_labels({k: v for k, v in self.values.items() if k not in taken})
        return flag("--label", usable[0]) if usable else None

    def text_flags(self, inputs: str | None) -> str | None:
        """Return the flags that name the likeliest text or pair, or None if there is none."""
        longest = [name for name, _ in self._likely_texts()][: 1 + (inputs == "pair")]
        names = sorted(longest, key=list(self.values).index)
        flags = " ".join(map(flag, ("--text-a", "--text-b"), names))
        return flags if len(names) == 1 + (inputs == "pair") else None

    def _likely_texts(self) -> list[tuple[str, int]]:
        """Return `likely_texts` without the labels, which may be longer than one-word texts."""
        labels = {*LABEL_KEYS, column_key(self.options.label or "")}
        return likely_texts({k: v for k, v in self.values.items() if column_key(k) not in labels})

    def _jira_summary(self) -> str | None:
        """Return the column `Summary` of an export of Jira's, or None for any other input."""
        summary, description = self._by_key("summary"), self._by_key("description")
        if self._by_key("text") or not (self._by_key("issuekey") or self._by_key("issueid")):
            return None
        if summary and description in self.values:
            warn(
                f"{self.source}: {summary} is taken for the text. For the longer one, pass "
                f"{flag('--text-a', str(description))}."
            )
        return summary

    def _only_prose(self, inputs: str | None, labelled: bool) -> str:
        """Return the column with by far the most text, in a tool's export or if its name says so.

        Such an export names its text as the project did. Any other file is refused, with the flag
        to pass.
        """
        self._require_columns()
        (longest, size), (other, second) = [*self._likely_texts(), ("", 0), ("", 0)][:2]
        is_export = any(row.answers is not None for row in self.rows)
        is_named = bool(_NAMED_AS_TEXT.search(longest)) and len(longest.split()) < 3
        if is_named and longest in self.names and inputs != "pair" and size > second:
            return longest
        if is_export and size > 2 * second:
            if second:
                warn(
                    f"{self.source}: {clipped(longest, 100)} is taken for the text. If another "
                    f"column is, name it, as with {flag('--text-a', other)}."
                )
            return longest
        problem = f"{self.source} has no text column (found: {listed(self.names)})."
        if labelled and len(self.names) == 1 and longest in self.names and not is_export:
            raise SelectiveError(f"{problem} It needs a header, and a second column with the gold.")
        if not (flags := self.text_flags(inputs) or self.text_flags("text")):
            raise SelectiveError(f"{problem} Add one named `text`.")
        if inputs is None and size < 2 * second:
            flags += f", or for pairs {self.text_flags('pair')}"
        is_data = not is_export and header_is_data(self.values)
        fix = "If its first row is data, pass --no-header. If not, name" if is_data else "Name"
        raise SelectiveError(f"{problem} {fix} it with {flags}.")

    def _require_columns(self) -> None:
        """Refuse a table that has one column only because it was not split at its delimiter."""
        if len(self.names) == 1 and (mark := other_delimiter(self.names[0], self.options)):
            raise SelectiveError(
                f"{self.source} is read as the one column {listed(self.names)}. To split it, pass "
                f"{flag('--delimiter', mark.strip() or 'tab')}."
            )

    def label(self, texts: Sequence[str]) -> str:
        """Return the name of the label column, which is none of `texts`, or refuse with a hint."""
        others = [name for name in self.names if name not in texts]
        found = self._one_of(LABEL_KEYS, "--label")
        if self.options.no_header and len(others) == 1:
            return others[0]
        if found is None and "abstain" not in self.names:
            found = self._by_key("tags") or self._by_key("tag")
        if found is None and "cats" in self.names and "abstain" not in self.names:
            return "cats"  # Beside `abstain` they are what `apply` predicted.
        if found is None:
            fix = f"Name it with {other}" if (other := self.label_flag(texts)) else "Add one"
            besides = f" besides the annotator's {listed(self.recorded)}" * bool(self.recorded)
            raise SelectiveError(
                f"{self.source} has no label column{besides} (found: {listed(self.names)}). {fix}."
            )
        return found

    def _is_id(self, name: str | None) -> bool:
        values = [*map(str, self.values.get(str(name), ()))]
        return len(set(values)) == len(values) > 20

    def _by_key(self, key: str) -> str | None:
        if key in self.names:  # `text` wins over a `Text` beside it.
            return key
        return next((name for name in self.names if column_key(name) == key), None)

    def _one_of(self, keys: Sequence[str], option: str) -> str | None:
        """Return the column that has one of `keys`, or None.

        `text` and `label` win over other names. Between two others the user has to choose with
        `option`.
        """
        found = [name for name in map(self._by_key, keys) if name]
        if len(found) > 1 and column_key(found[0]) not in ("text", "label"):
            raise SelectiveError(
                f"{self.source} has the columns {listed(found)}, and any could be meant. "
                f"Choose with {flag(option, found[0])}."
            )
        return found[0] if found else None

    def _by_position(self, inputs: str | None, labelled: bool) -> tuple[str, ...]:
        label = self.options.label or (self.names[-1] if labelled else None)
        texts = tuple(name for name in self.names if name != label)
        # Three columns are a pair and its label, unless the last looks like an id.
        has_label = not labelled or self.options.label or not self._is_id(label)
        if len(texts) == 1 or (len(texts) == 2 and inputs in (None, "pair") and has_label):
            return texts
        if not texts:
            raise SelectiveError(f"{self.source} has one column, and needs a text and its gold.")
        flags = self.text_flags(inputs) or "--text-a 1"
        if labelled and not self.options.label and (other := self.label_flag(flags.split())):
            flags += f" {other}"
        raise SelectiveError(
            f"{self.source} has {len(self.names)} columns and no header. Name them by number, as "
            f"with {flags}."
        )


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
