"""Which labelled rows are a random sample, and so may fit, certify and estimate a risk."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..core.errors import CertificationError, SelectiveError, note, warn
from ..core.table import Omissions
from ..io.marks import (
    AUDIT,
    COPY,
    UNCERTAIN,
    count_gaps,
    place_of,
    sample_of,
    scope_of,
    task_id_of,
)
from .dataset import Dataset
from .gold import earlier_decisions, one_sided


def as_sample(data: Dataset, *, certifying: bool = False) -> Dataset:
    """With what keeps it from being one noted in its omissions. Uncertain rows stay, marked."""
    gaps, data = audit_gaps(data), without_repeated_tasks(data)
    is_copy = np.array([scope_of(row.fields) == COPY for row in data.examples])
    if is_copy.any() and not is_copy.all():  # `match` accepts these without asking the model.
        note(f"{data.name}: {is_copy.sum()} pairs of exact copies are left out.")
        data = data.take(~is_copy)
    rows, bias = without_uncertain(data, certifying=certifying).examples, None
    if found := one_sided(Counter(mark for row in rows for mark in earlier_decisions(row.fields))):
        bias = (
            f"{data.name} has {found[1]}, which are no random sample. Label rows drawn at random "
            f"from all traffic. If these are, remove `{found[0]}`."
        )
    return replace(data, omissions=data.omissions + Omissions(gaps, bias))


def without_uncertain(data: Dataset, *, certifying: bool = False) -> Dataset:
    if data.is_uncertain.all():
        raise (CertificationError if certifying else SelectiveError)(
            f"{data.name} has no audit rows. Its {len(data)} rows were picked for being uncertain, "
            "so they cannot fit a calibrator, certify or estimate a risk. `train` can learn from "
            "them. For a random sample, run `review` with --audit N."
        )
    return data.take(~data.is_uncertain)


def audit_gaps(data: Dataset) -> int:
    """Audit tasks after the last finished one are no loss, since `review` shuffles them."""
    places = [place_of(row.fields) for row in data.examples if sample_of(row.fields) == AUDIT]
    if gaps := count_gaps(filter(None, places), data.unanswered):
        warn(
            f"The audit in {data.name} has gaps: {gaps} tasks have no answer, though later ones "
            "do. If the hard ones were passed over, the risk looks too low, so a certificate "
            "counts them as mistakes. Finish the tasks in their order."
        )
    return gaps


def without_repeated_tasks(data: Dataset) -> Dataset:
    """A later export holds the tasks of an earlier one again. The later answer counts."""
    tasks = [
        (name, sample_of(row.fields), key) if (name := task_id_of(row.fields)) else at
        for at, (row, key) in enumerate(zip(data.examples, data.keys.tolist(), strict=True))
    ]
    last = {task: at for at, task in enumerate(tasks)}
    if len(last) < len(data):
        warn(f"{data.name}: {len(data) - len(last)} tasks come twice, and count once.")
    return data.take(np.isin(np.arange(len(data)), list(last.values())))


def review_counts(data: Dataset, use: str) -> dict[str, dict[str, int]]:
    """Where the rows from `review` go, if the audit has this one use. Empty if there are none."""
    counts = Counter(sample_of(row.fields) for row in data.examples)
    found = {AUDIT: {use: counts[AUDIT]}, UNCERTAIN: {"left_out": counts[UNCERTAIN]}}
    return found if set(counts) - {""} else {}
