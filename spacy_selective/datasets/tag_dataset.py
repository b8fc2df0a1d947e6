"""Rows with any number of gold tags, in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import SelectiveError, listed
from ..core.labels import LabelMap, label_key, match_labels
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

    def names_in(self, example: TextRow) -> tuple[str, ...]:
        """Return the tags that apply to one row."""
        return example.tags

    def own_labels(self, renames: LabelMap) -> list[str]:
        """Return the sorted tags, with one spelling of each."""
        return _in_one_spelling(self.label_names)

    def labels_to_learn(self, heldout: Dataset, known: Sequence[str] = ()) -> list[str]:
        """Return the sorted tags. One that only `heldout` has is among them, to learn a no.

        Raises SelectiveError if there are fewer than two, counting those that are `known`.
        """
        tags = _in_one_spelling(self.label_names | heldout.label_names)
        if len(_in_one_spelling({*tags, *known})) < 2:
            raise SelectiveError(
                f"{self.name} has only the tag {listed(tags)}. Give the other rows a label of "
                "their own, and train with --no-multi-label."
            )
        return tags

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

    def as_cats(self, labels: Sequence[str]) -> Iterator[tuple[dict[str, float], dict[str, Any]]]:
        """Yield each row's tags as spaCy's `cats`, without those that are unknown."""
        for truth in self.targets(labels).tolist():
            yield {tag: float(x) for tag, x in zip(labels, truth, strict=True) if x >= 0}, {}

    def _is_settled(self, example: TextRow) -> bool:
        return True

    def _plain_gold(self, example: TextRow) -> Any:
        if example.untagged is None:
            return list(example.tags)
        return dict.fromkeys(example.untagged, 0) | dict.fromkeys(example.tags, 1)


def _in_one_spelling(names: set[str]) -> list[str]:
    return sorted({label_key(name): name for name in sorted(names, reverse=True)}.values())
