"""Collect the scores of labelled rows, from which certificates and estimates are made."""

from dataclasses import replace

import numpy as np

from ..core.identity import ranks_within
from ..core.numeric import Array
from ..core.table import SignalTable
from ..promises.held_out import LIKELY, NEVER, HeldOut, Scores
from .ranker import Ranker


def scores_of(
    table: SignalTable, confidence: Array, familiar: Array, ranker: Ranker | None
) -> Scores:
    """Return the scores of a graded table, given each prediction's confidence and familiarity."""
    numbers, listed = np.arange(len(table)), np.zeros(len(table))
    if ranker is not None and len(table):
        listed = np.where(table.gold >= 0, ranker.scores(table)[numbers, table.gold], NEVER)
    has_tags = table.header.request.tags
    return Scores(
        confidence,
        table.correct,
        table.predicted,
        table.groups,
        table.unused,
        familiar,
        table.rows if has_tags else numbers,
        (table.gold >= 0) | (not has_tags),
        listed,
    )


def held_out(
    table: SignalTable, scores: Scores, repeats: Scores, ranker: Ranker | None, seed: int
) -> HeldOut:
    """Return the labelled sample that promises are certified on, in the form that its task needs.

    `scores` goes row for row with `table`, and `repeats` comes from `Scores.repeats` for the rows
    as they would be served. `ranker` is None for predictions without logits, such as spans.
    """
    held = HeldOut(scores, repeats, table.provenance, table.omissions, seed=seed)
    if table.header.request.tags:
        best = scores.take(ranks_within(scores.rows, -scores.confidence) == 0)
        scores, repeats = (tags.take(tags.confidence > LIKELY) for tags in (scores, repeats))
        return replace(held, scores=scores, repeats=repeats, unit="text", best_tags=best)
    if ranker is None:
        return replace(held, unit="document", findable=table.findable)
    return replace(
        held, maxprob=table.maxprob, in_scope=table.gold >= 0, label_scores=ranker.scores(table)
    )
