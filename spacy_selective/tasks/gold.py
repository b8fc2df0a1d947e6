"""How a task reads labelled files, and checks them against a model's labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..core.header import Header, Request
from ..core.labels import label_key, match_labels
from ..core.numeric import Array
from ..datasets.dataset import Dataset, TextRow
from ..datasets.gold import Gold
from ..io.rows import Reader, Rows
from ..sources.base import Predictions, Source, Texts

Predict = Callable[[Sequence[Texts]], Predictions]


class GoldReader(ABC):
    """Reads the gold annotations of one kind of task. It needs no loaded model."""

    new_label_effect: str | None = None
    """What becomes of a row whose label a reviewer made up. None if `train` cannot teach it."""

    @abstractmethod
    def read(self, reader: Reader, data: Any, request: Request, split_by: str | None) -> Dataset:
        """Return every row of the labelled file or rows `data` that `evaluate` should count.

        `request` says which inputs and spans are meant, and `split_by` names a column of groups.
        """

    @abstractmethod
    def presence(self, data: Dataset, header: Header) -> tuple[list[str], Array]:
        """Return the labels of `header` and any others of `data`, and which rows have each.

        The array is (rows, labels): 1 or 0, or NaN where the gold does not say.
        """

    def to_calibrate(self, data: Dataset) -> Dataset:
        """Return the rows of `data` to calibrate on. Refuses data that would mislead."""
        return data

    def check(self, data: Dataset, labels: Sequence[str], predict: Predict) -> Dataset:
        """Return `data` as a model with these `labels` reads it. Refuses gold that does not fit.

        `predict` runs that model, so that a refusal can propose a label map.
        """
        return data

    def check_to_fit(self, data: Dataset, labels: Sequence[str], wanted: Sequence[int]) -> None:  # noqa: B027
        """Refuse, or warn of, what a calibrator for `labels` could not learn from `data`.

        `wanted` has the positions of the labels that are to get a threshold of their own.
        """


class ReadsRowGold(ABC):
    """A `GoldReader` that can also read gold from the rows that `apply` streams."""

    @abstractmethod
    def row_reader(
        self, rows: Rows, reader: Reader, source: Source, voting: Sequence[TextRow]
    ) -> Callable[[TextRow], Gold]:
        """Return a function that gives the gold of one of `rows`, among the source's labels.

        `voting` has all rows if each is one annotation of a task, and otherwise none. The first row
        of a task then gets the majority's gold, and the others get none.
        """


def with_other_labels(labels: Sequence[str], names: Collection[str]) -> list[str]:
    """Return `labels`, and then one spelling of each of the gold `names` that is none of them."""
    others = [name for name, position in match_labels(names, labels).items() if position is None]
    return [*labels, *{label_key(name): name for name in sorted(others)}.values()]
