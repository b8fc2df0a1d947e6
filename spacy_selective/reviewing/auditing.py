"""What reviewed rows say of the promises that a pipeline makes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import warn
from ..core.identity import digest
from ..core.numeric import Array
from ..core.seen import exceeds_chance
from ..datasets.audits import as_sample
from ..datasets.dataset import Dataset, join_datasets
from ..io.marks import place_of, review_number
from ..judge.judge import Judge
from ..judge.outcomes import decide_file
from ..measures.intervals import binomial_interval
from ..promises.alarm import FALSE_ALARMS
from ..promises.base import Certificate
from ..promises.checking import Trials
from ..promises.risk import THRESHOLD, Risk
from ..promises.watching import Watch, watch
from ..reporting.monitoring import Audit
from .parts import Parts
from .sampling import drawn_by_review

_LEAST_USED = 20
"""A run of this many known texts marks rows that the pipeline used. Fewer can be repeats."""
_LEAST_EXCESS = 0.1
"""So does a share of known texts that is this much higher in a file than in the traffic."""


def audit(judge: Judge, files: Sequence[Dataset], traffic: Array) -> Audit:
    """Test every certificate of the judge on reviewed files, given the oldest first.

    Returns the counts of rows and a check for each promise. Rows that made the pipeline or its
    cuts are left out, unless they sound an alarm. `traffic` has the content keys of the new rows.
    """
    if not files:
        return Audit()
    whole = join_datasets(files)
    if whole.is_uncertain.all():
        warn("The reviewed files have no audit rows, so they say nothing of the risk.")
        return Audit(uncertain=len(whole))
    data = as_sample(whole)
    uncertain = int(data.is_uncertain.sum())
    data, batches = _in_order(data.take(~data.is_uncertain), files)
    graded, _, trials = decide_file(judge, data)
    omissions, is_used = graded.table.omissions, _used(judge, data, batches, traffic)
    parts = Parts.of(data, drawn_by_review(files, traffic))
    if parts.has_both_sides:
        omissions = replace(omissions, bias=None)
    checks = _watches(judge, trials, parts, ~is_used, omissions.unsure, 2 if is_used.any() else 1)
    if is_used.any():
        # Rows that made the cuts look too good, if anything. So an alarm on them is a true one.
        everything = _watches(judge, trials, parts, np.ones_like(is_used), omissions.unsure, 2)
        if any(check.alarm for check in everything):
            checks, is_used = everything, np.zeros_like(is_used)
        else:
            warn(
                f"{is_used.sum()} of the reviewed rows made this pipeline or its threshold, so "
                "they cannot confirm it, and are left out."
            )
    if is_used.all():
        return Audit(uncertain=uncertain)
    if omissions.bias:
        warn(f"The audited risk may be off: {omissions.bias}")
    return Audit(int((~is_used).sum()), uncertain, omissions.unsure, omissions.bias, checks)


def used_by_pipeline(judge: Judge, data: Dataset, traffic: Array) -> Dataset:
    """Return those of these reviewed rows that were used to make the pipeline or its cuts."""
    data, batches = _in_order(data, [data])
    return data.take(_used(judge, data, batches, traffic))


def _watches(
    judge: Judge, trials: Mapping[str, Trials], parts: Parts, rows: Array, gaps: int, looks: int
) -> list[Watch]:
    """Test each promise on the masked `rows`. The false-alarm rate is split among all `looks`."""
    certificates = [x for x in judge.policy.certificates if x.promise.rule in trials]
    if THRESHOLD in trials and all(x.promise.rule != THRESHOLD for x in certificates):
        certificates.insert(0, _expectation(judge))
    level = FALSE_ALARMS / max(len(certificates), 1) / looks
    checks = []
    for certificate in certificates:
        found = trials[certificate.promise.rule].under(certificate.promise)
        found, weights = parts.for_watching(found.take(rows[found.rows]))
        checks.append(watch(certificate, found, gaps, level, weights))
    return checks


def _expectation(judge: Judge) -> Certificate:
    """Return a stand-in certificate, whose bound is the held-out risk's upper 95% limit."""
    selector = judge.calibrated
    rows = selector.sample.estimates
    answers = rows.take(selector.answered(rows))
    # A distilled pipeline has seen no gold, so its confidence says how many mistakes to expect.
    wrong = ~answers.correct[answers.known] if rows.known.any() else 1 - answers.confidence
    highest = (binomial_interval(round(wrong.sum()), len(wrong)) or (0, 1))[1]
    promise = Risk.for_all_labels(highest, selector.sample.cap)
    return Certificate(promise, 1.0, "row", void="it is only an estimate")


def _used(judge: Judge, data: Dataset, batches: Array, traffic: Array) -> Array:
    """Return a mask of the leading rows of each review that were used to make the pipeline.

    A review that the pipeline never met is fresh, whatever texts it has: traffic repeats.
    A file that `review` did not draw has no order. Its known texts were used if it has more of
    them than repeats in the `traffic` explain.
    """
    sample, is_used = judge.calibrated.sample, np.zeros(len(data), dtype=bool)
    seen = judge.seen | sample.chosen_on
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        place = place_of(data.examples[rows[0]].fields)
        if place and sample.reviews is not None and review_number(place[0]) not in sample.reviews:
            continue
        is_known = seen.find(data.keys[rows])
        start = rows[np.cumsum(~is_known) == 0]
        is_used[start] = len(start) >= min(_LEAST_USED, len(rows))
        if not place and is_known.any():
            usual = seen.hit_rate(traffic)
            if is_known.mean() > usual + _LEAST_EXCESS and exceeds_chance(is_known, usual):
                is_used[rows[is_known]] = True
    return is_used


def _in_order(data: Dataset, files: Sequence[Dataset]) -> tuple[Dataset, Array]:
    """Return the rows in the order of their tasks, and the number of each one's batch.

    A spreadsheet may have been sorted, with its mistakes together.
    """
    origins = {id(row): str(number) for number, file in enumerate(files) for row in file.examples}
    places = [
        place_of(row.fields) or (origins[id(row)], digest([*row.texts, str(row.line)]))
        for row in data.examples
    ]
    batches = {name: n for n, name in enumerate(dict.fromkeys(batch for batch, _ in places))}
    order = sorted(range(len(data)), key=lambda row: (batches[places[row][0]], places[row][1]))
    examples = [data.examples[row] for row in order]
    data = replace(data, examples=examples, keys=data.keys[order], groups=data.groups[order])
    return data, np.array([batches[places[row][0]] for row in order])
