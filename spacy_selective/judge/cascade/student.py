"""A student as the first stage of a cascade."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...calibration.routing import StageScores
from ...core.bundle import read_bundle, write_bundle
from ...core.identity import digest
from ...core.numeric import softmax
from ...core.seen import SeenRows
from ...core.stored import from_state, to_state
from ...sources.base import Texts
from ...student.network import Student
from .stage import Stage, StageStamp, Verdicts

_FILE = "student.json"


class StudentStage(Stage):
    """Runs a student, which was made from the rows `used`."""

    title = "the student"

    def __init__(self, student: Student, used: SeenRows) -> None:
        self.student, self.labels, self._used = student, student.labels, used
        weights = student.network.output.tobytes().hex()
        self._stamp = StageStamp(
            self.title, None, f"{digest([weights]):016x}", (*vars(student.sigmoid).values(),)
        )

    @classmethod
    def load(cls, folder: Path) -> "StudentStage":
        """Return the stage that was saved in `folder`. The cascade's history has its rows."""
        return cls(read_bundle(folder / _FILE, lambda x: from_state(x["student"])), SeenRows())

    @property
    def used(self) -> SeenRows:
        return self._used

    def stamp(self) -> StageStamp:
        return self._stamp

    def matches(self, stamp: StageStamp) -> bool:
        return stamp == self._stamp

    def run(self, rows: Sequence[Texts]) -> Verdicts:
        guesses = self.student.guess(rows)
        usable, never = self.student.knows(guesses), np.zeros(len(rows), dtype=bool)
        scores = StageScores(guesses.predicted, self.student.sigmoid(guesses.score), usable, never)
        reasons = np.where(usable, np.array(None), "unfamiliar")
        return Verdicts(scores, guesses.logits, softmax(guesses.logits), reasons, never)

    def explain(self, rows: Sequence[Texts]) -> None:
        return None

    def save(self, folder: Path) -> None:
        folder.mkdir()
        write_bundle(folder / _FILE, {"student": to_state(self.student)})
