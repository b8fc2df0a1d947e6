"""Rows as the texts that a model reads, with their gold labels or gold spans."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core import limits
from ..core.errors import SelectiveError, listed, warn
from ..core.identity import content_keys, join_groups
from ..core.labels import is_missing, label_key, label_text
from ..core.numeric import Array
from ..signals.pairs import split_pair, text_of
from .columns import cell
from .conll import DOCUMENT
from .gold_spans import GoldSpan, parse_spans
from .options import Data
from .rows import Reader, Rows
from .source import Row

GROUP = "selective_group"
"""The column in which `train` notes which of the held-out rows are related."""


@dataclass(frozen=True, slots=True)
class Example:
    line: int
    fields: dict[str, Any]
    texts: tuple[str, ...]
    """Empty where a pair was needed and the row has none."""
    label: str = ""
    spans: tuple[GoldSpan, ...] = ()

    @property
    def scorable(self) -> bool:
        return bool(self.texts) and all(text.strip() for text in self.texts)


@dataclass(frozen=True)
class Dataset:
    name: str
    unit: str
    task: str
    examples: Sequence[Example]
    keys: Array
    groups: Array
    used_columns: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def texts(self) -> list[tuple[str, ...]]:
        return [example.texts for example in self.examples]

    @property
    def labels(self) -> list[str]:
        return [example.label for example in self.examples]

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

    def other_fields(self, example: Example) -> dict[str, Any]:
        """A row's columns besides its texts and label."""
        taken = (*self.used_columns, "text", "text_a", "text_b", "label")
        return {name: value for name, value in example.fields.items() if name not in taken}

    def plain_row(self, example: Example) -> dict[str, Any]:
        names = ("text_a", "text_b") if self.task == "pair" else ("text",)
        return {**dict(zip(names, example.texts, strict=True)), "label": example.label}


def text_columns(rows: Rows, task: str | None, *, labelled: bool) -> tuple[str, tuple[str, ...]]:
    """The task, which the columns decide if it is None, and the columns that hold the texts."""
    columns = rows.columns.texts(task, labelled=labelled)
    values = [str(cell(row.fields, columns[0])) for row in rows.head]
    joined = sum(split_pair(value) is not None for value in values)
    if task == "pair" and len(columns) == 1 and not joined:
        raise SelectiveError(
            f"{rows.name} has single texts (columns: {listed(rows.columns.names)}), and the model "
            "takes pairs. Name both sides with --text-a and --text-b, or join them with ' ||| '."
        )
    return task or ("pair" if len(columns) == 2 or joined > len(values) / 2 else "text"), columns


def examples_of(rows: Rows, task: str, columns: Sequence[str]) -> Iterator[Example]:
    for row in rows:
        values = [cell(row.fields, column) for column in columns]
        if any(isinstance(value, dict | list) for value in values):
            rows.reject(row, f"It has a list or an object in {listed(columns)}, not a text.")
            continue
        yield Example(row.line, row.fields, texts_from(values, task))


def texts_from(values: Sequence[object], task: str) -> tuple[str, ...]:
    texts = tuple("" if value is None else text_of(str(value)) for value in values)
    return (split_pair(texts[0]) or ()) if task == "pair" and len(texts) == 1 else texts


def read_labelled(
    reader: Reader, data: Data, task: str | None = None, split_by: str | None = None
) -> Dataset:
    """Rows with one gold label each. Those without one are skipped and counted."""
    with reader.open(data) as rows:
        rows.require_some()
        task, columns = text_columns(rows, task, labelled=True)
        label_column = rows.columns.label(columns)
        examples, unlabelled = [], 0
        for example in examples_of(rows, task, columns):
            value = cell(example.fields, label_column)
            if isinstance(value, dict | list):
                rows.reject(Row(example.line, example.fields), "It has several labels, not one.")
            elif _is_rejected(example) or is_missing(
                label := text_of(reader.options.renames.for_data(value))
            ):
                unlabelled += 1
            else:
                examples.append(replace(example, label=label))
        if not examples:
            raise SelectiveError(f"No row of {rows.name} has a {label_column}. Check --label.")
        if unlabelled:
            warn(f"{rows.name}: {unlabelled} rows with no gold label are skipped.")
        examples = _with_one_spelling(examples, rows.name)
        return _dataset(rows, task, examples, (*columns, label_column), split_by, GROUP)


def read_gold_spans(reader: Reader, data: Data, key: str, split_by: str | None = None) -> Dataset:
    """Texts with their gold spans. `key` is `ents`, where none may overlap, or a span group."""
    with reader.open(data, spans=key) as rows:
        rows.require_some()
        columns = rows.columns.texts("spans", labelled=True)
        column = reader.options.label or "spans"
        if reader.options.label:
            column = rows.columns.find(column, "--label")
        examples = []
        for example in examples_of(rows, "spans", columns):
            if _is_rejected(example):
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
        return _dataset(rows, "spans", examples, (*columns, column), split_by, DOCUMENT)


def _is_rejected(example: Example) -> bool:
    """By Prodigy's verdict, under which a row's label is no gold."""
    return example.fields.get("answer") in ("reject", "ignore")


def _joined_by(groups: Array, examples: Sequence[Example], column: str | None) -> Array:
    if not column:
        return groups
    return join_groups(groups, [label_text(cell(ex.fields, column)) or None for ex in examples])


def join_datasets(parts: Sequence[Dataset], split_by: str | None = None) -> Dataset:
    """Several files as one. A row or a `split_by` value that two of them have links groups."""
    if len(parts) == 1:
        return parts[0]
    names = listed(part.name for part in parts)
    if len({part.task for part in parts}) > 1:
        raise SelectiveError(f"Of {names}, some hold pairs and some single texts. Give one kind.")
    keys = np.concatenate([part.keys for part in parts])
    related = [(at, group) for at, part in enumerate(parts) for group in part.groups.tolist()]
    examples = [example for part in parts for example in part.examples]
    return replace(
        parts[0],
        name=names,
        examples=examples,
        keys=keys,
        groups=_joined_by(join_groups(keys, related), examples, split_by),
    )


def _dataset(
    rows: Rows,
    task: str,
    examples: Sequence[Example],
    used: tuple[str, ...],
    split_by: str | None,
    own_groups: str,
) -> Dataset:
    keys = content_keys(example.texts for example in examples)
    groups = _joined_by(
        keys, examples, own_groups if any(own_groups in ex.fields for ex in examples) else None
    )
    groups = _joined_by(groups, examples, split_by and rows.columns.find(split_by, "--split-by"))
    return Dataset(rows.name, rows.unit, task, examples, keys, groups, used)


def _with_one_spelling(examples: Sequence[Example], name: str) -> list[Example]:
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
