"""`doc.cats` that score only the label which the model chose: `{label: p}`, or p and zeros."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.errors import SelectiveError, listed
from ..core.numeric import Array

_MOST_BLANK = 0.1
"""The share of texts on which a model of one label may fail to choose any."""
_SUREST = 1 - 1e-4


def chosen_label(cats: Mapping[str, float]) -> str | None:
    """Return the only label in `cats`, or the only one with a score other than 0, or None."""
    labels = [label for label, score in cats.items() if score or len(cats) == 1]
    return labels[0] if len(labels) == 1 else None


def mean_one_label(found: Sequence[Mapping[str, float]], tags: bool | None, model: str) -> bool:
    """Return True if `found`, the cats of some texts, each give the one label that was chosen.

    `tags` is True if the user or the gold says that several can apply, False if the user says that
    they cannot, and otherwise None. Raises a SelectiveError where neither reading is safe.
    """
    found = [cats for cats in found if cats]
    if not found or any(sum(map(bool, cats.values())) > 1 for cats in found):
        return False
    names = sorted({label for cats in found for label in cats})
    if len(names) == 1:
        if tags is False:
            raise SelectiveError(
                f"{model} scores only {listed(names)} on every text, which may be the probability "
                "of that label or the model's choice. Write a score for each label into doc.cats, "
                "or leave out --no-multi-label to read it as one tag."
            )
        return False
    if tags and all(len(cats) == 1 for cats in found):
        raise SelectiveError(
            f"{model} puts one label a text into doc.cats, and tags need a score for each. Write "
            "them all into doc.cats, or give one gold label a row and leave out --multi-label."
        )
    blank = sum(chosen_label(cats) is None for cats in found)
    if tags is None and blank > _MOST_BLANK * len(found):
        raise SelectiveError(
            f"{model} scores at most one label a text, and none on {blank} of {len(found)} texts. "
            "Pass --multi-label if that means that no tag applies, or --no-multi-label to abstain "
            "on those texts."
        )
    return not tags


def spread(
    positions: Array, scores: Array, count: int, surest: float = _SUREST
) -> tuple[Array, Array]:
    """Return the probabilities and the logits, each (n, count), for n chosen labels.

    The label at each position keeps its score, and the others share the rest equally. Its logit
    is the highest even where its score is not, and still rises with the score, up to `surest`.
    """
    is_chosen = positions[:, None] == np.arange(count)
    probabilities = np.where(is_chosen, scores[:, None], (1 - scores[:, None]) / (count - 1))
    clipped = np.clip(scores, 1 - _SUREST, surest)
    lead = np.maximum(np.log(clipped * (count - 1) / (1 - clipped)), 0.001 + 0.01 * scores)
    logits = np.where(is_chosen, 0.0, -lead[:, None])
    return probabilities, logits - np.log1p((count - 1) * np.exp(-lead))[:, None]
