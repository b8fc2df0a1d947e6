"""Write rows for people to review, as Label Studio, Prodigy or a spreadsheet takes them."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, require_choice
from ..core.identity import digest
from ..core.outputs import check_output_file
from ..io.exports.typed import OFFERED, TYPED
from ..io.marks import MARKS, SAMPLE, TASK
from ..io.options import refuse_to_overwrite
from ..io.output.untouched import may_replace, note_written
from ..io.output.writing import json_line, write_csv, write_jsonl
from ..io.rows import Reader
from ..tasks.questions import TYPING_HINT, Question
from .spreadsheet import write_xlsx

_BY_SUFFIX = {".json": "label-studio", ".jsonl": "prodigy"}
_TABLES = (".csv", ".tsv", ".xlsx")
_CONTROL, _OPTIONS = "label", "selective_options"
_LONGEST_LISTING = 16_000
"""Characters that fit into a cell of Excel, even if each takes two units."""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class ReviewRow:
    """One row to review: its texts, the question to ask, and what helps to answer it."""

    texts: Mapping[str, str]
    """`text`, or `text_a` and `text_b`."""
    question: Question
    explanation: str
    """Why this answer is proposed, or why the row is here. Every tool shows it."""
    marks: Mapping[str, str]
    """The columns `SAMPLE` and `TASK`, which say how the row was picked, and in which batch."""
    other_columns: Mapping[str, Any]
    """The user's other columns."""
    source: str
    """The file and line of the row, for messages."""
    score: float | None
    """The number that Label Studio can sort by."""
    score_column: str = "confidence"
    proposal_column: str = "predicted"
    """The column of a table that has the proposed answer."""

    @property
    def text(self) -> str:
        """The first text, which spans refer to."""
        return next(iter(self.texts.values()))

    @property
    def columns(self) -> dict[str, Any]:
        """The columns that help the reviewer: any shortlist, the score and the explanation."""
        added = {self.score_column: self.score, "explanation": self.explanation}
        return {**self.question.hints, **added}


class TaskFiles:
    """The files that hold the tasks for one tool. Nobody's answers are ever written over."""

    def __init__(self, output: Path, to: str | None, *inputs: Any) -> None:
        """Check that the tasks can go to `output`, before any long work is done.

        `to` is the tool, or None to go by the name of `output`. Raises SelectiveError if the two
        disagree, or if a file is one of the command's `inputs` or may have answers in it.
        """
        self.output, self.to = output, _tool_for(output, to)
        self.files = (output, *[output.with_suffix(".xml")] * (self.to == "label-studio"))
        for file in self.files:
            check_output_file(file)
            refuse_to_overwrite(file, *inputs)
            spare_work(file)

    def write(self, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
        """Write `rows`, of which there is at least one. `options` has all labels, in order."""
        for file in self.files:  # A reviewer may have saved one since the first check.
            spare_work(file)
        _WRITERS[self.to](self.output, _listing(rows, options), options)
        for file in self.files:
            note_written(file)


def spare_work(file: Path) -> None:
    """Refuse to replace a file that a reviewer may have filled in, or saved an export over."""
    if not may_replace(file):
        raise SelectiveError(
            f"{file} has answers in it, or other content that would be lost: spacy-selective did "
            f"not write it, or it has changed since. Give another output, or move {file.name} away."
        )


@contextlib.contextmanager
def noting_bad_rows(reader: Reader) -> Iterator[None]:
    """Note the file of skipped rows as ours, also if the run fails, so that it can be repeated."""
    try:
        yield
    finally:
        if reader.bad_rows:
            note_written(reader.side_file)


def _listing(rows: Sequence[ReviewRow], options: Sequence[str]) -> list[ReviewRow]:
    """List the options in the first row, so that a command without a model can tell what is new."""
    names = json.dumps(list(options), ensure_ascii=False)
    cells = [names * (len(names) <= _LONGEST_LISTING), *[""] * (len(rows) - 1)]
    return [replace(x, marks={**x.marks, OFFERED: c}) for x, c in zip(rows, cells, strict=True)]


def _tool_for(output: Path, to: str | None) -> str:
    """Return `to`, or else the tool that the name of `output` stands for. Refuse a mismatch."""
    suffix = output.suffix.lower()
    to = to or ("table" if suffix in _TABLES else _BY_SUFFIX.get(suffix))
    if to is None:
        raise SelectiveError(
            f"{output} is no name for tasks. End it in .json for Label Studio, whose .xml form is "
            "written beside it, in .jsonl for Prodigy, or in .xlsx, .csv or .tsv for a table."
        )
    require_choice("--to", to, _WRITERS)
    if (to == "table") != (suffix in _TABLES) or suffix == ".xml":
        wanted = {"table": ".csv, .tsv or .xlsx", **{v: k for k, v in _BY_SUFFIX.items()}}[to]
        raise SelectiveError(f"{output} is no name for --to {to}. End it in {wanted}.")
    return to


def _label_studio(output: Path, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
    tasks, form = output, output.with_suffix(".xml")
    # XML has no way to spell a control character, so such labels are listed in each task's JSON.
    in_tasks = bool(rows[0].question.hints) or any(map(_NOT_XML.search, options))
    with atomic_file(tasks) as tasks_draft, atomic_file(form) as form_draft:
        lines = (json_line(_label_studio_task(row, in_tasks)).rstrip() for row in rows)
        tasks_draft.write_bytes(b"[\n" + b",\n".join(lines) + b"\n]\n")
        form_draft.write_text(_label_studio_form(rows[0], options, in_tasks), "utf-8")


def _label_studio_task(row: ReviewRow, lists_options: bool) -> dict[str, Any]:
    kind, values = row.question.control.tag.lower(), row.question.for_label_studio(row.text)
    link = {"from_name": _CONTROL, "to_name": next(iter(row.texts)), "type": kind}
    result = [{"id": f"p{index}", **link, "value": value} for index, value in enumerate(values)]
    score = {} if row.score is None else {"score": row.score}
    options = [{"value": option} for option in row.question.options]
    listing = {_OPTIONS: options} if lists_options else {}
    return {
        "data": {**row.texts, **row.columns, **listing, **row.other_columns, **row.marks},
        "predictions": [{"model_version": "spacy-selective", **score, "result": result}],
    }


def _label_studio_form(row: ReviewRow, options: Sequence[str], in_tasks: bool) -> str:
    view, add = ElementTree.Element("View"), ElementTree.SubElement
    for name in row.texts:
        add(add(view, "View", style="margin-bottom: 1em"), "Text", name=name, value=f"${name}")
    link = {"name": _CONTROL, "toName": next(iter(row.texts))}
    if in_tasks:
        link, options = link | {"value": f"${_OPTIONS}"}, ()
    tag, item_tag, attributes = row.question.control
    control = add(view, tag, {**link, **attributes})
    for option in options:
        add(control, item_tag, value=option)
    if row.question.takes_typing:
        field = {"name": TYPED, "toName": link["toName"], "placeholder": TYPING_HINT}
        add(view, "TextArea", field, maxSubmissions="1", editable="true")
    add(add(view, "View", style="color: #555"), "Text", name="explanation", value="$explanation")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _prodigy(output: Path, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
    write_jsonl(output, map(_prodigy_task, rows))


def _prodigy_task(row: ReviewRow) -> dict[str, Any]:
    # Prodigy shows a hash only once, and a text that comes again is another draw of the audit.
    unique = digest([row.marks[TASK], row.marks[SAMPLE]]) % 2**31
    task: dict[str, Any] = {"text": "\n\n".join(row.texts.values()), **row.texts}
    task |= row.question.for_prodigy(row.text, row.explanation)
    return task | {
        "meta": {**row.columns, **row.other_columns, **row.marks},
        # The meta would show which rows are the audit.
        "config": {"hide_meta": True, **task.get("config", {})},
        "_input_hash": unique,
        "_task_hash": unique,
    }


def _table(output: Path, rows: Sequence[ReviewRow], options: Sequence[str]) -> None:
    """Write a table whose answer column is empty, so that an unread row does not count as right."""
    blanks = dict.fromkeys(name for row in rows for name in row.other_columns)
    lines = [
        {**row.texts, row.proposal_column: row.question.in_a_cell(row.text), _CONTROL: ""}
        | {**row.columns, **blanks, **row.other_columns, **row.marks}
        for row in rows
    ]
    suffix = output.suffix.lower()
    with atomic_file(output) as draft:
        if suffix == ".xlsx":
            choices = {_CONTROL: options if rows[0].question.has_drop_down else ()}
            write_xlsx(
                draft, lines, [row.source for row in rows], choices, hidden=(*MARKS, OFFERED)
            )
        else:
            write_csv(draft, lambda: lines, "\t" if suffix == ".tsv" else ",")


_WRITERS: dict[str, Callable[[Path, Sequence[ReviewRow], Sequence[str]], None]] = {
    "label-studio": _label_studio,
    "prodigy": _prodigy,
    "table": _table,
}
"""The writer for each tool. It takes the output, the rows, and all options in their fixed order."""
