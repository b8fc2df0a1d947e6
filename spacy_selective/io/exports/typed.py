"""A label that a reviewer typed into the text field of one of our tasks."""

from collections.abc import Mapping
from typing import Any

from .answers import structured

TYPED = "selective_new_label"
"""The name of that field in Label Studio and Prodigy. In a table, people type into `label`."""
OFFERED = "selective_labels"
"""The column in which the first task lists, as JSON, the labels that all tasks offer."""


class Typed(list[str]):
    """The labels that were typed. They replace a single choice, and add to chosen tags.

    Our own prediction comes chosen already, so a reviewer who types may well leave it so.
    """

    chosen: list[Any]


def with_typed(answer: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of one annotation, with whatever is in `TYPED` moved into `label`."""
    fields = {name: value for name, value in answer.items() if name != TYPED}
    if typed := Typed(str(x) for x in _items(answer.get(TYPED), "text") if str(x).strip()):
        typed.chosen, fields["label"] = _items(fields.get("label"), "choices"), typed
    return fields


def _items(value: Any, key: str) -> list[Any]:
    """Return a control's values. Flat exports give one bare, and several as `{key: [...]}`."""
    value = structured(value)
    value = value.get(key) if isinstance(value, dict) else value
    return value if isinstance(value, list) else [] if value in (None, "") else [value]
