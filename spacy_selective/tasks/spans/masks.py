"""Gold spans under a mask: what it is cut from, and what it misses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.numeric import Array
from ...core.words import Findable, ScoredWords
from ...datasets.dataset import Dataset
from ...io.exports.gold_spans import GoldSpan
from ...measures.metrics import share
from ...promises.checking import Trials
from ...promises.mask import hidden_words
from ...reporting.figures import Miss
from ...reporting.kinds import MaskFigures, MissCount
from ...sources.word_notes import overlapping
from ..measures import row_name

_SAMPLED_WORDS, _EXAMPLES, _CONTEXT = 10_000, 15, 60


def _gold(data: Dataset, words: Sequence[ScoredWords]) -> Iterator[tuple[int, GoldSpan, Array]]:
    """Yield each gold span of the sampled rows, with its row and the scores of its words."""
    for row in np.flatnonzero(~data.is_uncertain).tolist():
        spans = list(dict.fromkeys(data.examples[row].spans))
        places = np.array([span[:2] for span in spans], dtype=np.int64).reshape(-1, 2)
        scored = words[row]
        for span, first, last in zip(spans, *overlapping(scored.offsets, places), strict=True):
            yield row, span, _scores(scored)[first:last]


def _scores(words: ScoredWords) -> Array:
    return words.scores if words.is_read else np.ones_like(words.scores)


def _all_words(data: Dataset, words: Sequence[ScoredWords]) -> Array:
    kept = [_scores(row) for row, hard in zip(words, data.is_uncertain, strict=True) if not hard]
    return np.concatenate([words[0].scores[:0], *kept])


def findable(
    data: Dataset, words: Sequence[ScoredWords], positions: Mapping[str, int], fitted: Array
) -> Findable:
    """Return the score at which a mask covers each gold span of `data`.

    `words` has the word scores of each row, and `positions` the column of each gold label in them.
    `fitted` marks the rows that those scores were fitted on.
    """

    def lowest(scored: Sequence[ScoredWords]) -> Array:
        found = [
            scores[:, [positions.get(span.label, -1), -1]].min(axis=0, initial=1)
            for _, span, scores in _gold(data, scored)
        ]
        return np.array(found, dtype=np.float32).reshape(-1, 2)

    gold = [(row, positions.get(span.label, -1)) for row, span, _ in _gold(data, words)]
    rows, labels = np.array(gold, dtype=np.int64).reshape(-1, 2).T
    alone = [x if x.alone is None else x._replace(scores=x.alone) for x in words]
    every, bias = _all_words(data, words), data.omissions.bias
    if any(example.unannotated for example in data.examples):
        bias = (
            f"{data.name} is annotated only in part, so it cannot show what is missed. Annotate "
            "whole texts."
        )
    return Findable(
        labels,
        data.groups[rows],
        lowest(words),
        np.random.default_rng(0).permutation(every)[:_SAMPLED_WORDS],
        data.omissions.unsure,
        bias,
        lowest(alone) if any(x.alone is not None for x in words) else None,
        fitted[rows],
    )


def masked_stretches(words: ScoredWords, cuts: Mapping[int | None, float]) -> list[list[int]]:
    """Return what to hide of one text, in characters. Masked words in a row make one stretch."""
    if not words.is_read:
        return [[0, words.length]] if words.length else []
    edges = np.diff(hidden_words(words.scores, cuts).astype(int), prepend=0, append=0)
    firsts, lasts = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0) - 1
    return np.c_[words.offsets[firsts, 0], words.offsets[lasts, 1]].tolist()  # type: ignore[no-any-return]


class MaskedFile:
    """The gold spans of a labelled file that a mask is for, and whether it covers each."""

    def __init__(
        self,
        cuts: Mapping[int | None, float],
        data: Dataset,
        words: Sequence[ScoredWords],
        positions: Mapping[str, int],
        labels: Sequence[str],
    ) -> None:
        """Apply `cuts` to each row's `words`. `positions` places the gold labels in `labels`."""
        self._cuts, self._data, self._words = cuts, data, words
        named = {name: labels[position] for name, position in positions.items()}
        found = [
            x for x in _gold(data, words) if None in cuts or positions.get(x[1].label, -1) in cuts
        ]
        self._spans = [span for _, span, _ in found]
        rows = np.array([row for row, *_ in found], dtype=np.int64)
        missed = np.array(
            [not hidden_words(scores, cuts).all() for *_, scores in found], dtype=bool
        )
        names = np.array([named.get(span.label, span.label) for span in self._spans], dtype=object)
        self.trials = Trials(missed, names, rows, data.keys[rows], data.groups[rows])

    def figures(self) -> MaskFigures:
        """Return what the mask covers and misses in this file."""
        trials, hidden = self.trials, hidden_words(_all_words(self._data, self._words), self._cuts)
        missed = Counter(trials.labels[trials.failed].tolist())
        group = np.unique(trials.groups, return_inverse=True)[1]
        return MaskFigures(
            gold_spans=len(trials),
            missed=missed.total(),
            recall=share(~trials.failed),
            recall_by_document=share(np.bincount(group, ~trials.failed) / np.bincount(group)),
            words_masked=share(hidden),
            labels={
                name: MissCount(count, missed[name])
                for name, count in Counter(trials.labels.tolist()).items()
            },
            examples=[
                _miss(self._data, trials.rows[item], self._spans[item], trials.labels[item])
                for item in np.flatnonzero(trials.failed)[:_EXAMPLES]
            ],
        )


def _miss(data: Dataset, row: int, span: GoldSpan, label: str) -> Miss:
    (text,), where = data.texts_at(row), f"{data.unit} {data.examples[row].line}"
    context = text[max(span.start - _CONTEXT, 0) : span.end + _CONTEXT]
    return Miss(
        text[span.start : span.end], label, context, row_name(data.examples[row].fields, where)
    )
