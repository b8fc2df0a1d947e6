"""Rows as the texts that a model reads, with their gold labels or gold spans."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core import limits
from ..core.errors import SelectiveError, listed, warn
from ..core.identity import content_keys, join_groups
from ..core.labels import LabelMap, label_key, label_text, match_labels
from ..core.numeric import Array
from ..core.table import SAMPLES, Omissions
from .columns import cell, column_key
from .conll import DOCUMENT
from .docs import split_pair, text_of
from .files import Row
from .gold import ANSWER, Gold, earlier_decisions, read_gold, verdict_of
from .gold_spans import GoldSpan, parse_spans
from .options import Data
from .rows import Reader, Rows

GROUP = "selective_group"
"""The column in which `train` notes which of the held-out rows are related."""
UNLABELLED = "selective_unlabelled"
"""The column in which `convert` notes how many rows it left out for want of a label."""
_LEAST_OTHER_SIDE = 0.02


@dataclass(frozen=True, slots=True)
class TextRow:
    """A row of a user's file: all its fields, the texts that a model reads, and its gold."""

    line: int
    fields: dict[str, Any]
    texts: tuple[str, ...]
    """Empty where a pair was needed and the row has none."""
    label: str = ""
    spans: tuple[GoldSpan, ...] = ()
    rejected: str | None = None
    """With `label`, the fields of `Gold`."""

    @property
    def gold(self) -> Gold:
        return Gold(self.label, self.rejected)

    @property
    def scorable(self) -> bool:
        return bool(self.texts) and all(text.strip() for text in self.texts)


@dataclass(frozen=True)
class Dataset:
    """Labelled rows in memory, with a content hash and a group for each."""

    name: str
    unit: str
    inputs: str
    examples: Sequence[TextRow]
    keys: Array
    groups: Array
    used_columns: tuple[str, ...]
    omissions: Omissions = field(default_factory=Omissions)
    unknown_is_wrong: bool = False
    """Whether a row whose label the model lacks is a mistake if answered, or is refused."""

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def texts(self) -> list[tuple[str, ...]]:
        return [example.texts for example in self.examples]

    @property
    def labels(self) -> list[str]:
        return [example.label for example in self.examples]

    @property
    def label_names(self) -> set[str]:
        """Of the rows and of their spans."""
        return {*self.labels, *(span.label for row in self.examples for span in row.spans)} - {""}

    def texts_at(self, row: int) -> tuple[str, ...]:
        return self.examples[row].texts

    def positions(self, labels: Sequence[str]) -> Array:
        """Of each row's label among these, or -1 where it is none of them or unknown."""
        names = self.among(labels).labels
        found = match_labels(filter(None, names), labels)
        return np.array(
            [-1 if found.get(name) is None else found[name] for name in names], dtype=np.int64
        )

    @property
    def sampled(self) -> Array:
        """Positions in `SAMPLES`, from the column that says how each row was picked."""
        marks = (example.fields.get("selective_sample") for example in self.examples)
        return np.array([SAMPLES.index(m) if m in SAMPLES else 0 for m in marks], dtype=np.uint8)

    def take(self, mask: Array) -> "Dataset":
        examples = [example for example, kept in zip(self.examples, mask, strict=True) if kept]
        return replace(self, examples=examples, keys=self.keys[mask], groups=self.groups[mask])

    def scorable(self) -> "Dataset":
        mask = np.array([example.scorable for example in self.examples])
        if not mask.any():
            raise SelectiveError(f"Every row of {self.name} has an empty text. Check --text-a.")
        if not mask.all():
            warn(f"{self.name}: {(~mask).sum()} rows with an empty text are left out.")
        return self.take(mask)

    def without(self, keys: Array, verb: str) -> "Dataset":
        """A model is too sure of, and too often right on, rows that it has learnt from."""
        seen = np.isin(self.keys, keys)
        if seen.all():
            raise SelectiveError(
                f"The pipeline was {verb} on every row of {self.name}, so they say nothing of new "
                "rows. Give labelled rows that it has not seen."
            )
        if seen.any():
            warn(
                f"The pipeline was {verb} on {seen.sum()} rows of {self.name}, which are left out. "
                "Keep held-out rows apart from all others."
            )
        return self.take(~seen)

    def among(self, labels: Sequence[str]) -> "Dataset":
        """With the gold label of each rejected row, if these labels leave only one."""
        examples = [
            ex if ex.rejected is None else replace(ex, **ex.gold.among(labels)._asdict())
            for ex in self.examples
        ]
        return replace(self, examples=examples)

    def own_labels(self, renames: LabelMap) -> list[str]:
        """Those that the rows name. Yes/no answers on a single label get an opposite for it."""
        named = [example.label or example.rejected or "" for example in self.examples]
        labels = sorted({label_key(name): name for name in reversed(named) if name}.values())
        if len(labels) == 1 and not all(self.labels):
            labels.append(renames.for_data(f"not_{labels[0]}"))
            warn(
                f"{self.name} has yes/no answers on {labels[0]}, so its rejected rows get the "
                f"label {labels[1]}. To name it, pass --label-map not_{labels[0]}=NAME."
            )
        return labels

    def known(self) -> "Dataset":
        """The rows that have a gold label, which are all that a model can learn from."""
        known = np.array([bool(label) for label in self.labels])
        if not known.any():
            raise SelectiveError(f"Every row of {self.name} is rejected. Give rows with labels.")
        if not known.all():
            warn(f"{self.name}: {(~known).sum()} rejected rows have no gold label to learn from.")
        return self.take(known)

    @property
    def noted_as_unlabelled(self) -> int:
        counts = (example.fields.get(UNLABELLED) for example in self.examples)
        return sum(count for count in counts if isinstance(count, int) and count > 0)

    def as_sample(self) -> "Dataset":
        """With a bias noted, if nearly all rows are from one side of an earlier threshold."""
        counts = Counter(mark for row in self.examples for mark in earlier_decisions(row.fields))
        for (column, abstained), count in counts.items():
            if counts[column, not abstained] < _LEAST_OTHER_SIDE * count:
                side, mark = ("abstained on", "true") if abstained else ("answered", "false")
                only = "nearly only" if counts[column, not abstained] else "only"
                bias = (
                    f"{self.name} has {only} rows "
                    f"that were {side} (`{column}` is {mark}), which are no random sample. Label "
                    f"rows drawn at random from all traffic. If these are, remove `{column}`."
                )
                return replace(self, omissions=self.omissions + Omissions(bias=bias))
        return self

    def other_fields(self, example: TextRow) -> dict[str, Any]:
        """A row's columns besides its texts, its label, and a verdict that gave the label."""
        taken = {*self.used_columns, "text", "text_a", "text_b", "label"}
        if example.label and verdict_of(example.fields, self.used_columns[-1]) == "reject":
            taken |= {name for name in example.fields if column_key(name) == ANSWER}
        return {name: value for name, value in example.fields.items() if name not in taken}

    def plain_row(self, example: TextRow) -> dict[str, Any]:
        """With `other_fields`, a row that is read as this one was."""
        names = ("text_a", "text_b") if self.inputs == "pair" else ("text",)
        label = example.label or example.rejected
        return {**dict(zip(names, example.texts, strict=True)), "label": label}


def text_columns(rows: Rows, inputs: str | None, *, labelled: bool) -> tuple[str, tuple[str, ...]]:
    """`pair` or `text`, which the columns decide if `inputs` is None, and the texts' columns."""
    columns = rows.columns.texts(inputs, labelled=labelled)
    values = [str(cell(row.fields, columns[0])) for row in rows.head]
    joined = sum(split_pair(value) is not None for value in values)
    if inputs == "pair" and len(columns) == 1 and not joined:
        raise SelectiveError(
            f"{rows.name} has single texts (columns: {listed(rows.columns.names)}), and the model "
            "takes pairs. Name both sides with --text-a and --text-b, or join them with ' ||| '."
        )
    return inputs or ("pair" if len(columns) == 2 or joined > len(values) / 2 else "text"), columns


def examples_of(rows: Rows, inputs: str, columns: Sequence[str]) -> Iterator[TextRow]:
    for row in rows:
        values = [cell(row.fields, column) for column in columns]
        if any(isinstance(value, dict | list) for value in values):
            rows.reject(row, f"It has a list or an object in {listed(columns)}, not a text.")
            continue
        yield TextRow(row.line, row.fields, texts_from(values, inputs))


def texts_from(values: Sequence[object], inputs: str) -> tuple[str, ...]:
    texts = tuple("" if value is None else text_of(str(value)) for value in values)
    return (split_pair(texts[0]) or ()) if inputs == "pair" and len(texts) == 1 else texts


def read_labelled(
    reader: Reader, data: Data, inputs: str | None = None, split_by: str | None = None
) -> Dataset:
    """Rows with one gold label each, or with one that was rejected. Others are skipped."""
    skipped_before = reader.bad_rows
    with reader.open(data) as rows:
        rows.require_some()
        inputs, columns = text_columns(rows, inputs, labelled=True)
        label_column = rows.columns.label(columns)
        examples, unlabelled = [], list[TextRow]()
        for example in examples_of(rows, inputs, columns):
            if isinstance(cell(example.fields, label_column), dict | list):
                rows.reject(Row(example.line, example.fields), "It has several labels, not one.")
            elif (
                gold := read_gold(example.fields, label_column, reader.options.renames)
            ) == Gold():
                unlabelled.append(example)
            else:
                examples.append(replace(example, **gold._asdict()))
        if not any(any(example.gold) for example in examples):
            raise SelectiveError(f"No row of {rows.name} has a {label_column}. Check --label.")
        if unlabelled:
            warn(f"{rows.name}: {len(unlabelled)} rows with no gold label are skipped.")
        examples = _with_one_spelling(examples, rows.name)
        dataset = _dataset(rows, inputs, examples, (*columns, label_column), split_by, GROUP)
    unsure = sum(example.scorable for example in unlabelled) + reader.bad_rows - skipped_before
    return replace(dataset, omissions=Omissions(unsure + dataset.noted_as_unlabelled))


def read_gold_spans(reader: Reader, data: Data, key: str, split_by: str | None = None) -> Dataset:
    """Texts with their gold spans. `key` is `ents`, where none may overlap, or a span group."""
    skipped_before = reader.bad_rows
    with reader.open(data, spans=key) as rows:
        rows.require_some()
        columns = rows.columns.texts("text", labelled=True)
        column = reader.options.label or "spans"
        if reader.options.label:
            column = rows.columns.find(column, "--label")
        examples, verdicts = [], Counter[str]()
        for example in examples_of(rows, "text", columns):
            if (verdict := verdict_of(example.fields, column)) in ("reject", "ignore"):
                verdicts[verdict] += 1
                continue
            try:
                value, renames = cell(example.fields, column), reader.options.renames
                spans = parse_spans(value, example.texts[0], renames, overlap=key != "ents")
                examples.append(replace(example, spans=spans))
            except SelectiveError as error:
                rows.reject(Row(example.line, example.fields), str(error))
        if not any(example.spans for example in examples):
            raise SelectiveError(
                f"{rows.name} has no gold spans from {rows.unit} {rows.head[0].line} to its end "
                f"(columns: {listed(rows.columns.names)}). Give each row `spans` with start, end "
                "and label, or name their column with --label."
            )
        dataset = _dataset(rows, "text", examples, (*columns, column), split_by, DOCUMENT)
    if verdicts:
        warn(f"{rows.name}: {verdicts.total()} rejected or ignored texts are skipped.")
    bias = rejected_rows(rows.name, verdicts["reject"])
    unsure = verdicts["ignore"] + reader.bad_rows - skipped_before
    return replace(dataset, omissions=Omissions(unsure, bias))


def rejected_rows(name: str, count: int) -> str | None:
    """Why a file cannot certify, if this many of its rejected rows had to be left out."""
    if not count:
        return None
    return (
        f"{count} rows of {name} are rejected without saying what is right, and the rest are "
        "no random sample without them. Correct those rows and accept them."
    )


def _joined_by(groups: Array, examples: Sequence[TextRow], column: str | None) -> Array:
    if not column:
        return groups
    return join_groups(groups, [label_text(cell(ex.fields, column)) or None for ex in examples])


def join_datasets(parts: Sequence[Dataset], split_by: str | None = None) -> Dataset:
    """Several files as one. A row or a `split_by` value that two of them have links groups."""
    if len(parts) == 1:
        return parts[0]
    names = listed(part.name for part in parts)
    if len({part.inputs for part in parts}) > 1:
        raise SelectiveError(f"Of {names}, some hold pairs and some single texts. Give one kind.")
    keys = np.concatenate([part.keys for part in parts])
    related = [(at, group) for at, part in enumerate(parts) for group in part.groups.tolist()]
    examples = [example for part in parts for example in part.examples]
    return replace(
        parts[0],
        name=names,
        examples=examples,
        keys=keys,
        omissions=sum((part.omissions for part in parts), Omissions()),
        groups=_joined_by(join_groups(keys, related), examples, split_by),
    )


def _dataset(
    rows: Rows,
    inputs: str,
    examples: Sequence[TextRow],
    used: tuple[str, ...],
    split_by: str | None,
    own_groups: str,
) -> Dataset:
    keys = content_keys(example.texts for example in examples)
    groups = _joined_by(
        keys, examples, own_groups if any(own_groups in ex.fields for ex in examples) else None
    )
    groups = _joined_by(groups, examples, split_by and rows.columns.find(split_by, "--split-by"))
    return Dataset(rows.name, rows.unit, inputs, examples, keys, groups, used)


def _with_one_spelling(examples: Sequence[TextRow], name: str) -> list[TextRow]:
    """Each label as it is most often spelled."""
    counts = Counter(example.label for example in examples)
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if len(usual) > limits.LABELS:
        raise SelectiveError(
            f"{name} has {len(usual):,} different labels, and the limit is {limits.LABELS:,}. "
            "If that is the wrong column, name the right one with --label."
        )
    spelling = {label: usual[label_key(label)] for label in counts}
    return [replace(example, label=spelling[example.label]) for example in examples]
