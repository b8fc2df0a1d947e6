"""Applies the cut of a shortlist."""

import numpy as np

from ...calibration.selector import Decisions
from ...core.table import SignalTable
from ...promises.policy import Policy
from ...promises.shortlist import Shortlist


def has_shortlist(policy: Policy) -> bool:
    """Return True if each row gets a shortlist under this policy."""
    return bool(policy.cuts_of(Shortlist.rule))


def shortlists(table: SignalTable, decisions: Decisions) -> list[list[int]] | None:
    """Return the positions of each row's listed labels, the likeliest first, or None if not asked.

    `decisions` goes row for row with `table`.
    """
    if (cut := decisions.policy.cuts_of(Shortlist.rule).get(None)) is None:
        return None
    # No such row was among those that certified it, so only a full list keeps the promise.
    cuts = np.where(decisions.reasons == "truncated", -np.inf, cut.value)[:, None]
    return decisions.ranker.lists(table, cuts) if len(table) else []
