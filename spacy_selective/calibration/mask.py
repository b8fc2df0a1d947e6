"""A mask that wholly covers a promised share of the gold spans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import CertificationError
from ..core.formatting import stated, with_chance
from ..core.identity import common_copies, one_per_group
from ..core.numeric import Array
from ..core.words import Findable, Words
from .shortlist import order_statistic, rows_for

_MOST_MASKED = 0.5
_MARGIN = 1 - 1e-3
"""So that rounding, which depends on the batch, cannot bare a word that is tied with the cut."""


@dataclass(frozen=True)
class Mask:
    target: float
    delta: float
    cut: float | None
    """The least score of a masked word, if the promise is for all labels together."""
    by_label: Mapping[str, float]
    """Otherwise, that for each label which has a promise."""
    certified: bool
    documents: int
    """The independent ones that had a gold span."""
    masked: float
    """The share of their words, and of those of the other labelled rows."""

    def hides(self, scores: Array, labels: Sequence[str]) -> Array:
        cuts = [*(self.by_label.get(label) for label in labels), self.cut]
        return _hidden(scores, {at: cut for at, cut in enumerate(cuts) if cut is not None})

    def stretches(self, words: Words, labels: Sequence[str]) -> list[list[int]]:
        """In characters. Masked words in a row make one, with the spaces between them."""
        if not words.is_read:
            return [[0, words.length]] if words.length else []
        edges = np.diff(self.hides(words.scores, labels).astype(int), prepend=0, append=0)
        firsts, lasts = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0) - 1
        return np.c_[words.offsets[firsts, 0], words.offsets[lasts, 1]].tolist()  # type: ignore[no-any-return]


def _hidden(scores: Array, cuts: Mapping[int, float]) -> Array:
    return np.asarray((scores[:, list(cuts)] >= np.array([*cuts.values()])).any(axis=1))


def require_documents(count: int, target: float, delta: float, label: str | None = None) -> None:
    if count < (needed := rows_for(target, delta)):
        raise CertificationError(
            f"To cover {stated(target)} of the spans {with_chance(delta)}, it needs {needed} "
            f"independent documents with a gold span{f' labelled {label}' if label else ''}, and "
            f"there are {count}. Label more, or lower --min-recall."
        )


def choose_mask(
    found: Findable | None,
    target: float,
    delta: float,
    labels: Sequence[str],
    positions: Sequence[int],
    seed: int,
) -> Mask:
    """With `positions`, each of those labels gets the promise, and a part of `delta`."""
    if found is None:
        raise CertificationError(
            "No scores of words were kept, which a mask is cut from. Run calibrate with "
            "--min-recall, and without --no-beam."
        )
    if found.bias:
        raise CertificationError(f"No recall can be certified: {found.bias}")
    each, spans = delta / max(len(positions), 1), {}
    for at in positions or [len(labels)]:
        own = (found.labels == at) | (not positions)
        groups = found.groups[own]
        require_documents(len(np.unique(groups)), target, each, labels[at] if positions else None)
        spans[at] = found.scores[own, int(not positions)], groups

    def cuts_for(recall: float) -> dict[int, float]:
        return {at: _cut(*own, found.unsure, recall, each, seed) for at, own in spans.items()}

    def share(recall: float) -> float:
        return float(_hidden(found.words, cuts_for(recall)).mean())

    if (masked := share(target)) > _MOST_MASKED:
        lower = (float(own) for own in np.arange(99, 4, -1) / 100 if own < target)
        best = next((own for own in lower if share(own) <= _MOST_MASKED), None)
        unseen = np.concatenate([scores for scores, _ in spans.values()]) <= 0
        raise CertificationError(
            f"A recall of {stated(target)} would need {masked:.0%} of the words masked. Of the "
            f"{len(unseen):,} gold spans, {unseen.mean():.1%} have a word that no annotator sees "
            "as part of any span. "
            + f"{found.unsure} rows could not be judged, and count as misses. " * bool(found.unsure)
            + (f"--min-recall {best:g} would pass, with {share(best):.0%} masked. " if best else "")
            + "For more, add a token classifier or a wide rule to the pipeline."
        )
    cuts = cuts_for(target)
    by_label = {labels[at]: cuts[at] for at in positions}
    documents = len(np.unique(np.concatenate([groups for _, groups in spans.values()])))
    return Mask(target, delta, cuts.get(len(labels)), by_label, True, documents, masked)


def _cut(
    scores: Array, groups: Array, unsure: int, target: float, delta: float, seed: int
) -> float:
    """It has to hold for one random span of each document, and for all spans together."""
    ways = [(scores[one_per_group(groups, seed)], 1), (scores, common_copies(groups))]
    cuts = [order_statistic(np.r_[own, np.zeros(unsure)], target, delta, n) for own, n in ways]
    return min(cut or 0.0 for cut in cuts) * _MARGIN
