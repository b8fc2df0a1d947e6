"""Users' own feature functions, found by name in spaCy's `misc` registry."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from spacy.util import registry

from ..core.errors import SelectiveError, first_line
from ..core.numeric import Array
from ..core.table import CUSTOM


def custom_signals(features: Iterable[str]) -> list[str]:
    """The signal names of these features. An unknown one is refused now, before any work."""
    for name in features:
        if not registry.has("misc", name):
            raise SelectiveError(
                f"The feature function {name!r} is not registered. Import the module that has "
                f'@spacy.registry.misc("{name}") first, or pass it with --code FILE.'
            )
    return [CUSTOM + name for name in features]


def custom_columns(signals: Iterable[str], rows: Sequence[Sequence[object]]) -> dict[str, Array]:
    """Call each user's feature among `signals` with every row as its arguments."""
    columns = {}
    for signal in signals:
        if not signal.startswith(CUSTOM):
            continue
        name = signal.removeprefix(CUSTOM)
        function = registry.misc.get(name)
        try:
            values = [float(function(*row)) for row in rows]
            if not all(map(math.isfinite, values)):
                raise ValueError("it returned NaN or infinity")
        except Exception as error:
            raise SelectiveError(
                f"The feature function {name!r} failed: {first_line(error)}. It must take two "
                "strings for a pair, one for a text, or a Span, and return a finite number."
            ) from error
        columns[signal] = np.array(values, dtype=np.float64)
    return columns
