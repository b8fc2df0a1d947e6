"""Rows with any number of gold tags, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.labels import match_labels
from ..core.numeric import Array
from ..core.table import SignalTable
from .dataset import Dataset, TextRow


@dataclass(frozen=True)
class TagDataset(Dataset):
    """A `Dataset` whose rows say which tags apply, and which are known not to."""

    has_tags = True

    @property
    def label_names(self) -> set[str]:
        """All tags that apply to some row."""
        return {tag for row in self.examples for tag in row.tags}

    def targets(self, labels: Sequence[str]) -> Array:
        """Return (n, labels): 1 where a tag applies, 0 where it does not, and -1 if unknown."""
        named = {tag for row in self.examples for tag in row.untagged or ()} | self.label_names
        places = {tag: i for tag, i in match_labels(named, labels).items() if i is not None}
        truth = np.zeros((len(self), len(labels)), dtype=np.int8)
        for row_truth, row in zip(truth, self.examples, strict=True):
            if row.untagged is not None:
                row_truth[:] = -1
                row_truth[[places[tag] for tag in row.untagged if tag in places]] = 0
            row_truth[[places[tag] for tag in row.tags if tag in places]] = 1
        return truth

    def agrees_with(self, table: SignalTable) -> Array:
        """Return a mask of the rows of `table` to which the model gives no tag but a true one."""
        truth = self.targets(table.header.labels)[table.rows]
        return np.asarray(((table.logits <= 0) | (truth > 0)).all(axis=1))

    def known(self) -> Dataset:
        """Return all rows, since one without tags teaches too."""
        return self

    def _is_settled(self, example: TextRow) -> bool:
        return True

    def _plain_gold(self, example: TextRow) -> Any:
        if example.untagged is None:
            return list(example.tags)
        return dict.fromkeys(example.untagged, 0) | dict.fromkeys(example.tags, 1)
