"""Mechanical Turk's batch results: a row for each worker, with `Input.` and `Answer.` columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..columns import LABEL_KEYS, PAIR_KEYS, cell, column_key
from ..formats.files import BadRow, Row
from .answers import REMARK, question_asked, question_name, structured
from .gold_spans import looks_like_spans

_BOOKKEEPING = re.compile(
    "hit(type)?id|title|description|keywords|reward|maxassignments|requester(annotation|feedback)"
    "|expiration|numberofsimilarhits|assignment(id|status)|workerid|approve|reject|.*inseconds"
    "|(creation|accept|submit|autoapproval|approval|rejection)time|.*approvalrate"
)
_PREFIXED = re.compile(r"(input|answer)\.(.+)", re.IGNORECASE)
_NUMBERED = (re.compile(r"(.*\D|)(\d{1,4})(\D*)"), re.compile(r"(\D*)(\d{1,4})(\D.*|)"))
"""An item's number is the last in a name, as in `sentence1_3`, or the first, as in `s3_1`."""
_OF_THE_WORK = ("hitid", "assignmentid", "workerid", "assignmentstatus")
_TRUTH = {"true": True, "false": False}
_LEAST_ITEMS = 3
"""With two numbered texts and two numbered answers, a HIT may be two questions about a pair."""
_Numbered = dict[str, tuple[int, str]]
"""For each name that has an item's number: that number, and the name without it."""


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
    wanted = question_asked(label or "")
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
        shown, asked = _items(inputs, answer, wanted)
        for number in (numbers := sorted({number for number, _ in asked.values()})):
            yield Row(
                row.line,
                _item(inputs, number, shown),
                answers=(_item(answer, number, asked),) * counts,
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


def _items(
    inputs: Mapping[str, Any], answer: Mapping[str, Any], wanted: str
) -> tuple[_Numbered, _Numbered]:
    """Return the inputs and answers that share numbers, unless the gold is about the whole HIT."""
    questions = [name for name in answer if not REMARK.search(name)]
    gold = [column_key(wanted)] if wanted else LABEL_KEYS
    for pattern in _NUMBERED:
        asked = _numbered(questions, pattern)
        numbers = {number for number, _ in asked.values()}
        if len(numbers) < 2 or any(column_key(x) in gold for x in questions if x not in asked):
            continue
        shown = {k: v for k, v in _numbered(inputs, pattern).items() if v[0] in numbers}
        is_clear = len(numbers) >= _LEAST_ITEMS or _name_a_pair(x for _, x in shown.values())
        if is_clear and numbers == {number for number, _ in shown.values()}:
            return shown, {k: v for k, v in _numbered(answer, pattern).items() if v[0] in numbers}
    return {}, {}


def _numbered(names: Iterable[str], pattern: re.Pattern[str]) -> _Numbered:
    return {
        found[0]: (int(found[2]), rest)
        for found in map(pattern.fullmatch, names)
        if found and (rest := (found[1].rstrip("_ -") + found[3]).lstrip("_ -"))
    }


def _name_a_pair(names: Iterable[str]) -> bool:
    """Return True if an item has two sides, such as `s_a` and `s_b`. Digits could be the items'."""
    keys = {key for key in map(column_key, names) if key.isalpha()}
    sides = [(key, f"{key[:-1]}b") for key in keys if key.endswith("a")]
    return any(keys.issuperset(pair) for pair in (*PAIR_KEYS, *sides))


def _item(values: Mapping[str, Any], number: int, numbered: _Numbered) -> dict[str, Any]:
    """Return the values of one item under their names without its number, and the shared ones."""
    own = {rest: values[name] for name, (its, rest) in numbered.items() if its == number}
    return own | {k: v for k, v in values.items() if k not in numbered and k not in own}
