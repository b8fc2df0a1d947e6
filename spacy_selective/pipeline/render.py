"""A Doc's judged spans in displaCy."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

from spacy import displacy
from spacy.displacy.render import DEFAULT_LABEL_COLORS
from spacy.tokens import Doc, Span

from . import extensions  # noqa: F401  (A Doc read from a DocBin needs them registered.)
from .trace import spans_in

_ACCEPTED, _ABSTAINED = "#7aecec", "#dddddd"


def render_spans(doc: Doc, spans: str = "ents", *, page: bool = False) -> str:
    """HTML that shows each span with its confidence, and in grey those that were abstained on.

    `spans` is `ents` or the key of a span group. `page` gives a whole document, not a fragment.
    """
    return render_stretch(doc[:], spans_in(doc, spans), page=page)


def render_stretch(stretch: Span, spans: Sequence[Span], *, page: bool = False) -> str:
    inside = [span for span in spans if stretch.start <= span.start and span.end <= stretch.end]
    inside.sort(key=lambda span: (span.start, span.end))
    colours = {}
    for span in inside:
        usual = DEFAULT_LABEL_COLORS.get(span.label_.upper(), _ACCEPTED)
        colours[_caption(span)] = _ABSTAINED if span._.abstain else usual
    # displaCy escapes the text. Labels it does not, so the captions come escaped.
    if all(left.end <= right.start for left, right in pairwise(inside)):
        style, at = "ent", stretch.start_char
        marks = [
            {"start": s.start_char - at, "end": s.end_char - at, "label": _caption(s)}
            for s in inside
        ]
        content = {"text": stretch.text, "ents": marks}
    else:
        style, at = "span", stretch.start
        marks = [
            {"start_token": s.start - at, "end_token": s.end - at, "label": _caption(s)}
            for s in inside
        ]
        content = {"text": stretch.text, "spans": marks, "tokens": [t.text for t in stretch]}
    options = {"colors": colours}
    return str(displacy.render(content, style, page, jupyter=False, options=options, manual=True))


def _caption(span: Span) -> str:
    confidence = span._.calibrated_conf
    shown = "unjudged" if confidence is None else f"{confidence:.2f}"
    return escape(f"{span.label_} {shown}")
