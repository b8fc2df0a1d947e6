"""The samples of Presidio's evaluator. `gold_spans` knows its names for the parts of a span."""

from ..formats.files import Row


def sample(row: Row) -> Row | None:
    """Rename a Presidio sample's `full_text` to `text`. Returns None for any other row."""
    fields = row.fields
    if "text" in fields or not {"full_text", "spans"} <= fields.keys():
        return None
    return row.reshaped({"text" if k == "full_text" else k: v for k, v in fields.items()})
