"""Typed records that can be saved: frozen dataclasses, to and from plain JSON values and arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

_KINDS: dict[str, type["Stored"]] = {}


@dataclass(frozen=True)
class Stored:
    """A dataclass of numbers, strings, arrays, tuples, dicts and other such dataclasses.

    A subclass registers itself under its `kind`. That and its fields' names are the saved form, so
    a new kind, or a new field with a default, needs no new format version.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in cls.__dict__ and _KINDS.setdefault(cls.kind, cls) is not cls:
            raise TypeError(f"two classes are stored as the kind {cls.kind}")

    def for_saving(self) -> "Stored":
        """Return what is written in its place: itself, unless it holds something private."""
        return self


def not_stored() -> Any:
    """Return a dataclass field that is not saved, for what is loaded apart, such as a model."""
    return field(default=None, compare=False, repr=False)


def to_state(value: Any) -> Any:
    """Convert `value`, and every `Stored` record in it, to dicts and lists for `write_bundle`.

    Arrays stay arrays. Raises TypeError for a subclass of `Stored` that declares no `kind`.
    """
    if isinstance(value, Stored):
        if _KINDS[value.kind] is not type(value):
            raise TypeError(f"{type(value).__name__} needs a kind of its own")
        value = value.for_saving()
        names = [entry.name for entry in fields(value) if entry.compare]
        return {"kind": value.kind, **{name: to_state(getattr(value, name)) for name in names}}
    if isinstance(value, Mapping):  # As pairs, since a user's label can be any key of ours.
        return {"kind": "dict", "items": to_state(tuple(value.items()))}
    return [to_state(item) for item in value] if isinstance(value, tuple) else value


def array_state(array: Any) -> dict[str, Any]:
    """Return a numpy array as plain JSON values, for a file with no safetensors beside it."""
    return {"kind": "array", "dtype": str(array.dtype), "values": array.tolist()}


def from_state(state: Any) -> Any:
    """Rebuild the value that `to_state` or `array_state` converted to `state`.

    Raises KeyError for an unknown kind, and ValueError for NaN or infinity.
    """
    if isinstance(state, Mapping):
        if state["kind"] == "array":
            return from_state(np.array(state["values"], dtype=state["dtype"]))
        values = {name: from_state(value) for name, value in state.items() if name != "kind"}
        return dict(values["items"]) if state["kind"] == "dict" else _KINDS[state["kind"]](**values)
    if isinstance(state, np.ndarray | float) and not np.isfinite(state).all():
        raise ValueError("it holds NaN or infinity")
    return tuple(from_state(item) for item in state) if isinstance(state, list) else state
