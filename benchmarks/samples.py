"""Certify made-up or resampled scores by the path that `calibrate` and `threshold` take.

That path rounds the scores before it tests them, so a test on raw arrays would measure another
procedure than the one that users get.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from spacy_selective import CertificationError
from spacy_selective.calibration.selector import Selector
from spacy_selective.core.numeric import Array
from spacy_selective.core.table import Omissions, Provenance, SignalTable
from spacy_selective.core.words import Findable
from spacy_selective.io.options import Data, ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.judge.gold import read_gold
from spacy_selective.judge.opening import open_pipeline
from spacy_selective.promises import fixed_sequence
from spacy_selective.promises.held_out import HeldOut, Scores
from spacy_selective.promises.operating_point import OperatingPoint, choose_policy
from spacy_selective.promises.policy import Policy
from spacy_selective.promises.sample import Sample


def fresh_rows(
    confidence: Array,
    correct: Array,
    rows: Array | None = None,
    listed: Array | None = None,
    **more: Any,
) -> HeldOut:
    """Return a labelled sample of independent rows, on which nothing was fitted.

    `rows` is equal for the predictions of one text, and `listed` is as in `Scores`. `more` has
    further fields of `HeldOut`.
    """
    count = len(correct)
    rows, every = np.arange(count) if rows is None else rows, np.ones(count, dtype=bool)
    groups, labels = rows.astype(np.uint64), np.zeros(count, dtype=np.int64)
    listed = np.zeros(count) if listed is None else listed
    scores = Scores(confidence, correct, labels, groups, every, every, rows, every, listed)
    return HeldOut(scores, scores.take(~every), Provenance(np.unique(groups)), Omissions(), **more)


def without_advice() -> AbstractContextManager[Any]:
    """Leave the advice out of refusals. It takes a dozen further tests, and no trial reads it."""
    return mock.patch.object(fixed_sequence, "advice", lambda *_: "")


def certified(held: HeldOut | Sample, point: OperatingPoint, seed: int = 0) -> Policy | None:
    """Return the policy that keeps the promise of `point`, or None if it is refused."""
    sample = held if isinstance(held, Sample) else Sample.of(held)
    try:
        return choose_policy(Policy(), point, sample, ["any"], seed)
    except CertificationError:
        return None


class Documents:
    """A population of documents with gold spans, from which labelled files are drawn."""

    def __init__(self, spans: Findable) -> None:
        order = np.argsort(spans.groups, kind="stable")
        self._spans = spans
        self._labels, self._scores = spans.labels[order], spans.scores[order]
        _, self._starts, self._sizes = np.unique(
            spans.groups[order], return_index=True, return_counts=True
        )

    def draw(self, rng: np.random.Generator, count: int) -> Findable:
        """Return the spans of `count` documents, drawn with replacement."""
        drawn = rng.integers(len(self._sizes), size=count)
        sizes = self._sizes[drawn]
        shifts = self._starts[drawn] - (np.cumsum(sizes) - sizes)
        taken = np.arange(sizes.sum()) + np.repeat(shifts, sizes)
        groups = np.repeat(np.arange(count, dtype=np.uint64), sizes)
        drawn = {"labels": self._labels[taken], "groups": groups, "scores": self._scores[taken]}
        return replace(self._spans, **drawn, alone=None, fitted=None)

    def recalls(self, cut: float) -> Sequence[float]:
        """Return the recall of a mask's cut: on average over documents, and over all spans."""
        covered = self._scores[:, 1] >= cut
        by_document = np.add.reduceat(covered.astype(int), self._starts) / self._sizes
        return by_document.mean(), covered.mean()


def with_gold_spans(spans: Findable, seed: int) -> HeldOut:
    """Return the labelled sample that a mask for these gold spans is cut from."""
    groups = np.unique(spans.groups)
    every = np.ones(len(groups), dtype=bool)
    return fresh_rows(every * 1.0, every, groups, unit="document", findable=spans, seed=seed)


def graded(pipeline: Path, data: Data, *, words: bool = False) -> tuple[Selector, SignalTable]:
    """Return a pipeline's selector, and its exact predictions for labelled rows.

    With `words`, the table also has the scores that a mask is cut from.
    """
    judge = open_pipeline(pipeline)
    if words:
        judge.source.score_words(True)
    rows = read_gold(judge, Reader(ReadOptions(), pipeline), data, None, "refuse")
    return judge.calibrated, judge.task.units(judge.grade(rows).table)
