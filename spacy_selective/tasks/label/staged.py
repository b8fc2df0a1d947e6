"""One label for each row, from a cascade. Results and reports also say how far each row went."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ...calibration.held_out import ByRow
from ...calibration.routing import STAGE, UNFAMILIAR
from ...calibration.selector import Decider, Decisions
from ...core.header import Request
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...measures.metrics import share
from ...promises.policy import Policy
from ...reporting.figures import Section, TaskFigures
from ...reporting.stages import (
    STRICTER_THAN_ROUTED,
    CascadeFigures,
    StageFigures,
    remarks_on,
    tradeoff_section,
)
from ...signals.stages import StageColumns
from ...sources.base import Batch, Predictions
from ...sources.staged import HasStages
from ..documents import Judgement
from ..measures import Graded
from .measures import LabelMeasures
from .records import LabelForm, LabelView
from .task import LabelTask


class _ByStagedRow(ByRow):
    def ordinary(self, table: SignalTable) -> SignalTable:
        """Return the rows that their stage found familiar, so that the limit excludes others."""
        return table.take(table.columns[UNFAMILIAR] == 0)


@dataclass(frozen=True, kw_only=True)
class _Routed(Graded):
    reached: tuple[float, ...]
    """For each stage, the share of all rows that it ran on, whether or not they can be judged."""


class StagedMeasures(LabelMeasures):
    """Adds what each stage does and costs."""

    @property
    def _stages(self) -> HasStages:
        return cast(HasStages, self.source)

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        table, reached, stages = graded.table, cast(_Routed, graded).reached, []
        for number, title in enumerate(self._stages.titles):
            answers = decisions.answered & (table.columns[STAGE] == number + 1)
            answered, risk = float(answers.sum() / len(data)), share(~table.correct[answers])
            stages.append(StageFigures(title, reached[number], answered, risk))
        assert self._stages.tradeoffs is not None
        cascade = CascadeFigures(stages, self._stages.tradeoffs)
        return [*super().figures(graded, decisions, data), cascade]

    def on_fitting(self, policy: Policy, before: Policy | None) -> tuple[list[str], list[Section]]:
        titles, tradeoffs = self._stages.titles, self._stages.tradeoffs
        assert tradeoffs is not None
        if before is None:
            return remarks_on(titles, tradeoffs), [tradeoff_section(titles, tradeoffs)]
        if policy.overall.value <= max(before.overall.value, min(self._stages.handovers)):
            return [], []
        return [STRICTER_THAN_ROUTED], []


class StagedTask(LabelTask):
    """Predicts one label for each row, with the confidence of the stage where the row stopped."""

    methods, signals, sampling = ("stages",), (StageColumns,), _ByStagedRow()
    unfamiliar = 0.5  # The stages say which rows are, so this only has to leave room for a limit.
    without_calibrator = "it answers by the stages' own scores. Run `cascade` again."
    needs_calibrator = True
    rules = replace(LabelTask.rules, can_relabel=False)
    interfaces = LabelView, StagedMeasures, LabelForm

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.staged

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        ends = np.array([fields[STAGE] or 0 for fields in _stage_fields(found, len(data))])
        count = len(cast(HasStages, self.source).titles)
        reached = tuple(float((ends > number).mean()) for number in range(count))
        return _Routed(**vars(super().grade(found, data, title)), reached=reached)

    def relabels(self, decided: Decider | Decisions) -> bool:
        return cast(HasStages, self.source).relabels

    def schema(self, verdict: Mapping[str, type], decider: Decider) -> Mapping[str, Any]:
        return {**super().schema(verdict, decider), STAGE: int}

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        results, stages = super().results(batch, found, decisions), _stage_fields(found, len(batch))
        return [x.adding(**fields) for x, fields in zip(results, stages, strict=True)]


def _stage_fields(found: Predictions, count: int) -> list[Mapping[str, Any]]:
    """Return each row's `stage`, which is None if no stage ran on it."""
    fields = {entry.row: entry.details for entry in found.unscored if entry.details}
    if len(table := found.table):
        ends = zip(table.rows.tolist(), table.columns[STAGE].tolist(), strict=True)
        fields |= {row: {STAGE: int(number)} for row, number in ends}
    return [fields.get(row, {STAGE: None}) for row in range(count)]
