"""Run users' own feature functions, which are found by name in spaCy's `misc` registry."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from spacy.util import registry

from ..core.errors import SelectiveError, first_line
from ..core.header import Role
from ..core.numeric import Array
from ..sources.base import Predictions, Source
from .base import Context, Signal

_PREFIX = "custom:"
"""The columns' names start with this, so that a user's feature never shadows a built-in one."""


def require_registered(features: Iterable[str]) -> None:
    """Raise SelectiveError if a name in `features` is not in spaCy's `misc` registry."""
    for name in features:
        if not registry.has("misc", name):
            raise SelectiveError(
                f"The feature function {name!r} is not registered. Import the module that has "
                f'@spacy.registry.misc("{name}") first, or pass it with --code FILE.'
            )


@dataclass(frozen=True)
class CustomFeatures(Signal):
    """One column for each of the user's registered feature functions that `features` names."""

    kind = "custom"
    features: tuple[str, ...]

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        features = tuple(context.source.settings.features)
        return [cls(features).ready(context)] if features else []

    @property
    def roles(self) -> Mapping[str, Role]:
        return {_PREFIX + name: Role.PUBLISHED for name in self.features}

    def topic(self, column: str) -> str:
        return f"the feature {column.removeprefix(_PREFIX)}"

    def ready(self, context: Context) -> Self:
        require_registered(self.features)
        return self

    def settings(self) -> dict[str, Any]:
        return {"features": list(self.features)}

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {
            name: _values(name.removeprefix(_PREFIX), found)
            for name in self.roles
            if name in wanted
        }


def _values(name: str, found: Predictions) -> Array:
    function = registry.misc.get(name)
    try:
        values = [float(function(*subject)) for subject in found.subjects]
        if not all(map(math.isfinite, values)):
            raise ValueError("it returned NaN or infinity")
    except Exception as error:
        raise SelectiveError(
            f"The feature function {name!r} failed: {first_line(error)}. It must take two "
            "strings for a pair, one for a text, or a Span, and return a finite number."
        ) from error
    return np.array(values, dtype=np.float64)
