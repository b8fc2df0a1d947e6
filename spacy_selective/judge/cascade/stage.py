"""The interface of a cascade's stage, and the stage that a calibrated pipeline makes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import spacy

from ...calibration.routing import StageScores
from ...core.errors import SelectiveError
from ...core.labels import match_labels
from ...core.numeric import Array, logit, softmax
from ...core.seen import SeenRows
from ...core.stored import Stored
from ...io.docs import forgetting_words
from ...sources.base import Batch, Texts
from ...sources.labelled import NO_ANSWER
from ..annotators import sources_among
from ..explanation import Explanation
from ..judge import Judge
from ..saving import write_pipeline


@dataclass(frozen=True)
class StageStamp(Stored):
    """What a cascade records of a stage, to tell later whether it is still the same."""

    kind = "stage"
    title: str
    """What the user called its pipeline, without any folders."""
    component: str | None
    """The name of its selective component, or None if it is a student."""
    fingerprint: str
    """Of its model."""
    signature: tuple[float, ...]
    """Of its calibrator."""


@dataclass(frozen=True)
class Verdicts:
    """What a stage says of n rows, with labels in the cascade's order. Arrays have n rows."""

    scores: StageScores
    logits: Array
    probabilities: Array
    reasons: Array
    """Why a row is not usable: the reason to abstain, or else None."""
    truncated: Array

    @classmethod
    def blank(cls, rows: int, labels: int, reason: str = NO_ANSWER) -> "Verdicts":
        """Return the verdicts of a stage that failed on every row, for this `reason`."""
        flags = np.zeros(rows, dtype=bool), np.ones(rows, dtype=bool)
        scores = StageScores(np.zeros(rows, dtype=np.int64), np.zeros(rows), *flags)
        reasons = np.full(rows, reason, dtype=object)
        logits, probabilities = np.zeros((2, rows, labels))
        return cls(scores, logits, probabilities, reasons, np.zeros(rows, dtype=bool))

    @classmethod
    def join(cls, chunks: Sequence["Verdicts"]) -> "Verdicts":
        """Stack the verdicts on several chunks of rows."""
        arrays = [*map(np.concatenate, zip(*(x._arrays for x in chunks), strict=True))]  # noqa: SLF001
        return cls(StageScores(*arrays[:4]), *arrays[4:])

    def put(self, rows: Array, other: "Verdicts") -> None:
        """Overwrite the `rows` at these positions with all of `other`."""
        for ours, theirs in zip(self._arrays, other._arrays, strict=True):  # noqa: SLF001
            ours[rows] = theirs

    @property
    def _arrays(self) -> list[Array]:
        scores = vars(self.scores).values()
        return [*scores, self.logits, self.probabilities, self.reasons, self.truncated]


class Stage(ABC):
    """One step of a cascade, which gives a label and a confidence for bare rows."""

    labels: Sequence[str]
    """In the cascade's order."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Return its name in messages."""

    @property
    @abstractmethod
    def used(self) -> SeenRows:
        """Return the rows that its model was trained on, or that shaped its confidence."""

    @property
    def judges(self) -> Sequence[Judge]:
        """Return the judge that it runs, if any."""
        return ()

    @property
    def is_remote(self) -> bool:
        """Return True if it asks a model on a server."""
        return any(y.is_remote for x in self.judges for y in sources_among(x.source, x.signals))

    @abstractmethod
    def stamp(self) -> StageStamp:
        """Return the record by which `matches` knows this stage again."""

    @abstractmethod
    def matches(self, stamp: StageStamp) -> bool:
        """Return True if it has the model and the calibrator that `stamp` records."""

    @abstractmethod
    def run(self, rows: Sequence[Texts]) -> Verdicts:
        """Return its verdicts on `rows`."""

    @abstractmethod
    def explain(self, rows: Sequence[Texts]) -> list[Explanation] | None:
        """Return its own explanation of each of `rows`, or None if it has none to give."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the stage into `folder`, which does not exist yet."""


class PipelineStage(Stage):
    """Runs a calibrated pipeline. Its own threshold plays no part."""

    def __init__(self, judge: Judge, labels: Sequence[str] = ()) -> None:
        """Wrap a calibrated `judge`. Raises SelectiveError if it has other `labels` than these."""
        self.judge, self.selector = judge, judge.calibrated
        self.labels = labels = labels or judge.source.labels
        self._signature = judge.selector, self.selector.signature
        found = match_labels(labels, theirs := judge.source.labels)
        if len(labels) != len(theirs) or {*found.values()} != {*range(len(theirs))}:
            shared = {theirs[n] for n in found.values() if n is not None}
            odd = [*(k for k, n in found.items() if n is None), *(sorted({*theirs} - shared))]
            raise SelectiveError(
                f"The stages need the same labels, and {judge.title} differs from the first in "
                f"{', '.join(odd[:5])}. Calibrate it with --label-map FROM=TO."
            )
        self._order = np.array([found[label] for label in labels])

    @classmethod
    def load(cls, folder: Path, stamp: StageStamp, labels: Sequence[str]) -> "PipelineStage":
        """Return the stage that was saved in `folder`, with these `labels` or else its own."""
        component: Any = spacy.load(folder).get_pipe(str(stamp.component))
        component.judge.title = f"{folder.name.replace('_', ' ')} ({stamp.title})"
        return cls(component.judge, labels)

    @property
    def title(self) -> str:
        return self.judge.title

    @property
    def judges(self) -> Sequence[Judge]:
        return (self.judge,)

    @property
    def used(self) -> SeenRows:
        # The baseline keeps no rows apart: those that placed its threshold also scaled its scores.
        is_baseline = self.selector.method == self.judge.task.methods[0]
        return self.judge.seen | self.selector.sample.chosen_on if is_baseline else self.judge.seen

    def stamp(self) -> StageStamp:
        title, fingerprint = Path(self.title).name or self.title, self.selector.header.fingerprint
        return StageStamp(title, self.judge.source.name, fingerprint, self.selector.signature)

    def matches(self, stamp: StageStamp) -> bool:
        self.judge.drop_outdated_selector()
        if (selector := self.judge.selector) is None:
            return False
        if selector is not self._signature[0]:
            self._signature = selector, selector.signature
        now, then = self._signature[1], stamp.signature
        is_same = now == then or (len(now) == len(then) and np.allclose(now, then, 1e-6, 1e-6))
        return is_same and selector.header.fingerprint == stamp.fingerprint

    def save(self, folder: Path) -> None:
        write_pipeline(self.judge.source.nlp, folder)

    def run(self, rows: Sequence[Texts]) -> Verdicts:
        """Return its verdicts on `rows`. A row on which one of its components raises has failed.

        A SelectiveError is raised on, since it is about the whole stage, as a bad key is.
        """
        verdicts = Verdicts.blank(len(rows), len(self._order))
        try:
            self._fill(verdicts, rows)
        except (SelectiveError, Warning):
            raise
        except Exception as error:
            if len(rows) == 1:
                self.judge.source.warn_once(
                    f"{self.judge.title} raised {type(error).__name__} on a row, which abstains as "
                    f"{NO_ANSWER}. To see the cause, run that pipeline alone on such a row."
                )
            for half in np.array_split(np.arange(len(rows)), 2) if len(rows) > 1 else ():
                verdicts.put(half, self.run([rows[row] for row in half]))
        return verdicts

    def explain(self, rows: Sequence[Texts]) -> list[Explanation]:
        with forgetting_words(self.judge.source.nlp):
            return [found for (found,) in self.judge.explain(self._batch(rows))[1]]

    def _batch(self, rows: Sequence[Texts]) -> Batch:
        for signal in self.judge.signals:
            signal.forget()
        return self.judge.source.batch(self.judge.source.nlp, rows)

    def _fill(self, verdicts: Verdicts, rows: Sequence[Texts]) -> None:
        with forgetting_words(self.judge.source.nlp):
            found, decisions = self.judge.decide(self._batch(rows))
        for entry in found.unscored:
            verdicts.reasons[entry.row] = entry.reason
        if not len(table := found.table):
            return
        reasons = np.where(decisions.reasons == "low_confidence", np.array(None), decisions.reasons)
        predicted = np.argsort(self._order)[table.predicted]
        usable, failed = ~reasons.astype(bool), np.zeros(len(table), dtype=bool)
        scores = StageScores(predicted, logit(decisions.confidence), usable, failed)
        given = softmax(table.logits) if found.probabilities is None else found.probabilities
        by_label = table.logits[:, self._order], given[:, self._order]
        verdicts.put(table.rows, Verdicts(scores, *by_label, reasons, table.truncated))
