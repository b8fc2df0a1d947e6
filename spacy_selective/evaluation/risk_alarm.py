"""An alarm on audited mistakes that may be looked at as often as one likes."""

import numpy as np

from ..core.numeric import Array, logsumexp

FALSE_ALARMS = 0.1
"""The chance that it ever sounds while the risk is within its bound."""
_MULTIPLES = np.array([1.25, 1.5, 2, 3, 5])
_PERIOD = 500


def first_alarm(wrong: Array, bound: float, level: float = FALSE_ALARMS) -> int | None:
    """After how many of these answers, in their order, the risk is shown to be above `bound`.

    The evidence is a mean of likelihood ratios against higher risks. A long good spell would bury
    it, so another count starts with each period, at levels that add up to `level`.
    """
    risks = _MULTIPLES * bound
    risks = risks[risks < 1] if (risks < 1).any() else np.array([(1 + bound) / 2])
    steps = np.where(wrong[:, None], np.log(risks / bound), np.log((1 - risks) / (1 - bound)))
    alarms = []
    for period, start in enumerate(range(0, len(wrong), _PERIOD), start=1):
        evidence = logsumexp(np.cumsum(steps[start:], axis=0)) - np.log(len(risks))
        if (passed := evidence >= np.log(period * (period + 1) / level)).any():
            alarms.append(start + int(passed.argmax()) + 1)
    return min(alarms, default=None)
