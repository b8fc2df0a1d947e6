"""Which component proposed each span of a Doc, as `selective_trace` notes it there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spacy.tokens import Doc, Span

Key = tuple[int, int, str]
"""Character offsets, which retokenising leaves alone, and the label."""


class Origin(NamedTuple):
    """The annotator that proposed a span, with its pattern id and its score if it has them."""

    annotator: str
    pattern: str
    score: float | None


def spans_in(doc: Doc, key: str) -> list[Span]:
    """Return the Doc's entities if `key` is `ents`, or else its span group of that name."""
    return list(doc.ents if key == "ents" else doc.spans.get(key, ()))


def proposes_spans(config: Mapping[str, Any], key: str) -> bool | None:
    """Return whether a component with this `config` adds spans to `key`, or None if unknown."""
    if config["factory"] in ("ner", "beam_ner", "entity_ruler", "future_entity_ruler"):
        return key == "ents"
    if config["factory"] == "selective_token_classifier":
        return bool(config["spans"] == key)
    if config["factory"] in ("spancat", "spancat_singlelabel", "span_ruler"):
        return bool(config.get("annotate_ents") if key == "ents" else config["spans_key"] == key)
    return None


def key_of(span: Span) -> Key:
    """Return the span's character offsets and label."""
    return span.start_char, span.end_char, span.label_


def origins(doc: Doc, key: str) -> dict[Key, Origin]:
    """Return the origin of each span under `key` that a trace has noted on `doc`."""
    notes = doc.user_data.get(f"selective_trace:{key}", ())
    return {(note[0], note[1], note[2]): Origin(*note[3:]) for note in notes}


def note_origins(doc: Doc, key: str, found: Mapping[Key, Origin]) -> None:
    """Store the origins `found` for the spans under `key` in the Doc's `user_data`."""
    doc.user_data[f"selective_trace:{key}"] = [(*span, *origin) for span, origin in found.items()]


def origin_of(span: Span, component: str, score: float | None = None) -> Origin:
    """Return the origin of a span from `component`. Each pattern id counts as an annotator."""
    return Origin(f"{component}:{span.id_}" if span.id_ else component, span.id_, score)
