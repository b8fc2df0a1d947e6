"""A mask on a Doc and in a record, and the text without what it hides."""

from collections.abc import Sequence
from typing import Any

from spacy.tokens import Doc

from ..core.errors import SelectiveError
from .extensions import register_later

_BLOCK = "█"
_MASKS = "selective_masks"


def blanked(text: str, stretches: Sequence[Sequence[int]]) -> str:
    parts, done = [], 0
    for start, end in stretches:
        parts += [text[done:start], _BLOCK * (end - start)]
        done = end
    return "".join([*parts, text[done:]])


def mask_fields(doc: Doc, mask: list[list[int]] | None) -> dict[str, Any]:
    return {} if mask is None else {"mask": mask, "redacted": blanked(doc.text, mask)}


def set_mask(doc: Doc, component: str, stretches: Sequence[Sequence[int]]) -> None:
    """What any component masks is masked."""
    _, *own_code = Doc.get_extension("mask")
    if any(own_code) or (doc._.mask is not None and _MASKS not in doc.user_data):
        raise SelectiveError(
            "Other code uses Doc._.mask, which spacy-selective has to set. Give that extension "
            "another name, or get the results from score(nlp, rows), which sets none."
        )
    masks = doc.user_data[_MASKS] = {**doc.user_data.get(_MASKS, {}), component: stretches}
    doc._.mask = united([stretch for own in masks.values() for stretch in own])


def united(stretches: Sequence[Sequence[int]]) -> list[list[int]]:
    found: list[list[int]] = []
    for start, end in sorted(map(tuple, stretches)):
        if found and start <= found[-1][1]:
            found[-1][1] = max(end, found[-1][1])
        else:
            found.append([start, end])
    return found


def redact(doc: Doc) -> str:
    """The text, with a block for each character of `doc._.mask`. All offsets stay as they are."""
    masks = doc.user_data.get(_MASKS) if isinstance(doc, Doc) else None
    if masks is None:
        raise SelectiveError(
            "redact() needs a Doc from a pipeline that has a mask. Make one with "
            "`calibrate --spans ents --min-recall 0.95`."
        )
    register_later()  # The Doc may come from a DocBin.
    return blanked(doc.text, united(doc._.mask))
