"""Teach a student on a pipeline's own answers, and put it in front of that pipeline.

The rows are split in three. Most teach the student, some calibrate its confidence, and the others
certify how few outcomes it changes. The last two parts are new to the pipeline too, which is surer
of its own training rows than it will be of traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ...calibration.routing import LOG_ODDS, UNFAMILIAR, StageConfidence, StageScores
from ...calibration.selector import Selector
from ...core.errors import SelectiveError
from ...core.formatting import percent, stated
from ...core.identity import content_keys, join_groups, one_per_group
from ...core.numeric import Array, sigmoid
from ...core.seen import SeenRows
from ...core.table import Omissions, Provenance
from ...io.marks import GROUP
from ...measures.tradeoffs import Tradeoff, Tradeoffs
from ...promises.agreement import Agreement
from ...promises.attempts import Ledger
from ...promises.certifying import certify
from ...promises.draws import ROW, Draws
from ...promises.held_out import NEVER, Scores
from ...promises.policy import Cut, Policy
from ...promises.risk import THRESHOLD
from ...promises.sample import Estimates, Sample
from ...signals.stages import StageColumns
from ...sources.base import Texts
from ..judge import Judge
from .building import is_priced_in_time, joined, timed
from .source import Cascade
from .stage import PipelineStage
from .student import StudentStage
from .teaching import taught_student

LEAST_KEPT = 0.2
_LEAST_TEACHING, _LEAST_CALIBRATING, _MOST_CALIBRATING = 100, 60, 600
_CHANGES_TO_SEE = 30
"""With rows enough for this many changes, the certified share is near the true one."""
_ENOUGH_TO_MONITOR = 600
_OTHER_LIMITS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Distilled:
    """The judge of a distilled pipeline, and what other limits on the changes would give."""

    judge: Judge
    alternatives: dict[float, float]
    """For each limit, the share of the rows that the student would keep."""


def distil(
    teacher: PipelineStage,
    rows: Sequence[Texts],
    named_groups: Sequence[str | None],
    promise: Agreement,
    delta: float,
    seed: int,
    ledger: Ledger,
) -> Distilled:
    """Return a pipeline in which a student of `teacher` keeps as many rows as `promise` allows.

    `rows` is a random sample of traffic, with no empty text, and `named_groups` has each row's
    group if its file names one. Raises CertificationError if too few are new to the teacher, and
    SelectiveError if the student would keep under `LEAST_KEPT` of them.
    """
    keys, used = content_keys(rows), _used_by(teacher)
    groups = _groups(rows, keys, named_groups)
    calibrates, certifies = _split(keys, groups, ~used.find(keys), promise, delta, seed)
    held_out = calibrates | certifies
    verdicts, teacher_seconds = timed(teacher, rows)
    if changes := teacher.judge.departures():
        raise SelectiveError(f"{teacher.title} changed during the run: {changes[0]}. Try again.")
    teaches = ~np.isin(groups, groups[held_out])
    student = taught_student(teacher, rows, verdicts, teaches, calibrates, seed)
    stage = StudentStage(student, used.adding(keys))
    guessed, seconds = timed(stage, rows)
    ours, theirs = guessed.scores, verdicts.scores

    policy = _thresholds_of(teacher.judge.policy)
    thresholds = policy.thresholds(teacher.labels)
    draws = _draws(ours, theirs, thresholds, keys, groups, certifies, seed)
    sample = _sample(ours.take(held_out), groups[held_out])
    sample = replace(sample, draws={Agreement.rule: draws})
    policy = certify(policy, [promise], sample, teacher.labels, delta=delta, ledger=ledger)
    handover = policy.cuts_of(Agreement.rule)[None].value
    ours, theirs = ours.take(held_out), theirs.take(held_out)
    alternatives = {
        limit: 1 - float(ours.goes_on(Agreement(limit).cut(draws, delta, seed)).mean())
        for limit in sorted({*_OTHER_LIMITS, promise.target})
        if Agreement(limit).rows_needed(delta) <= draws.count
    }
    _require_savings(teacher, promise.target, alternatives, theirs)

    judge = joined([stage, teacher])
    source, goes_on = cast(Cascade, judge.source), ours.goes_on(handover)
    source.router = replace(source.router, handovers=(handover,))
    pairs = zip(vars(theirs).values(), vars(ours).values(), strict=True)
    final = StageScores(*(np.where(goes_on, late, early) for late, early in pairs))

    def tradeoff(scores: StageScores, *reached: float) -> Tradeoff:
        return Tradeoff(reached, round(float(_answered(scores, thresholds).mean()), 4))

    source.tradeoffs = Tradeoffs(
        tradeoff(final, 1.0, round(float(goes_on.mean()), 4)),
        (tradeoff(ours, 1.0, 0.0), tradeoff(theirs, 0.0, 1.0)),
        (),
        len(goes_on),
        *(((seconds, teacher_seconds), True) if is_priced_in_time(source) else ()),
    )
    judge.adopt(_selector(source, policy, _sample(final, groups[held_out])))
    return Distilled(judge, alternatives)


def _used_by(teacher: PipelineStage) -> SeenRows:
    """Return the rows that shaped the teacher's outcomes, which depend on its thresholds too."""
    cuts = teacher.selector.policy.cuts_of(THRESHOLD).values()
    is_chosen = any(cut.chosen_by in ("coverage", "max_risk") for cut in cuts)
    return teacher.used | teacher.selector.sample.chosen_on if is_chosen else teacher.used


def _groups(rows: Sequence[Texts], keys: Array, named: Sequence[str | None]) -> Array:
    """Return an id that copies share, as do rows of one `named` group, and else pairs with a text.

    A student learns texts by heart, so it would pass a test on the relatives of its own rows.
    """
    sides = [content_keys(zip(side)).tolist() for side in zip(*rows, strict=True)]
    links = [name or text for side in sides for name, text in zip(named, side, strict=True)]
    return join_groups(np.tile(keys, len(sides)), links)[: len(keys)] if sides else keys


def _split(
    keys: Array, groups: Array, is_new: Array, promise: Agreement, delta: float, seed: int
) -> tuple[Array, Array]:
    """Return masks of the new rows that calibrate and that certify. No group is in both."""
    distinct, new = np.unique(groups), np.unique(groups[is_new])
    least = promise.rows_needed(delta)
    spare = min(len(new), len(distinct) - _LEAST_TEACHING)
    if spare < least + _LEAST_CALIBRATING:
        known = len(distinct) - len(new)
        seen = f", and the pipeline was trained or calibrated on up to {known:,} of them"
        found, advice = f"{len(distinct):,} different texts", ""
        if len(distinct) < (count := len(np.unique(keys))):
            found = f"{len(distinct):,} groups among the {count:,} different rows"
            advice = (
                f" Rows with the same {GROUP} are one group, and else pairs that share a text. If "
                f"new pairs will have those very texts too, give each row its own {GROUP}."
            )
        raise promise.refusal(
            delta,
            ROW,
            f"There are {found}{seen * bool(known)}. It takes at least "
            f"{least + _LEAST_CALIBRATING + _LEAST_TEACHING - min(known, _LEAST_TEACHING):,} that "
            "it has not seen, and a few thousand for a good student. They need no labels, so add "
            f"a file of traffic.{advice}",
        )
    wanted = max(len(distinct) // 3, min(len(distinct) // 2, 2 * least))
    wanted = max(
        min(wanted, max(round(_CHANGES_TO_SEE / promise.target), _ENOUGH_TO_MONITOR)), least
    )
    size = int(np.clip(min(len(distinct) // 10, spare // 6), _LEAST_CALIBRATING, _MOST_CALIBRATING))
    size = min(size, spare - least)
    order = np.random.default_rng(seed).permutation(new)[:spare]
    calibrating, certifying = order[:size], order[size : size + wanted]
    return np.isin(groups, calibrating) & is_new, np.isin(groups, certifying) & is_new


def _thresholds_of(policy: Policy) -> Policy:
    """Return a cascade's policy with the thresholds of `policy`, and none of its certificates."""
    cuts = policy.cuts_of(THRESHOLD).values()
    plain = tuple(Cut(cut.value, "threshold", cut.value, label=cut.label) for cut in cuts)
    return Policy(plain, {UNFAMILIAR: 0.5})


def _answered(scores: StageScores, thresholds: Array) -> Array:
    return np.asarray(scores.usable & (sigmoid(scores.log_odds) > thresholds[scores.predicted]))


def _draws(
    ours: StageScores,
    theirs: StageScores,
    thresholds: Array,
    keys: Array,
    groups: Array,
    certifies: Array,
    seed: int,
) -> Draws:
    """Return the certifying rows, and the further copies of all others, which traffic repeats."""
    is_same = (ours.predicted == theirs.predicted) & ~theirs.failed
    is_same &= _answered(ours, thresholds) == _answered(theirs, thresholds)
    counts = np.ones(len(keys), dtype=bool)
    counts[one_per_group(keys, seed)] = False
    counts |= certifies
    return Draws.of(
        np.where(ours.usable, sigmoid(ours.log_odds), NEVER)[counts],
        is_same[counts],
        ours.predicted[counts],
        groups[counts],
        unused=certifies[counts],
        provenance=Provenance(keys[certifies]),
        omissions=Omissions(),
        unit=ROW,
        seed=seed,
    )


def _sample(scores: StageScores, groups: Array) -> Sample:
    """Return what `monitor` and `threshold` need of these rows, none of which has a gold label."""
    omissions = Omissions(texts=len(groups), silent=int(scores.failed.sum()))
    scores, groups = scores.take(~scores.failed), groups[~scores.failed]
    confidence, never = sigmoid(scores.log_odds), np.zeros(len(groups), dtype=bool)
    rows = np.arange(len(groups))
    found = Scores(
        confidence, never, scores.predicted, groups, never, scores.usable, rows, never, rows
    )
    unfamiliar = float((~scores.usable).mean())
    return Sample(Estimates.of(found), {}, SeenRows(), (), omissions, unfamiliar)


def _selector(source: Cascade, policy: Policy, sample: Sample) -> Selector:
    overall = replace(policy.overall, figures=sample.estimates.figures(policy.overall.value))
    cuts = tuple(overall if cut is policy.overall else cut for cut in policy.cuts)
    return Selector(
        replace(source.header(), signals=(StageColumns(),)),
        estimator=StageConfidence(),
        policy=replace(policy, cuts=cuts),
        method="stages",
        widths={LOG_ODDS: 0, UNFAMILIAR: 0},
        sample=sample,
        fitted_on=SeenRows(),
        typical=None,
    )


def _require_savings(
    teacher: PipelineStage, limit: float, kept: dict[float, float], theirs: StageScores
) -> None:
    if kept[limit] >= LEAST_KEPT:
        return
    advice = "More texts may help, but it reads only words, and this task may need more."
    if (silent := theirs.failed.mean()) > limit:
        advice = f"{teacher.title} gives no label for {percent(silent)} of them. Leave those out."
    elif enough := [x for x in kept if kept[x] >= 2 * LEAST_KEPT and x <= 0.1]:
        advice = f"Give more texts, or pass --max-changed {enough[0]:g}, with which it would take "
        advice += f"{percent(kept[enough[0]])}."
    raise SelectiveError(
        f"A student would save little, so no pipeline is written. To change at most "
        f"{stated(limit)} of the outcomes, it could take only {percent(kept[limit])} of the rows. "
        f"{advice}"
    )
