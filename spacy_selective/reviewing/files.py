"""Write rows for people to review, as Label Studio, Prodigy or a spreadsheet takes them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, require_choice
from ..core.identity import digest
from ..core.labels import NO_LABEL_FITS
from ..datasets.tag_examples import split_tags
from ..io.exports.gold_spans import marked_up
from ..io.marks import MARKS, SAMPLE, TASK
from ..io.output.writing import json_line, write_csv, write_jsonl
from ..tasks.review import Question
from .spreadsheet import write_xlsx

_BY_SUFFIX = {".json": "label-studio", ".jsonl": "prodigy"}
_TABLES = (".csv", ".tsv", ".xlsx")
_CONTROL, _OPTIONS = "label", "selective_options"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class ReviewRow:
    """One row to review: its texts, the question to ask, and what the model made of it."""

    texts: Mapping[str, str]
    """`text`, or `text_a` and `text_b`."""
    question: Question
    confidence: float | None
    explanation: str
    marks: Mapping[str, str]
    """The columns that say how the row was picked, and in which batch."""
    other_columns: Mapping[str, Any]
    """The user's other columns."""
    source: str
    """The file and line of the row, for messages."""

    @property
    def hints(self) -> dict[str, Any]:
        """The columns that help the reviewer: any shortlist, the confidence and the explanation."""
        hints = {"confidence": self.confidence, "explanation": self.explanation}
        shortlist = self.question.shortlist
        return hints if shortlist is None else {"shortlist": ", ".join(shortlist), **hints}

    def spans(self) -> list[dict[str, Any]]:
        """Return the suggested spans as dicts with `start`, `end`, `label` and `text`."""
        text = self.texts["text"]
        return [
            span._asdict() | {"text": text[span.start : span.end]}
            for span in self.question.spans or ()
        ]


def tool_for(output: Path, to: str | None) -> str:
    """Return `to`, or else the tool that the name of `output` stands for. Refuse a mismatch."""
    suffix = output.suffix.lower()
    to = to or ("table" if suffix in _TABLES else _BY_SUFFIX.get(suffix))
    if to is None:
        raise SelectiveError(
            f"{output} is no name for tasks. End it in .json for Label Studio, whose .xml form is "
            "written beside it, in .jsonl for Prodigy, or in .xlsx, .csv or .tsv for a table."
        )
    require_choice("--to", to, WRITERS)
    if (to == "table") != (suffix in _TABLES) or suffix == ".xml":
        wanted = {"table": ".csv, .tsv or .xlsx", **{v: k for k, v in _BY_SUFFIX.items()}}[to]
        raise SelectiveError(f"{output} is no name for --to {to}. End it in {wanted}.")
    return to


def files_of(output: Path, to: str) -> list[Path]:
    """Return the files that the tool `to` gets: the tasks, and for Label Studio its form."""
    return [output, *[output.with_suffix(".xml")] * (to == "label-studio")]


def _label_studio(output: Path, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
    tasks, form = files_of(output, "label-studio")
    # XML has no way to spell a control character, so such labels are listed in each task's JSON.
    in_tasks = rows[0].question.shortlist is not None or any(map(_NOT_XML.search, options))
    with atomic_file(tasks) as tasks_draft, atomic_file(form) as form_draft:
        lines = (json_line(_label_studio_task(row, in_tasks)).rstrip() for row in rows)
        tasks_draft.write_bytes(b"[\n" + b",\n".join(lines) + b"\n]\n")
        form_draft.write_text(_label_studio_form(rows[0], options, in_tasks), "utf-8")


def _label_studio_task(row: ReviewRow, lists_options: bool) -> dict[str, Any]:
    if row.question.spans is None:
        kind, values = "choices", [{"choices": list(row.question.chosen)}]
    else:
        kind, values = "labels", [span | {"labels": [span["label"]]} for span in row.spans()]
        values = [{k: v for k, v in span.items() if k != "label"} for span in values]
    link = {"from_name": _CONTROL, "to_name": next(iter(row.texts)), "type": kind}
    result = [{"id": f"p{index}", **link, "value": value} for index, value in enumerate(values)]
    score = {} if row.confidence is None else {"score": row.confidence}
    options = [{"value": option} for option in row.question.options]
    listing = {_OPTIONS: options} if lists_options else {}
    return {
        "data": {**row.texts, **row.hints, **listing, **row.other_columns, **row.marks},
        "predictions": [{"model_version": "spacy-selective", **score, "result": result}],
    }


def _label_studio_form(row: ReviewRow, options: Sequence[str], in_tasks: bool) -> str:
    view, add = ElementTree.Element("View"), ElementTree.SubElement
    for name in row.texts:
        add(add(view, "View", style="margin-bottom: 1em"), "Text", name=name, value=f"${name}")
    link = {"name": _CONTROL, "toName": next(iter(row.texts))}
    if in_tasks:
        link, options = link | {"value": f"${_OPTIONS}"}, ()
    if row.question.spans is None:
        link |= (
            {"choice": "multiple"}
            if row.question.several
            else {"choice": "single", "required": "true"}
        )
        control, item = add(view, "Choices", link), "Choice"
    else:
        control, item = add(view, "Labels", link), "Label"
    for option in options:
        add(control, item, value=option)
    add(add(view, "View", style="color: #555"), "Text", name="explanation", value="$explanation")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _prodigy(output: Path, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
    write_jsonl(output, map(_prodigy_task, rows))


def _prodigy_task(row: ReviewRow) -> dict[str, Any]:
    # Prodigy shows a hash only once, and a text that comes again is another draw of the audit.
    unique = digest([row.marks[TASK], row.marks[SAMPLE]]) % 2**31
    task: dict[str, Any] = {"text": "\n\n".join(row.texts.values()), **row.texts}
    if row.question.spans is None:
        hints = dict.fromkeys(row.question.chosen, row.explanation)
        task["options"] = [
            {"id": option, "text": option, **({"meta": hints[option]} if option in hints else {})}
            for option in row.question.options
        ]
        task["accept"] = list(row.question.chosen)
    else:
        task["spans"] = row.spans()
    style = {"choice_style": "multiple"} if row.question.several else {}
    return task | {
        "meta": {**row.hints, **row.other_columns, **row.marks},
        "config": {"hide_meta": True, **style},  # It would show which rows are the audit.
        "_input_hash": unique,
        "_task_hash": unique,
    }


def _table(output: Path, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
    """Write a table whose answer column is empty, so that an unread row does not count as right."""
    blanks = dict.fromkeys(name for row in rows for name in row.other_columns)
    lines = [
        {**row.texts, "predicted": _in_a_cell(row), _CONTROL: "", **row.hints}
        | {**blanks, **row.other_columns, **row.marks}
        for row in rows
    ]
    suffix = output.suffix.lower()
    with atomic_file(output) as draft:
        if suffix == ".xlsx":
            is_one = rows[0].question.spans is None and not rows[0].question.several
            choices = {_CONTROL: options if is_one else ()}
            write_xlsx(draft, lines, [row.source for row in rows], choices, hidden=MARKS)
        else:
            write_csv(draft, lambda: lines, "\t" if suffix == ".tsv" else ",")


def _in_a_cell(row: ReviewRow) -> str:
    if row.question.spans is None:
        chosen = row.question.chosen or [NO_LABEL_FITS] * row.question.several
        is_plain = not row.question.several or all(split_tags(tag) == [tag] for tag in chosen)
        return ", ".join(chosen) if is_plain else json.dumps(chosen, ensure_ascii=False)
    marked = marked_up(row.texts["text"], row.question.spans)
    return json.dumps(row.spans(), ensure_ascii=False) if marked is None else marked


WRITERS: dict[str, Callable[[Path, Sequence[ReviewRow], Sequence[str]], None]] = {
    "label-studio": _label_studio,
    "prodigy": _prodigy,
    "table": _table,
}
"""The writer for each tool. It takes the output, the rows, and all options in their fixed order."""
