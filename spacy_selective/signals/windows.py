"""Tell the calibrator how the windows of a long text differ, and how long the text is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..calibration.familiar import LENGTH
from ..core.header import Role
from ..core.numeric import Array, logsumexp
from ..sources.abilities import ReadsWindows
from ..sources.base import Predictions, Source
from .base import Context, Signal

_VIEWS = ("first_window", "last_window", "least_window", "greatest_window")
_COUNT, _SPREAD = "log_windows", "window_spread"
_LEAST_CUT_ROWS = 20


@dataclass(frozen=True)
class WindowScores(Signal):
    """Each label's score in the first, the last, its worst and its best window.

    Also the number of windows, and the standard deviation of the predicted label's score in them.
    """

    kind = "window_scores"

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        source = context.source
        return [cls()] * (isinstance(source, ReadsWindows) and source.cut_rows >= _LEAST_CUT_ROWS)

    @property
    def roles(self) -> Mapping[str, Role]:
        return dict.fromkeys((*_VIEWS, _COUNT, _SPREAD), Role.GENERAL)

    def topic(self, column: str) -> str:
        return "its length" if column == _COUNT else "how far its passages agree"

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        table, views, spreads = found.table, [], []
        rows, has_tags = found.windows or table.logits[:, None], table.header.request.tags
        for logits, label in zip(rows, table.predicted, strict=True):
            scores = logits if has_tags else logits - logsumexp(logits)[:, None]
            views.append([scores[0], scores[-1], scores.min(axis=0), scores.max(axis=0)])
            spreads.append(logits.std(axis=0) if has_tags else scores[:, label].std())
        stacked = np.array(views).swapaxes(0, 1)
        stacked = stacked if has_tags else stacked - stacked.mean(axis=2, keepdims=True)
        columns = dict(zip(_VIEWS, stacked, strict=True))
        return columns | {_COUNT: np.log([*map(len, rows)]), _SPREAD: np.array(spreads)}


@dataclass(frozen=True)
class Length(Signal):
    """A row's number of characters. The policy turns it away if no labelled row came near that."""

    kind = "length"

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        return [cls()] * (Role.DISTANCE in context.roles)

    @property
    def roles(self) -> Mapping[str, Role]:
        return {LENGTH: Role.LIMIT}

    def topic(self, column: str) -> str:
        return "its length"

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        sizes = [sum(len(text.strip()) for text in row) for row in found.subjects]
        return {LENGTH: np.array(sizes, dtype=np.float64)}
