"""Which fields are written for a row, by `apply` and by `serve`."""

from collections.abc import Sequence
from typing import cast

from ..core.errors import SelectiveError, listed
from ..datasets.dataset import TextRow
from ..io.columns import free_names
from ..judge.judge import Judge
from ..tasks.base import HidesText
from ..tasks.view import Record
from .hiding import placeholder_fields, safe_fields

Scored = Sequence[tuple[TextRow, Record]]


class Layout:
    """Joins each row with its record, and leaves out what a mask or the user does not allow."""

    def __init__(
        self, judge: Judge, only: Sequence[str] | None, *, placeholders: bool, explain: bool
    ) -> None:
        """Raise SelectiveError if the options would skip a mask, or if its certificate is void."""
        self._task, self.placeholders, self.explain = judge.task, placeholders, explain
        self.named = [only] if isinstance(only, str) else list(only or ())
        """The fields that the user asked for, if any."""
        self.safe = (placeholder_fields if placeholders else safe_fields)(judge, self.named)
        """The fields that a mask allows, if there is one."""
        if self.safe and explain and "spans" not in self.named:
            raise SelectiveError(
                "--explain is about the spans, which hold the names that the mask hides, and so "
                "are not written. To have them, add --only spans."
            )

    def kept(self, ids: Sequence[str]) -> list[str]:
        """Return the fields to write, or none for all. `ids` has the input's id column, if any."""
        return self.named or (self.safe and [*ids, *self.safe])

    def lines(self, scored: Scored, kept: Sequence[str], *, check: bool = False) -> list[Record]:
        """Return what is written for each row: the fields `kept`, or else all.

        With `check`, raises SelectiveError if no row has one of those fields.
        """
        lines = [_merged(row, self._as_written(row, record), kept) for row, record in scored]
        if kept and lines and check:
            _require_fields(kept, lines, [self._task.as_written(record) for _, record in scored])
        return [{name: line.get(name) for name in kept} for line in lines] if kept else lines

    def _as_written(self, row: TextRow, record: Record) -> Record:
        if self.placeholders:
            record = cast(HidesText, self._task).with_placeholders(record, row.texts[0])
        return self._task.as_written(record, row)


def _merged(row: TextRow, record: Record, only: Sequence[str]) -> Record:
    """Return the row's fields and then ours. A field that has a name of ours is renamed."""
    ours = [*record, "truncated"]  # Spans have that only at times.
    renamed = [x for x in ours if not only or any(kept.endswith(f"input_{x}") for kept in only)]
    names = free_names(row.as_given, renamed)
    given = {names.get(name, name): value for name, value in row.as_given.items()}
    lifted = {name: row.fields[name] for name in only if name in row.fields and name not in ours}
    return lifted | {name: value for name, value in given.items() if name not in ours} | record


def _require_fields(names: Sequence[str], lines: Sequence[Record], ours: Sequence[Record]) -> None:
    """Refuse `names` that none of `lines` has. Only the input's own names can be withheld."""
    added = dict.fromkeys(name for record in ours for name in record)
    given = dict.fromkeys(name for line in lines for name in line if name not in added)
    if unknown := [name for name in names if name not in (*added, *given, "truncated")]:
        raise SelectiveError(
            f"--only {', '.join(unknown)} is none of: {', '.join(added)}, nor of the input's "
            f"columns: {listed(given, 20)}."
        )
