"""What reviewed rows say of the promise that a pipeline makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..calibration.policy import Cut
from ..core.errors import warn
from ..core.identity import digest, ranks_within
from ..core.numeric import Array
from ..core.table import SignalTable
from ..data.audits import as_sample
from ..data.dataset import Dataset, join_datasets
from ..data.marks import place_of
from ..evaluation.intervals import binomial_interval
from ..evaluation.risk_alarm import FALSE_ALARMS, first_alarm
from .runner import Runner

_LEAST_USED = 20
"""So many known texts in a row are no chance."""


def audited_risk(runner: Runner, files: Sequence[Dataset]) -> dict[str, Any]:
    """The `risk` part of monitor.json. The files are taken to be in the order of time."""
    found: dict[str, Any] = {"audit": 0, "uncertain": 0, "gaps": 0, "bias": None, "checks": []}
    if not files:
        return found
    whole = join_datasets(files)
    if whole.is_uncertain.all():
        warn("The reviewed files have no audit rows, so they say nothing of the risk.")
        return found | {"uncertain": len(whole)}
    data = as_sample(whole)
    found["uncertain"] = int(data.is_uncertain.sum())
    data, batches = _in_order(data.take(~data.is_uncertain), files)
    table = runner.grade(data, serving=True).table
    if (is_used := _used(runner, table, batches)).any():
        warn(
            f"{is_used.sum()} of the reviewed rows made this pipeline or its threshold, so they "
            "cannot check it, and are left out."
        )
    if not (is_new := ~is_used[table.rows]).any():
        return found
    omissions, table = table.omissions, runner.task.predictions(table.take(is_new))
    if omissions.bias:
        warn(f"The audited risk may be off: {omissions.bias}")
    found |= {"audit": int((~is_used).sum()), "gaps": omissions.unsure, "bias": omissions.bias}
    answered = runner.judge.decider(table.header).decide(table).answered
    if cap := runner.selector.cap:  # Of tags, only those that are yes can matter.
        is_yes = answered & (table.gold >= 0)
        table, answered = table.take(is_yes), answered[is_yes]
    # The spans of one text are not independent, so one stands for it, the same at every look.
    chance = [
        digest(map(str, own))
        for own in zip(table.keys, ranks_within(table.rows, np.arange(len(table))), strict=True)
    ]
    order = np.lexsort((np.array(chance, dtype=np.uint64), table.rows))
    policy, labels = runner.judge.policy, np.array(table.header.labels)[table.predicted]
    cuts = dict[str | None, Cut]([(None, policy.overall), *policy.by_label.items()])
    cuts = {label: cut for label, cut in cuts.items() if cut.certified} or {None: _estimate(runner)}
    for label, cut in cuts.items():
        own = order if label is None else order[labels[order] == label]
        _, first, counts = np.unique(table.rows[own], return_index=True, return_counts=True)
        own = own[first]
        if cap and label is None:  # Every tag gets the same chance, however many its text has.
            own = own[table.keys[own] % np.uint64(cap) < counts]
        wrong = ~table.correct[own[answered[own]]]
        bound = float(cut.target or 1)
        alarm = first_alarm(wrong, bound, FALSE_ALARMS / len(cuts)) if bound < 1 else None
        found["checks"].append(
            {
                "label": label,
                "certified": cut.certified,
                "bound": bound,
                "answered": len(wrong),
                "wrong": int(wrong.sum()),
                "risk": float(wrong.mean()) if len(wrong) else None,
                "risk_interval": binomial_interval(int(wrong.sum()), len(wrong)),
                "alarm": alarm is not None,
                "alarm_after": alarm,
            }
        )
    return found


def _estimate(runner: Runner) -> Cut:
    """Without a certificate, the bound is the most that the held-out rows left plausible."""
    selector = replace(runner.selector, policy=runner.judge.policy)
    wrong = ~selector.scores.correct[selector.answered(selector.scores) & selector.scores.known]
    return Cut(target=(binomial_interval(int(wrong.sum()), len(wrong)) or (0, 1))[1])


def _used(runner: Runner, table: SignalTable, batches: Array) -> Array:
    """The start of a review, as far as it went into the pipeline. A text that comes again stays."""
    is_new, is_used = np.zeros(len(batches), dtype=bool), np.zeros(len(batches), dtype=bool)
    is_seen = np.isin(table.keys, np.union1d(runner.seen_keys, runner.selector.sample.keys))
    is_new[table.rows[~is_seen]] = True
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        start = rows[np.cumsum(is_new[rows]) == 0]
        seen = np.isin(start, table.rows).sum()
        is_used[start] = seen >= _LEAST_USED or (seen > 0 and len(start) == len(rows))
    return is_used


def _in_order(data: Dataset, files: Sequence[Dataset]) -> tuple[Dataset, Array]:
    """With each row's batch. A spreadsheet may have been sorted, with its mistakes together."""
    origins = {id(row): str(at) for at, file in enumerate(files) for row in file.examples}
    places = [
        place_of(row.fields) or (origins[id(row)], digest([*row.texts, str(row.line)]))
        for row in data.examples
    ]
    batches = {batch: at for at, batch in enumerate(dict.fromkeys(batch for batch, _ in places))}
    order = sorted(range(len(data)), key=lambda at: (batches[places[at][0]], places[at][1]))
    examples = [data.examples[at] for at in order]
    data = replace(data, examples=examples, keys=data.keys[order], groups=data.groups[order])
    return data, np.array([batches[places[at][0]] for at in order])
