"""What is measured of tags."""

import numpy as np

from ...calibration.selector import Decisions
from ...calibration.tags import asserted
from ...core.errors import listed
from ...core.numeric import Array
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...measures.metrics import share
from ...reporting.figures import TaskFigures
from ...reporting.kinds import TagFigures
from ...reporting.summary import Case
from ..measures import Graded, Measures, Rerun
from ..view import Record


class TagMeasures(Measures):
    """Counts tags, and adds to reports how many texts have all of theirs decided."""

    @property
    def title(self) -> str:
        return "tags"

    def counted(self, table: SignalTable, decisions: Decisions) -> tuple[Array, Array]:
        """Count every likely tag, and compare the rankings on those that the model itself gives."""
        by_model = asserted(table)
        return (by_model | (decisions.confidence > 0.5)) & (table.gold >= 0), by_model

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        width, is_no = len(self.source.labels), decisions.refuted
        is_decided = np.asarray((decisions.answered | is_no).reshape(-1, width).all(axis=1))
        return [TagFigures(len(is_decided), share(is_decided), share(is_no[graded.table.correct]))]

    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        return table, [data.plain_row(data.examples[row]) for row in table.rows]

    def mistakes(self, table: SignalTable, data: Dataset, rerun: Rerun) -> list[Case]:
        return [
            Case(data.texts_at(row), table.header.labels[tag], listed(data.examples[row].tags))
            for row, tag in zip(table.rows, table.predicted, strict=True)
        ]
