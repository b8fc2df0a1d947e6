"""Watch a promise on audited rows, and say what an audit of that size can show."""

from dataclasses import dataclass

import numpy as np

from ..core.formatting import is_vague, percent, stated
from ..core.numeric import Array
from ..measures.intervals import Interval, binomial_interval
from .alarm import first_alarm, power
from .base import Certificate, Promise
from .checking import Trials, check


@dataclass(frozen=True)
class Watch:
    """What the audits so far say of one promise. An entry of `risk.checks` in monitor.json."""

    promise: str
    label: str | None
    certified: bool
    """If not, `bound` is the highest rate that was plausible at calibration."""
    bound: float
    answered: int
    wrong: int
    """The numbers of audited items, one of each text, and of those that failed."""
    risk: float | None
    risk_interval: Interval | None
    alarm: bool
    alarm_after: int | None
    power: float | None
    """The chance that so many items would have sounded the alarm at twice the bound."""
    answers_needed: int | None
    """How many would bring that chance to 80%."""
    in_doubt: bool
    """True if there is no alarm, but the rows are no reassurance either."""
    gaps_alarm: bool
    """True if there is no alarm, but would be if the tasks that were passed over are mistakes."""
    finding: str
    """All of this in sentences."""


def watch(
    certificate: Certificate, trials: Trials, gaps: int, level: float, weights: Array | None = None
) -> Watch:
    """Test a promise on trials that are in the order of time.

    `gaps` is the number of audit tasks that were passed over, and `level` the chance that the
    alarm may ever sound while the promise holds. `weights` says for each trial how many rows of
    the traffic at hand it stands for, if any.
    """
    promise, bound, is_certified = (
        certificate.promise,
        certificate.promise.bound,
        not certificate.void,
    )
    items = trials.under(promise)
    failed = items.independent(items.rows, promise)
    count, failures = len(failed), int(failed.sum())
    rate, spread = failures / count if count else None, binomial_interval(failures, count)
    alarm = first_alarm(failed, bound, level) if bound < 1 else None
    # Gaps are spread evenly, since a run of them would look like a sudden change.
    with_gaps = np.insert(failed, np.linspace(0, count, gaps, dtype=int), True)
    gaps_alarm = alarm is None and bound < 1 and first_alarm(with_gaps, bound, level) is not None
    chance, needed = power(count, bound, level) if bound < 0.5 else (None, None)
    limit = f"the certified {stated(round(bound, 6))}"
    if not is_certified:
        limit = f"the highest rate that was expected at calibration, {percent(bound)}"
    worst = (failures + gaps) / max(count + gaps, 1)
    together = check(certificate, trials, "the audit as a whole", same_rows=False)
    in_doubt = alarm is None
    if rate is None or spread is None:
        verdict = ""
    elif alarm is not None and rate <= bound:
        verdict = f"For a stretch that ended at number {alarm:,}, that was above {limit}."
    elif alarm is not None:
        verdict = f"That is, beyond chance, above {limit}."
    elif rate > bound:
        verdict = f"That is not yet proven to be above {limit}."
    elif worst > bound:
        verdict = (
            f"But {gaps:,} tasks were passed over. If those are mistakes, it is {percent(worst)}, "
            f"so this audit cannot show that the rate is within {limit}."
        )
    elif weights is not None and (weighted := _weighted_rate(trials, weights, promise)) > bound:
        verdict = (
            f"But the parts of this traffic were audited at different rates. With each weighted by "
            f"its size, it is {percent(weighted)}, though not yet proven to be above {limit}."
        )
    elif is_certified and together.status == "contradicted":
        verdict = f"That counts each text once. {together.message}"
    else:
        verdict, in_doubt = f"That is within {limit}", False
        verdict += "." if spread[1] <= bound else ", but so few cannot rule out a higher rate."
    finding = f"The audit has no {promise.items} yet."
    if spread is not None:
        reach = f", with a 95% interval of {percent(spread[0])} to {percent(spread[1])}"
        finding = (
            f"{failures:,} of {count:,} audited {promise.items} are {promise.failure}: "
            f"{percent(rate)}{reach * (not is_vague(spread))}. {verdict}"
        )
    if alarm is None and count and chance is not None and (needed is None or count < needed):
        finding += f" If the rate had doubled to {percent(2 * bound)}, an audit of this size would"
        finding += f" sound the alarm {chance:.0%} of the time."
        finding += f" It takes {needed:,} {promise.items} to reach 80%." if needed else ""
    return Watch(
        *(promise.kind, promise.label, is_certified, bound, count, failures, rate, spread),
        *(alarm is not None, alarm, chance, needed, in_doubt and bool(count), gaps_alarm, finding),
    )


def _weighted_rate(trials: Trials, weights: Array, promise: Promise) -> float:
    """Return the rate of failures in the traffic, or 0 if its audit rows all weigh the same."""
    distinct = np.unique(weights[weights > 0])
    parts = (trials.take(weights == weight).under(promise) for weight in distinct)
    failed = [part.independent(part.rows, promise) for part in parts]
    total = float(distinct @ [len(x) for x in failed])
    return float(distinct @ [x.sum() for x in failed]) / total if total and len(failed) > 1 else 0
