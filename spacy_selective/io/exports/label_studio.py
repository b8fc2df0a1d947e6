"""Label Studio's JSON export, and its flat ones: JSON-MIN, CSV and TSV."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..formats.files import Row
from .answers import structured
from .doubtful import FlatAnnotation
from .typed import TYPED, with_typed

_BOOKKEEPING = (
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
)
_BESIDE_DATA = {"data", "id", "meta", "inner_id", "project"}
_VERDICTS = {
    **dict.fromkeys(("accepted", "fixed_and_accepted"), True),
    **dict.fromkeys(("rejected", "skipped", "prediction"), False),
    **dict.fromkeys(("updated", "deleted_review"), None),
}
"""The verdict by `last_action`. An edit voids a review, and a copied prediction is no answer."""


def task(row: Row) -> Row | None:
    """Reshape a task of the JSON export, or return None for any other row.

    Its answers are the ground truth, or else the annotations that a reviewer accepted, or else
    all that were neither cancelled nor rejected. `predictions` and `drafts` are never gold.
    """
    fields = row.fields
    if isinstance(fields.get("data"), str) and "annotations" in fields:  # As our CSV has it.
        fields = {name: structured(value) for name, value in fields.items()}
    lists = [fields.get(name) for name in ("annotations", "completions", "predictions")]
    is_task = any(isinstance(value, list) for value in lists) or fields.keys() <= _BESIDE_DATA
    if not isinstance(fields.get("data"), dict) or not is_task:
        return None
    finished = [
        annotation
        for annotation in _objects(lists[0] or lists[1])
        if isinstance(annotation.get("result"), list)
        and not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]
    standing = [annotation for annotation in finished if _verdict(annotation) is not False]
    best = [annotation for annotation in standing if annotation.get("ground_truth")]
    best = best or [*filter(_verdict, standing)] or standing
    return row.reshaped(fields["data"], answers=tuple(_by_control(one["result"]) for one in best))


def _verdict(annotation: Mapping[str, Any]) -> bool | None:
    """Return whether the annotation was accepted, or None if no review of it stands."""
    if (action := str(annotation.get("last_action"))) in _VERDICTS:
        return _VERDICTS[action]
    reviews = sorted(
        _objects(annotation.get("reviews")),
        key=lambda review: (str(review.get("created_at")), str(review.get("id")).zfill(20)),
    )
    return reviews[-1].get("accepted") if reviews else None


def _objects(items: Any) -> Iterator[dict[str, Any]]:
    return (
        (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())
    )


def _by_control(results: list[Any]) -> Mapping[str, Any]:
    """Return one annotation's spans, choices or typed label, by the name of their control.

    Relations, comments and choices about a single span are passed over.
    """
    found: dict[str, Any] = {}
    spans: dict[str, list[Any]] = {}
    for result in _objects(results):
        name, value = str(result.get("from_name", "label")), result.get("value")
        if not isinstance(value, dict):
            continue
        if value.get("start") is not None:
            if value.get("labels"):
                spans.setdefault(name, []).append(value)
        elif isinstance(value.get("taxonomy"), list):
            found[name] = [value]
        elif value.get("choices") is not None:
            found[name] = value["choices"]
        elif name == TYPED:
            found[name] = value
    return with_typed(found | spans)


def flat(row: Row) -> Row | None:
    """Reshape one annotation's row of JSON-MIN, CSV or TSV, or return None for any other row."""
    fields, names = row.fields, list(row.fields)
    if not {"id", "annotator", "annotation_id"} <= fields.keys():
        return None
    first, last = names.index("id"), names.index("annotator")
    answer = FlatAnnotation(
        with_typed({k: v for k, v in fields.items() if k not in (*_BOOKKEEPING, "history")})
    )
    if first < last and not isinstance(fields["id"], str):  # The order in a CSV says nothing.
        answer.imported = names[:first]
    answers = () if fields["annotation_id"] in (None, "") else (answer,)
    data = {name: value for name, value in fields.items() if name not in _BOOKKEEPING[1:]}
    return row.reshaped(
        data, answers=answers, task=(str(fields["id"]), str(fields["annotation_id"]))
    )
