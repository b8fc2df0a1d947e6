"""The source of a cascade, whose prediction for a row is that of the stage where the row stops."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ...calibration.routing import LOG_ODDS, STAGE, UNFAMILIAR, Router
from ...core.connection import PUT_OFF, may_wait
from ...core.errors import SelectiveError, first_line
from ...core.header import Header, Request
from ...core.identity import digest
from ...core.labels import LabelMap
from ...core.numeric import Array, sigmoid
from ...core.table import SignalTable
from ...measures.tradeoffs import Tradeoffs
from ...promises.agreement import Agreement
from ...sources.base import Batch, Changes, Predictions, Settings, Source, States, Texts, Unscored
from ...sources.labelled import LabelSource, LabelStamp
from ...sources.staged import HasStages
from ...tasks.label.task import LabelTask
from ..annotators import sources_among
from ..explanation import ExplainsItself, Explanation
from ..judge import Judge
from .stage import PipelineStage, Stage, StageStamp, Verdicts
from .student import StudentStage

_CORRECTION = "what the cascade knows of its stages"


@dataclass(frozen=True)
class CascadeStamp(LabelStamp):
    """The stages of a cascade, and how rows are routed through them."""

    kind = "cascade"
    stages: tuple[StageStamp, ...]
    router: Router

    @property
    def fingerprint(self) -> str:
        """A hash of all that gives a row its label and confidence: models, calibrators, routing."""
        numbers = [(x.fingerprint, x.signature) for x in self.stages], astuple(self.router)
        return f"{digest([json.dumps(numbers)]):016x}"


class Cascade(LabelSource, HasStages, ExplainsItself):
    """Hands each row from stage to stage, until one is sure enough of it or none is left."""

    factory, needs_docs, has_tags = "selective_cascade", False, False

    def __init__(self, nlp: Language, name: str, settings: Settings) -> None:
        super().__init__(nlp, name, settings)
        self.stages: Sequence[Stage] = ()
        self.stamps: tuple[StageStamp, ...] = ()
        self.router = Router((), ())
        self.tradeoffs: Tradeoffs | None = None

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> None:
        """Return None: a cascade is made by its own command, and not from one model."""

    @property
    def request(self) -> Request:
        return replace(super().request, staged=True)

    @property
    def outputs(self) -> Sequence[str]:
        return self.stages[0].labels if self.stages else ()

    @property
    def added_labels(self) -> tuple[str, ...]:
        return tuple({x: None for judge in self._judges for x in judge.source.added_labels})

    @property
    def titles(self) -> list[str]:
        return [stamp.title for stamp in self.stamps]

    @property
    def handovers(self) -> Sequence[float]:
        return self.router.handovers

    @property
    def relabels(self) -> bool:
        return any(
            x.selector and cast(LabelTask, x.task).relabels(x.selector) for x in self._judges
        )

    @property
    def parts(self) -> list[Source]:
        return [part for x in self._judges for part in sources_among(x.source, x.signals)]

    @property
    def _judges(self) -> list[Judge]:
        return [judge for stage in self.stages for judge in stage.judges]

    def serves(self, request: Request) -> bool:
        raise SelectiveError(
            "That pipeline is a cascade, which takes its confidence from its stages. Move its "
            "threshold with `threshold`. Or calibrate the pipeline that it was made from, and run "
            "`cascade` or `distill` again."
        )

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        super().adopt_labels(gold, renames, title)
        if len(self.labels) < len(self.outputs):
            raise SelectiveError(
                "--label-map joins labels that the stages were calibrated to tell apart. Calibrate "
                "each stage with that --label-map first."
            )

    def header(self) -> Header:
        stamp = CascadeStamp(self.named_outputs, self.stamps, self.router)
        return Header(self.request, self.labels, stamp.fingerprint, stamp)

    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        retrained, differences, then = [], list[str](), cast(CascadeStamp, fitted.source)
        if self.router != then.router:
            return Changes(["the routing"])
        for stage, stamp in zip(self.stages, then.stages, strict=True):
            if not stage.matches(stamp):
                retrained.append(stage.title)
            elif not weights_only:
                differences += [f"in {x.title}, {y}" for x in stage.judges for y in x.departures()]
        return Changes(retrained, differences)

    def restore(self, annotated: Header) -> bool:
        return False

    def score(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        final, numbers = Verdicts.blank(len(rows), len(self.labels)), np.zeros(len(rows))
        for number, (arrived, verdicts) in enumerate(
            self._route([batch.texts[n] for n in rows]), 1
        ):
            final.put(arrived, verdicts)
            numbers[arrived] = number
        scores, is_shortened = final.scores, batch.shortened[rows]
        unscored = [
            Unscored(int(rows[n]), final.reasons[n], details={STAGE: int(numbers[n])})
            for n in np.flatnonzero(scores.failed)
        ]
        is_unfamiliar = final.reasons == "unfamiliar"
        vetoes = np.where(is_unfamiliar, np.array(None), final.reasons)
        table = SignalTable(
            header,
            scores.predicted,
            {LOG_ODDS: scores.log_odds, UNFAMILIAR: is_unfamiliar * 1.0, STAGE: numbers},
            final.logits,
            rows=rows,
            vetoes=np.where(is_shortened, "truncated", vetoes),
            truncated=final.truncated | is_shortened,
        )
        kept = ~scores.failed
        return Predictions(table.take(kept), unscored, probabilities=final.probabilities[kept])

    def _route(self, rows: Sequence[Texts]) -> Iterator[tuple[Array, Verdicts]]:
        """Yield for each stage which of `rows` reach it, and its corrected verdicts on those."""
        if not self.stages:
            raise SelectiveError(f"{self.name} has no stages. Make it with the command `cascade`.")
        arrived, before = np.arange(len(rows)), None
        # The last stage has no handover, and nothing comes after it.
        steps = zip(self.stages, self.router.corrections, (*self.handovers, 0.0), strict=True)
        for stage, correction, handover in steps:
            if not len(arrived):
                return
            if not may_wait.get() and stage.is_remote:
                yield arrived, Verdicts.blank(len(arrived), len(self.labels), PUT_OFF)
                return
            verdicts = stage.run([rows[row] for row in arrived.tolist()])
            scores = correction(verdicts.scores, before)
            yield arrived, replace(verdicts, scores=scores)
            goes_on = scores.goes_on(handover)
            arrived, before = arrived[goes_on], scores.take(goes_on)

    def explained(self, batch: Batch, plain: Sequence[Explanation]) -> list[Explanation]:
        """Add each row's route, and the reasons of the stage at which it stopped."""
        rows = [row for row in range(len(batch)) if self.fault(batch, row) is None]
        found, routes = list(plain), {row: list[str]() for row in rows}
        texts, last = [batch.texts[row] for row in rows], dict[int, int]()
        for number, (arrived, verdicts) in enumerate(self._route(texts) if rows else ()):
            for n, row in enumerate(rows[position] for position in arrived):
                routes[row].append(self._step(number, verdicts, n))
                last[row] = -1 if verdicts.scores.failed[n] else number
        for number, stage in enumerate(self.stages):
            stopped = [row for row in rows if last[row] == number]
            reasons = stage.explain([batch.texts[row] for row in stopped]) if stopped else None
            for row, why in zip(stopped, reasons, strict=True) if reasons else ():
                moved = (found[row].calibrated_conf or 0) - (why.calibrated_conf or 0)
                moves = sorted(
                    {**why.signals, _CORRECTION: moved}.items(), key=lambda x: -abs(x[1])
                )
                changes = {x: getattr(why, x) for x in ("typical", "unfamiliar", "passage")}
                found[row] = replace(found[row], signals=dict(moves), **changes)
        return [replace(x, route=tuple(routes.get(row, ()))) for row, x in enumerate(found)]

    def _step(self, number: int, verdicts: Verdicts, row: int) -> str:
        scores, name = verdicts.scores, f"Stage {number + 1} ({self.titles[number]})"
        if scores.failed[row]:
            return f"{name} gave no label."
        said = f"{name} said {self.labels[scores.predicted[row]]}"
        if not scores.usable[row]:
            why = "too long for it" if verdicts.reasons[row] == "truncated" else "unfamiliar to it"
            return f"{said}, but the text is {why}."
        return f"{said}, with a confidence of {sigmoid(scores.log_odds[row]):.3f}."

    def save(self, folder: Path) -> dict[str, Any]:
        for number, stage in enumerate(self.stages, start=1):
            stage.save(folder / f"stage_{number}")
        state = {"stages": self.stamps, "router": self.router, "tradeoffs": self.tradeoffs}
        return super().save(folder) | state

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        self.stamps, self.router = tuple(state["stages"]), state["router"]
        self.tradeoffs, stages = state["tradeoffs"], list[Stage]()
        for number, stamp in enumerate(self.stamps, start=1):
            path, labels = folder / f"stage_{number}", stages[0].labels if stages else ()
            try:
                is_student = stamp.component is None
                stages.append(
                    StudentStage.load(path)
                    if is_student
                    else PipelineStage.load(path, stamp, labels)
                )
            except (OSError, KeyError) as error:
                raise SelectiveError(
                    f"Stage {number} of {self.name} is missing or damaged: {first_line(error)}. "
                    "Copy the whole pipeline again, or make it anew."
                ) from error
        self.stages = stages
        return super().load(folder, state, fitted)


def model_judges(judge: Judge) -> list[Judge]:
    """Return the judges of the models in a cascade, at any depth and in order, or else `judge`."""
    if not isinstance(judge.source, Cascade):
        return [judge]
    inner = (x for stage in judge.source.stages for x in stage.judges)
    return [found for x in inner for found in model_judges(x)]


def needs_recorded(judge: Judge) -> bool:
    """Return False if traffic may lack an annotator's columns, since a student stands in for it.

    A certificate on the answers was made with the annotator's among them, and needs them still.
    """
    stages = judge.source.stages if isinstance(judge.source, Cascade) else ()
    has_student = any(isinstance(stage, StudentStage) for stage in stages)
    return not has_student or any(
        not isinstance(x.promise, Agreement) for x in judge.policy.certificates
    )
