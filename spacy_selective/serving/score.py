"""Score texts from a server's threads, with the fields that `apply` adds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..core.errors import SelectiveError
from ..core.progress import chunks_of
from ..datasets.examples import texts_from
from ..io.columns import Columns, value_in
from ..io.docs import SEPARATOR, Text, text_of
from ..io.formats.files import Row
from ..io.options import ReadOptions
from ..io.recorded import find_recorded, read_recorded, recorded_with, with_recorded
from ..judge.annotators import columns_read
from ..judge.judge import Judge
from ..judge.opening import judge_of, judges_in
from ..sources.base import Texts
from .hiding import require_certified_masks

Given = Text | Sequence[Text] | Mapping[str, Any]


def score(
    nlp: Language, rows: Iterable[Given], *, component: str | None = None
) -> list[dict[str, Any]]:
    """Return a dict of the fields that `apply` adds for each text or pair in `rows`, in order.

    A row can also be a dict like a row of `apply`'s input. A pipeline that reads an annotator's
    columns needs that, or a Doc that has them in its `user_data`.

    Any number of threads may call this, and `nlp` keeps no word of the texts. They take turns, and
    one that waits for an LLM holds up no other. Meanwhile no thread may use `nlp` in another way.
    With several selective components and no `component`, a record has the fields of all, the last
    one's winning, and each one's own under `selective`.

    Raises a SelectiveError if `nlp` has no such component, if a row has the wrong number of texts,
    or if `redacted` would come from a mask whose certificate is void.
    """
    if not isinstance(nlp, Language):
        raise SelectiveError("score takes a loaded pipeline. Pass it spacy.load(FOLDER).")
    if isinstance(rows, Text | Mapping) or not isinstance(rows, Iterable):
        raise SelectiveError("score takes a list of rows. For one, pass [text] or [(a, b)].")
    judges = judges_in(nlp)
    if component or not judges:
        judges = {str(component): judge_of(nlp, component, "This pipeline")}
    for judge in judges.values():
        if judge.safe_fields:
            require_certified_masks(judge)
    records = []
    takes_pairs = any(judge.inputs == "pair" for judge in judges.values())
    names = [name for x in judges.values() for name in columns_read(x.source, x.signals)]
    for chunk in chunks_of(_row(row, takes_pairs, names) for row in rows):
        found = {name: _records(nlp, judge, chunk) for name, judge in judges.items()}
        for fields in zip(*found.values(), strict=True):
            merged = {name: value for record in fields for name, value in record.items()}
            if len(found) > 1:
                merged["selective"] = dict(zip(found, fields, strict=True))
            records.append(merged)
    return records


def _row(row: Given, takes_pairs: bool, names: Sequence[str]) -> Texts:
    """Return a row's texts, with those of the annotators' columns `names` that it has."""
    if not isinstance(row, Mapping):
        data = row.user_data if isinstance(row, Doc) else {}
        return with_recorded(_sides(row, takes_pairs), {x: data[x] for x in names if x in data})
    given = Row(1, dict(row))
    columns = Columns.of("A row", [given], ReadOptions())
    places = find_recorded(columns, names)
    found = columns.sparing(places.values()).texts_by_name("pair" if takes_pairs else "text")
    if not found:
        wanted = "text_a and text_b" if takes_pairs else "text"
        raise SelectiveError(f"A row that is a dict needs {wanted} among its keys.")
    values = (value_in(given, name) for name in found)
    texts = ("" if value is None else text_of(value) for value in values)
    return with_recorded(texts, read_recorded(given, places))


def _sides(row: Text | Sequence[Text], takes_pairs: bool) -> tuple[str, ...]:
    sides = (
        list(row)
        if isinstance(row, Iterable) and not isinstance(row, Text | Mapping | bytes)
        else [row]
    )
    if len(sides) not in (1, 1 + takes_pairs):
        wanted = "two texts, like [(a, b), ...]" if takes_pairs else "one text each"
        raise SelectiveError(f"This pipeline takes rows of {wanted}, and one has {len(sides)}.")
    return tuple(text_of(side) for side in sides)


def _records(nlp: Language, judge: Judge, chunk: Sequence[Texts]) -> list[dict[str, Any]]:
    if judge.inputs == "pair":
        rows = [texts_from(row, "pair") for row in chunk]
    else:  # Beside a component for pairs, this one reads their Doc's whole text.
        rows = [(SEPARATOR.join(row),) for row in chunk]
    rows = [with_recorded(x, recorded_with(row)) for x, row in zip(rows, chunk, strict=True)]
    return [*map(judge.task.as_written, judge.records(rows, nlp=nlp))]
