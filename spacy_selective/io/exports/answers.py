"""Find the column, or the annotation tool's question, that holds the gold of a file."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.errors import SelectiveError, listed, warn
from ..columns import LABEL_KEYS, Columns, cell, column_key, value_in
from ..formats.files import Row
from ..guesses import flag
from ..marks import SAMPLE
from .doubtful import FlatAnnotation, possible_answers, require_agreement
from .gold_spans import given_spans, looks_like_spans
from .taxonomy import Steps, end_alike, spelled, taxonomy_paths

REMARK = re.compile(r"comment|feedback|remark|explanation|suggestions", re.IGNORECASE)
"""In the name of a question that asks an annotator for free text, which is no label."""
_AROUND_A_QUESTION = re.compile(r"^(?i:answer)\.|\.(?:labels?|entities)$")
_ALL_ANSWERS = re.compile(r"^taskAnswers(?:\.0)?(?:\.|$)", re.IGNORECASE)
_ITEM = re.compile(r"""'[^']*'|"[^"]*"|-?\d++\.?+\d*+""")
_AS_NUMPY_PRINTS = re.compile(rf"\[\s*(?:{_ITEM.pattern})(?:\s+(?:{_ITEM.pattern}))+\s*\]")


@dataclass(frozen=True)
class GoldColumn:
    """Where the rows of a file keep their gold: in a column, or in the answers to a question."""

    name: str
    is_question: bool = False
    """Whether the gold is in the rows' `answers`. A field of the same name is then no gold."""
    paths: frozenset[Steps] = frozenset()
    """The paths that the rows have, if the question is a taxonomy."""
    whole_paths: bool = False
    """Whether a taxonomy's labels are spelled `Billing/Other`, since `Other` alone is ambiguous."""

    def values(self, row: Row) -> list[Any]:
        """Return what each annotation of `row` has in this column."""
        if not self.is_question:
            return [structured(value_in(row, self.name))]
        values = [structured(cell(answer, self.name)) for answer in row.answers or ()]
        return [
            [spelled(path) if self.whole_paths else path[-1] for path in paths]
            if (paths := taxonomy_paths(value)) is not None
            else value
            for value in values
        ]

    def votes(self, row: Row) -> list[Any]:
        """Return `values`, or refuse a row whose export does not say which of them count."""
        if self.is_question:
            require_agreement(row.answers or (), self.name)
        return self.values(row)


def _question(name: str, columns: Columns) -> GoldColumn:
    values = (cell(answer, name) for row in columns.rows for answer in row.answers or ())
    paths = frozenset(path for value in values for path in taxonomy_paths(structured(value)) or ())
    return GoldColumn(name, True, paths, end_alike(paths))


def question_name(column: str) -> str:
    """Return the question in a column of Mechanical Turk's: `intent` for `Answer.intent.label`."""
    return _AROUND_A_QUESTION.sub("", column)


def question_asked(label: str) -> str:
    """Return the question that `--label` names, or "" for `Answer.taskAnswers`, which has all."""
    return _ALL_ANSWERS.sub("", question_name(label))


def structured(value: Any) -> Any:
    """Parse a string that holds a list or a dict, as JSON or as pandas or numpy prints it.

    Any other value is returned unchanged.
    """
    if isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] in ("[]", "{}"):
        if _AS_NUMPY_PRINTS.fullmatch(value.strip()):  # Python would join these strings into one.
            value = f"[{', '.join(_ITEM.findall(value.strip()[1:-1]))}]"
        for parse in (json.loads, ast.literal_eval):
            faults = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
            with contextlib.suppress(*faults), warnings.catch_warnings(action="ignore"):
                if isinstance(parsed := parse(value.strip()), list | dict):
                    return parsed
    return value


def holds_spans(value: Any) -> bool:
    """Return True if a cell's value lists spans, each with a start, an end and a label."""
    parsed = structured(value)
    with contextlib.suppress(SelectiveError):
        return isinstance(parsed, list | dict) and bool(given_spans(parsed, "", "ents"))
    return False


def gold_column(
    columns: Columns, texts: Sequence[str], suits: Callable[[Any], bool], plain: Callable[[], str]
) -> GoldColumn:
    """Return where the gold is, among the `columns` that are not `texts`.

    In a tool's export it is the question whose answers `suits` accepts, and in any other file the
    column that `plain()` names. `--label` overrides both. Raises SelectiveError if there is no
    gold, or if several columns could be it.
    """
    named = columns.options.label
    answers = [answer for row in columns.rows for answer in row.answers or ()]
    asked = dict.fromkeys(k for answer in answers for k in answer)
    is_flat = any(isinstance(answer, FlatAnnotation) for answer in answers)
    questions = [k for k in asked if k not in texts and not (is_flat and k in columns.recorded)]
    for name in (named, question_asked(named)) if named else ():
        if column_key(name) in map(column_key, questions):
            return _question(name, columns)
    if named and len(parts := [k for k in questions if k.startswith(f"{named}.")]) == 1:
        return _question(parts[0], columns)  # The one feature of a layer that has labels.
    if named and not question_asked(named) and any(x.answers is not None for x in columns.rows):
        named = None
    if SAMPLE in columns.names and not columns.has(named):
        named = None  # The flag is about another file of the same command.
    if all(row.answers is None for row in columns.rows) or columns.has(named):
        return GoldColumn(columns.find(named, "--label") if named else plain())
    if named and not questions:  # The first annotation may come after the rows that were seen.
        return GoldColumn(named, is_question=True)
    found = [k for k in questions if any(suits(structured(answer.get(k))) for answer in answers)]
    if SAMPLE in columns.names:  # `review` renames the user's old labels and spans.
        found = [name for name in found if not name.startswith("input_")]
    if found and is_flat and not named and not (SAMPLE in columns.names and "label" in found):
        return _question(_only_answer(columns, questions, found), columns)
    found = [name for name in found if not REMARK.search(name)] or found
    usual = [name for name in found if column_key(name) in (*LABEL_KEYS, "spans", "entities")]
    usual = [name for name in usual if name == "label"] or usual or found
    if len(usual) == 1 and not named:
        others = [] if SAMPLE in columns.names else [name for name in found if name != usual[0]]
        values = {k: {str(answer.get(k)) for answer in answers} - {"", "None"} for k in found}
        if not any(values[name] & values[usual[0]] for name in others):
            if others:
                warn(
                    f"{columns.source}: `{usual[0]}` is read as the gold. If that is in "
                    f"{listed(others, 4)}, name it, as with {flag('--label', others[0])}."
                )
            return _question(usual[0], columns)
    if found:
        raise SelectiveError(
            f"{columns.source} has answers for {listed(found)}. Choose with "
            f"{flag('--label', found[0])}."
        )
    if any(answer.get(name) not in (None, "", []) for answer in answers for name in questions):
        raise SelectiveError(
            f"The annotations in {columns.source} ({listed(questions)}) are not of the kind that "
            "this job needs. `train`, `convert` and classifiers take labels or tags. For spans, "
            "give the file as it is to `calibrate MODEL FILE --spans ents`."
        )
    if answers:
        raise SelectiveError(f"{columns.source} has texts, and no label or span on any of them.")
    raise SelectiveError(
        f"{columns.source} has tasks, and none has a finished annotation. Predictions, drafts and "
        "skipped tasks are no gold. Annotate some, and export them."
    )


def _only_answer(columns: Columns, questions: Sequence[str], found: Sequence[str]) -> str:
    """Pick among the columns `found` in a flat export, where a name like `label` proves nothing."""
    possible = possible_answers(columns.rows, found)
    # Beside marked spans, the only column of labels may well be an imported one.
    has_spans = any(
        looks_like_spans(structured(answer.get(name)))
        for name in {*questions} - {*found}
        for row in columns.rows
        for answer in row.answers or ()
    )
    if len(possible) == 1 and not has_spans:
        if possible != ["label"] and "label" in found:
            warn(
                f"{columns.source}: `{possible[0]}` is read as the gold, since `label` came with "
                "the import. If a control has that name too, pass --label label."
            )
        return possible[0]
    raise SelectiveError(
        f"{columns.source} is a flat export of Label Studio's, and does not show whether "
        f"{listed(possible or found)} came from the annotators or with the import. Name the "
        f"control of the labelling interface, as with {flag('--label', (possible or found)[-1])}, "
        "or export as JSON."
    )
