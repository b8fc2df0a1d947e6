"""`score`: the fields that `apply` adds, for a server."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError
from ..core.progress import chunks_of
from ..data.docs import SEPARATOR, text_of
from ..data.examples import texts_from
from ..sources.base import Texts
from .opening import runner_of, selective_components
from .runner import Runner

Text = str | Span | Doc


def score(
    nlp: Language, rows: Iterable[Text | Sequence[Text]], *, component: str | None = None
) -> list[dict[str, Any]]:
    """The fields that `apply` adds, for each text or pair of texts, in order.

    Any number of threads may call this, and `nlp` keeps no word of the texts. While they do, no
    thread may use `nlp` in another way. With several selective components and no `component`, a
    record has the fields of all, the last one's winning, and each one's own under `selective`.
    """
    if not isinstance(nlp, Language):
        raise SelectiveError("score takes a loaded pipeline. Pass it spacy.load(FOLDER).")
    if isinstance(rows, Text | Mapping) or not isinstance(rows, Iterable):
        raise SelectiveError("score takes a list of rows. For one, pass [text] or [(a, b)].")
    names: Sequence[str | None] = [] if component else selective_components(nlp)
    runners = [runner_of(nlp, name, "This pipeline") for name in names or [component]]
    records = []
    takes_pairs = any(runner.inputs == "pair" for runner in runners)
    for chunk in chunks_of(_sides(row, takes_pairs) for row in rows):
        found = {runner.name: _records(runner, chunk) for runner in runners}
        for parts in zip(*found.values(), strict=True):
            merged = {name: value for part in parts for name, value in part.items()}
            by_name = {"selective": dict(zip(found, parts, strict=True))} if len(parts) > 1 else {}
            records.append(merged | by_name)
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


def _records(runner: Runner, chunk: Sequence[Texts]) -> list[dict[str, Any]]:
    if runner.inputs == "pair":
        rows = [texts_from(row, "pair") for row in chunk]
    else:  # Beside a component for pairs, this one reads their Doc's whole text.
        rows = [(SEPARATOR.join(row),) for row in chunk]
    return [*map(runner.task.as_written, runner.records(rows))]
