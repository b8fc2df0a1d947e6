"""Use another model's scores as a signal, whatever its labels, and save it with the pipeline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import spacy

from ..calibration.estimator import out_of_fold
from ..calibration.linear import Linear
from ..core.errors import SelectiveError, Unavailable, first_line, listed, other_weights, warn
from ..core.header import Header, Role
from ..core.labels import match_labels
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from ..io.docs import forgetting_words
from ..io.recorded import recorded_with, swapped_pair
from ..sources.annotator import Annotator
from ..sources.base import Predictions, Source, Texts
from ..sources.labelled import NO_ANSWER
from .base import Context, Derived, LabelledRows, Signal

_MOST_PLAIN_SCORES = 16
"""If a model with other labels has more scores than this, they are mapped to our labels first."""


@dataclass(frozen=True)
class SecondOpinion(Signal):
    """The centred logits of another classifier for the same rows, or its logits for the same tags.

    They are all 0 for a row on which an annotator gave no answer.
    """

    kind = "second_opinion"
    is_asked_for = True
    number: int
    model: str
    """The other model's name or path, as the user gave it."""
    component: str
    header: Header
    """The other model's header, by which a change in that model is noticed."""
    order: tuple[int, ...] | None
    """The position of each of our labels among the other model's, or None if the labels differ."""
    pairs: bool
    source: Source = not_stored()  # noqa: RUF009

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        ours, offers = context.source.labels, []
        pairs = context.source.settings.inputs == "pair"
        for number, (model, source) in enumerate(context.opinions.items(), start=1):
            found = [match_labels(ours, source.labels)[label] for label in ours]
            same = set(found) == set(range(len(source.labels))) and len(found) == len(source.labels)
            order = cast(tuple[int, ...], tuple(found)) if same else None
            if source.request.tags and not same:
                raise SelectiveError(
                    f"The second opinion {model} has the tags {listed(source.labels)}. Give one "
                    f"that has {listed(ours)}."
                )
            offers.append(cls(number, model, source.name, source.header(), order, pairs, source))
        return offers

    @property
    def name(self) -> str:
        """The name of the column with all of its scores, and of the folder that it is saved in."""
        return f"opinion_{self.number}"

    @property
    def roles(self) -> Mapping[str, Role]:
        """One per-label column if the labels are ours, or else a feature for each of few scores."""
        if self.order is not None:
            return {self.name: Role.GENERAL}
        ends = (":least", ":most") if self.pairs else ("",)
        plain = [f"{self.name}:{label}{end}" for end in ends for label in self.header.labels]
        features = plain if len(plain) <= _MOST_PLAIN_SCORES else []
        return {self.name: Role.INPUT} | dict.fromkeys(features, Role.GENERAL)

    @property
    def cost(self) -> str:  # type: ignore[override]
        return f"the second opinion {self.model}"

    def topic(self, column: str) -> str:
        return self.cost

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        scores = self._scores(list(found.subjects))
        if self.order is not None:
            return {self.name: scores[:, self.order]}
        if self.pairs:  # Its labels may be about one direction, as entailment is.
            both = np.stack([scores, self._scores([*map(swapped_pair, found.subjects)])])
            scores = np.hstack([both.min(axis=0), both.max(axis=0)])
        columns = dict(zip(self.roles, [scores, *scores.T], strict=False))
        return {name: column for name, column in columns.items() if name in wanted}

    def _scores(self, rows: list[Texts]) -> Array:
        source = self.source
        if missing := [x for x in source.columns if any(x not in recorded_with(r) for r in rows)]:
            raise SelectiveError(
                f"The second opinion {self.model} got a row without {listed(missing)}. Put that "
                "into doc.user_data, or give `score` a dict for each row."
            )
        with forgetting_words(source.nlp):
            found = source.predict(source.batch(source.nlp, rows), None, None)
        if any(entry.reason != NO_ANSWER for entry in found.unscored):
            raise SelectiveError(
                f"The second opinion {self.model} gave a row no scores. It must label them all."
            )
        if source.is_remote:
            self._require_unchanged(source.changes_since(self.header).differences)
        scores = np.zeros((len(rows), len(source.labels)))
        if len(found.table):
            scores[found.table.rows] = found.table.logits
        return scores if source.request.tags else scores - scores.mean(axis=1, keepdims=True)

    def ready(self, context: Context) -> Self:
        source = self._saved(context.folder) if context.folder else self.source
        source = self._restored(source or self._opened_again(context))
        retrained, changes = source.changes_since(self.header)
        if retrained or source.labels != self.header.labels:
            raise other_weights(context.source.name, self.cost)
        self._require_unchanged(changes)
        return replace(self, source=source)

    def _require_unchanged(self, changes: Sequence[str]) -> None:
        if changes:
            raise Unavailable(
                f"The second opinion {self.model} no longer runs as it did: {'; '.join(changes)}. "
                "Undo that, or calibrate again."
            )

    def _restored(self, source: Source) -> Source:
        """Return `source` with the state put back that a component without a selector loses."""
        return source

    def _saved(self, folder: Path) -> Source:
        try:
            component: Any = spacy.load(folder / self.name).get_pipe(self.component)
        except OSError as error:
            raise SelectiveError(
                f"{folder / self.name}, {self.cost}, is missing or damaged: {first_line(error)}. "
                "Copy the whole pipeline again, or calibrate again."
            ) from error
        return cast(Source, component.judge.source)

    def _opened_again(self, context: Context) -> Source:
        try:
            source = context.open_opinion(self.model)
        except SelectiveError as error:
            raise SelectiveError(
                f"The annotations need {self.cost}. If that is a path, run fit in the folder in "
                f"which annotate ran. {error}"
            ) from error
        if isinstance(source, Annotator):
            source.restore(self.header)
        else:
            source.predict(source.batch(source.nlp, [["A text."] * (1 + self.pairs)]), None, None)
        return source

    def save(self, folder: Path) -> None:
        self.source.nlp.to_disk(folder / self.name)


@dataclass(frozen=True)
class MappedOpinion(Derived):
    """A regression that maps a second opinion's many scores to a logit for each of our labels.

    It has a column only if `is_needed`. Fitting it always compares the two models, and warns if the
    second opinion is significantly more accurate.
    """

    kind = "mapped_opinion"
    role = Role.GENERAL
    column: str
    model: str
    has_our_labels: bool
    is_needed: bool
    mapping: Linear | None = None

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        return [
            cls(
                opinion.name,
                opinion.model,
                opinion.order is not None,
                set(opinion.roles.values()) == {Role.INPUT},
            )
            for opinion in context.offered_of(SecondOpinion)
        ]

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.column,)

    @property
    def roles(self) -> Mapping[str, Role]:
        return {} if self.mapping is None else {f"{self.column}_mapped": Role.GENERAL}

    def topic(self, column: str) -> str:
        return f"the second opinion {self.model}"

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        self._compare(labelled.fitting.take(labelled.fitting.gold >= 0), labelled.seed)
        return super().fit(labelled) if self.is_needed else (self, labelled.table)

    def learn_from(self, table: SignalTable) -> Self | None:
        known = table.take(table.gold >= 0)
        if len(np.unique(known.gold)) < 2:
            return None
        return replace(self, mapping=Linear.fit(known.columns[self.column], known.gold, c=0.1))

    def derive(self, table: SignalTable) -> dict[str, Array]:
        assert self.mapping is not None
        logits = self.mapping.centred_logits(table.columns[self.column], table.logits.shape[1])
        return dict.fromkeys(self.roles, logits)

    def _compare(self, table: SignalTable, seed: int) -> None:
        def mapped(fitting: SignalTable, others: SignalTable) -> Array:
            if (fitted := self.learn_from(fitting)) is None:
                return others.predicted
            (logits,) = fitted.derive(others).values()
            return np.asarray(logits.argmax(1))

        if not len(table):
            return
        scores = table.columns[self.column]
        right = table.gold == (
            scores.argmax(1) if self.has_our_labels else out_of_fold(table, mapped, 5, seed)
        )
        wins, losses = (right & ~table.correct).sum(), (~right & table.correct).sum()
        if wins - losses > 2 * np.sqrt(wins + losses):  # McNemar's test.
            how, advice = "", "Consider calibrating and serving that one."
            if not self.has_our_labels:
                how = f" with its scores mapped to {listed(table.header.labels, 3)}"
                advice = "Consider fine-tuning that one, with `train --base-model`."
            warn(
                f"{self.model} alone is the better model: {right.mean():.1%} right on the held-out "
                f"rows{how}, against {table.correct.mean():.1%}. {advice}"
            )
