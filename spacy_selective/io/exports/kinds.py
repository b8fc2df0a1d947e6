"""The lists of the tools' shapes, in the order in which they are tried."""

from collections.abc import Callable, Iterator, Sequence

from ..formats.files import BadRow, Row
from ..options import ReadOptions
from . import argilla, bigbio, label_studio, mturk, presidio, prodigy, repeated, token_rows, tokens

SHAPES: tuple[Callable[[Row], Row | BadRow | None], ...] = (
    *(label_studio.task, label_studio.flat),
    *(argilla.nested, argilla.flat, argilla.first_version),
    *(prodigy.task, presidio.sample, bigbio.document),
)


def recognised(row: Row, has_prefixes: bool | None = None) -> Row | BadRow | None:
    """Return `row` as the first shape that recognises it reshapes it, or None if none does.

    `has_prefixes` says whether the file's lists of tags are like B-PER, if that is known.
    """
    found = next(filter(None, (shape(row) for shape in SHAPES)), None)
    return found or tokens.tagged(row, has_prefixes)


def in_plain_form(
    head: Sequence[Row],
    records: Iterator[Row | BadRow],
    name: str,
    options: ReadOptions,
    for_spans: bool,
) -> Iterator[Row | BadRow]:
    """Return the `records` of the input `name` as plain rows, whichever tool wrote them.

    `head` has the first rows, which show the shapes that only a whole table has.
    """
    if head and head[0].answers is None and not recognised(head[0]):
        names = list(head[0].fields)
        if mturk.is_batch(names):
            return mturk.assignments(records, options.label)
        if token_rows.holds_tokens(head, options, for_spans):
            return token_rows.sentences(records, name, options)
        if columns := repeated.repeated_columns(names, options.label):
            return repeated.with_lists(records, columns)
    has_prefixes = tokens.lists_have_prefixes(head)
    return ((recognised(x, has_prefixes) or x) if isinstance(x, Row) else x for x in records)
