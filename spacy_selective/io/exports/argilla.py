"""Argilla's exports. Gold is in the responses that were submitted, and never in suggestions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

from ..formats.files import Row
from .answers import structured
from .doubtful import Unconfirmed

Response = tuple[str, Any, Any, Any]
"""The question, the user, the value and the status."""
_RESPONSES = ".responses"


def nested(row: Row) -> Row | None:
    """Reshape a record of `to_json`, `to_list` or the server. Returns None for any other row."""
    fields, given = row.fields, row.fields.get("responses") or {}
    if not isinstance(fields.get("fields"), dict) or "responses" not in fields:
        return None
    responses: list[Response] = []
    if isinstance(given, dict):
        responses = [entry for name, listed in given.items() for entry in _listed(name, listed)]
    for reply in given if isinstance(given, list) else ():
        values = reply.get("values") if isinstance(reply, dict) else None
        for name, value in values.items() if isinstance(values, dict) else ():
            if isinstance(value, dict):
                responses.append(
                    (name, reply.get("user_id"), value.get("value"), reply.get("status"))
                )
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    return _row(row, {**metadata, **fields["fields"]}, responses)


def flat(row: Row) -> Row | None:
    """Reshape a row with `label.responses` or `label-suggestion`. Returns None for any other."""
    fields, responses, questions = row.fields, list[Response](), set()
    for name in fields:
        if name.endswith(_RESPONSES):
            questions.add(question := name.removesuffix(_RESPONSES))
            lists = [structured(fields.get(name + end)) for end in (".users", "", ".status")]
            entries = zip_longest(*(some if isinstance(some, list) else [] for some in lists))
            responses += [(question, user, value, status) for user, value, status in entries]
        elif name.endswith("-suggestion") and (question := name.rpartition("-")[0]) in fields:
            questions.add(question)
            responses += _listed(question, fields[question])
        elif name.endswith(".suggestion"):
            questions.add(name.rpartition(".")[0])
    if not questions:
        return None
    marks = tuple(f"{name}{end}" for name in questions for end in (".", "-suggestion"))
    data = {k: v for k, v in fields.items() if k not in questions and not k.startswith(marks)}
    return _row(row, data, responses)


def first_version(row: Row) -> Row | None:
    """Reshape a record of Argilla 1, with its one `annotation`. Returns None for any other row."""
    fields = row.fields
    if not {"annotation", "annotation_agent", "prediction"} <= fields.keys():
        return None
    inputs = fields["inputs"] if isinstance(fields.get("inputs"), dict) else {}
    data = {"text": fields["text"]} if fields.get("text") else inputs
    is_done = fields["annotation"] is not None and fields.get("status") in (None, "Validated")
    return row.reshaped(data, answers=({"label": fields["annotation"]},) * is_done)


def _listed(question: str, responses: Any) -> list[Response]:
    if isinstance(responses, dict):  # Arrow turns a list of objects into an object of lists.
        lists = [value if isinstance(value, list) else [value] for value in responses.values()]
        responses = [dict(zip(responses, cells, strict=True)) for cells in zip_longest(*lists)]
    return [
        (question, response.get("user_id"), response.get("value"), response.get("status"))
        for response in (responses if isinstance(responses, list) else ())
        if isinstance(response, dict)
    ]


def _row(row: Row, data: Mapping[str, Any], responses: Iterable[Response]) -> Row:
    """Return a row with the fields `data`, and the submitted responses of each user as `answers`.

    `to_json` gives no response a status, so any on a completed record may be a draft.
    """
    is_open = row.fields.get("status") in ("pending", "discarded")
    by_user: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for question, user, value, status in responses:
        if (status == "submitted" or not (status or is_open)) and value is not None:
            answers = by_user[str(user)]
            if not answers or question in answers[-1]:  # Responses need not name their user.
                answers.append({} if status else Unconfirmed())
            answers[-1][question] = value
    return row.reshaped(data, answers=tuple(one for some in by_user.values() for one in some))
