"""What a task shows a reviewer: the texts, the question, the reasons and the user's columns."""

from collections.abc import Iterable
from typing import Any

from ..datasets.dataset import TextRow
from ..datasets.gold import ANSWER, earlier_decisions
from ..io.columns import WRITTEN, column_key, known_keys
from ..io.rows import Reader
from ..judge.judge import Judge
from ..tasks.view import Record
from .files import ReviewRow

_MOST_EXPLAINED = 5
_RESERVED = {
    *map(column_key, (ANSWER, "confidence", "spans", "tags", "annotator", "annotation_id"))
}


def user_columns(
    row: TextRow, texts: Iterable[str], reader: Reader, *, keeps_side: bool
) -> dict[str, Any]:
    """Return the row's columns, without the `texts` and without what `apply` wrote.

    A column that could later be read as a text or as gold is renamed. With `keeps_side`, `abstain`
    stays, so that a later step sees that the rows are no sample of all traffic.
    """
    kept = {
        k: v for k, v in row.fields.items() if k not in texts and not k.startswith("selective_")
    }
    if decisions := list(earlier_decisions(kept)):
        kept = {
            k: v
            for k, v in kept.items()
            if k.removeprefix("input_") not in (*WRITTEN, "spans", "tags")
            or (k.startswith("input_") and k.removeprefix("input_") in reader.recorded)
        }
        kept |= {"abstain": decisions[0].abstained} if keeps_side else {}
    taken = {*known_keys(reader.options), *_RESERVED, *map(column_key, WRITTEN)} - {"abstain"}
    renamed: dict[str, Any] = {}
    for name, value in kept.items():
        free = name
        while column_key(free) in taken or free in renamed or (free != name and free in kept):
            free = f"input_{free}"
        renamed[free] = value
    return renamed


def task_for_row(
    judge: Judge,
    row: TextRow,
    record: Record,
    marks: dict[str, str],
    columns: dict[str, Any],
    source: str,
) -> ReviewRow:
    """Return the task for a row, given its explained `record`. `source` says where the row is."""
    verdicts = [
        v for v in judge.task.view.verdicts_in(record) if judge.task.view.counts_for_coverage(v)
    ]
    verdicts.sort(key=lambda verdict: verdict["calibrated_conf"] or 0)
    sentences = [
        (f"{verdict['text']}: " if "text" in verdict else "") + verdict["explanation"]
        for verdict in verdicts[:_MOST_EXPLAINED]
    ]
    names = ("text_a", "text_b") if judge.inputs == "pair" else ("text",)
    return ReviewRow(
        dict(zip(names, row.texts, strict=True)),
        judge.task.review.question(record),
        "\n".join(sentences) or "Nothing was found.",
        marks,
        columns,
        source,
        judge.task.review.sureness(verdicts[0]) if verdicts else None,
    )
