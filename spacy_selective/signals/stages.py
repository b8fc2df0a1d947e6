"""Name the columns that a cascade gives with its predictions, so that a selector can read them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from ..calibration.routing import LOG_ODDS, STAGE, UNFAMILIAR
from ..core.header import Role
from ..core.numeric import Array
from ..sources.base import Predictions, Source
from .base import Context, Signal


@dataclass(frozen=True)
class StageColumns(Signal):
    """The verdict of the stage at which a row stopped. The source has computed it already."""

    kind = "stage_columns"

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        return [cls()]

    @property
    def roles(self) -> Mapping[str, Role]:
        return {LOG_ODDS: Role.GENERAL, UNFAMILIAR: Role.DISTANCE, STAGE: Role.INPUT}

    def topic(self, column: str) -> str:
        return "the confidence of the last stage that ran" if column == LOG_ODDS else "its text"

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {}
