"""A Doc's judged spans in displaCy."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

from spacy import displacy
from spacy.displacy.render import DEFAULT_LABEL_COLORS
from spacy.tokens import Doc, Span

from ...sources.origins import spans_in
from .. import extensions  # noqa: F401  (A Doc read from a DocBin needs them registered.)

_ACCEPTED, _ABSTAINED = "#7aecec", "#dddddd"

Shown = tuple[Span, float | None, bool]
"""A span, its confidence, and whether it was abstained on."""


def render_spans(doc: Doc, spans: str = "ents", *, page: bool = False) -> str:
    """Return HTML that shows the Doc's spans with their confidence, abstained ones in grey.

    `spans` is `ents` or the key of a span group. `page` gives a whole document, not a fragment.
    """
    shown = [(span, span._.calibrated_conf, span._.abstain) for span in spans_in(doc, spans)]
    return render_stretch(doc[:], shown, page=page)


def render_stretch(stretch: Span, spans: Sequence[Shown], *, page: bool = False) -> str:
    """Return HTML of `stretch` with those `spans` that lie in it, as a `page` or a fragment."""
    inside, colours = [], {}
    for span, confidence, abstains in sorted(
        spans, key=lambda shown: (shown[0].start, shown[0].end)
    ):
        if stretch.start <= span.start and span.end <= stretch.end:
            value = "unjudged" if confidence is None else f"{confidence:.2f}"
            caption = escape(f"{span.label_} {value}")
            usual = DEFAULT_LABEL_COLORS.get(span.label_.upper(), _ACCEPTED)
            colours[caption] = _ABSTAINED if abstains else usual
            inside.append((span, caption))
    # displaCy escapes the text. Labels it does not, so the captions come escaped.
    if all(left.end <= right.start for (left, _), (right, _) in pairwise(inside)):
        style, shift = "ent", stretch.start_char
        marks = [
            {"start": s.start_char - shift, "end": s.end_char - shift, "label": caption}
            for s, caption in inside
        ]
        content = {"text": stretch.text, "ents": marks}
    else:
        style, shift = "span", stretch.start
        marks = [
            {"start_token": s.start - shift, "end_token": s.end - shift, "label": caption}
            for s, caption in inside
        ]
        content = {"text": stretch.text, "spans": marks, "tokens": [t.text for t in stretch]}
    options = {"colors": colours}
    return str(displacy.render(content, style, page, jupyter=False, options=options, manual=True))
