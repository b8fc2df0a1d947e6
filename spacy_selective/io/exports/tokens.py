"""A list of words beside a list of their tags, as Hugging Face data sets have it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..formats.files import BadRow, Row
from ..formats.tagging import have_prefixes, prefixed, tagged_text

_WORDS = ("tokens", "words")
_TAGS = ("ner_tags", "ner", "tags", "labels", "label")


def _list_among(names: Iterable[str], fields: Mapping[str, Any]) -> str | None:
    return next((name for name in names if isinstance(fields.get(name), list)), None)


def lists_have_prefixes(head: Iterable[Row]) -> bool | None:
    """Return whether the lists of tags in the first rows are like B-PER, or None if none shows."""
    lists = (row.fields[name] for row in head if (name := _list_among(_TAGS, row.fields)))
    return have_prefixes(tag for tags in lists for tag in tags if isinstance(tag, str))


def tagged(row: Row, has_prefixes: bool | None) -> Row | BadRow | None:
    """Reshape a row of words and their tags into `text` and `spans`, or return None for any other.

    Returns a BadRow if the tags do not fit the words and the row has no `text` to fall back on.
    """
    fields = row.fields
    words, tags = _list_among(_WORDS, fields), _list_among(_TAGS, fields)
    if not words or not tags or fields.get("spans") is not None:
        return None
    if not all(isinstance(word, str) for word in fields[words]):
        return None
    text = fields["text"] if isinstance(fields.get("text"), str) else None
    problem = None
    if len(fields[words]) != len(fields[tags]):
        problem = f"It has {len(fields[words])} {words} and {len(fields[tags])} {tags}."
    elif not all(isinstance(tag, str) for tag in fields[tags]):
        problem = (
            f"Its {tags} are not names like B-PER. Give the Hugging Face data set itself or its "
            "Parquet file, which have the names of numbered tags."
        )
    if problem:  # With a text of its own it may be a classifier's row, and is read as one.
        return None if text else BadRow(row.line, json.dumps(fields), problem)
    sentence = tagged_text(fields[words], prefixed(fields[tags], has_prefixes), text)
    return row.reshaped(
        {k: v for k, v in fields.items() if k != words} | sentence | {tags: sentence["spans"]}
    )
