"""Hand a command's options to the annotators among its models, and say which columns they read."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..core.connection import refuse_idle_connection
from ..core.errors import SelectiveError
from ..core.labels import LabelMap
from ..datasets.dataset import Dataset
from ..signals.base import Signal
from ..signals.second_opinion import SecondOpinion
from ..sources.abilities import TakesDescriptions
from ..sources.annotator import Annotator
from ..sources.base import Source
from ..sources.column import RecordedLabels
from ..sources.kinds import annotator_kind
from ..sources.llm.prompt import read_prompt
from .options import AnnotateOptions

_BELONGS_TO = {
    "score_column": "--score-column belongs to a model that is given as column:NAME.",
    "describe": "--describe belongs to --zero-shot, or to a model that is given as llm:NAME.",
    "prompt": "--prompt belongs to a model that is given as llm:NAME.",
}


def sources_among(source: Source, signals: Iterable[Signal]) -> list[Source]:
    """Return `source` with its parts, and the loaded second opinions among its `signals`."""
    opinions = (x.source for x in signals if isinstance(x, SecondOpinion) and x.source)
    return [source, *source.parts, *opinions]


def columns_read(source: Source, signals: Iterable[Signal]) -> tuple[str, ...]:
    """Return the columns that `source` and its `signals` read from each row, besides the texts."""
    return tuple(dict.fromkeys(name for x in sources_among(source, signals) for name in x.columns))


def columns_named(model: str, saved: Sequence[str], options: AnnotateOptions) -> tuple[str, ...]:
    """Return the columns that a calibration of `model` will read, before any model is opened.

    `saved` has the `columns` of the source, if `model` is a pipeline that has one already.
    """
    first = RecordedLabels.name_in(model) or next(iter(saved), None)
    scores = _score_columns(first, options)
    kept = saved[1:] if first and not scores[first] else ()
    return tuple(filter(None, dict.fromkeys([*scores, *scores.values(), *kept])))


def instruct(source: Source, options: AnnotateOptions, data: Dataset) -> None:
    """Give the judged `source` those `options` that are for it, and refuse any that none takes."""
    taken = {"describe"} if isinstance(source, TakesDescriptions) else set()
    kinds = [type(source), *filter(None, map(annotator_kind, options.opinions))]
    taken.update(name for kind in kinds if issubclass(kind, Annotator) for name in kind.options)
    for name, message in _BELONGS_TO.items():
        if getattr(options, name) and name not in taken:
            raise SelectiveError(message)
    if not any(kind.is_remote for kind in kinds):
        refuse_idle_connection()
    _configure(source, source, options, data)


def instruct_opinion(
    other: Annotator, source: Source, options: AnnotateOptions, data: Dataset, renames: LabelMap
) -> None:
    """Get the annotator `other` ready to be a second opinion on `source`, for the rows `data`."""
    _configure(other, source, options, data)
    other.accompany(source.labels, data.texts, renames)


def _configure(target: Source, judged: Source, options: AnnotateOptions, data: Dataset) -> None:
    changes: dict[str, Any] = {}
    if target.columns:
        scores = _score_columns(next(iter(judged.columns), None), options)
        changes["score_column"] = scores.get(target.columns[0])
    if options.prompt and isinstance(target, Annotator) and "prompt" in target.options:
        changes["prompt"] = read_prompt(options.prompt)
    target.configure(**{name: value for name, value in changes.items() if value})
    if options.descriptions and isinstance(target, TakesDescriptions):
        # With --unknown-labels wrong, the data's other labels are out of scope.
        target.describe(options.descriptions, data.label_names, only=data.unknown_is_wrong)


def _score_columns(first: str | None, options: AnnotateOptions) -> dict[str, str | None]:
    """Return the score column of each annotator's column. `first` is that of the judged one."""
    names = [*filter(None, (first, *map(RecordedLabels.name_in, options.opinions)))]
    if len(set(names)) < len(names):
        raise SelectiveError("The same column is given twice. A second opinion needs its own.")
    scores: dict[str, str | None] = dict.fromkeys(names)
    given = options.score_column or ()
    for entry in ([given] if isinstance(given, str) else given) if names else ():
        column, equals, score = entry.partition("=")
        column, score = (column, score) if equals and column in scores else (names[0], entry)
        if scores[column]:
            raise SelectiveError(
                f"--score-column is given twice for {column}. Say whose each is, as NAME=COLUMN."
            )
        scores[column] = score
    return scores
