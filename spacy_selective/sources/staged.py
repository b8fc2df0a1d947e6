"""What a source that is made of stages tells the task that writes and measures its results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..measures.tradeoffs import Tradeoffs


class HasStages(ABC):
    """A source whose table has the columns that `calibration/routing.py` names."""

    tradeoffs: Tradeoffs | None

    @property
    @abstractmethod
    def titles(self) -> Sequence[str]:
        """Return what the user called each stage."""

    @property
    @abstractmethod
    def handovers(self) -> Sequence[float]:
        """Return for each stage but the last the confidence above which a row stays there."""

    @property
    @abstractmethod
    def relabels(self) -> bool:
        """Return True if some stage can answer with another label than its model's."""
