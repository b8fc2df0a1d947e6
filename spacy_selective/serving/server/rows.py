"""Read the rows of a request as `apply` reads those of a file."""

from collections.abc import Mapping
from typing import Any

from ...datasets.dataset import TextRow
from ...datasets.examples import texts_from
from ...io.columns import Columns, value_in
from ...io.formats.files import Row
from ...io.options import ReadOptions
from ...io.recorded import find_recorded, read_recorded, with_recorded
from ...judge.annotators import columns_read
from ...judge.cascade.source import needs_recorded
from ...judge.judge import Judge
from . import refusals
from .refusals import Refusal

_OPTIONS = ReadOptions()


class RowReader:
    """Checks rows for one pipeline. Its messages quote nothing of them."""

    def __init__(self, judge: Judge) -> None:
        self.inputs = judge.inputs
        self.texts = ("text_a", "text_b") if judge.inputs == "pair" else ("text",)
        """The usual names of the text fields."""
        self.columns = columns_read(judge.source, judge.signals)
        """The fields with an annotator's answers."""
        self.needed = self.columns if needs_recorded(judge) else ()
        """Those of them that a row must have."""

    def rows(self, body: Mapping[str, Any]) -> list[TextRow]:
        """Return the rows in the `body` of a request, or raise a Refusal for the first bad one."""
        if not isinstance(rows := body.get("rows"), list) or len(body) > 1:
            raise Refusal(422, f'The body must be just {{"rows": [{self._example}, ...]}}.')
        if len(rows) > refusals.ROWS:
            cause = f"It has {len(rows):,} rows, and the limit is {refusals.ROWS:,}."
            raise Refusal(413, f"{cause} Send them in several requests.")
        return [self.row(fields, position) for position, fields in enumerate(rows)]

    def row(self, fields: Any, position: int) -> TextRow:
        """Return the row with these `fields`, or raise a Refusal that names its `position`."""
        if not isinstance(fields, dict):
            raise Refusal(422, f"It is no JSON object. Write it like {self._example}.", position)
        given = Row(position, fields)
        columns = Columns.of("It", [given], _OPTIONS)
        places = find_recorded(columns, self.columns)
        names = columns.sparing(places.values()).texts_by_name(self.inputs)
        values = [value_in(given, name) for name in names]
        if not all(isinstance(value, str | None) for value in values):
            raise Refusal(422, f"Its text is no string. Write it like {self._example}.", position)
        if len(texts := texts_from(values, self.inputs)) != len(self.texts):
            cause = f"It needs {' and '.join(self.texts)}. Write it like {self._example}."
            raise Refusal(422, cause, position)
        if missing := [name for name in self.needed if name not in places]:
            cause = f"It lacks {' and '.join(missing)}, from which the annotator's answer is read."
            raise Refusal(422, f"{cause} Add that, with null where there is none.", position)
        if (size := sum(map(len, texts))) > refusals.ROW_CHARS:
            cause = f"It has {size:,} characters, and the limit is {refusals.ROW_CHARS:,}."
            raise Refusal(413, f"{cause} Split it, or score it with `apply`.", position)
        return TextRow(position, fields, with_recorded(texts, read_recorded(given, places)))

    @property
    def _example(self) -> str:
        return "{" + ", ".join(f'"{name}": "..."' for name in (*self.texts, *self.needed)) + "}"
