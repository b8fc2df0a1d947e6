"""Lower the confidence of pairs in which two phrases seem to have changed places."""

from dataclasses import dataclass

from ..core.numeric import Array
from ..core.table import SignalTable
from .ceiling import Calibrated, Doubt

EXCHANGE = "phrase_exchange"
"""The column that `signals/word_order.py` computes."""
_LEAST_ANSWERS = 50


@dataclass(frozen=True)
class LookAlike(Doubt):
    """The evidence that one text of a pair is like the other with two phrases exchanged."""

    kind = "look_alike"
    price = 0.02
    topic = "signs that two phrases changed places"
    least_limit = 2.0

    @property
    def signals(self) -> tuple[str, ...]:
        return (EXCHANGE,)

    def scores(self, table: SignalTable) -> Array:
        return table.columns[EXCHANGE]


def with_look_alikes(rows: Calibrated) -> Calibrated:
    """Return `rows` with a ceiling for look-alikes, or as they are if too few are answered."""
    if rows.is_answered.sum() < _LEAST_ANSWERS:
        return rows
    return rows.capped(LookAlike(), LookAlike().scores(rows.table))
