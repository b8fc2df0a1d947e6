"""The steps from older formats that need the loaded pipeline. `core/versions.py` has all others."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import srsly

from ..core.header import Header
from .base import Source
from .token_classifier import WORD_READING

if TYPE_CHECKING:
    from .upstream import DownstreamSource, Upstream

_TAGGER = "selective_token_classifier"


def with_components(
    fitted: Header, source: "DownstreamSource", now: "Upstream", folder: Path
) -> Header:
    """Return a header of format 1 with the settings of the earlier components as they are `now`.

    That format did not record them, so they are watched from now on. The meta.json beside the
    component's `folder` says which of them ran.
    """
    nlp, meta = source.nlp, folder.parent / "meta.json"
    saved: Any = srsly.read_json(meta) if meta.is_file() else {"pipeline": nlp.pipe_names}
    ran = takewhile(lambda name: name != source.name, saved["pipeline"])
    known = [name for name in ran if name not in nlp.component_names or source.reads(name)]
    components = {name: (now.components or {}).get(name, {}) for name in known}
    return _with_upstream(fitted, torch=now.torch, components=components, vectors=now.vectors)


def with_outputs(fitted: Header, source: Source) -> Header:
    """Return `fitted` with what the user's components write now, if it has no such record.

    Formats 1 and 2 have none, so a model that was swapped inside a component would go unseen.
    """
    if (then := vars(fitted.source).get("upstream")) is None or then.outputs:
        return fitted
    return _with_upstream(fitted, outputs=cast("DownstreamSource", source).upstream().outputs)


def outdated_readings(header: Header) -> list[str]:
    """Return a clause for each token classifier in `header` whose words were read by other rules.

    Those rules gave other scores with every tokenizer, at least for an emoji that touches a word.
    This is no part of `changes_since`: a second opinion that has changed is refused, whereas an
    outdated one only voids the certificates of the pipeline that holds it.
    """
    stamps = {"": header.source} | {
        f" of the second opinion {fields['model']}": fields["header"].source
        for fields in map(vars, header.signals)
        if fields.get("header") and fields.get("model")
    }
    return [
        f"this version of spacy-selective finds word boundaries for {name}{owner} differently, "
        "which changes its scores next to punctuation, line breaks, emoji and accents"
        for owner, stamp in stamps.items()
        if (upstream := vars(stamp).get("upstream"))
        for name, settings in (upstream.components or {}).items()
        if settings.get("factory") == _TAGGER and WORD_READING not in settings
    ]


def _with_upstream(fitted: Header, **recorded: Any) -> Header:
    changes: dict[str, Any] = {"upstream": replace(vars(fitted.source)["upstream"], **recorded)}
    return replace(fitted, source=replace(fitted.source, **changes))
