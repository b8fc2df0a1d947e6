"""A list of single texts, as `match` reads it: each row, and which distinct text it has."""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import limits
from ..core.errors import SelectiveError, listed
from ..core.numeric import Array
from ..io.columns import cell
from ..io.guesses import flag
from ..io.options import Data
from ..io.rows import Reader
from .examples import examples_of, text_columns


@dataclass(frozen=True)
class Listing:
    """The rows of one list of texts, with the number that each distinct text has been given."""

    texts: list[str]
    ids: list[Any] | None
    """The value of each row in the column `id`, or None if there is no such column."""
    distinct: Array
    """For each row, the number of its text, or -1 if it is empty."""
    indices: Array
    """The position of each row in its file, counting bad rows that were set aside."""

    @classmethod
    def read(cls, reader: Reader, data: Data, numbers: dict[str, int]) -> "Listing":
        """Read `data` as a list of single texts.

        `numbers` maps each stripped text seen so far to its number, and gains the new ones. Raises
        SelectiveError for pairs, for too many rows, or if all texts are empty.
        """
        texts, ids, distinct = list[str](), list[Any](), list[int]()
        lines, before = array("q"), reader.bad_rows
        with reader.open(data, plain_text=True) as rows:
            rows.require_some()
            inputs, columns = text_columns(rows, None, labelled=False)
            if inputs == "pair" and len(columns) == 2:
                raise SelectiveError(
                    f"{rows.name} holds pairs ({listed(columns)}), and match makes its own from "
                    f"single texts. Use `apply`, or name one side with "
                    f"{flag('--text-a', columns[0])}."
                )
            for row in examples_of(rows, "text", columns):
                if len(texts) == limits.LISTED_TEXTS:
                    raise SelectiveError(
                        f"{rows.name} has over {limits.LISTED_TEXTS:,} rows, which is the most "
                        "that match takes. Split it, such as by product or by year."
                    )
                texts.append(row.texts[0])
                ids.append(cell(row.fields, "id"))
                lines.append(row.line)
                key = row.texts[0].strip()
                distinct.append(numbers.setdefault(key, len(numbers)) if key else -1)
        if max(distinct, default=-1) < 0:
            other = rows.columns.text_flags("text")
            raise SelectiveError(
                f"Every text in {listed(columns)} of {rows.name} is empty."
                + (f" Name the right column, as with {other}." if other else "")
            )
        has_ids = any(row_id is not None for row_id in ids)
        indices = np.arange(len(texts)) + np.searchsorted(sorted(reader.bad_lines[before:]), lines)
        return cls(texts, ids if has_ids else None, np.array(distinct), indices)

    def first_texts(self, start: int) -> list[str]:
        """Return the distinct texts from the number `start` on, each as its first row spells it."""
        numbers, rows = np.unique(self.distinct, return_index=True)
        return [self.texts[row] for row in rows[numbers >= start].tolist()]

    def rows_by_text(self, size: int) -> tuple[Array, Array]:
        """Return `(order, starts)`, an index from the `size` text numbers to the rows.

        Text t is in the rows `order[starts[t] : starts[t + 1]]`.
        """
        order = np.argsort(self.distinct, kind="stable")
        return order, np.searchsorted(self.distinct[order], np.arange(size + 1))

    def fields(self, row: int, side: str) -> dict[str, Any]:
        """Return a row's `index`, `id` and `text` for the output, suffixed with `side`."""
        named = {f"id_{side}": self.ids[row]} if self.ids else {}
        return {f"index_{side}": int(self.indices[row]), **named, f"text_{side}": self.texts[row]}
