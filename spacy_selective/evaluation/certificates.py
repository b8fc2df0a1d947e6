"""What labelled rows say of a certificate that was given earlier."""

from collections.abc import Mapping
from typing import Any

from scipy.special import bdtrc

from ..core.formatting import stated
from ..core.identity import one_per_group
from ..core.numeric import Array

CONTRADICTED = "contradicted"
_LEVEL = 0.05
_REMARKS = {
    CONTRADICTED: "These rows contradict the certificate, so do not rely on it for rows like "
    "them. Calibrate on a random sample of such rows.",
    "same_rows": "The threshold was chosen on these rows, so they cannot confirm it.",
    "above": "That is above it, by no more than chance can explain. More rows would tell.",
    "consistent": "That agrees with it.",
    "untested": "So they say nothing of it.",
}


def check_certificate(
    cut: Mapping[str, Any],
    label: str | None,
    file: str,
    correct: Array,
    copies: int,
    *,
    same_rows: bool,
) -> dict[str, Any]:
    """`correct` has a value for each answered row that the certificate is about.

    `copies` is how many of them make one draw.
    """
    answered, wrong, bound = len(correct), int((~correct).sum()), cut["target"]
    if not answered:
        status = "untested"
    elif (
        wrong > bound * answered and bdtrc(wrong // copies - 1, answered // copies, bound) < _LEVEL
    ):
        status = CONTRADICTED
    elif same_rows:
        status = "same_rows"
    else:
        status = "above" if wrong > bound * answered else "consistent"
    found = f"{wrong:,} of {answered:,} answers are wrong" if answered else "nothing is answered"
    found += f" ({wrong / answered:.1%})" if answered else ""
    subject = "A risk" if label is None else f"For {label}, a risk"
    return {
        "label": label,
        "file": file,
        "max_risk": bound,
        "answered": answered,
        "wrong": wrong,
        "status": status,
        "message": f"{subject} of at most {stated(bound)} was certified. In {file}, {found}. "
        + _REMARKS[status],
    }


def check_misses(
    what: str, unit: str, target: float, held: Array, groups: Array, *, same_rows: bool
) -> dict[str, Any]:
    """For a mask or a shortlist. Groups are missed whole, so one of each must contradict it."""
    count, missed = len(held), int((~held).sum())
    draws, is_short = held[one_per_group(groups, seed=0)], missed > (1 - target) * count
    status = "same_rows" if same_rows else "above" if is_short else "consistent"
    if is_short and bdtrc((~draws).sum() - 1, len(draws), 1 - target) < _LEVEL:
        status = CONTRADICTED
    status = status if count else "untested"
    return {
        "target": target,
        "status": status,
        "message": f"the {what} misses {missed:,} of {count:,} {unit}"
        + (f" ({missed / count:.1%})" if count else "")
        + f", and at most {(1 - target) * 100:.3g}% was certified. "
        + _REMARKS[status].replace("threshold", what),
    }
