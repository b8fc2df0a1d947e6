"""What is asked for, as far as the flags leave it to the model and the data."""

import contextlib
import random
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..core.errors import SelectiveError, SelectiveWarning
from ..core.header import Request
from ..datasets.examples import examples_of, text_columns
from ..datasets.tag_examples import has_several_labels
from ..io.options import Data, PathName, ReadOptions, several
from ..io.rows import Reader
from ..sources.base import Texts
from ..sources.cats import foreign_cats
from ..sources.chosen import mean_one_label
from ..sources.kinds import SOURCES
from ..sources.zero_shot import check_template
from .opening import judges_in, load_despite_selectors

_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Plan:
    nlp: Language | None
    """The model, if it is a spaCy pipeline."""
    request: Request
    files: Sequence[Data]


def readable_twice(data: Any) -> list[Data]:
    return [list(own) if isinstance(own, Iterator) else own for own in several(data)]


def plan_for(
    model: PathName,
    data: Any,
    request: Request,
    tags: bool | None,
    options: ReadOptions,
    component: str | None,
) -> Plan:
    """Return the pipeline, the files, and the request with its task settled.

    `tags` is the user's word on whether the labels are independent, if there is one.
    """
    if request.zero_shot is not None:
        check_template(request.zero_shot)
    files, nlp = readable_twice(data), load_despite_selectors(model)
    judges = judges_in(nlp).items() if nlp else ()
    own = [judge.source.request for name, judge in judges if component in (None, name)]
    if tags is not None and len(own) == 1 and own[0].tags != tags and not request.spans:
        request = replace(request, zero_shot=request.zero_shot or own[0].zero_shot)
    some_texts = cache(lambda: _some_texts(files, options))
    if nlp and tags is not None and not (own or request.spans or request.zero_shot):
        mean_one_label(foreign_cats(nlp, some_texts), tags, str(model))  # It may refuse.
    if tags is not None or request.spans:
        return Plan(nlp, replace(request, tags=bool(tags)), files)
    if request.zero_shot:
        return Plan(nlp, replace(request, tags=holds_tags(files, options)), files)
    if served := [one.tags for one in own if one.spans is None]:
        return Plan(nlp, replace(request, tags=all(served)), files)
    tags = any(kind.gives_tags(nlp, str(model), some_texts) for kind in SOURCES)
    if nlp and tags and (cats := foreign_cats(nlp, some_texts)):
        tags = not mean_one_label(cats, holds_tags(files, options) or None, str(model))
    return Plan(nlp, replace(request, tags=tags), files)


@contextlib.contextmanager
def _peeking() -> Iterator[None]:
    """Whatever is amiss is said when the file is read in earnest."""
    quiet = warnings.catch_warnings(action="ignore", category=SelectiveWarning)
    with quiet, contextlib.suppress(SelectiveError):
        yield


class _Peeker(Reader):
    def reject(self, *_: Any, **__: Any) -> None:
        pass


def _not_piped(files: Sequence[Data]) -> list[Data]:
    return [
        own
        for own in files
        if not isinstance(own, str | PathLike) or Path(own).is_file() or Path(own).is_dir()
    ]


def holds_tags(files: Sequence[Data], options: ReadOptions) -> bool:
    for file in _not_piped(files):
        with _peeking():
            if has_several_labels(_Peeker(options, ""), file):
                return True
    return False


def _some_texts(files: Sequence[Data], options: ReadOptions) -> list[Texts]:
    for file in _not_piped(files):
        with _peeking(), _Peeker(options, "").open(file) as rows:
            rows.require_some()
            examples = examples_of(rows, *text_columns(rows, None, labelled=True))
            scorable = [example.texts for example in examples if example.scorable]
            # From the whole file, which may be sorted by label.
            return random.Random(0).sample(scorable, min(len(scorable), _TRIAL_ROWS))
    return []
