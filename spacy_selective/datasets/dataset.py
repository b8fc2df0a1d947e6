"""Labelled rows in memory."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..core.errors import SelectiveError, listed, warn
from ..core.identity import join_groups
from ..core.labels import NO_LABEL_FITS, ClassName, LabelMap, label_key, label_text, match_labels
from ..core.numeric import Array
from ..core.table import SAMPLES, Omissions, Provenance, SignalTable
from ..io.columns import Columns, cell, column_key, value_in
from ..io.exports.gold_spans import GoldSpan
from ..io.exports.taxonomy import Steps, end_alike, spelled
from ..io.formats.files import Row
from ..io.marks import UNCERTAIN, UNLABELLED, Place, place_of, review_number, sample_of, scope_of
from ..io.options import ReadOptions
from .gold import ANSWER, Gold, verdict_of

MINUS_ONE = "-1"


@dataclass(frozen=True, slots=True)
class TextRow(Row):
    """A row of a user's file: all its fields, the texts that a model reads, and its gold."""

    texts: tuple[str, ...]
    """One text or two, or none if a pair was needed and the row has none."""
    label: str = ""
    spans: tuple[GoldSpan, ...] = ()
    rejected: str | None = None
    """A label that was found wrong, as in `Gold`."""
    refuted: tuple[GoldSpan, ...] = ()
    """Spans that were found wrong."""
    unannotated: tuple[tuple[int, ...], ...] = ()
    """Stretches in which there may be more spans."""
    tags: tuple[str, ...] = ()
    untagged: tuple[str, ...] | None = None
    """The tags that are known not to apply. None stands for all others."""

    @property
    def gold(self) -> Gold:
        """What the row says of its label: the right one, or one that was rejected."""
        return Gold(self.label, self.rejected)

    @property
    def fits_no_label(self) -> bool:
        """Whether a reviewer answered that none of the labels fits the row."""
        return label_key(self.label) == NO_LABEL_FITS and bool(sample_of(self.fields))

    @property
    def scorable(self) -> bool:
        """Whether the row has its texts, and none of them is blank."""
        return bool(self.texts) and all(text.strip() for text in self.texts)


@dataclass(frozen=True)
class Dataset:
    """Labelled rows in memory, with a content hash and a group for each.

    Its rows have one label each, or spans. `TagDataset` is for any number of tags.
    """

    has_tags: ClassVar[bool] = False
    name: str
    unit: str
    """What a row is called in messages, such as "line"."""
    inputs: str
    examples: Sequence[TextRow]
    keys: Array
    groups: Array
    used_columns: tuple[str, ...]
    """The columns that were read as texts or as gold. The last is the gold column."""
    omissions: Omissions = field(default_factory=Omissions)
    unknown_is_wrong: bool = False
    """Whether answering a row whose label the model lacks is a mistake. If not, it is refused."""
    unanswered: tuple[Place, ...] = ()
    """The audit tasks that are in the file without an answer."""
    paths: frozenset[Steps] = frozenset()
    """The paths of a taxonomy, if the labels are those or their last steps."""

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def texts(self) -> list[tuple[str, ...]]:
        """The one or two texts of each row."""
        return [example.texts for example in self.examples]

    @property
    def labels(self) -> list[str]:
        """The gold label of each row, or "" where it is not known."""
        return [example.label for example in self.examples]

    @property
    def label_names(self) -> set[str]:
        """All labels that the rows and their spans have."""
        spans = (span for row in self.examples for span in (*row.spans, *row.refuted))
        return {*self.labels, *(span.label for span in spans)} - {""}

    def names_in(self, example: TextRow) -> tuple[str, ...]:
        """Return the gold labels of one row: its label, if that is known."""
        return (example.label,) if example.label else ()

    def gold_key(self, example: TextRow) -> Hashable:
        """Return a key that is equal for rows whose gold is the same, however it is spelled."""
        names = frozenset(map(label_key, self.names_in(example)))
        return names, label_key(example.rejected), frozenset(example.spans)

    def texts_at(self, row: int) -> tuple[str, ...]:
        """Return the one or two texts of the row at this position."""
        return self.examples[row].texts

    def have_spans(self, label: str | None) -> Array:
        """Return a mask of the rows that have a gold span with this label, or with any for None."""
        keys = [{label_key(span.label) for span in row.spans} for row in self.examples]
        return np.array([label_key(label) in found if label else bool(found) for found in keys])

    def positions(self, labels: Sequence[str]) -> Array:
        """Return the position in `labels` of each row's gold label, or -1 if it has none there."""
        names = self.among(labels).labels
        found = match_labels(filter(None, names), labels)
        return np.array(
            [-1 if found.get(name) is None else found[name] for name in names], dtype=np.int64
        )

    def targets(self, labels: Sequence[str]) -> Array:
        """Return the gold as a model with these `labels` is trained on it: as `positions` does."""
        return self.positions(labels)

    def agrees_with(self, table: SignalTable) -> Array:
        """Return a mask of the predictions in `table`, made for these rows, that are right."""
        return np.asarray(table.predicted == self.positions(table.header.labels)[table.rows])

    @cached_property
    def sampled(self) -> Array:
        """How each row was picked for labelling, as a position in `SAMPLES`."""
        return np.array([SAMPLES.index(sample_of(ex.fields)) for ex in self.examples], np.uint8)

    @property
    def is_uncertain(self) -> Array:
        """A mask of the rows that `review` picked for being hard, which are no random sample."""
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
        """Return a dataset of the rows where the boolean `mask` is True."""
        examples = [example for example, kept in zip(self.examples, mask, strict=True) if kept]
        return replace(self, examples=examples, keys=self.keys[mask], groups=self.groups[mask])

    def scorable(self) -> "Dataset":
        """Return the rows without an empty text, with a warning if others are left out.

        Raises SelectiveError if no row remains.
        """
        mask = np.array([example.scorable for example in self.examples])
        if not mask.any():
            other = self._other_columns().text_flags(self.inputs)
            raise SelectiveError(
                f"Every row of {self.name} has an empty text."
                + (f" If it is in another column, name that, as with {other}." if other else "")
            )
        if not mask.all():
            warn(f"{self.name}: {(~mask).sum()} rows with an empty text are left out.")
        return self.take(mask)

    def without(self, seen: Array, verb: str) -> "Dataset":
        """Return the rows outside the mask `seen`, and warn of those that are left out.

        `verb`, such as "trained", says how the pipeline used them. A model is too sure of, and too
        often right on, rows that it has learnt from. Raises SelectiveError if no row remains.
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
        """Return a copy in which a row that rejects one of two `labels` has the other as gold."""
        examples = [
            ex if ex.rejected is None else replace(ex, **ex.gold.among(labels)._asdict())
            for ex in self.examples
        ]
        return replace(self, examples=examples)

    def spelled_for(self, labels: Iterable[str], paths: Iterable[Steps] = ()) -> "Dataset":
        """Return the rows with a taxonomy's labels as whole paths, if others need or have them so.

        One export may lack the two paths that end alike, which other files have in their `paths`,
        or which gave a model its `labels`.
        """
        whole = {label_key(path[-1]): spelled(path) for path in self.paths if len(path) > 1}
        is_known = not {*map(label_key, labels)}.isdisjoint(map(label_key, whole.values()))
        if not whole or end_alike(self.paths) or not (is_known or end_alike({*self.paths, *paths})):
            return self

        def named(name: str) -> str:
            return whole.get(label_key(name), name)

        examples = [
            replace(row, label=named(row.label), tags=tuple(map(named, row.tags)))
            for row in self.examples
        ]
        return replace(self, examples=examples)

    def for_labels(self, labels: Sequence[str]) -> "Dataset":
        """Return a copy with the gold read as a model with these `labels` needs it.

        Class names become numbers if the model knows only the numbers. Rows labelled -1 are skipped
        as unlabelled unless -1 is among `labels`, and SelectiveError is raised if no row remains.
        """
        keys, data = set(map(label_key, labels)), self.spelled_for(labels)
        values = [cell(example.fields, self.used_columns[-1]) for example in self.examples]
        classes = {str(value.number) for value in values if isinstance(value, ClassName)}
        if classes and classes <= keys and keys.isdisjoint(map(label_key, self.label_names)):
            examples = [
                replace(ex, label=str(value.number)) if isinstance(value, ClassName) else ex
                for ex, value in zip(self.examples, values, strict=True)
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
        """Return the sorted labels that the rows name, with one spelling of each.

        If the rows accept and reject a single label, an opposite named `not_LABEL` is added, as
        `renames` spells it.
        """
        named = [ex.label or ex.rejected or "" for ex in self.examples if not ex.fits_no_label]
        labels = sorted({label_key(name): name for name in reversed(named) if name}.values())
        if len(labels) == 1 and not all(self.labels):
            labels.append(renames.for_data(f"not_{labels[0]}"))
            warn(
                f"{self.name} has yes/no answers on {labels[0]}, so its rejected rows get the "
                f"label {labels[1]}. To name it, pass --label-map not_{labels[0]}=NAME."
            )
        return labels

    def labels_to_learn(self, heldout: "Dataset", known: Sequence[str] = ()) -> list[str]:
        """Return the sorted labels of these training rows, for a model that has the `known` ones.

        Raises SelectiveError if they make no classifier, or if `heldout` has yet another label.
        """
        labels = sorted(set(self.labels))
        if len({*map(label_key, (*labels, *known))}) < 2:
            raise SelectiveError(
                f"Every training row of {self.name} has the label {labels[0]}. A classifier needs "
                f"two or more, so add rows of another.{self.other_labels}"
            )
        if len(labels) > max(len(self) / 2, 20):
            raise SelectiveError(
                f"{self.name} has {len(labels)} labels in {len(self)} rows, so that column holds "
                f"ids or scores rather than classes.{self.other_labels}"
            )
        positions = match_labels(heldout.labels, [*labels, *known])
        if unknown := {name for name, position in positions.items() if position is None}:
            line = next(example.line for example in heldout.examples if example.label in unknown)
            raise SelectiveError(
                f"{heldout.name}, {heldout.unit} {line}: no training row has the held-out label "
                f"{listed(sorted(unknown))}. Add such rows, or rename it with --label-map FROM=TO."
            )
        return labels

    @property
    def other_labels(self) -> str:
        """A sentence with the flag for another column that could be the labels, or ""."""
        other = self._other_columns().label_flag(())
        return f" If the labels are in another column, name it, as with {other}." if other else ""

    def _other_columns(self) -> Columns:
        rows = [Row(row.line, self.other_fields(row)) for row in self.examples]
        return Columns.of(self.name, rows, ReadOptions())

    def known(self) -> "Dataset":
        """Return the rows that have a gold label, which are all that a model can learn from.

        Warns of the others, and raises SelectiveError if no row remains.
        """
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
        """The number of unlabelled rows that `convert` or `train` left out of this file."""
        counts = (example.fields.get(UNLABELLED) for example in self.examples)
        return sum(count for count in counts if isinstance(count, int) and count > 0)

    def other_fields(self, example: TextRow) -> dict[str, Any]:
        """Return a row's columns besides its texts, its label, and a verdict that gave it."""
        taken = {*self.used_columns, "text", "text_a", "text_b", "label", "_task_hash"}
        verdict = verdict_of(example.fields, self.used_columns[-1])
        if verdict == "reject" and self._is_settled(example):
            taken |= {name for name in example.fields if column_key(name) == ANSWER}
        return {name: value for name, value in example.fields.items() if name not in taken}

    def plain_row(self, example: TextRow) -> dict[str, Any]:
        """Return the texts and gold of `example` under the standard column names.

        Together with `other_fields`, they make a row that is read back as this one was.
        """
        names = ("text_a", "text_b") if self.inputs == "pair" else ("text",)
        return {**dict(zip(names, example.texts, strict=True)), "label": self._plain_gold(example)}

    def as_cats(self, labels: Sequence[str]) -> Iterator[tuple[dict[str, float], dict[str, Any]]]:
        """Yield each row's gold as spaCy's `cats` for these `labels`, and fields for the rest.

        To spaCy a label that is left out of the `cats` is unknown, as all but a rejected one are.
        """
        for row in self.examples:
            verdicts = {label: row.gold.confirms(label) for label in labels}
            cats = {label: float(holds) for label, holds in verdicts.items() if holds is not None}
            is_shown = not row.label or row.fits_no_label
            yield cats, {"label": row.label or row.rejected} if is_shown else {}

    def _is_settled(self, example: TextRow) -> bool:
        """Return True if the plain form of a rejected row says all that its verdict did."""
        return bool(example.label)

    def _plain_gold(self, example: TextRow) -> Any:
        return example.label or example.rejected


def joined_by(groups: Array, examples: Sequence[TextRow], column: str | None) -> Array:
    """Return the ids `groups`, merged where `examples` share a value in `column`, if given."""
    if not column:
        return groups
    return join_groups(groups, [label_text(value_in(ex, column)) or None for ex in examples])


def with_paths_alike(datasets: Sequence[Dataset], known: Sequence[str]) -> list[Dataset]:
    """Return the `datasets` with a taxonomy spelled in one way, also as in the `known` labels."""
    paths = frozenset().union(*(data.paths for data in datasets))
    labels = {*known, *(name for data in datasets if paths for name in data.label_names)}
    return [data.spelled_for(labels, paths) for data in datasets]


def join_datasets(datasets: Sequence[Dataset], split_by: str | None = None) -> Dataset:
    """Return one dataset with the rows of all `datasets`.

    Groups merge where two files share a row, or a value in the column `split_by`. Raises
    SelectiveError if some hold pairs and some single texts.
    """
    if len(datasets) == 1:
        return datasets[0]
    names = listed(data.name for data in datasets)
    if len({data.inputs for data in datasets}) > 1:
        raise SelectiveError(f"Of {names}, some hold pairs and some single texts. Give one kind.")
    keys = np.concatenate([data.keys for data in datasets])
    related = [
        (index, group) for index, data in enumerate(datasets) for group in data.groups.tolist()
    ]
    examples = [example for data in datasets for example in data.examples]
    return replace(
        datasets[0],
        name=names,
        examples=examples,
        keys=keys,
        unanswered=tuple(place for data in datasets for place in data.unanswered),
        omissions=sum((data.omissions for data in datasets), Omissions()),
        groups=joined_by(join_groups(keys, related), examples, split_by),
    )
