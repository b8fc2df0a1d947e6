"""Mechanical Turk's batch results: a row for each worker, with `Input.` and `Answer.` columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..columns import LABEL_KEYS, cell, column_key
from ..formats.files import BadRow, Row
from .answers import REMARK, question_name, structured
from .gold_spans import looks_like_spans

_BOOKKEEPING = re.compile(
    "hit(type)?id|title|description|keywords|reward|maxassignments|requester(annotation|feedback)"
    "|expiration|numberofsimilarhits|assignment(id|status)|workerid|approve|reject|.*inseconds"
    "|(creation|accept|submit|autoapproval|approval|rejection)time|.*approvalrate"
)
_PREFIXED = re.compile(r"(input|answer)\.(.+)", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D+?)[_ -]?(\d{1,4})")
_OF_THE_WORK = ("hitid", "assignmentid", "workerid", "assignmentstatus")
_TRUTH = {"true": True, "false": False}
_LEAST_ITEMS = 3
"""With two numbered texts and two numbered answers, a HIT may be two questions about a pair."""


def is_batch(names: Sequence[str]) -> bool:
    """Return True if the column `names` are those of a batch's results."""
    prefixes = {found[1].casefold() for found in map(_PREFIXED.fullmatch, names) if found}
    has_answers = len(prefixes) == 2 or any(name.startswith("Answer.") for name in names)
    return has_answers and any(column_key(name) in _OF_THE_WORK for name in names)


def assignments(records: Iterator[Row | BadRow], label: str | None) -> Iterator[Row | BadRow]:
    """Yield each worker's row with its inputs as fields, and its answers unless it was rejected.

    A HIT that shows several numbered texts, each with a numbered answer, gives a row for each text.
    `label` is the column or the question that `--label` names, if any.
    """
    wanted = question_name(label or "")
    for row in records:
        if isinstance(row, BadRow):
            yield row
            continue
        inputs, given = dict[str, Any](), dict[str, Any]()
        for name, value in row.fields.items():
            if prefixed := _PREFIXED.fullmatch(name):
                (inputs if prefixed[1].casefold() == "input" else given)[prefixed[2]] = value
            elif not _BOOKKEEPING.fullmatch(column_key(name)):
                inputs.setdefault(name, value)
        answer, counts = _by_question(given, wanted), bool(given) and not _is_rejected(row.fields)
        hit = str(cell(row.fields, "HITId") or [*inputs.values()])
        worker = str(cell(row.fields, "AssignmentId") or cell(row.fields, "WorkerId") or row.line)
        for number in (numbers := _item_numbers(inputs, answer, wanted)):
            yield Row(
                row.line,
                _item(inputs, number, numbers),
                answers=(_item(answer, number, numbers),) * counts,
                task=(f"{hit}-{number}", worker),
            )
        if not numbers:
            yield row.reshaped(inputs, answers=(answer,) * counts, task=(hit, worker))


def _is_rejected(fields: Mapping[str, Any]) -> bool:
    """Return True for work that was rejected on the site, or is marked for that in the file."""
    status, approve, reject = (
        str(cell(fields, name) or "").strip().casefold()
        for name in ("AssignmentStatus", "Approve", "Reject")
    )
    return not approve and (status == "rejected" or bool(reject))


def _by_question(given: Mapping[str, Any], wanted: str) -> dict[str, Any]:
    """Return one worker's answers, with the options of each group of buttons as one list.

    A button that is named `wanted` is a question of its own.
    """
    answer, buttons = dict[str, Any](), defaultdict[str, dict[str, bool]](dict)
    for name, value in _flattened(given):
        truth = _TRUTH.get(str(value).strip().casefold())
        spellings = map(column_key, (name, name.removesuffix(".on")))
        if truth is not None and wanted and column_key(wanted) in spellings:
            answer[wanted] = truth
        elif truth is not None and question_name(name) == name:
            group, _, option = name.removesuffix(".on").rpartition(".")
            buttons[group][option] = truth
        elif isinstance(value, str) and "|" in value:  # A plain form joins its ticked boxes so.
            answer[question_name(name)] = value.split("|")
        else:
            answer[question_name(name)] = value
    boxes = buttons.pop("", {})
    for group, options in buttons.items():
        if len(options) > 1:
            answer[group] = [option for option in options if options[option]]
        else:
            boxes |= options
    # A lone box is a question of its own, on which an empty box is an answer too.
    return answer | ({"boxes": [box for box in boxes if boxes[box]]} if len(boxes) > 1 else boxes)


def _flattened(given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each answer under its column's name, also where `taskAnswers` holds all as JSON."""
    for name, value in given.items():
        value = structured(value)
        if name == "taskAnswers" and isinstance(value, list):
            for form in value:
                yield from _flattened(form) if isinstance(form, dict) else ()
        elif isinstance(value, dict) and value and not looks_like_spans([value]):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, None if value == {} else value  # `{}` is MTurk's empty answer.


def _item_numbers(inputs: Mapping[str, Any], answer: Mapping[str, Any], wanted: str) -> list[str]:
    """Return the numbers that inputs and answers share, unless the gold is about the whole HIT."""
    asked = {name: _NUMBERED.fullmatch(name) for name in answer if not REMARK.search(name)}
    gold = [column_key(wanted)] if wanted else LABEL_KEYS
    if any(not found and column_key(name) in gold for name, found in asked.items()):
        return []
    shown = {found[2] for found in map(_NUMBERED.fullmatch, inputs) if found}
    numbers = {found[2] for found in asked.values() if found}
    return sorted(numbers, key=int) if len(numbers) >= _LEAST_ITEMS and numbers <= shown else []


def _item(values: Mapping[str, Any], number: str, numbers: Sequence[str]) -> dict[str, Any]:
    """Return the values of one item under their names without its number, and the shared ones."""
    shared, own = {}, {}
    for name, value in values.items():
        found = _NUMBERED.fullmatch(name)
        if not found or found[2] not in numbers:
            shared[name] = value
        elif found[2] == number:
            own[found[1]] = value
    return own | {name: value for name, value in shared.items() if name not in own}
