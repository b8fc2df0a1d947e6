"""The labelled rows to search, after any earlier answers have corrected them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.labels import LabelMap
from ..core.numeric import Array
from ..datasets.audits import without_repeated_tasks
from ..datasets.corrections import apply_corrections, text_name
from ..datasets.dataset import Dataset, join_datasets
from ..datasets.new_labels import settled
from ..io.marks import is_suspect
from .scoring import Rows


@dataclass(frozen=True)
class Sheet:
    """The rows of all files that have a text and a known label."""

    data: Dataset
    origins: Sequence[Dataset]
    """The file of each row."""
    rows: Rows
    is_checked: Array
    """True where an answer to an earlier search has confirmed or corrected the gold."""
    before: Array
    """The gold before those answers."""

    @classmethod
    def of(cls, given: Sequence[Dataset], renames: LabelMap, split_by: str | None) -> "Sheet":
        """Join the `given` files. Raises SelectiveError if no classifier could learn from them."""
        given = settled(given, (), renames)[0]
        corrected = apply_corrections(given)
        named = join_datasets(corrected.files).own_labels(renames)
        files = [file.scorable().among(named).known() for file in corrected.files]
        origin = {id(row): file for file in files for row in file.examples}
        data = without_repeated_tasks(join_datasets(files, split_by))
        labels = data.labels_to_learn(data)
        gold, names = data.targets(labels), [*map(text_name, data.texts)]
        is_checked = np.array([name in corrected.confirmed for name in names])
        older = {
            text_name(row.texts): row
            for file in given
            for row in file.examples
            if corrected.changed and not is_suspect(row.fields)
        }
        rows = [older.get(name, row) for name, row in zip(names, data.examples, strict=True)]
        before = replace(data, examples=rows).targets(labels)
        before[~is_checked] = gold[~is_checked]
        return cls(
            data,
            [origin[id(row)] for row in data.examples],
            Rows(data.texts, gold, data.groups, labels),
            is_checked,
            np.where(before < 0, gold, before),
        )
