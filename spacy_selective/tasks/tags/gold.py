"""Reads the gold tags of each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.errors import SelectiveError, listed, warn
from ...core.header import Header, Request
from ...core.labels import match_labels
from ...core.numeric import Array
from ...datasets.dataset import Dataset
from ...datasets.new_labels import train_line, typed_rows
from ...datasets.tag_examples import read_tags
from ...datasets.tag_matching import for_tags
from ...io.rows import Reader
from ..gold import GoldReader, Predict, with_other_labels


class TagGold(GoldReader):
    """Reads which tags apply to each text or pair, and which are known not to."""

    new_label_effect = "Until the model is taught, only its own tags are judged on those rows."

    def read(self, reader: Reader, data: Any, request: Request, split_by: str | None) -> Dataset:
        return read_tags(reader, data, request.inputs, split_by)

    def presence(self, data: Dataset, header: Header) -> tuple[list[str], Array]:
        truth = data.targets(labels := with_other_labels(header.labels, data.label_names))
        return labels, np.where(truth < 0, np.nan, truth)

    def to_calibrate(self, data: Dataset) -> Dataset:
        return data.scorable()

    def check(self, data: Dataset, labels: Sequence[str], predict: Predict) -> Dataset:
        whole = for_tags(data, labels)
        data = whole.take(~whole.is_uncertain & ~typed_rows(whole, labels))
        unknown = sorted(k for k, n in match_labels(data.label_names, labels).items() if n is None)
        if unknown and not data.unknown_is_wrong:
            line = next(row.line for row in data.examples if set(row.tags) & set(unknown))
            raise SelectiveError(
                f"{data.name}, {data.unit} {line}: the model has the tags {listed(labels)}, and "
                f"not {listed(unknown)}. If that is a new tag, teach it with "
                f"{train_line(data.name)}. Otherwise rename it with --label-map FROM=TO, or pass "
                "--unknown-labels wrong to judge only the model's own."
            )
        return whole

    def check_to_fit(self, data: Dataset, labels: Sequence[str], wanted: Sequence[int]) -> None:
        names, truth = np.array(labels), data.targets(labels)
        if not (truth == 0).any() or not (truth == 1).any():
            lacking = "false" if (truth == 1).any() else "true"
            raise SelectiveError(
                f"In {data.name}, no tag of the model is known to be {lacking}. A tag that `cats` "
                "leaves out is unknown: write it as 0, or give a list of the true ones."
            )
        is_missing = ~(truth == 1).any(axis=0)
        if asked := [labels[n] for n in wanted if is_missing[n]]:
            raise SelectiveError(
                f"No row of {data.name} has the tag {listed(asked)}, so it can get no threshold "
                "of its own. Add rows that have it."
            )
        if is_missing.any():
            warn(
                f"No row of {data.name} has the tag {listed(names[is_missing])}, so its "
                "probability is unchecked, and probably too low. Add rows that have it."
            )
