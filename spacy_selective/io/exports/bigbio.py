"""BigBio's schema for entities: a document in passages, with offsets that count through all."""

import json

from ..formats.files import BadRow, Row

_WIDEST_GAP = 1000


def document(row: Row) -> Row | BadRow | None:
    """Reshape a row with `passages` into one `text` with its `entities`, or return None.

    Returns a BadRow if the passages do not fit their offsets.
    """
    fields, text = row.fields, ""
    is_bigbio = "document_id" in fields and "entities" in fields and "text" not in fields
    if not is_bigbio or not isinstance(passages := fields.get("passages"), list):
        return None
    problem = "Its passages need lists of `text` and `offsets`, and must follow one another."
    try:
        parts = (zip(part["offsets"], part["text"], strict=True) for part in passages)
        for start, words in sorted((place[0], words) for part in parts for place, words in part):
            if not 0 <= start - len(text) <= _WIDEST_GAP:
                return BadRow(row.line, json.dumps(fields), problem)
            text = text.ljust(start) + words
    except (TypeError, ValueError, LookupError):
        return BadRow(row.line, json.dumps(fields), problem)
    return row.reshaped({k: v for k, v in fields.items() if k != "passages"} | {"text": text})
