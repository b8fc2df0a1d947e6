"""The promise that a mask wholly covers the gold spans. A word is masked if it reaches the cut."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import clipped, warn
from ..core.formatting import percent, stated
from ..core.numeric import Array
from ..core.table import Omissions
from .base import Figures
from .blurring import log_rounded_down
from .draws import DOCUMENT, REPEAT, Draws
from .held_out import HeldOut
from .order_statistic import Recall

_MOST_MASKED = 0.5
_MARGIN = 1 - 1e-3
"""So that rounding, which depends on the batch, cannot bare a word that is tied with the cut."""


def hidden_words(scores: Array, cuts: Mapping[int | None, float]) -> Array:
    """Return which words are masked, given their (words, labels + 1) scores.

    `cuts` goes by a label's position. None is for spans of any label, which is the last column.
    """
    columns = [-1 if label is None else label for label in cuts]
    return np.asarray((scores[:, columns] >= np.array([*cuts.values()])).any(axis=1))


@dataclass(frozen=True)
class Mask(Recall):
    """A random gold span of a random document is wholly masked with probability `target`."""

    kind = "mask"
    rule, option, title = "mask", "min_recall", "mask"
    failure, is_fitted, unit = "missed by the mask", False, DOCUMENT
    lists_labels = True
    on_applying = ("Whether a span is accepted or abstains, the mask treats it alike.",)

    @property
    def items(self) -> str:
        return "gold spans" if self.label is None else f"{clipped(self.label, 60)} spans"

    @classmethod
    def draws(cls, held: HeldOut, *, by_label: bool) -> Draws | None:
        if (found := held.findable) is None:
            return None
        unused = np.ones(len(found.labels), dtype=bool) if found.fitted is None else ~found.fitted

        def of(scores: Array) -> Draws:
            return Draws.of(
                _coarse(scores[:, int(not by_label)]),
                np.ones_like(unused),
                found.labels,
                found.groups,
                unused=unused,
                provenance=held.provenance,
                omissions=Omissions(found.unsure, found.bias),
                unit=DOCUMENT,
                seed=held.seed,
                by_label=by_label,
                as_shares=True,
            )

        alone = None if found.alone is None else of(found.alone)
        return replace(
            of(found.scores), passing=_coarse(found.words).astype(np.float32), alone=alone
        )

    def select(self, draws: Draws, label: int | None, others: Mapping[int | None, float]) -> Draws:
        """Also keep only that label's word scores, with 1 for a word that is masked already."""
        scores = draws.passing[:, -1 if label is None else label]
        passing = np.where(hidden_words(draws.passing, others), 1, scores)
        alone = draws.alone and super().select(draws.alone, label, others)
        return replace(super().select(draws, label, others), passing=passing, alone=alone)

    def cut(self, draws: Draws, delta: float, seed: int) -> float:
        if draws.count < (needed := self.rows_needed(delta)) and (draws.role == REPEAT).any():
            raise self.refusal(
                delta,
                draws.unit,
                f"It needs {needed} independent documents, and only {draws.count} count, since the "
                "others taught the words' scores. Label more, or give these options to "
                "`calibrate`, which takes none that the promise needs.",
            )
        if (masked := self._share_masked(draws, delta)) <= _MOST_MASKED:
            return self._also_for_sentences(self._cut(draws, delta), draws, delta)
        cause = (
            f"It would need {masked:.0%} of the words masked. Of the {len(draws):,} gold spans, "
            f"{(draws.score <= 0).mean():.1%} have a word that no annotator sees as part of any "
            "span. "
        )
        if unsure := draws.omissions.unsure:
            cause += f"{unsure} rows could not be judged, and count as misses. "
        for target in np.arange(int(self.target * 100 - 1e-9), 4, -1) / 100:
            masked = replace(self, target=target)._share_masked(draws, delta)  # noqa: SLF001
            if masked <= _MOST_MASKED:
                cause += f"--min-recall {target:g} would pass, with {masked:.0%} masked. "
                break
        advice = "For more, add a token classifier or a wide rule to the pipeline."
        raise self.refusal(delta, draws.unit, cause + advice)

    def figures(self, draws: Draws, cut: float) -> Figures:
        return {"documents": draws.count, "masked": float((draws.passing >= cut).mean())}

    def claim(self, unit: str) -> str:
        return (
            f"the mask wholly covers, on average, at least {stated(self.target)} of a document's "
            f"{self.items}"
        )

    @classmethod
    def headline(cls, figures: Figures) -> tuple[str, str]:
        return (
            f"The mask hides {percent(figures['masked'])} of the words.",
            "`apply` writes the masked texts. What follows is about single spans, not the mask.",
        )

    def _also_for_sentences(self, cut: float, draws: Draws, delta: float) -> float:
        """Return `cut`, lowered until it also holds for the rows' sentences, each given alone."""
        lower = min(cut, self._cut(draws.alone, delta)) if draws.alone else cut
        if (masked := (draws.passing >= lower).mean()) <= _MOST_MASKED:
            return lower
        warn(
            f"This mask holds only for whole texts like your labelled ones, since it finds many "
            f"{self.items} through other sentences of the text. To hold for single sentences too, "
            f"it would have to hide {masked:.0%} of the words. Give it whole texts."
        )
        return cut

    def _cut(self, draws: Draws, delta: float) -> float:
        return max(self.highest_cut(draws, delta), 0.0) * _MARGIN

    def _share_masked(self, draws: Draws, delta: float) -> float:
        return float((draws.passing >= self._cut(draws, delta)).mean())


def _coarse(scores: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp(log_rounded_down(np.log(scores.astype(np.float64)))))
