"""Settle which task is meant, where the options leave that to the model and the data."""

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
from ..io.marks import sample_of
from ..io.options import Data, PathName, ReadOptions, several
from ..io.rows import Reader
from ..sources.base import Texts
from ..sources.cats import foreign_cats
from ..sources.chosen import mean_one_label
from ..sources.kinds import follows_gold, gives_tags
from ..sources.zero_shot import check_template
from .annotators import columns_named
from .opening import judges_in, load_despite_selectors
from .options import AnnotateOptions

_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Plan:
    """A model, the request with its task settled, and data that can be read more than once."""

    nlp: Language | None
    """The loaded model if it is a spaCy pipeline, and otherwise None."""
    request: Request
    files: Sequence[Data]
    recorded: Sequence[str] = ()
    """The columns from which the model and its second opinions read their answers."""


def readable_twice(data: Any) -> list[Data]:
    """Return one or several inputs as a list, in which each iterator is replaced by its rows."""
    return [list(file) if isinstance(file, Iterator) else file for file in several(data)]


def plan_for(
    model: PathName, data: Any, request: Request, evidence: AnnotateOptions, options: ReadOptions
) -> Plan:
    """Load `model` if it is a pipeline, and settle whether `request` is for one label or for tags.

    Unless `evidence` says whether the labels are independent, the pipeline's selective component,
    the model, or `data` as read with `options` decides. Raises SelectiveError if the pipeline's
    `doc.cats` contradict the user.
    """
    if request.zero_shot is not None:
        check_template(request.zero_shot)
    files, nlp = readable_twice(data), load_despite_selectors(model)
    judges = judges_in(nlp).items() if nlp else ()
    sources = [judge.source for name, judge in judges if evidence.component in (None, name)]
    existing, tags = [source.request for source in sources], evidence.multi_label
    saved = next((x.columns for x in sources if not request.spans and x.columns), ())
    recorded = columns_named(str(model), saved, evidence)
    if tags is not None and len(existing) == 1 and existing[0].tags != tags and not request.spans:
        request = replace(request, zero_shot=request.zero_shot or existing[0].zero_shot)
    some_texts = cache(lambda: _some_texts(files, options, recorded))

    def plan(tags: bool) -> Plan:
        return Plan(nlp, replace(request, tags=tags), files, recorded)

    if nlp and tags is not None and not (existing or request.spans or request.zero_shot):
        mean_one_label(foreign_cats(nlp, some_texts), tags, str(model))  # It may refuse.
    if tags is not None or request.spans:
        return plan(bool(tags))
    served = [earlier.tags for earlier in existing if earlier.spans is None]
    if request.zero_shot or (not served and follows_gold(nlp, str(model))):
        return plan(holds_tags(files, options, recorded))
    if served:
        return plan(all(served))
    tags = gives_tags(nlp, str(model), some_texts)
    if nlp and tags and (cats := foreign_cats(nlp, some_texts)):
        tags = not mean_one_label(cats, holds_tags(files, options, recorded) or None, str(model))
    return plan(tags)


@contextlib.contextmanager
def _peeking() -> Iterator[None]:
    """Silence our warnings and errors, which come again when the file is read in full."""
    quiet = warnings.catch_warnings(action="ignore", category=SelectiveWarning)
    with quiet, contextlib.suppress(SelectiveError):
        yield


class _Peeker(Reader):
    """A reader that skips bad rows silently."""

    def reject(self, *_: Any, **__: Any) -> None:
        pass


def _not_piped(files: Sequence[Data]) -> list[Data]:
    return [
        file
        for file in files
        if not isinstance(file, str | PathLike) or Path(file).is_file() or Path(file).is_dir()
    ]


def holds_tags(files: Sequence[Data], options: ReadOptions, recorded: Sequence[str] = ()) -> bool:
    """Return True if any of `files` gives its rows several gold labels. Pipes are not read.

    The columns `recorded` have an annotator's answers, and are no gold. Answers to our tasks decide
    only if there is no other file, since a reviewer who is unsure may type two labels.
    """
    files = _not_piped(files)
    own = [file for file in files if len(files) > 1 and not _is_answers(file, options, recorded)]
    for file in own or files:
        with _peeking():
            if has_several_labels(_Peeker(options, "", recorded), file):
                return True
    return False


def _is_answers(file: Data, options: ReadOptions, recorded: Sequence[str]) -> bool:
    with _peeking(), _Peeker(options, "", recorded).open(file) as rows:
        return all(sample_of(row.fields) for row in rows.head)
    return False


def _some_texts(
    files: Sequence[Data], options: ReadOptions, recorded: Sequence[str]
) -> list[Texts]:
    for file in _not_piped(files):
        with _peeking(), _Peeker(options, "", recorded).open(file) as rows:
            rows.require_some()
            examples = examples_of(rows, *text_columns(rows, None, labelled=True))
            scorable = [example.texts for example in examples if example.scorable]
            # From the whole file, which may be sorted by label.
            return random.Random(0).sample(scorable, min(len(scorable), _TRIAL_ROWS))
    return []
