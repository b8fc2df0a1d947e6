"""What is measured of tags."""

from collections.abc import Iterator

import numpy as np

from ...calibration.selector import Decisions
from ...calibration.tags import asserted
from ...core.errors import listed
from ...core.numeric import Array
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...measures.metrics import share
from ...reporting.evaluation import LeftForPeople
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

    def left_for_people(self, graded: Graded, decisions: Decisions, data: Dataset) -> LeftForPeople:
        rows = graded.table.rows
        decided = np.setdiff1d(rows, rows[~(decisions.answered | decisions.refuted)])
        return LeftForPeople(len(data) - len(decided), len(data))

    def confused_labels(self, table: SignalTable, data: Dataset) -> Iterator[tuple[int, str]]:
        """Pair each wrong tag of a text with each of its true tags that was missed."""
        is_missed = data.targets(table.header.labels) > 0
        is_missed[table.rows, table.predicted] = False
        for n in np.flatnonzero(~table.correct).tolist():
            for tag in np.flatnonzero(is_missed[table.rows[n]]).tolist():
                yield n, table.header.labels[tag]

    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        return table, [data.plain_row(data.examples[row]) for row in table.rows]

    def mistakes(self, table: SignalTable, data: Dataset, rerun: Rerun) -> list[Case]:
        return [
            Case(data.texts_at(row), table.header.labels[tag], listed(data.examples[row].tags))
            for row, tag in zip(table.rows, table.predicted, strict=True)
        ]
