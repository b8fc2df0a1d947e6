"""Count the attempts to certify on one labelled sample, since each is another chance of a fluke.

An attempt that fails saves no pipeline, so attempts are also logged in a hidden file beside the
labelled rows and beside the output.
"""

import contextlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError
from ..core.identity import sample_name
from ..core.numeric import Array
from ..core.seen import RowFilter, exceeds_chance
from ..core.stored import Stored, from_state, not_stored, to_state

LOG = ".spacy-selective-attempts.json"


@dataclass(frozen=True)
class SampleId(Stored):
    """Recognises a labelled sample when it comes again, also in part or with more rows."""

    kind = "sample_id"

    name: str
    """A hash of all rows together, whatever their order."""
    rows: int
    filter: RowFilter
    overlapping: tuple[str, ...] = ()
    """The names of the earlier samples whose rows it reuses."""
    keys: Array | None = not_stored()  # noqa: RUF009

    @classmethod
    def of(cls, keys: Array) -> "SampleId":
        """Identify the sample whose rows have these content keys, repeats included."""
        return cls(sample_name(keys), len(keys), RowFilter.of(keys), keys=keys)

    def among(self, attempts: Iterable["Attempt"]) -> "SampleId":
        """Return itself with a note of the attempts' samples that it reuses, which is saved."""
        earlier = {attempt.sample.name: attempt.sample for attempt in attempts}
        names = [name for name, other in earlier.items() if self.reuses(other)]
        return replace(self, overlapping=tuple(dict.fromkeys((*self.overlapping, *names))))

    def reuses(self, other: "SampleId") -> bool:
        """Return True if this sample holds rows of the other, and not merely the same texts.

        Fresh samples of repeating traffic share texts too. How often a text that occurs once here
        should turn up there follows from how many occur twice here (the Good-Turing estimate).
        """
        if other.name == self.name or other.name in self.overlapping:
            return True
        if self.keys is None or not len(self.keys):
            return False
        keys, counts = np.unique(self.keys, return_counts=True)
        counts //= np.gcd.reduce(counts)
        once, twice = keys[counts == 1], int((counts == 2).sum())
        rate = 2 * (twice + 2 * np.sqrt(twice)) / max(len(once), 1) * other.rows / counts.sum()
        expected = 1 - np.exp(-rate) * (1 - other.filter.false_hit_rate)
        return exceeds_chance(other.filter.hits(once), expected)


@dataclass(frozen=True)
class Attempt(Stored):
    """One try to certify, whether or not it passed."""

    kind = "attempt"

    name: str
    """Equal for tries that must have the same result, which count once."""
    rule: str
    """The kind of cut that it was to set."""
    delta: float
    sample: SampleId


class Ledger:
    """The attempts that are known: those of a pipeline, and those logged in some folders."""

    def __init__(self, folders: Iterable[Path] = (), attempts: Sequence[Attempt] = ()) -> None:
        self._logs = [*dict.fromkeys(folder.resolve() / LOG for folder in folders)]
        self._attempts = list(attempts)

    def including(self, attempts: Sequence[Attempt]) -> "Ledger":
        """Return a ledger on the same logs that knows these attempts as well."""
        return Ledger((log.parent for log in self._logs), [*self._attempts, *attempts])

    def known(self) -> list[Attempt]:
        """Return every known attempt once."""
        logged = [attempt for log in self._logs for attempt in _read(log)]
        return list({attempt.name: attempt for attempt in (*self._attempts, *logged)}.values())

    def on(self, sample: SampleId) -> list[Attempt]:
        """Return the known attempts that were made on rows of this sample."""
        return [attempt for attempt in self.known() if sample.reuses(attempt.sample)]

    def record(self, attempt: Attempt) -> None:
        """Note an attempt before its result is known. A folder that is read-only gets no log."""
        self._attempts.append(attempt)
        for log in self._logs:
            if attempt.name not in (earlier.name for earlier in _read(log)):
                with contextlib.suppress(SelectiveError, OSError), atomic_file(log) as draft:
                    draft.write_text(json.dumps(to_state((*_read(log), attempt))), "utf-8")


def _read(log: Path) -> list[Attempt]:
    try:
        entries = from_state(json.loads(log.read_text("utf-8")))
        return [entry for entry in entries if isinstance(entry, Attempt)]
    except (OSError, ValueError, TypeError, KeyError):
        return []
