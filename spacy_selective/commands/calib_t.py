"""`calib-t`: a second transformer that reads the texts and predicts whether the first is right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..calibration.mapped import CALIB_T
from ..core.errors import SelectiveError
from ..core.identity import take_groups
from ..core.numeric import Array
from ..core.table import SignalTable
from ..data.annotations import texts_of_rows
from ..data.config import read_config
from ..data.options import PathName
from ..model.classifier import Classifier
from ..model.finetune import Checkpoint, Recipe, finetune, start_classifier
from ..pipeline.classifier import SelectiveClassifier
from .pipelines import Pipeline

_LABELS = ("wrong", "right")


def train_second_model(
    texts: Sequence[Sequence[str]],
    table: SignalTable,
    unused: Array,
    recipe: Recipe,
    checkpoint: Checkpoint | None = None,
    trust: bool = False,
) -> tuple[Classifier, Array]:
    """The model, and a mask of the rows that it learnt from: four fifths of those not `unused`.

    The other fifth is left for the sigmoid that makes its output a probability.
    """
    taught = ~unused
    free = np.flatnonzero(taught)
    taught[free[take_groups(table.groups[free], len(free) // 5, recipe.seed)]] = False
    if len(np.unique(table.correct[taught])) < 2 or taught.sum() == len(free):
        raise SelectiveError("calib-t needs right and wrong held-out rows. Use --method maxprob.")
    model = start_classifier(recipe, _LABELS, trust)
    rows = [texts[at] for at in np.flatnonzero(taught).tolist()]
    finetune(model, rows, table.correct[taught].astype(int), rows[:1], recipe, checkpoint)
    return model, taught


def add_second_model(
    pipeline: Pipeline,
    table: SignalTable,
    rows: Sequence[Mapping[str, Any]],
    unused: Array,
    config: PathName | None,
    seed: int,
) -> tuple[SignalTable, Array, Array]:
    """The rows that the new model has not seen, with its signal; their `unused`; other keys."""
    pipe = pipeline.pipe
    if not isinstance(pipe, SelectiveClassifier):
        raise SelectiveError("calib-t is for Hugging Face models. Use --method auto.")
    base = None if config else pipe._history.base_model
    recipe = Recipe(**read_config(config, "training", base_model=base, seed=seed))
    texts = texts_of_rows(rows)
    trust = pipe._settings.trust_remote_code
    model, taught = train_second_model(texts, table, unused, recipe, trust=trust)
    pipe._second_model = model
    logits = model.infer([texts[at] for at in np.flatnonzero(~taught)], pipe._backend).logits
    header = replace(table.header, settings={**table.header.settings, CALIB_T: model.fingerprint})
    rest = replace(table.take(~taught), header=header).with_columns(
        {CALIB_T: np.diff(logits)[:, 0]}
    )
    return rest, unused[~taught], table.keys[taught]
