"""Collect the scores of labelled rows, from which certificates and estimates are made."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ..core.header import Role
from ..core.identity import ranks_within
from ..core.numeric import Array
from ..core.table import SignalTable
from ..promises.held_out import LIKELY, NEVER, HeldOut, Scores
from .ranker import Ranker


class Sampling(ABC):
    """How a task's predictions make up the draws of a sample."""

    keeps_all: ClassVar[bool] = True
    """Whether the sample has every prediction, and not only the likely ones."""
    ranks_labels: ClassVar[bool] = False
    """Whether each prediction comes with a score for every label, as a shortlist needs."""
    checked_unit: ClassVar[str] = "row"
    """What the check for unfamiliar rows turns away, as its messages name it."""

    def ordinary(self, table: SignalTable) -> SignalTable:
        """Return the predictions that are in scope, with those of a repeated text only once.

        They set the limits for unfamiliar rows, which a single odd text that repeats must not do.
        """
        table = table.take(table.gold >= 0)
        return table.take(np.unique(table.keys, return_index=True)[1])

    def scores(
        self, table: SignalTable, confidence: Array, familiar: Array, ranker: Ranker | None
    ) -> Scores:
        """Return the scores of a graded table, given each row's confidence and familiarity."""
        numbers, listed = np.arange(len(table)), np.zeros(len(table))
        if ranker is not None and len(table):
            listed = np.where(table.gold >= 0, ranker.scores(table)[numbers, table.gold], NEVER)
        graded = table.correct, table.predicted, table.groups, table.unused
        return Scores(confidence, *graded, familiar, numbers, np.ones(len(table), bool), listed)

    def held_out(
        self, table: SignalTable, scores: Scores, repeats: Scores, ranker: Ranker | None, seed: int
    ) -> HeldOut:
        """Return the labelled sample that promises are certified on.

        `scores` goes row for row with `table`, and `repeats` comes from `Scores.repeats` for the
        rows as they would be served. `ranker` is None unless `ranks_labels` is set.
        """
        held = HeldOut(scores, repeats, table.provenance, table.omissions, seed=seed)
        return self._completed(held, table, ranker)

    @abstractmethod
    def _completed(self, held: HeldOut, table: SignalTable, ranker: Ranker | None) -> HeldOut:
        """Return `held` with what only this kind of sample has."""


class ByRow(Sampling):
    """One prediction for each row, among exclusive labels."""

    ranks_labels = True

    def _completed(self, held: HeldOut, table: SignalTable, ranker: Ranker | None) -> HeldOut:
        label_scores = ranker.scores(table) if ranker else None
        return replace(
            held, maxprob=table.maxprob, in_scope=table.gold >= 0, label_scores=label_scores
        )


class ByDocument(Sampling):
    """Any number of spans for each document."""

    checked_unit = "span"

    def ordinary(self, table: SignalTable) -> SignalTable:
        # A span without gold is a mistake in ordinary text. Annotation files give no offsets, so
        # the spans of one text are told apart by their positions and distances.
        texts = np.unique(table.keys, return_inverse=True)[1]
        spans = np.column_stack([texts, table.matrix(table.names(Role.PUBLISHED, Role.DISTANCE))])
        return table.take(np.unique(spans, axis=0, return_index=True)[1])

    def _completed(self, held: HeldOut, table: SignalTable, ranker: Ranker | None) -> HeldOut:
        return replace(held, unit="document", findable=table.findable)


class ByText(Sampling):
    """One prediction for each tag of each text, of which the likely ones and the best are kept."""

    keeps_all = False

    def scores(
        self, table: SignalTable, confidence: Array, familiar: Array, ranker: Ranker | None
    ) -> Scores:
        scores = super().scores(table, confidence, familiar, ranker)
        return replace(scores, rows=table.rows, known=table.gold >= 0)

    def _completed(self, held: HeldOut, table: SignalTable, ranker: Ranker | None) -> HeldOut:
        best = held.scores.take(ranks_within(held.scores.rows, -held.scores.confidence) == 0)
        scores, repeats = (x.take(x.confidence > LIKELY) for x in (held.scores, held.repeats))
        return replace(held, scores=scores, repeats=repeats, unit="text", best_tags=best)
