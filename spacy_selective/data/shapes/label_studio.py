"""Label Studio's JSON export, and its flat ones: JSON-MIN, CSV and TSV."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..answers import structured
from ..files import Row

_OWN = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_BESIDE_DATA = {"data", "id", "meta", "inner_id", "project"}


def task(row: Row) -> Row | None:
    """Its `predictions` and `drafts` are no gold, nor is an annotation that was cancelled."""
    fields = row.fields
    if isinstance(fields.get("data"), str) and "annotations" in fields:  # As our CSV has it.
        fields = {name: structured(value) for name, value in fields.items()}
    lists = [fields.get(name) for name in ("annotations", "completions", "predictions")]
    is_task = any(isinstance(own, list) for own in lists) or fields.keys() <= _BESIDE_DATA
    if not isinstance(fields.get("data"), dict) or not is_task:
        return None
    answers = tuple(
        _by_control(own["result"])
        for own in _objects(lists[0] or lists[1])
        if isinstance(own.get("result"), list)
        and not (own.get("was_cancelled") or own.get("skipped"))
    )
    return row.reshaped(fields["data"], answers=answers)


def _objects(items: Any) -> Iterator[dict[str, Any]]:
    return (
        (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())
    )


def _by_control(results: list[Any]) -> Mapping[str, Any]:
    """Relations, comments and choices about a single span are passed over."""
    found: dict[str, Any] = {}
    spans: dict[str, list[Any]] = {}
    for result in _objects(results):
        name, value = str(result.get("from_name", "label")), result.get("value")
        if not isinstance(value, dict):
            continue
        if value.get("start") is not None:
            if value.get("labels"):
                spans.setdefault(name, []).append(value)
        elif isinstance(paths := value.get("taxonomy"), list):
            found[name] = [path[-1] for path in paths if isinstance(path, list) and path]
        elif value.get("choices") is not None:
            found[name] = value["choices"]
    return found | spans


def flat(row: Row) -> Row | None:
    """A row for each annotation. JSON-MIN has its controls between `id` and `annotator`."""
    fields, names = row.fields, list(row.fields)
    if not {"id", "annotator", "annotation_id"} <= fields.keys():
        return None
    first, last = names.index("id"), names.index("annotator")
    controls = names[first:last] if 0 < first < last else names
    answer = {name: fields[name] for name in controls if name not in _OWN}
    answers = () if fields["annotation_id"] in (None, "") else (answer,)
    data = {name: value for name, value in fields.items() if name not in _OWN[1:]}
    return row.reshaped(
        data, answers=answers, task=(str(fields["id"]), str(fields["annotation_id"]))
    )
