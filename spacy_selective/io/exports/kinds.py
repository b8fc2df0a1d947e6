"""The list of the tools' record shapes, in the order in which they are tried."""

from collections.abc import Callable

from ..formats.files import BadRow, Row
from . import argilla, label_studio, presidio, prodigy, tokens

SHAPES: tuple[Callable[[Row], Row | BadRow | None], ...] = (
    *(label_studio.task, label_studio.flat),
    *(argilla.nested, argilla.flat, argilla.first_version),
    *(prodigy.task, presidio.sample, tokens.tagged),
)


def recognised(row: Row) -> Row | BadRow | None:
    """Return `row` as the first shape that recognises it reshapes it, or None if none does."""
    return next(filter(None, (shape(row) for shape in SHAPES)), None)
