"""How a task reads labelled files, and checks them against a model's labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from ..core.header import Request
from ..datasets.dataset import Dataset, TextRow
from ..datasets.gold import Gold
from ..io.rows import Reader, Rows
from ..sources.base import Predictions, Source, Texts

Predict = Callable[[Sequence[Texts]], Predictions]


class GoldReader(ABC):
    """Reads the gold annotations of one kind of task. It needs no loaded model."""

    @abstractmethod
    def read(self, reader: Reader, data: Any, request: Request, split_by: str | None) -> Dataset:
        """One labelled file, with every row that `evaluate` should count."""

    def to_calibrate(self, data: Dataset) -> Dataset:
        """The rows that a calibrator can learn from. Refuses data that would mislead it."""
        return data

    def check(self, data: Dataset, labels: Sequence[str], predict: Predict) -> Dataset:
        """As the source's labels have it read. Refuses gold that does not fit them."""
        return data

    def check_to_fit(self, data: Dataset, labels: Sequence[str], wanted: Sequence[int]) -> None:  # noqa: B027
        """Say what a calibrator could not learn. `wanted` labels are to get their own threshold."""


class ReadsRowGold(ABC):
    """A `GoldReader` that can also read gold from the rows that `apply` streams."""

    @abstractmethod
    def row_reader(self, rows: Rows, reader: Reader, source: Source) -> Callable[[TextRow], Gold]:
        """Return a function that gives the gold of one of `rows`, among the source's labels."""
