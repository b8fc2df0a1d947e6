"""Labelled rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import SelectiveError, listed, warn
from ..core.identity import join_groups
from ..core.labels import NO_LABEL_FITS, ClassName, LabelMap, label_key, label_text, match_labels
from ..core.numeric import Array
from ..core.table import SAMPLES, Omissions, Provenance
from ..io.columns import cell, column_key, value_in
from ..io.exports.gold_spans import GoldSpan
from ..io.formats.files import Row
from ..io.marks import UNCERTAIN, UNLABELLED, Place, place_of, review_number, sample_of, scope_of
from .gold import ANSWER, Gold, verdict_of

MINUS_ONE = "-1"


@dataclass(frozen=True, slots=True)
class TextRow(Row):
    """A row of a user's file: all its fields, the texts that a model reads, and its gold."""

    texts: tuple[str, ...]
    """Empty where a pair was needed and the row has none."""
    label: str = ""
    spans: tuple[GoldSpan, ...] = ()
    rejected: str | None = None
    """With `label`, the fields of `Gold`."""
    refuted: tuple[GoldSpan, ...] = ()
    """Spans that were found wrong."""
    unannotated: tuple[tuple[int, ...], ...] = ()
    """Stretches in which there may be more spans."""
    tags: tuple[str, ...] = ()
    untagged: tuple[str, ...] | None = None
    """The tags that are known not to apply. None stands for all others."""

    @property
    def gold(self) -> Gold:
        return Gold(self.label, self.rejected)

    @property
    def fits_no_label(self) -> bool:
        """By a reviewer's word."""
        return label_key(self.label) == NO_LABEL_FITS and bool(sample_of(self.fields))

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
    has_tags: bool = False
    unanswered: tuple[Place, ...] = ()
    """The audit tasks that are in the file without an answer."""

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
        if self.has_tags:
            return {tag for row in self.examples for tag in row.tags}
        spans = (span for row in self.examples for span in (*row.spans, *row.refuted))
        return {*self.labels, *(span.label for span in spans)} - {""}

    def texts_at(self, row: int) -> tuple[str, ...]:
        return self.examples[row].texts

    def have_spans(self, label: str | None) -> Array:
        """Return a mask of the rows that have a gold span with this label, or with any for None."""
        keys = [{label_key(span.label) for span in row.spans} for row in self.examples]
        return np.array([label_key(label) in found if label else bool(found) for found in keys])

    def positions(self, labels: Sequence[str]) -> Array:
        """Of each row's label among these, or -1 where it is none of them or unknown."""
        names = self.among(labels).labels
        found = match_labels(filter(None, names), labels)
        return np.array(
            [-1 if found.get(name) is None else found[name] for name in names], dtype=np.int64
        )

    def targets(self, labels: Sequence[str]) -> Array:
        """The `positions`, or for tags an array like `SignalTable.tags`."""
        if not self.has_tags:
            return self.positions(labels)
        named = {tag for row in self.examples for tag in row.untagged or ()} | self.label_names
        places = {k: at for k, at in match_labels(named, labels).items() if at is not None}
        truth = np.zeros((len(self), len(labels)), dtype=np.int8)
        for own, row in zip(truth, self.examples, strict=True):
            if row.untagged is not None:
                own[:] = -1
                own[[places[tag] for tag in row.untagged if tag in places]] = 0
            own[[places[tag] for tag in row.tags if tag in places]] = 1
        return truth

    @cached_property
    def sampled(self) -> Array:
        """Positions in `SAMPLES`, from the column that says how each row was picked."""
        return np.array([SAMPLES.index(sample_of(ex.fields)) for ex in self.examples], np.uint8)

    @property
    def is_uncertain(self) -> Array:
        """True for a row that `review` picked for being hard, which is no part of a sample."""
        return np.asarray(self.sampled == SAMPLES.index(UNCERTAIN))

    @property
    def provenance(self) -> Provenance:
        """Which rows these are, apart from the uncertain ones, and how they were selected."""
        rows = [example.fields for example in self.take(~self.is_uncertain).examples]
        batches = {review_number(place[0]) for place in map(place_of, rows) if place}
        scopes = set(map(scope_of, rows))
        scope = scopes.pop() if len(scopes) == 1 else None
        return Provenance(self.keys[~self.is_uncertain], tuple(sorted(batches)), scope)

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

    def without(self, seen: Array, verb: str) -> "Dataset":
        """Leave out, with a warning, the rows that the pipeline was `verb` on, given as a mask.

        A model is too sure of, and too often right on, rows that it has learnt from.
        """
        if seen.all():
            raise SelectiveError(
                f"The pipeline was {verb} on every row of {self.name}, so they say nothing of new "
                "rows. Give labelled rows that it has not seen."
            )
        if seen.any():
            warn(
                f"The pipeline was {verb} on up to {seen.sum()} rows of {self.name}, which are "
                "left out. Keep held-out rows apart from all others."
            )
        return self.take(~seen)

    def among(self, labels: Sequence[str]) -> "Dataset":
        """With the gold label of each rejected row, if these labels leave only one."""
        examples = [
            ex if ex.rejected is None else replace(ex, **ex.gold.among(labels)._asdict())
            for ex in self.examples
        ]
        return replace(self, examples=examples)

    def for_labels(self, labels: Sequence[str]) -> "Dataset":
        """With what only these labels can settle: what -1 means, and numbers or names."""
        keys, data = set(map(label_key, labels)), self
        values = [cell(example.fields, self.used_columns[-1]) for example in self.examples]
        classes = {str(own.number) for own in values if isinstance(own, ClassName)}
        if classes and classes <= keys and keys.isdisjoint(map(label_key, self.label_names)):
            examples = [
                replace(ex, label=str(own.number)) if isinstance(own, ClassName) else ex
                for ex, own in zip(self.examples, values, strict=True)
            ]
            data = replace(self, examples=examples)
        missing = np.array([label == MINUS_ONE and label not in keys for label in data.labels])
        if missing.all():
            raise SelectiveError(f"No row of {self.name} has a label: -1 stands for none.")
        if not missing.any():
            return data
        warn(f"{self.name}: {missing.sum()} rows with no gold label (-1) are skipped.")
        unsure = Omissions(int((missing & ~data.is_uncertain).sum()))
        return replace(data.take(~missing), omissions=data.omissions + unsure)

    def own_labels(self, renames: LabelMap) -> list[str]:
        """Those that the rows name. Yes/no answers on a single label get an opposite for it."""
        named = [ex.label or ex.rejected or "" for ex in self.examples if not ex.fits_no_label]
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
        if self.has_tags:
            return self
        known = np.array([bool(ex.label) and not ex.fits_no_label for ex in self.examples])
        if not known.any():
            raise SelectiveError(f"Every row of {self.name} is rejected. Give rows with labels.")
        if not known.all():
            warn(
                f"{self.name}: {(~known).sum()} rows are rejected or fit no label: not learnt from."
            )
        return self.take(known)

    @property
    def noted_as_unlabelled(self) -> int:
        counts = (example.fields.get(UNLABELLED) for example in self.examples)
        return sum(count for count in counts if isinstance(count, int) and count > 0)

    def other_fields(self, example: TextRow) -> dict[str, Any]:
        """A row's columns besides its texts, its label, and a verdict that gave the label."""
        taken = {*self.used_columns, "text", "text_a", "text_b", "label", "_task_hash"}
        verdict = verdict_of(example.fields, self.used_columns[-1])
        if verdict == "reject" and (example.label or self.has_tags):
            taken |= {name for name in example.fields if column_key(name) == ANSWER}
        return {name: value for name, value in example.fields.items() if name not in taken}

    def plain_row(self, example: TextRow) -> dict[str, Any]:
        """With `other_fields`, a row that is read as this one was."""
        names = ("text_a", "text_b") if self.inputs == "pair" else ("text",)
        label: Any = example.label or example.rejected
        if self.has_tags and example.untagged is None:
            label = list(example.tags)
        elif self.has_tags:
            label = dict.fromkeys(example.untagged or (), 0) | dict.fromkeys(example.tags, 1)
        return {**dict(zip(names, example.texts, strict=True)), "label": label}


def joined_by(groups: Array, examples: Sequence[TextRow], column: str | None) -> Array:
    if not column:
        return groups
    return join_groups(groups, [label_text(value_in(ex, column)) or None for ex in examples])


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
        unanswered=tuple(place for part in parts for place in part.unanswered),
        omissions=sum((part.omissions for part in parts), Omissions()),
        groups=joined_by(join_groups(keys, related), examples, split_by),
    )
