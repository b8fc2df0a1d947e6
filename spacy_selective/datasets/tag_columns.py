"""Read tags that are written as numbers: a column for each tag, or one multi-hot vector."""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from ..core.errors import SelectiveError, listed, warn
from ..core.labels import label_key
from ..io.columns import Columns, column_key, is_ours_or_id
from ..io.formats.files import Row

_MOST_STRAYS, _NEARLY_TAGS, _MOST_VOTES = 0.1, 0.3, 100
_SURE_FLAGS = 30
"""If most columns have this many 1s between them and never a 2, they count no votes."""
TRUTH = {"1": True, "yes": True, "0": False, "no": False}
_BITS = {0: False, 1: True, "0": False, "1": True}
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE)
_ABOUT_THE_ROW = re.compile(
    "score|.*(confidence|conf|probability|prob|weight|agreement|similarity|difficulty|rand|random)"
)
"""The key of a column whose numbers lie between 0 and 1, and are no votes for a tag."""
_COUNTS_NO_VOTES = re.compile(
    r"|unnamed\d+|index|idx|row|k?fold|split|batch|hour|weekday|stars|rating|.*length"
    "|(n|num)?(like|retweet|repl(y|ie)|comment|upvote|downvote|word|token)s?(count)?"
)
"""The key of a column of small whole numbers that are no votes for a tag."""
_OF_A_MODEL = re.compile(r"score|(?<![a-z])(prob[as]?|probability|pred|conf)(?![a-z])", re.I)
FLAG_COLUMNS = "0/1 columns"
"""The name that stands for the gold column where each tag has a column."""


@dataclass(frozen=True)
class TagColumns:
    """The columns that each say whether one tag applies: as 0 or 1, or as a share of the votes."""

    numbers: Mapping[str, set[float]]
    """The different numbers in each column."""
    spoilt: Mapping[str, Row] = field(default_factory=dict)
    """The columns that would be among them but for a few cells, with the first such row."""
    counts: Mapping[str, Row] = field(default_factory=dict)
    """The columns that may count votes, with the first row that has more than one.

    Beside those, a 1 may be one vote of many, so no column can be read.
    """

    @classmethod
    def of(cls, columns: Columns, texts: Sequence[str]) -> "TagColumns":
        """Find such columns besides `texts`. There are none if another column has the gold.

        A few words in such a column are allowed, and mean unknown.
        """
        if columns.options.label or any(row.answers is not None for row in columns.rows):
            return cls({})
        found, spoilt = dict[str, set[float]](), dict[str, Row]()
        names = [name for name in columns.names if name not in texts and not is_ours_or_id(name)]
        for name in names:
            numbers, spoiler = _numbers_in(columns.rows, name)
            if spoiler:
                spoilt[name] = spoiler
            elif numbers:
                found[name] = numbers
        shares = cls(found).shares
        for name in shares:
            # Among columns of 0 and 1, one that is never 0 measures something else.
            is_odd = 0 not in found[name] and 2 * len(shares) <= len(found)
            if is_odd or _ABOUT_THE_ROW.fullmatch(column_key(name)):
                del found[name]
        with contextlib.suppress(SelectiveError):
            label = columns.label(texts)  # A tag can have a name like `quality` too.
            if label not in found or column_key(label) == "label" or len(found) < 2:
                return cls({})
        if cls(found).shares:  # The votes are given as shares, so whole numbers count other things.
            return cls(found, spoilt)
        omits_zeros = set().union(*found.values()) == {1}
        counts = {x: _first_count(columns.rows, x, omits_zeros) for x in names if x not in found}
        counting = {name: row for name, row in counts.items() if row}
        ones = sum(_number(str(row.fields.get(x))) == 1 for row in columns.rows for x in found)
        are_flags = len(counting) < len(found) and ones >= _SURE_FLAGS
        return cls(found, spoilt, {} if are_flags else counting)

    @property
    def names(self) -> list[str]:
        """The columns, which are the names of the tags."""
        return list(self.numbers)

    @property
    def shares(self) -> list[str]:
        """The columns that have numbers between 0 and 1."""
        return [name for name, numbers in self.numbers.items() if numbers - {-1, 0, 1}]

    def are_plainly_tags(self, other_labels: bool) -> bool:
        """Return True if there are several, and they are unlikely to be scores beside one label.

        `other_labels` says that another column could be that label. Votes are often all against a
        tag, and a model's scores are not. A -1 in one column alone may be the end of a scale.
        """
        are_scores = any(
            other_labels or 0 not in self.numbers[name] or _OF_A_MODEL.search(name)
            for name in self.shares
        )
        signed = [numbers for numbers in self.numbers.values() if -1 in numbers]
        is_scale = signed == [{-1, 0, 1}] and not self.shares
        return len(self.numbers) > 1 and not (are_scores or is_scale or self.counts)

    @cached_property
    def _are_signs(self) -> bool:
        """Whether there is only 1 and -1, so that -1 is the way to say no."""
        return set().union(*self.numbers.values()) == {-1, 1}

    def truth(self, row: Row) -> dict[str, bool | None]:
        """Return whether each tag applies to `row`, with None where that is unknown."""
        numbers = {name: _number(str(row.fields.get(name))) for name in self.numbers}
        return {
            name: None if number is None or (number < 0 and not self._are_signs) else number > 0.5
            for name, number in numbers.items()
        }

    def why_spoilt(self, unit: str) -> str:
        """Return a sentence on the columns that are nearly tags. Rows are called `unit`."""
        name, row = next(iter(self.spoilt.items()))
        return (
            f"The columns {listed(self.spoilt, 4)} are not read as tags, since not all their "
            f"cells are 0, 1, -1 or a share: {unit} {row.line} has {listed([row.fields[name]])}."
        )

    def refuse_counts(self, source: str, unit: str) -> None:
        """Raise SelectiveError if the file `source` has columns that may count votes."""
        for name, row in self.counts.items():
            raise SelectiveError(
                f"{source} may have counts of votes in {listed(self.counts, 4)} ({unit} {row.line} "
                f"has {listed([row.fields[name]])}), and does not say how many make a tag apply. "
                "Divide every tag's column by the number of annotators, also those with only 0 "
                "and 1. If a column is no tag, start its name with `_`, or if it is the one "
                "label, name it with --label."
            )

    def warn_of_readings(self, source: str, unit: str) -> None:
        """Say how shares and -1 are read in the file `source`, and which columns are not."""
        if self.numbers and self.spoilt:
            warn(f"{source}: {self.why_spoilt(unit)} If they are tags, mend such cells.")
        if self.shares:
            warn(
                f"{source}: the columns {listed(self.shares)} are read as shares of votes, so a "
                "tag applies where its share is over one half. Remove any that is no tag."
            )
        if self._are_signs:
            warn(f"{source}: its tags have 1 and -1 and never 0, so -1 is read as no.")
        elif any(-1 in numbers for numbers in self.numbers.values()):
            warn(f"{source}: -1 is read as unknown, so that tag is not judged on that row.")


def _numbers_in(rows: Sequence[Row], name: str) -> tuple[set[float], Row | None]:
    """Return the numbers in the column `name` if it is a tag's, or the row that keeps it from that.

    Both are empty for a column that is far from being a tag's.
    """
    cells = Counter(str(row.fields.get(name, "")).strip() for row in rows)
    filled = {cell: _number(cell) for cell in cells if cell not in ("", "None")}
    odd = {cell for cell, x in filled.items() if x is None or not (0 <= x <= 1 or x == -1)}
    share = sum(map(cells.__getitem__, odd)) / max(sum(map(cells.__getitem__, filled)), 1)
    if share <= _MOST_STRAYS and all(filled[cell] is None for cell in odd):
        return {number for number in filled.values() if number is not None}, None
    spoilers = (row for row in rows if str(row.fields.get(name)).strip() in odd)
    return set(), next(spoilers) if share <= _NEARLY_TAGS else None


def _first_count(rows: Sequence[Row], name: str, omits_zeros: bool) -> Row | None:
    """Return the first row with over 1 in the column `name`, if that column could count votes.

    `omits_zeros` says that the file leaves a cell empty where it means 0.
    """
    key = column_key(name)
    if _COUNTS_NO_VOTES.fullmatch(key) or _ABOUT_THE_ROW.fullmatch(key):
        return None
    cells = Counter(str(row.fields.get(name, "")).strip() for row in rows)
    blanks = cells.pop("", 0) + cells.pop("None", 0)
    numbers = {cell: number for cell in cells if (number := _number(cell)) is not None}
    are_whole = all(x.is_integer() and -1 <= x <= _MOST_VOTES for x in numbers.values())
    has_zero = 0 in numbers.values() or (omits_zeros and blanks > 0)
    words = sum(count for cell, count in cells.items() if cell not in numbers)
    if not (are_whole and has_zero) or words > _NEARLY_TAGS * cells.total():
        return None
    return next(
        (row for row in rows if numbers.get(str(row.fields.get(name)).strip(), 0) > 1), None
    )


def _number(cell: str) -> float | None:
    """Return the number in a cell such as `1`, `yes`, `0.67`, `0,67` or `67%`, or None."""
    return _short_number(cell.strip()) if len(cell) < 40 else None


@lru_cache(maxsize=4096)
def _short_number(cell: str) -> float | None:
    if found := _NUMBER.fullmatch(cell.replace("\u2212", "-")):
        return float(found[1].replace(",", ".")) / (100 if found[2] else 1)
    return None if (truth := TRUTH.get(label_key(cell))) is None else float(truth)


def bits_of(value: Any) -> list[bool] | None:
    """Return a list or a string of several 0s and 1s as booleans, and anything else as None."""
    items = re.split(r"[\s,;|]+", value.strip()) if isinstance(value, str) else value
    if not isinstance(items, list) or len(items) < 2:
        return None
    bits = [_BITS.get(item) if isinstance(item, str | int | float) else None for item in items]
    return None if None in bits else [*map(bool, bits)]


def vector_width(values: Sequence[Any]) -> int:
    """Return the length of the multi-hot vectors in `values`, or 0 unless over 90% are such.

    The whole file decides, since a single row could mean the tags 0 and 1.
    """
    given = [value for value in values if value not in (None, "", [])]
    widths = Counter(len(bits) for bits in map(bits_of, given) if bits)
    return next((width for width, count in widths.items() if count > 0.9 * len(given)), 0)


def from_vector(value: Any, width: int) -> list[int] | None:
    """Return the positions of the 1s in a multi-hot cell, or None if the cell is empty.

    Raises SelectiveError if it is no vector of this `width`.
    """
    if value in (None, "", []):
        return None
    if (bits := bits_of(value)) is None or len(bits) != width:
        raise SelectiveError(
            f"The other rows have a 0 or 1 for each of {width} tags, and it has not."
        )
    return [position for position, bit in enumerate(bits) if bit]
