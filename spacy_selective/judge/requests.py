"""Settle which task is meant, where the options leave that to the model and the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from spacy.language import Language

from ..core.header import Request
from ..datasets.peeking import holds_tags, sample_texts
from ..io.options import Data, PathName, ReadOptions, several
from ..sources.cats import foreign_cats
from ..sources.chosen import mean_one_label
from ..sources.kinds import follows_gold, gives_tags
from ..sources.zero_shot import check_template
from .annotators import columns_named
from .opening import judges_in, load_despite_selectors
from .options import AnnotateOptions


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
    some_texts = cache(lambda: sample_texts(files, options, recorded))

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
