"""Train Calib T, a second transformer that predicts from the texts whether the first is right."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..calibration.estimator import fitting_mask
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
from ..sources.abilities import backend_of
from ..sources.base import Predictions, Source, Texts
from ..training.config import read_config
from ..training.finetune import Checkpoint, Recipe, finetune, start_classifier
from .base import Context, LabelledRows, Signal

_LABELS = ("wrong", "right")


@dataclass(frozen=True)
class CalibT(Signal):
    """The log-odds from a second transformer that the model's prediction is right.

    This signal is never offered. The method `calib-t` creates one and has it fitted.
    """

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
        """Fine-tune a classifier of right against wrong on `texts`, indexed by `table.rows`.

        Returns the signal and a mask of the table's rows that it was trained on: four fifths of
        those not set aside. The other fifth is left for Platt scaling. Raises SelectiveError if the
        training rows are all right or all wrong, or if none is left over.
        """
        trained_on = fitting_mask(table)
        free = np.flatnonzero(trained_on)
        trained_on[free[take_groups(table.groups[free], len(free) // 5, recipe.seed)]] = False
        if len(np.unique(table.correct[trained_on])) < 2 or trained_on.sum() == len(free):
            raise SelectiveError(
                "calib-t needs right and wrong held-out rows. Use --method maxprob."
            )
        model = start_classifier(recipe, _LABELS, trust)
        rows = [texts[row] for row in table.rows[trained_on]]
        finetune(model, rows, table.correct[trained_on].astype(int), rows[:1], recipe, checkpoint)
        return cls(model.fingerprint, model.encoder.max_length, model), trained_on

    def log_odds(self, rows: Sequence[Texts], backend: Backend) -> Array:
        """Return the (n,) log-odds that the first model is right on each of `rows`."""
        return np.asarray(np.diff(self.model.infer(rows, backend).logits)[:, 0])

    def score_all(self, rows: Sequence[Texts], backend: Backend) -> Array:
        """Return `log_odds` for many rows, computed in chunks with a progress bar."""
        scores = run_rows("Scoring with calib-t", rows, lambda chunk: self.log_odds(chunk, backend))
        return np.concatenate(scores)

    @property
    def roles(self) -> Mapping[str, Role]:
        return {self.kind: Role.GENERAL}

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {self.kind: self.log_odds(found.subjects, backend_of(source))}

    def topic(self, column: str) -> str:
        return "the second model"

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        source, config = labelled.source, labelled.config
        base = None if config else source.history.base_model
        recipe = Recipe(**read_config(config, "training", base_model=base, seed=labelled.seed))
        trust = source.settings.trust_remote_code
        fitted, trained_on = self.train(labelled.texts, labelled.table, recipe, trust=trust)
        rest = labelled.table.take(~trained_on)
        scores = fitted.score_all([labelled.texts[row] for row in rest.rows], backend_of(source))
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
