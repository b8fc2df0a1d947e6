"""The base of the sources that score each label for a whole text or pair."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..core.connection import PUT_OFF
from ..core.errors import SelectiveError
from ..core.header import Header, Request, SourceStamp
from ..core.labels import LabelMap, label_key
from ..core.numeric import Array, logsumexp, softmax
from ..core.table import SignalTable
from ..io.recorded import recorded_with, swapped_pair, with_recorded
from .abilities import Reusable
from .base import Batch, Predictions, Settings, Source, States, Unscored

DISAGREEMENT = "order_disagreement"
NO_ANSWER = "no_answer"
_ADVICE = {
    "no_pair": "got a Doc that is not a pair, and abstains on it. Build pairs with "
    "make_pair(nlp, a, b), or join the two texts with one ' ||| '.",
    "empty": "got an empty text, and abstains on it. Filter such rows out, or look for "
    "doc._.abstain_reason == 'empty'.",
    "no_cats": "got a Doc without its cats, and abstains on it. Put it after the component "
    "that writes doc.cats.",
    NO_ANSWER: "abstains where its annotator gave no usable label. Such rows have the "
    "abstain_reason no_answer.",
}


@dataclass(frozen=True)
class LabelStamp(SourceStamp):
    """The part of a stamp that names a model's outputs."""

    outputs: tuple[tuple[str, str], ...]
    """The model's own name for each output, and the label that it counts for."""


class LabelSource(Source, Reusable):
    """A source with a score for each output. `--label-map` renames and joins them into labels.

    A subclass gives `outputs`, `has_tags` and `score`, and gets `request`, `labels` and `predict`.
    """

    def __init__(self, nlp: Language, name: str, settings: Settings) -> None:
        super().__init__(nlp, name, settings)
        self.language = nlp.lang or "xx"
        self.renames: dict[str, str] = {}

    @property
    @abstractmethod
    def outputs(self) -> Sequence[str]:
        """Return the model's name for each of its scores."""

    @abstractmethod
    def score(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        """Return the predictions for these `rows` of `batch`, none of which has a `fault`.

        Build their table with `table`, under this `header`. `states` is as for `predict`. Rows
        that turn out to have no prediction go into `unscored`.
        """

    def fault(self, batch: Batch, row: int) -> str | None:
        """Return the reason why this `row` of `batch` cannot be scored, or None if it can."""
        if not batch.texts[row]:
            return "no_pair"
        return None if all(text.strip() for text in batch.texts[row]) else "empty"

    def predict(self, batch: Batch, fitted: Header | None, states: States | None) -> Predictions:
        faults = [self.fault(batch, row) for row in range(len(batch))]
        unscored = [Unscored(row, fault) for row, fault in enumerate(faults) if fault]
        header = fitted or self.header()
        rows = np.flatnonzero([fault is None for fault in faults])
        if not len(rows):
            return Predictions(SignalTable(header, rows, {}, rows=rows), unscored)
        scored = self._scored(batch, rows, header, states)
        subjects = [batch.texts[row] for row in scored.table.rows.tolist()]
        scored = replace(scored, unscored=[*unscored, *scored.unscored], subjects=subjects)
        return (
            self._in_both_orders(scored, states, batch.exact) if self.settings.symmetric else scored
        )

    def _scored(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        """Call `score`. Unless that has dealt with them, rows whose Doc was shortened abstain."""
        scored = self.score(batch, rows, header, states)
        if len(scored.table.truncated):
            return scored
        truncated = batch.shortened[scored.table.rows]
        vetoes = np.where(truncated, "truncated", np.array(None))
        return replace(scored, table=replace(scored.table, truncated=truncated, vetoes=vetoes))

    def _in_both_orders(
        self, given: Predictions, states: States | None, exact: bool
    ) -> Predictions:
        """Average the logits of both orders. Signals get sorted texts, so they see no order."""
        table, pairs = given.table, given.subjects
        batch, rows = self.batch(self.nlp, [*map(swapped_pair, pairs)]), np.arange(len(pairs))
        if any(self.fault(batch, row) for row in range(len(pairs))):
            raise SelectiveError(
                f"{self.name} is symmetric, so it runs the components before it on the swapped "
                "pair, and they gave no cats. Keep them enabled, or calibrate with --no-symmetric."
            )
        swapped = self._scored(replace(batch, exact=exact), rows, table.header, states)
        both, changes = (table.logits, swapped.table.logits), dict[str, Any]()
        logits, columns = np.mean(both, axis=0), {}
        if not self.has_tags:  # As a score for each label, it lets a regression flatten the logits.
            gap = np.abs(softmax(both[0]) - softmax(both[1])).max(axis=1, keepdims=True)
            columns[DISAGREEMENT] = gap * (logits - logits.mean(axis=1, keepdims=True))
        table = replace(table, predicted=logits.argmax(axis=1), logits=logits, columns=columns)
        vetoes = np.where(table.truncated, table.vetoes, swapped.table.vetoes)
        table = replace(table, vetoes=vetoes, truncated=table.truncated | swapped.table.truncated)
        if states is not None:
            is_sorted = np.array([a.strip() <= b.strip() for a, b in pairs])
            changes["states"] = np.where(is_sorted[:, None, None], given.states, swapped.states)
        both_ways = zip(given.windows, swapped.windows, strict=True)
        changes["windows"] = [(a + b) / 2 for a, b in both_ways]
        subjects = [with_recorded(sorted(x, key=str.strip), recorded_with(x)) for x in pairs]
        return replace(given, table=table, subjects=subjects, probabilities=None, **changes)

    def table(self, header: Header, logits: Array, rows: Array, **arrays: Any) -> SignalTable:
        """Return a table of the (rows, outputs) `logits`. `arrays` are further fields of it."""
        logits = self.by_label(logits)
        return SignalTable(header, logits.argmax(axis=1), {}, logits, rows=rows, **arrays)

    def advise_on(self, fault: str) -> None:
        """Warn once of rows with this `fault`, and say what to do about them."""
        if fault != PUT_OFF:
            self.warn_once(f"{self.name} {_ADVICE[fault]}")

    @property
    def request(self) -> Request:
        config = self.settings
        return Request(config.inputs, self.language, tags=self.has_tags, symmetric=config.symmetric)

    @property
    @abstractmethod
    def has_tags(self) -> bool:
        """Return True if the scores are independent. Each logit is then a tag's log-odds."""

    def serves(self, request: Request) -> bool:
        return not request.spans and not request.zero_shot and request.tags == self.has_tags

    @property
    def output_labels(self) -> list[str]:
        """Return the label that each output counts for."""
        return [self.renames.get(name, name) for name in self.outputs]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.output_labels))

    @property
    def named_outputs(self) -> tuple[tuple[str, str], ...]:
        """Return each output's name with its label, as a stamp stores them."""
        return tuple(zip(self.outputs, self.output_labels, strict=True))

    def by_label(self, logits: Array) -> Array:
        """Return (rows, labels) logits from those by output. Joined outputs add up."""
        labels, names = self.labels, np.array(self.output_labels)
        if len(labels) == logits.shape[1]:
            return logits
        return np.column_stack([logsumexp(logits[:, names == label]) for label in labels])

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        if not self.outputs:
            raise SelectiveError(
                f"{title} writes no doc.cats. For entities, add --spans ents. Otherwise give a "
                "pipeline with a textcat, or a Hugging Face classifier."
            )
        from_scratch = [label_key(renames.for_model(name)) for name in self.outputs]
        if self.renames and from_scratch == [*map(label_key, self.output_labels)]:
            return  # The map that it was calibrated with. A swap must not be made twice.
        names, spelling = [*map(renames.for_model, self.output_labels)], dict[str, str]()
        if renames.model:
            names = [spelling.setdefault(label_key(name), name) for name in names]
        if self.has_tags and len(set(names)) < len(names):
            raise SelectiveError(
                "--label-map joins tags of the model. Give each a name of its own."
            )
        if len(set(names)) < 2 and not self.has_tags:
            raise SelectiveError(f"{self.name} would have one label only. It needs two or more.")
        self._name_outputs(names)

    def _name_outputs(self, names: Sequence[str]) -> None:
        pairs = zip(self.outputs, names, strict=True)
        self.renames = {output: name for output, name in pairs if output != name}

    def restore_labels(self, stamp: LabelStamp) -> bool:
        """Name the outputs as `stamp` does. Return False if the model has other outputs."""
        outputs, names = zip(*stamp.outputs, strict=True)
        if same := [*map(label_key, self.outputs)] == [*map(label_key, outputs)]:
            self._name_outputs(names)
        return same

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"language": self.language, "renames": self.renames}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        self.language, self.renames = state["language"], dict(state["renames"])
        if fitted and self.settings.multi_label not in (None, fitted.request.tags):
            raise SelectiveError(f"{self.name} was calibrated with another `multi_label`.")
        if fitted and self.settings.symmetric != fitted.request.symmetric:
            raise SelectiveError(f"{self.name} was calibrated with another `symmetric`.")
        if fitted:
            self.settings = replace(self.settings, multi_label=fitted.request.tags)
        return super().load(folder, state, fitted)
