"""Score texts from a server's threads, with the fields that `apply` adds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spacy.language import Language

from ..core.errors import SelectiveError
from ..core.progress import chunks_of
from ..datasets.examples import texts_from
from ..io.docs import SEPARATOR, Text, text_of
from ..judge.judge import Judge
from ..judge.opening import judge_of, judges_in
from ..sources.base import Texts
from .hiding import require_certified_masks


def score(
    nlp: Language, rows: Iterable[Text | Sequence[Text]], *, component: str | None = None
) -> list[dict[str, Any]]:
    """Return a dict of the fields that `apply` adds for each text or pair in `rows`, in order.

    Any number of threads may call this, and `nlp` keeps no word of the texts. While they do, no
    thread may use `nlp` in another way. With several selective components and no `component`, a
    record has the fields of all, the last one's winning, and each one's own under `selective`.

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
    for chunk in chunks_of(_sides(row, takes_pairs) for row in rows):
        found = {name: _records(nlp, judge, chunk) for name, judge in judges.items()}
        for fields in zip(*found.values(), strict=True):
            merged = {name: value for record in fields for name, value in record.items()}
            if len(found) > 1:
                merged["selective"] = dict(zip(found, fields, strict=True))
            records.append(merged)
    return records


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
    return [*map(judge.task.as_written, judge.records(rows, nlp=nlp))]
