"""Gold spans under a mask: what it is cut from, and what it misses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..calibration.mask import Mask
from ..core.numeric import Array
from ..core.words import Findable, Words
from ..data.dataset import Dataset
from ..data.gold_spans import GoldSpan
from ..evaluation.metrics import share
from ..sources.word_notes import overlapping

_SAMPLED_WORDS, _EXAMPLES, _CONTEXT = 10_000, 15, 60


def _gold(data: Dataset, words: Sequence[Words]) -> Iterator[tuple[int, GoldSpan, Array]]:
    """Each span of the sampled rows, with its row and the scores of its words."""
    for row in np.flatnonzero(~data.is_uncertain).tolist():
        spans = list(dict.fromkeys(data.examples[row].spans))
        places = np.array([span[:2] for span in spans], dtype=np.int64).reshape(-1, 2)
        own = words[row]
        for span, first, last in zip(spans, *overlapping(own.offsets, places), strict=True):
            yield row, span, _scores(own)[first:last]


def _scores(words: Words) -> Array:
    return words.scores if words.is_read else np.ones_like(words.scores)


def _all_words(data: Dataset, words: Sequence[Words]) -> Array:
    kept = [_scores(own) for own, hard in zip(words, data.is_uncertain, strict=True) if not hard]
    return np.concatenate([words[0].scores[:0], *kept])


def findable(data: Dataset, words: Sequence[Words], positions: Mapping[str, int]) -> Findable:
    rows, labels, scores = [], [], []
    for row, span, own in _gold(data, words):
        rows.append(row)
        labels.append(positions.get(span.label, -1))
        scores.append(own[:, [labels[-1], -1]].min(axis=0, initial=1))
    every, bias = _all_words(data, words), data.omissions.bias
    if any(example.unannotated for example in data.examples):
        bias = (
            f"{data.name} is annotated only in part, so it cannot show what is missed. Annotate "
            "whole texts."
        )
    return Findable(
        np.array(labels, dtype=np.int64),
        data.groups[rows],
        np.array(scores, dtype=np.float32).reshape(-1, 2),
        np.random.default_rng(0).permutation(every)[:_SAMPLED_WORDS],
        np.unique(data.keys),
        data.omissions.unsure,
        bias,
    )


def mask_figures(
    mask: Mask,
    data: Dataset,
    words: Sequence[Words],
    positions: Mapping[str, int],
    labels: Sequence[str],
    chosen_on: Array,
) -> dict[str, Any]:
    """For the labels that the mask is for. `chosen_on` has the keys of the rows that cut it."""
    from ..evaluation.certificates import check_misses  # Serving needs no scipy.

    named = {name: labels[at] for name, at in positions.items()}
    gold = [
        (row, span, label, bool(mask.hides(scores, labels).all()))
        for row, span, scores in _gold(data, words)
        if (label := named.get(span.label, span.label)) in mask.by_label or not mask.by_label
    ]
    names, groups = np.array([own[2] for own in gold]), data.groups[[own[0] for own in gold]]
    covered, hidden = (
        np.array([own[3] for own in gold], bool),
        mask.hides(_all_words(data, words), labels),
    )
    same_rows = bool(np.isin(data.keys, chosen_on).mean() > 0.5)
    promises: dict[str | None, Any] = {label: names == label for label in mask.by_label}
    checks = [
        {"label": label}
        | check_misses(
            "mask",
            f"{label or 'gold'} spans",
            mask.target,
            covered[own],
            groups[own],
            same_rows=same_rows,
        )
        for label, own in (promises or {None: slice(None)}).items()
    ]
    missed = Counter(names[~covered].tolist())
    return {
        "gold_spans": len(gold),
        "missed": missed.total(),
        "recall": share(covered),
        "words_masked": share(hidden),
        "labels": {
            name: {"gold_spans": count, "missed": missed[name]}
            for name, count in Counter(names.tolist()).items()
        },
        "certificates": checks if mask.certified else [],
        "examples": [_miss(data, *gold[at][:3]) for at in np.flatnonzero(~covered)[:_EXAMPLES]],
    }


def _miss(data: Dataset, row: int, span: GoldSpan, label: str) -> dict[str, str]:
    (text,), where = data.texts_at(row), f"{data.unit} {data.examples[row].line}"
    context = text[max(span.start - _CONTEXT, 0) : span.end + _CONTEXT]
    return {"text": text[span.start : span.end], "label": label, "context": context, "where": where}
