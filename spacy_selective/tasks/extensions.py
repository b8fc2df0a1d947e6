"""The Doc and Span attributes. They are registered on import, so that workers have them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError, listed
from ..core.labels import label_key

DOC_ATTRIBUTES = (
    "predicted",
    "maxprob",
    "calibrated_conf",
    "abstain",
    "abstain_reason",
    "truncated",
)
OPTIONAL_ATTRIBUTES = ("tags", "shortlist", "mask", "model_predicted")
"""These stay None unless the pipeline gives them."""
SPAN_ATTRIBUTES = ("calibrated_conf", "abstain", "abstain_reason", "annotator")
Item = TypeVar("Item", Doc, Span)


def _get_by_label(attribute: str, span: Span) -> Any:
    """Return a span's value. spaCy keys it by offsets alone, so we keep one for each label."""
    key: Any = ("._.", attribute, span.start_char, span.end_char)
    values = span.doc.user_data.get(key, {})
    # A bare value was stored under someone else's extension of this name.
    return values.get(span.label_) if isinstance(values, dict) else values


def _set_by_label(attribute: str, span: Span, value: Any) -> None:
    key: Any = ("._.", attribute, span.start_char, span.end_char)
    # Doc.from_json hands back the whole dict that to_json took.
    values = value if isinstance(value, dict) else {span.label_: value}
    span.doc.user_data[key] = {**span.doc.user_data.get(key, {}), **values}


def set_verdict(span: Span, values: Mapping[str, Any]) -> None:
    """Set these `values` as the span's extensions. Refuses to overwrite other code's."""
    if _get_by_label("abstain", span) is None or _get_by_label("annotator", span) is None:
        # We set those two together, so anything that is here came from someone else.
        for name in SPAN_ATTRIBUTES:
            if _get_by_label(name, span) is not None:
                raise _taken(Span, name)
    for name, value in values.items():
        _set_by_label(name, span, value)


def set_judgement(doc: Doc, component: str, values: Mapping[str, Any]) -> None:
    """Set `values` as the Doc's extensions, and under `component` in `doc._.selective`."""
    attributes = doc._
    earlier = attributes.selective
    if not isinstance(earlier, dict | None):
        raise _taken(Doc, "selective")
    for name, value in values.items():
        if earlier is None and attributes.get(name) is not None:
            raise _taken(Doc, name)
        attributes.set(name, value)
    attributes.selective = {**(earlier or {}), component: dict(values)}


def register() -> None:
    """Register our extensions. A user's of the same name stays, until we would write to it."""
    for name in (*DOC_ATTRIBUTES, *OPTIONAL_ATTRIBUTES, "selective"):
        if not Doc.has_extension(name):
            Doc.set_extension(name, default=None)
    for name in SPAN_ATTRIBUTES:
        if not Span.has_extension(name):
            getter, setter = partial(_get_by_label, name), partial(_set_by_label, name)
            Span.set_extension(name, getter=getter, setter=setter)


register()


def require_ours(kind: type[Doc] | type[Span], optional: Collection[str] = ()) -> None:
    """Refuse an extension of `kind` that would hide our values, or lose its own to them.

    `optional` names the further Doc attributes that are about to be set. Any that is not among the
    `OPTIONAL_ATTRIBUTES` is registered only now, since users may have its name for other things.
    """
    register()
    for name in optional:
        if not Doc.has_extension(name):
            Doc.set_extension(name, default=None)
    for name in (*DOC_ATTRIBUTES, "selective", *optional) if kind is Doc else SPAN_ATTRIBUTES:
        extension: Any = kind.get_extension(name)  # Default, method, getter and setter.
        is_plain = all(value is None for value in extension)
        if not (is_plain if kind is Doc else getattr(extension[2], "func", 0) is _get_by_label):
            raise _taken(kind, name)


def _taken(kind: type, name: str) -> SelectiveError:
    return SelectiveError(
        f"Other code uses {kind.__name__}._.{name}, which spacy-selective has to set. Give that "
        "extension another name, or get the results from score(nlp, rows), which sets none."
    )


def accepted(items: Iterable[Item], label: str | None = None) -> Iterator[Item]:
    """Yield the Docs or Spans that were not abstained on: all, or those with this label.

    With tags and a `label`, those on which that tag is `yes`, whatever their other tags are.
    """
    wanted = None if label is None else label_key(label)
    checked = set()
    for item in items:
        if isinstance(item, Doc | Span) and type(item) not in checked:
            checked.add(type(item))
            require_ours(Span if isinstance(item, Span) else Doc)
        if not isinstance(item, Doc | Span) or item._.abstain is None:
            raise SelectiveError(
                f"accepted() got a {type(item).__name__} that no selective component has judged. "
                "Pass it the Docs from nlp.pipe, or doc.ents, of a calibrated pipeline."
            )
        if wanted is not None and (tags := _tags_of(item)) is not None:
            if _decision(tags, str(label)) == "yes":
                yield item
            continue
        predicted = item.label_ if isinstance(item, Span) else item._.predicted
        if not item._.abstain and wanted in (None, label_key(predicted)):
            yield item


def _tags_of(item: Doc | Span) -> Mapping[str, Any] | None:
    judged = list((item._.selective or {}).values()) if isinstance(item, Doc) else []
    return judged[-1].get("tags") if judged else None


def _decision(tags: Mapping[str, Any], label: str) -> str | None:
    name = (
        label
        if label in tags
        else next((k for k in tags if label_key(k) == label_key(label)), None)
    )
    if name is None and tags:
        raise SelectiveError(f"There is no tag {label}. Use one of: {listed(tags)}.")
    return None if name is None else str(tags[name]["decision"])
