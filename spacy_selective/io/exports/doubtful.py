"""Annotations whose export leaves out what would tell gold from the rest."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...core.errors import SelectiveError
from ..columns import cell, is_ours_or_id
from ..formats.files import Row

_MANY_TASKS = 20


class Unconfirmed(dict[str, Any]):
    """An Argilla response without a status, on a record where at least one was submitted."""


class FlatAnnotation(dict[str, Any]):
    """A row of a flat Label Studio export, which mixes the answers with the imported columns."""

    imported: Collection[str] = ()
    """The columns that stand before the task's id in JSON-MIN, and so came with the task."""


def require_agreement(answers: Sequence[Mapping[str, Any]], question: str) -> None:
    """Refuse a record whose answer to `question` depends on which responses were submitted."""
    values = [cell(answer, question) for answer in answers if isinstance(answer, Unconfirmed)]
    if len(set(map(_in_any_order, values))) > 1:
        raise SelectiveError(
            f"Its responses to `{question}` disagree, and this export of Argilla's does not say "
            "which are drafts or discarded. Export with their status: "
            'dataset.records.to_datasets().to_json("gold.jsonl").'
        )


def _in_any_order(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(sorted(json.dumps(item, sort_keys=True) for item in items))


def possible_answers(rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    """Return those columns of a flat Label Studio export that annotators may have filled in.

    A column is imported if a task without an annotation has it. It is an answer if two
    annotations of one task differ in it, or if the export renamed an imported one of its name.
    An answer named `label` is the gold, whatever else there is.
    """
    imported: set[str] = set()
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in rows:
        if row.task is None or row.answers is None:
            continue
        if not row.answers:
            imported.update(name for name in names if row.fields.get(name) not in (None, ""))
        for answer in row.answers:
            imported.update(answer.imported if isinstance(answer, FlatAnnotation) else ())
            for name in names:
                values[name][row.task[0]].add(str(answer.get(name) or ""))
    answered = [
        name
        for name in names
        if any(len(given) > 1 for given in values[name].values())
        or any(f"_data_{name}" in row.fields for row in rows)
    ]
    if "label" in answered:
        return ["label"]
    return [
        name
        for name in names
        if name in answered
        or not (name in imported or is_ours_or_id(name) or _names_tasks(values[name]))
    ]


def _names_tasks(by_task: Mapping[str, set[str]]) -> bool:
    """Return True for a link or a date: no label differs in every one of many tasks."""
    values = [value for given in by_task.values() for value in given]
    is_plain = not any(value.startswith(("[", "{")) for value in values)
    return is_plain and len(set(values)) == len(values) >= _MANY_TASKS
