"""A mask on a Doc and in a record, and the text without what it hides."""

from collections.abc import Sequence
from typing import Any

from spacy.tokens import Doc

from ...core.errors import SelectiveError
from .. import extensions  # noqa: F401  (A Doc read from a DocBin needs them registered.)
from .placeholders import LINE_BREAK, Labelled, with_placeholders

MASK_LABELS = "selective_mask_labels"
"""Holds the spans that name the placeholders: on a Doc, and in a record until that is written."""
_BLOCK = "█"
_MASKED = "selective_masked"
"""Says that the Doc's mask is ours."""
_REFUSAL = "selective_mask_refusal"
"""Holds the message with which `redact` refuses the Doc's mask."""


def blanked(text: str, stretches: Sequence[Sequence[int]]) -> str:
    """Return `text` with a block for each character of these ordered (start, end) `stretches`.

    Line breaks stay, with the white space around them. A stretch may run past the end of `text`.
    """
    parts, done = [], 0
    for start, end in stretches:
        hidden = [_BLOCK] * (end - start)
        for kept in LINE_BREAK.finditer(text[start:end]):
            hidden[kept.start() : kept.end()] = kept[0]
        parts += [text[done:start], "".join(hidden)]
        done = end
    return "".join([*parts, text[done:]])


def mask_fields(
    doc: Doc, mask: list[list[int]] | None, spans: Sequence[Labelled]
) -> dict[str, Any]:
    """Return a record's `mask` and `redacted`, with any earlier mask of `doc` added to `mask`.

    `spans` go under `MASK_LABELS`, with those of the earlier mask.
    """
    if mask is None:
        return {}
    mask, spans = united([*(_mask_of(doc) or ()), *mask]), [*_spans_of(doc), *spans]
    return {"mask": mask, "redacted": blanked(doc.text, mask), MASK_LABELS: spans}


def _mask_of(doc: Doc) -> list[list[int]] | None:
    return united(doc._.mask) if _MASKED in doc.user_data and doc._.mask is not None else None


def _spans_of(doc: Doc) -> list[Labelled]:
    stored = doc.user_data.get(MASK_LABELS, ()) if _mask_of(doc) is not None else ()
    return [Labelled(*span) for span in stored]


def set_mask(
    doc: Doc, stretches: list[list[int]], spans: Sequence[Labelled], refusal: str | None = None
) -> None:
    """Add `stretches` to `doc._.mask`. What any other component has masked stays masked.

    `spans` give placeholders their labels. `refusal` says why `redact` must not rely on the
    stretches, if their certificate is void.
    """
    _, *own_code = Doc.get_extension("mask")
    if any(own_code) or (_MASKED not in doc.user_data and not _is_spare(doc._.mask, stretches)):
        raise SelectiveError(
            "Other code uses Doc._.mask, which spacy-selective has to set. Give that extension "
            "another name, or get the results from score(nlp, rows), which sets none."
        )
    if refusal:
        doc.user_data[_REFUSAL] = refusal
    elif _mask_of(doc) is None:  # A copy has lost the mask that the refusal was about.
        doc.user_data.pop(_REFUSAL, None)
    doc.user_data[MASK_LABELS] = sorted({tuple(span) for span in (*_spans_of(doc), *spans)})
    doc._.mask = united([*(_mask_of(doc) or ()), *stretches])
    doc.user_data[_MASKED] = True


def _is_spare(value: object, stretches: list[list[int]]) -> bool:
    """Return True if `value` may be replaced. `Doc.from_json` restores a mask without our mark."""
    return value is None or (isinstance(value, list) and value == stretches)


def united(stretches: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return these (start, end) `stretches` in order, with those that touch joined."""
    found: list[list[int]] = []
    for start, end in sorted(map(tuple, stretches)):
        if found and start <= found[-1][1]:
            found[-1][1] = max(end, found[-1][1])
        else:
            found.append([start, end])
    return found


def redact(doc: Doc, *, placeholders: bool = False) -> str:
    """Return the Doc's text with a block for each character of `doc._.mask` but line breaks.

    All offsets stay as they are. With `placeholders`, a name becomes `[PERSON_1]` or the like
    instead, the same at each mention, which hides its length. Raises SelectiveError if the Doc has
    no mask, or if one with a void certificate leaves any of it readable.
    """
    if not isinstance(doc, Doc):
        raise SelectiveError(
            f"redact() takes a Doc, not a {type(doc).__name__}. For a span, use "
            "redact(span.doc)[span.start_char : span.end_char]."
        )
    if (mask := _mask_of(doc)) is None:
        raise SelectiveError(
            "This Doc has no mask. Run it through a pipeline made with `calibrate --spans ents "
            "--min-recall 0.95`, and again if it was cut from, or joined of, other Docs."
        )
    redacted = blanked(doc.text, mask)
    if _REFUSAL in doc.user_data and redacted.replace(_BLOCK, "").strip():
        raise SelectiveError(doc.user_data[_REFUSAL])
    return with_placeholders(doc.text, mask, _spans_of(doc)) if placeholders else redacted
