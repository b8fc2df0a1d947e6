"""Calib T: a second transformer that reads the texts and predicts whether the first is right."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..core.errors import SelectiveError, other_weights
from ..core.header import Role
from ..core.identity import take_groups
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.stored import not_stored
from ..core.table import SignalTable
from ..model.classifier import Classifier, LoadOptions
from ..model.inference import Backend
from ..model.location import trusts_saved_code
from ..sources.base import Predictions, Source, Texts
from ..training.config import read_config
from ..training.finetune import Checkpoint, Recipe, finetune, start_classifier
from .base import Context, LabelledRows, Signal

_LABELS = ("wrong", "right")


@dataclass(frozen=True)
class CalibT(Signal):
    """It is never offered. The method `calib-t` asks for one, and has it fitted."""

    kind = "calib_t"
    weights: str = ""
    max_length: int | None = None
    model: Classifier = not_stored()  # noqa: RUF009

    @classmethod
    def train(
        cls,
        texts: Sequence[Texts],
        table: SignalTable,
        recipe: Recipe,
        checkpoint: Checkpoint | None = None,
        trust: bool = False,
    ) -> tuple[Self, Array]:
        """Also gives a mask of the rows that it learnt from: four fifths of those not set aside.

        The other fifth is left for the sigmoid that makes its output a probability.
        """
        taught = ~table.unused if len(table.unused) else np.ones(len(table), dtype=bool)
        free = np.flatnonzero(taught)
        taught[free[take_groups(table.groups[free], len(free) // 5, recipe.seed)]] = False
        if len(np.unique(table.correct[taught])) < 2 or taught.sum() == len(free):
            raise SelectiveError(
                "calib-t needs right and wrong held-out rows. Use --method maxprob."
            )
        model, rows = (
            start_classifier(recipe, _LABELS, trust),
            [texts[at] for at in table.rows[taught]],
        )
        finetune(model, rows, table.correct[taught].astype(int), rows[:1], recipe, checkpoint)
        return cls(model.fingerprint, model.encoder.max_length, model), taught

    def log_odds(self, rows: Sequence[Texts], backend: Backend) -> Array:
        return np.asarray(np.diff(self.model.infer(rows, backend).logits)[:, 0])

    def score_all(self, rows: Sequence[Texts], backend: Backend) -> Array:
        parts = run_rows("Scoring with calib-t", rows, lambda chunk: self.log_odds(chunk, backend))
        return np.concatenate(parts)

    @property
    def roles(self) -> Mapping[str, Role]:
        return {self.kind: Role.GENERAL}

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {self.kind: self.log_odds(found.subjects, source.backend)}

    def topic(self, column: str) -> str:
        return "the second model"

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        source, config = labelled.source, labelled.config
        base = None if config else source.history.base_model
        recipe = Recipe(**read_config(config, "training", base_model=base, seed=labelled.seed))
        trust = source.settings.trust_remote_code
        fitted, taught = self.train(labelled.texts, labelled.table, recipe, trust=trust)
        rest = labelled.table.take(~taught)
        scores = fitted.score_all([labelled.texts[at] for at in rest.rows], source.backend)
        return fitted, rest.with_columns({self.kind: scores})

    def ready(self, context: Context) -> Self:
        if context.folder is None:
            return self
        options = LoadOptions(self.max_length, trust_remote_code=trusts_saved_code())
        model = Classifier.restore(context.folder / self.kind, options)
        if model.fingerprint != self.weights:
            raise other_weights(context.source.name, "its calib_t model")
        return replace(self, model=model)

    def save(self, folder: Path) -> None:
        self.model.save(folder / self.kind)
