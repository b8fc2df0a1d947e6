"""Reinterpret gold tags once the tags of the model are known."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import listed, warn
from ..core.labels import is_missing, label_key, label_text, match_labels
from .dataset import Dataset, TextRow
from .tag_columns import FLAG_COLUMNS, TRUTH


def for_tags(data: Dataset, labels: Sequence[str]) -> Dataset:
    """Return `data` with each gold cell read so that it fits the model's tags `labels`.

    A cell may turn out to be one tag, several with spaces between them, or a yes or no for a single
    tag. Warns of 0/1 columns that are missing or that the model has no tag for.
    """
    keys, data = set(map(label_key, labels)), data.spelled_for(labels)
    others = {label_key(row.label) for row in data.examples if row.label} - keys

    def settled(row: TextRow) -> TextRow:
        if not row.label or all(label_key(tag) in keys for tag in row.tags):
            return row
        if label_key(row.label) in keys:
            return replace(row, tags=(row.label,))
        if len(labels) == 1 and (truth := TRUTH.get(label_key(row.label))) is not None:
            return replace(row, tags=tuple(labels) * truth)
        if len(labels) == len(others) == 1 and any(
            label_key(other.label) in keys for other in head
        ):
            return replace(row, tags=())  # As with `ham`, for a model that knows only `spam`.
        words = label_text(row.label).split()
        return replace(row, tags=tuple(words)) if keys.issuperset(map(label_key, words)) else row

    head = [*{row.label: row for row in data.examples}.values()] if len(labels) == 1 else []
    data = replace(data, examples=[*map(settled, data.examples)])
    if len(labels) == 1:
        data = _with_blanks_unknown(data)
    if FLAG_COLUMNS in data.used_columns and (lacking := _never_known(data, labels)):
        names = listed(lacking)
        warn(f"{data.name} has no column of 0 and 1 for the tags {names}, so they are not judged.")
    unknown = sorted(
        k for k, position in match_labels(data.label_names, labels).items() if position is None
    )
    if unknown and len(unknown) < len(data.label_names) and FLAG_COLUMNS in data.used_columns:
        warn(f"{data.name}: the columns {listed(unknown)} are no tags of the model, and not read.")
        return replace(data, unknown_is_wrong=True)
    return data


def _never_known(data: Dataset, labels: Sequence[str]) -> list[str]:
    truth = data.targets(labels)
    return [label for position, label in enumerate(labels) if (truth[:, position] < 0).all()]


def _with_blanks_unknown(data: Dataset) -> Dataset:
    """Treat empty cells as unknown, if other rows spell out "no" for the model's single tag."""
    untagged = [row for row in data.examples if not row.tags and row.untagged is None]
    blanks = {id(row) for row in untagged if is_missing(row.label)}
    if not 0 < len(blanks) < len(untagged):
        return data
    warn(f"{data.name}: {len(blanks)} rows with no gold label are not judged.")
    rows = [replace(row, untagged=()) if id(row) in blanks else row for row in data.examples]
    return replace(data, examples=rows)
