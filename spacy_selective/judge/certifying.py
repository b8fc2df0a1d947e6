"""Set a judge's operating point, on its stored scores or on fresh labelled rows."""

import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from ..calibration.ranker import Ranker
from ..calibration.selector import Selector
from ..core.errors import CertificationError, SelectiveError, listed
from ..core.header import Header
from ..core.numeric import Array
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..datasets.new_labels import as_sample_after
from ..promises.attempts import Ledger
from ..promises.certifying import require_random_sample
from ..promises.mask import Mask
from ..promises.operating_point import OperatingPoint, choose_policy
from ..promises.sample import Sample
from ..signals.mask_scores import ALONE, MaskScores, reading_as
from ..sources.abilities import switch_word_scores
from ..sources.migrations import with_outputs
from ..tasks.base import Task
from .judge import Judge
from .merges import certify_merges, is_about_clusters
from .wrong_labels import watching_labels


def check_point(point: OperatingPoint, task: type[Task] | Task) -> None:
    """Refuse an operating point that means nothing for this task."""
    task.rules.refuse("any", [name for name, value in vars(point).items() if value is not None])
    task.rules.check_threshold(point.threshold)


def require_enough_rows(
    point: OperatingPoint, labels: Sequence[str], rows: Dataset | SignalTable, unused: Array
) -> None:
    """Refuse a promise that these rows could not certify even without a single failure.

    `unused` marks those of them that nothing is fitted on.
    """
    if point.certifies and isinstance(rows, Dataset) and is_about_clusters(rows):
        raise CertificationError(
            f"{rows.name} has pairs from the clusters of `match`, which certify only those "
            "clusters. Give it to `threshold`, with the pipeline that made them."
        )
    if point.needs_unused_rows:
        require_random_sample(rows.omissions)
    for promises in point.promises(labels):
        for promise in promises:
            if promise.is_fitted:  # Each label needs rows of its own.
                count = len(np.unique(rows.groups[unused])) // len(promises)
            elif isinstance(rows, Dataset):
                count = len(np.unique(rows.groups[rows.have_spans(promise.label)]))
            else:
                continue
            promise.require_draws(count, point.chance / len(promises), promise.unit)


def with_operating_point(
    selector: Selector, point: OperatingPoint, seed: int, ledger: Ledger
) -> Selector:
    """Return the selector with the cuts that `point` asks for, and with its attempts so far."""
    ledger, sample = ledger.including(selector.attempts), selector.sample
    policy = choose_policy(selector.policy, point, sample, selector.header.labels, seed, ledger)
    found = [attempt for draws in sample.draws.values() for attempt in ledger.on(draws.sample)]
    attempts = {attempt.name: attempt for attempt in (*selector.attempts, *found)}
    return replace(selector, policy=policy, attempts=tuple(attempts.values()))


def set_operating_point(
    judge: Judge, point: OperatingPoint, data: Dataset | None, seed: int, ledger: Ledger
) -> None:
    """Do the work of `Judge.certify`."""
    selector = judge.selector or judge.calibrated
    check_point(point, judge.task)
    if changes := judge.departures():
        raise SelectiveError(
            f"{judge.title} does not run as it was calibrated: {listed(changes)}. Calibrate again."
        )
    selector = replace(selector, header=with_outputs(selector.header, judge.source))
    if data is not None and is_about_clusters(data):
        judge.adopt(certify_merges(judge, point, data, seed, ledger))
        return
    watch: AbstractContextManager[None] = nullcontext()
    if data is not None:
        data = as_sample_after(data, judge.source.added_labels, judge.source.history.trained)
        if point.min_recall is not None:
            selector = replace(selector, header=_header_for_mask(judge, selector, data, point))
            switch_word_scores(judge.source, True)
        known = ledger.including(selector.attempts)
        table, sample = _fresh_sample(judge, selector, data, point, seed, known)
        selector = replace(selector, sample=sample)
        watch = watching_labels(point, sample.cap, table, data.texts)
    elif point.needs_unused_rows and not selector.sample.watched.unused.any():
        if not selector.sample.estimates.known.any():
            raise CertificationError(
                f"{judge.title} has seen no gold labels. Give a labelled file."
            )
        raise CertificationError(
            f"Every held-out row of {judge.title} was fitted on, so none can certify. Give a fresh "
            "labelled file, or calibrate again with this flag, which sets rows aside."
        )
    with watch:
        judge.adopt(with_operating_point(selector, point, seed, ledger))
    if not point.leaves_threshold:
        judge.source.configure(threshold=None)


def _header_for_mask(
    judge: Judge, selector: Selector, data: Dataset, point: OperatingPoint
) -> Header:
    """Return the header that reads texts as `data` has them, unless an earlier mask is to stay.

    That mask was certified on the scores of the old reading, and all masks share one.
    """
    old, new = selector.header, reading_as(data, selector.header, judge.source)
    asked = point.labels_among(old.labels)
    kept = [label for label in selector.policy.cuts_of(Mask.rule) if label not in asked]
    if None in asked or not kept:
        return new
    if MaskScores.of(new).sentences == 1 != MaskScores.of(old).sentences:
        more = " ".join(f"--for-label {shlex.quote(str(label))}" for label in kept)
        raise SelectiveError(
            f"Most rows of {data.name} are single sentences, and {judge.title} has a mask that was "
            "set on longer texts. All its masks must read a text alike. Give longer rows, or "
            f"{'leave out --for-label' if None in kept else f'add {more}'} to set them all anew."
        )
    return old


def _fresh_sample(
    judge: Judge,
    selector: Selector,
    data: Dataset,
    point: OperatingPoint,
    seed: int,
    ledger: Ledger,
) -> tuple[SignalTable, Sample]:
    """Return the graded predictions for `data`, and the selector's sample with those rows."""
    is_seen = judge.seen.find(data.keys)
    uses_confidence = point.sets_threshold or point.needs_unused_rows
    if uses_confidence:
        data.without(is_seen, "trained or fitted")
    require_enough_rows(point, selector.header.labels, data, ~is_seen)
    # The rows that were seen are scored too: traffic repeats them, so a certificate covers them.
    wanted = [*selector.widths, *[ALONE] * (point.min_recall is not None)]
    found = judge.predict(data.texts, selector.header, wanted, f"Scoring {data.name}")
    table = judge.task.units(graded := judge.task.grade(found, data, judge.title).table)
    table = replace(table, unused=~is_seen[table.rows])
    if point.min_recall is None:  # Texts are not read as these rows are, so no mask may use them.
        table = replace(table, findable=None)
    if uses_confidence and not table.unused.any():
        raise SelectiveError(f"No new row of {data.name} could be judged. Give other rows.")
    sampling = judge.task.sampling
    ranker = selector.ranker or (Ranker() if sampling.ranks_labels else None)
    confidence, familiar = selector.estimator.confidence(table), selector.familiar(table)
    scores = sampling.scores(table, confidence, familiar, ranker)
    fresh, repeats = scores.take(table.unused), scores.take(~table.unused)
    held = sampling.held_out(table.take(table.unused), fresh, repeats, ranker, seed)
    sample = Sample.of(replace(held, cap=selector.sample.cap), ledger.known())
    rules = {promises[0].rule for promises in point.promises(selector.header.labels)}
    return graded, selector.sample.followed_by(sample, None if uses_confidence else rules)
