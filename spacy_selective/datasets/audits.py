"""Which labelled rows are a random sample, and so may fit, certify and estimate a risk."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import CertificationError, SelectiveError, note, warn
from ..core.table import Omissions
from ..io.marks import (
    AUDIT,
    COPY,
    UNCERTAIN,
    count_gaps,
    is_suspect,
    place_of,
    sample_of,
    scope_of,
    task_id_of,
)
from .dataset import Dataset, TextRow
from .gold import Decision, earlier_decisions, one_sided


def as_sample(data: Dataset, *, certifying: bool = False) -> Dataset:
    """Return `data` with its `omissions` noting how it falls short of a random sample.

    Repeated tasks and the exact copies from `match` are dropped. Uncertain rows stay, with their
    mark. Answers to `suspects` are among those, and change no label here: they remove only the
    wrong labels that a model disagrees with. `certifying` selects the error that
    `without_uncertain` raises if all rows are uncertain.
    """
    if certifying and (count := sum(is_suspect(row.fields) for row in data.examples)):
        note(f"{count:,} answers to `suspects` cannot certify, so the old labels count.")
    gaps, data = audit_gaps(data), without_repeated_tasks(data)
    is_copy = np.array([scope_of(row.fields) == COPY for row in data.examples])
    if is_copy.any() and not is_copy.all():  # `match` accepts these without asking the model.
        note(f"{data.name}: {is_copy.sum()} pairs of exact copies are left out.")
        data = data.take(~is_copy)
    rows, bias = without_uncertain(data, certifying=certifying).examples, None
    if found := _one_sided(rows):
        bias = (
            f"{data.name} has {found[1]}, which are no random sample. Label rows drawn at random "
            f"from all traffic. If these are, remove `{found[0]}`."
        )
    return replace(data, omissions=data.omissions + Omissions(gaps, bias))


def _one_sided(rows: Sequence[TextRow]) -> tuple[str, str] | None:
    """Detect rows that were selected by a decision, in all of `rows` or in one review of them.

    An audit of each file of `apply --abstained` has both sides, but not in the traffic's shares.
    """
    reviews = defaultdict[str | None, Counter[Decision]](Counter)
    for row in rows:
        marks, place = [*earlier_decisions(row.fields)], place_of(row.fields)
        for name in {None, place[0] if place else None}:
            reviews[name].update(marks)
    found = one_sided(reviews.pop(None, Counter())), *map(one_sided, reviews.values())
    return next(filter(None, found), None)


def without_uncertain(data: Dataset, *, certifying: bool = False) -> Dataset:
    """Return `data` without the rows that `review` picked for being uncertain.

    If none would be left, raises CertificationError when `certifying`, and otherwise
    SelectiveError.
    """
    error = CertificationError if certifying else SelectiveError
    if data.is_uncertain.all() and any(is_suspect(row.fields) for row in data.examples):
        raise error(
            f"{data.name} has answers to `suspects`. A model picked those rows, so they cannot "
            "certify or estimate a risk. Give them to `train`, after the file that they correct. "
            "For a random sample, run `review` with --audit N."
        )
    if data.is_uncertain.all():
        raise error(
            f"{data.name} has no audit rows. Its {len(data)} rows were picked for being uncertain, "
            "so they cannot fit a calibrator, certify or estimate a risk. `train` can learn from "
            "them. For a random sample, run `review` with --audit N."
        )
    return data.take(~data.is_uncertain)


def audit_gaps(data: Dataset) -> int:
    """Return the number of audit tasks that were passed over, and warn if there are any.

    Tasks after the last finished one do not count, since `review` shuffles them.
    """
    places = [place_of(row.fields) for row in data.examples if sample_of(row.fields) == AUDIT]
    if gaps := count_gaps(filter(None, places), data.unanswered):
        warn(
            f"The audit in {data.name} has gaps: {gaps} tasks have no answer, though later ones "
            "do. If the hard ones were passed over, the risk looks too low, so a certificate "
            "counts them as mistakes. Finish the tasks in their order."
        )
    return gaps


def without_repeated_tasks(data: Dataset) -> Dataset:
    """Return `data` with only the last answer to each review task, and report any repeats.

    They arise because a later export holds the tasks of an earlier one again.
    """
    tasks = [
        (name, sample_of(row.fields), key)
        if (name := task_id_of(row.fields)) and not is_suspect(row.fields)
        else index
        for index, (row, key) in enumerate(zip(data.examples, data.keys.tolist(), strict=True))
    ]
    last = {task: index for index, task in enumerate(tasks)}
    if len(last) < len(data):
        answers = [*map(data.gold_key, data.examples)]
        differ = sum(answers[index] != answers[last[task]] for index, task in enumerate(tasks))
        repeats = f"{data.name}: {len(data) - len(last)} tasks come twice, and count once."
        if differ:
            warn(f"{repeats} For {differ} the answers differ, and the later one holds.")
        else:
            note(repeats)
    return data.take(np.isin(np.arange(len(data)), list(last.values())))


def review_counts(data: Dataset, use: str) -> dict[str, dict[str, int]]:
    """Count the rows from `review` by how they are used, or return {} if there are none.

    The result is `{"audit": {use: n}, "uncertain": {"left_out": m}}`.
    """
    counts = Counter(sample_of(row.fields) for row in data.examples)
    found = {AUDIT: {use: counts[AUDIT]}, UNCERTAIN: {"left_out": counts[UNCERTAIN]}}
    return found if set(counts) - {""} else {}
