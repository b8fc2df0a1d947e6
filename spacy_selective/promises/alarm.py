"""An alarm on audited failures that may be looked at as often as one likes."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ..core.numeric import Array, logsumexp

FALSE_ALARMS = 0.1
"""The chance that the alarm ever sounds while the rate of failures is within its bound."""
_MULTIPLES = np.array([1.25, 1.5, 2, 3, 5])
_PERIOD = 500
_GOOD_POWER, _LONGEST_AUDIT = 0.8, 100_000


def first_alarm(failed: Array, bound: float, level: float = FALSE_ALARMS) -> int | None:
    """Return after how many of these outcomes the rate of failures is shown to be above `bound`.

    The evidence is a martingale: the mean of likelihood ratios against higher rates. A long good
    spell would bury it, so another starts with each period, at levels that add up to `level`.
    """
    on_failure, on_success = _log_ratios(bound)
    steps, alarms = np.where(failed[:, None], on_failure, on_success), []
    for period, start in enumerate(range(0, len(failed), _PERIOD), start=1):
        evidence = logsumexp(np.cumsum(steps[start:], axis=0)) - np.log(len(on_failure))
        if (passed := evidence >= np.log(period * (period + 1) / level)).any():
            alarms.append(start + int(passed.argmax()) + 1)
    return min(alarms, default=None)


def power(outcomes: int, bound: float, level: float = FALSE_ALARMS) -> tuple[float, int | None]:
    """Say what an audit can show, if the true rate of failures were twice `bound`.

    Returns the chance of an alarm within this many outcomes, and the number of outcomes that
    bring it to 80%, or None if that is over 100,000. Later periods can only add to both.
    """
    reached, enough = 0.0, None
    for seen, chance in zip(range(1, _LONGEST_AUDIT), _alarm_chances(bound, level), strict=False):
        reached = chance if seen <= outcomes else reached
        if enough is None and chance >= _GOOD_POWER:
            enough = seen
        if enough and (seen >= outcomes or chance > 0.999):
            break
    return reached, enough


def _alarm_chances(bound: float, level: float) -> Iterator[float]:
    """Yield the exact chance that the first period's alarm has sounded after 1, 2, ... outcomes."""
    on_failure, on_success = _log_ratios(bound)
    rate, needed = min(2 * bound, 1.0), np.log(2 / level * len(on_failure))
    silent = np.ones(1)  # By the number of failures so far.
    for seen in count(1):
        silent = np.r_[silent * (1 - rate), 0] + np.r_[0, silent * rate]
        failures = len(silent) - 1
        if np.logaddexp.reduce(failures * on_failure + (seen - failures) * on_success) >= needed:
            silent = silent[:-1]
        yield float(1 - silent.sum())


def _log_ratios(bound: float) -> tuple[Array, Array]:
    """Return what a failure and a success add to the log-likelihood ratio of each higher rate."""
    rates = _MULTIPLES * bound
    rates = rates[rates < 1] if (rates < 1).any() else np.array([(1 + bound) / 2])
    return np.log(rates / bound), np.log((1 - rates) / (1 - bound))
