"""What a classifier is trained for: one label for each row, or any number of tags."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..core.numeric import Array, sigmoid, softmax
from ..datasets.dataset import Dataset
from ..datasets.examples import read_labelled
from ..datasets.tag_examples import read_tags
from ..io.options import Data
from ..io.rows import Reader


class Objective(ABC):
    """How gold is read, learnt and scored. `gold` is always as `Dataset.targets` gives it."""

    multi_label: ClassVar[bool]

    @abstractmethod
    def read(self, reader: Reader, file: Data, inputs: str | None, split_by: str | None) -> Dataset:
        """Return the labelled rows of `file`. `inputs` is `text`, `pair`, or None to find out."""

    @abstractmethod
    def losses(self, logits: Tensor, gold: Tensor) -> Tensor:
        """Return each row's cross-entropy, given (rows, labels) logits."""

    @abstractmethod
    def probabilities(self, logits: Array) -> Array:
        """Return each label's probability, in the shape of `logits`."""

    @abstractmethod
    def applies(self, gold: Array, labels: int) -> Array:
        """Return a (rows, labels) mask of the labels that each row has."""

    @abstractmethod
    def is_right(self, logits: Array, gold: Array) -> Array:
        """Return a mask of the rows for which the (rows, labels) logits give the gold answer."""

    @abstractmethod
    def dynamics(
        self, probabilities: Array, gold: Array, labels: Sequence[str]
    ) -> list[dict[str, Any]]:
        """Return each row's fields for `dynamics.jsonl`, from (rows, epochs, labels) values."""

    def shares(self, gold: Array) -> Array | None:
        """Return the probability that a random head starts with for each label, if it needs one."""
        return None


class OneLabel(Objective):
    """Each row has one of the labels."""

    multi_label = False

    def read(self, reader: Reader, file: Data, inputs: str | None, split_by: str | None) -> Dataset:
        return read_labelled(reader, file, inputs, split_by)

    def losses(self, logits: Tensor, gold: Tensor) -> Tensor:
        return functional.cross_entropy(logits, gold, reduction="none")

    def probabilities(self, logits: Array) -> Array:
        return softmax(logits)

    def applies(self, gold: Array, labels: int) -> Array:
        return np.asarray(gold[:, None] == np.arange(labels))

    def is_right(self, logits: Array, gold: Array) -> Array:
        return np.asarray(logits.argmax(axis=1) == gold)

    def dynamics(
        self, probabilities: Array, gold: Array, labels: Sequence[str]
    ) -> list[dict[str, Any]]:
        return [{"gold_probs": x} for x in probabilities[np.arange(len(gold)), :, gold].tolist()]


class Tags(Objective):
    """Each tag applies to a row or does not. One that is unknown counts for nothing."""

    multi_label = True

    def read(self, reader: Reader, file: Data, inputs: str | None, split_by: str | None) -> Dataset:
        return read_tags(reader, file, inputs, split_by)

    def losses(self, logits: Tensor, gold: Tensor) -> Tensor:
        return ((functional.softplus(logits) - gold * logits) * (gold >= 0)).sum(dim=1)

    def probabilities(self, logits: Array) -> Array:
        return sigmoid(logits)

    def applies(self, gold: Array, labels: int) -> Array:
        return gold > 0

    def is_right(self, logits: Array, gold: Array) -> Array:
        return np.asarray((((logits > 0) == (gold > 0)) | (gold < 0)).all(axis=1))

    def dynamics(
        self, probabilities: Array, gold: Array, labels: Sequence[str]
    ) -> list[dict[str, Any]]:
        """Give `gold_probs` of the whole set of tags, and `tag_probs` of each true one."""
        return [
            {
                "tag_probs": {
                    name: yes[:, k].tolist() for k, name in enumerate(labels) if tags[k] > 0
                },
                "gold_probs": np.where(tags > 0, yes, 1 - yes)[:, tags >= 0].prod(axis=1).tolist(),
            }
            for yes, tags in zip(probabilities, gold, strict=True)
        ]

    def shares(self, gold: Array) -> Array:
        return np.asarray((gold > 0).mean(axis=0))


def objective_for(multi_label: bool) -> Objective:
    """Return the objective for tags, or else that for one label."""
    return Tags() if multi_label else OneLabel()
