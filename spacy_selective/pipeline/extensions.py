"""The Doc and Span attributes. They are registered on import, so that workers have them."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError
from ..core.labels import label_key

DOC_ATTRIBUTES = (
    "predicted",
    "maxprob",
    "calibrated_conf",
    "abstain",
    "abstain_reason",
    "truncated",
)
SPAN_ATTRIBUTES = ("calibrated_conf", "abstain", "abstain_reason", "annotator")
Item = TypeVar("Item", Doc, Span)


def _get_by_label(attribute: str, span: Span) -> Any:
    """spaCy keys a span's values by its offsets alone, so we keep one for each label there."""
    key: Any = ("._.", attribute, span.start_char, span.end_char)
    return span.doc.user_data.get(key, {}).get(span.label_)


def set_by_label(attribute: str, span: Span, value: Any) -> None:
    key: Any = ("._.", attribute, span.start_char, span.end_char)
    # Doc.from_json hands back the whole dict that to_json took.
    values = value if isinstance(value, dict) else {span.label_: value}
    span.doc.user_data[key] = {**span.doc.user_data.get(key, {}), **values}


def register(*, insist: bool = False) -> None:
    """A user's own extension of the same name gives way only to a component that needs it."""
    for name in (*DOC_ATTRIBUTES, "selective"):
        if not Doc.has_extension(name):
            Doc.set_extension(name, default=None)
    for name in SPAN_ATTRIBUTES:
        if insist or not Span.has_extension(name):
            getter, setter = partial(_get_by_label, name), partial(set_by_label, name)
            Span.set_extension(name, getter=getter, setter=setter, force=True)


register()


def accepted(items: Iterable[Item], label: str | None = None) -> Iterator[Item]:
    """Yield the Docs or Spans that were not abstained on: all, or those with this label."""
    wanted = None if label is None else label_key(label)
    for item in items:
        if not isinstance(item, Doc | Span) or item._.abstain is None:
            raise SelectiveError(
                f"accepted() got a {type(item).__name__} that no selective component has judged. "
                "Pass it the Docs from nlp.pipe, or doc.ents, of a calibrated pipeline."
            )
        own = item.label_ if isinstance(item, Span) else item._.predicted
        if not item._.abstain and wanted in (None, label_key(own)):
            yield item
