"""A list of single texts, as `match` reads it: each row, and which distinct text it has."""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import limits
from ..core.errors import SelectiveError, listed
from ..core.numeric import Array
from ..io.columns import cell
from ..io.options import Data
from ..io.rows import Reader
from .examples import examples_of, text_columns


@dataclass(frozen=True)
class Listing:
    texts: list[str]
    ids: list[Any] | None
    """From a column named `id`."""
    distinct: Array
    """For each row, the number of its text, or -1 if it is empty."""
    indices: Array
    """In the file, where bad rows that were set aside count too."""

    @classmethod
    def read(cls, reader: Reader, data: Data, numbers: dict[str, int]) -> "Listing":
        """`numbers` has those of the texts so far, stripped, and gets the new ones."""
        texts, ids, distinct = list[str](), list[Any](), list[int]()
        lines, before = array("q"), reader.bad_rows
        with reader.open(data, plain_text=True) as rows:
            rows.require_some()
            inputs, columns = text_columns(rows, None, labelled=False)
            if inputs == "pair" and len(columns) == 2:
                raise SelectiveError(
                    f"{rows.name} holds pairs ({listed(columns)}), and match makes its own from "
                    "single texts. Use `apply`, or name one column with --text-a."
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
            raise SelectiveError(
                f"Every text in {listed(columns)} of {rows.name} is empty. Name the right column "
                "with --text-a."
            )
        has_ids = any(own is not None for own in ids)
        indices = np.arange(len(texts)) + np.searchsorted(sorted(reader.bad_lines[before:]), lines)
        return cls(texts, ids if has_ids else None, np.array(distinct), indices)

    def first_texts(self, start: int) -> list[str]:
        """Those numbered from `start`, each as its first row has it, spaces and all."""
        numbers, rows = np.unique(self.distinct, return_index=True)
        return [self.texts[row] for row in rows[numbers >= start].tolist()]

    def rows_by_text(self, size: int) -> tuple[Array, Array]:
        """Text t is in the rows `order[starts[t] : starts[t + 1]]`."""
        order = np.argsort(self.distinct, kind="stable")
        return order, np.searchsorted(self.distinct[order], np.arange(size + 1))

    def fields(self, row: int, side: str) -> dict[str, Any]:
        named = {f"id_{side}": self.ids[row]} if self.ids else {}
        return {f"index_{side}": int(self.indices[row]), **named, f"text_{side}": self.texts[row]}
