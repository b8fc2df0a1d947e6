"""Prodigy's tasks. Their `answer` is read with the gold, since tables have such a column too."""

from ..formats.files import Row
from ..marks import SAMPLE
from .typed import Typed, with_typed

_SHOWN = ("accept", "options", "config")


def task(row: Row) -> Row | None:
    """Reshape a Prodigy task, with its choices as `label`. Returns None for any other row."""
    fields = row.fields
    meta = fields["meta"] if isinstance(fields.get("meta"), dict) else {}
    is_choice = isinstance(fields.get("accept"), list)
    if not (is_choice or "_task_hash" in fields or SAMPLE in meta):
        return None
    data = {name: value for name, value in fields.items() if name not in _SHOWN}
    if SAMPLE in meta:  # `review` has put its marks there, and the user's own columns.
        data = meta | {name: value for name, value in data.items() if name != "meta"}
    if is_choice:
        data["label"] = fields["accept"]
    data = with_typed(data)
    if isinstance(data.get("label"), Typed) and data.get("answer") == "reject":
        # What was rejected is the label that we had chosen, not the typed one.
        data["label"].chosen, data["answer"] = [], "accept"
    if SAMPLE in meta and not fields.get("answer"):  # What it holds is still our own prediction.
        data["answer"] = "ignore"
    annotator = fields.get("_annotator_id") or fields.get("_session_id")
    if annotator is None or "_task_hash" not in fields:
        return row.reshaped(data)
    # A task's hash covers the spans that were shown, which differ where a model suggested them.
    is_manual = str(fields.get("_view_id")).endswith("_manual") and "_input_hash" in fields
    name = fields["_input_hash" if is_manual else "_task_hash"]
    return row.reshaped(data, task=(str(name), str(annotator)))
