"""Score every row with classifiers that never saw it: quick ones for texts, or a fine-tuned one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.identity import group_folds
from ..core.numeric import Array
from ..core.progress import progress, run_rows
from ..model.encoding import Texts
from ..model.inference import Backend
from ..model.similarity import DEFAULT_STS_MODEL, Similarity
from ..signals.sts import MULTILINGUAL_STS_MODEL
from ..training.config import Recipe, read_config
from ..training.finetune import finetune, start_classifier
from .features import Features
from .kind import GoldKind, OutOfFold

_FOLDS, _FOLDS_OF_PAIRS = 5, 3
_LEAST_STEPS, _EPOCHS = 150, (3, 10)
"""Few pairs get more epochs, within these bounds, or the model would have learnt nothing."""


class Rows(NamedTuple):
    """Rows to score, and to learn from."""

    texts: Sequence[Texts]
    gold: Array
    """As `Dataset.targets` gives it."""
    groups: Array
    """Equal for related rows, which stay in one fold."""
    labels: Sequence[str]


@dataclass(frozen=True)
class Scorer:
    """The model to score with. Without a `base_model`, it is the default for the language."""

    kind: GoldKind
    base_model: str | None
    lang: str
    trust: bool
    seed: int

    def score(self, rows: Rows) -> OutOfFold:
        """Return the out-of-fold scores of single texts or of pairs."""
        default = DEFAULT_STS_MODEL if self.lang == "en" else MULTILINGUAL_STS_MODEL
        model = str(self.base_model or default)
        if len(rows.texts[0]) == 2:
            return score_pairs(self.kind, rows, model, self.trust, self.seed)
        return score_texts(self.kind, rows, embedded(rows.texts, model, self.trust), self.seed)


def embedded(texts: Sequence[Texts], encoder: str, trust: bool) -> Array:
    """Return the sentence embedding of each single text, as (n, width) in float32."""
    model = Similarity.from_name(encoder, trust)

    def embed(chunk: Sequence[Texts]) -> Array:
        return model.embed([text for (text,) in chunk], Backend()).astype(np.float32)

    return np.concatenate(run_rows("Embedding", texts, embed))


def score_texts(kind: GoldKind, rows: Rows, vectors: Array, seed: int) -> OutOfFold:
    """Score single texts by their words, and by their sentence embeddings `vectors`."""
    features = Features.of([text for (text,) in rows.texts], vectors)
    folds = group_folds(rows.groups, _FOLDS, seed)

    def scored(teaches: Array) -> OutOfFold:
        scores = []
        with progress("Comparing each row with the others", len(folds)) as advance:
            for fold in folds:
                taught = ~fold & teaches if (~fold & teaches).any() else ~fold
                train, test = features.take(taught), features.take(fold)
                scores.append(kind.scores(train, rows.gold[taught], test, len(rows.labels)))
                advance(1)
        return OutOfFold(_in_order(scores, folds), folds, features.vectors, scored)

    return scored(np.ones(len(rows.gold), dtype=bool))


def score_pairs(kind: GoldKind, rows: Rows, base_model: str, trust: bool, seed: int) -> OutOfFold:
    """Score pairs by a model that is fine-tuned for each fold: its last and its mean logits.

    What two texts have to do with each other does not show in their embeddings.
    """
    recipe = Recipe(**read_config("quick", "training", base_model=base_model, seed=seed))
    steps = len(rows.gold) * (1 - 1 / _FOLDS_OF_PAIRS) / recipe.batch_size
    recipe = replace(recipe, epochs=int(np.clip(math.ceil(_LEAST_STEPS / steps), *_EPOCHS)))
    folds, scores = group_folds(rows.groups, _FOLDS_OF_PAIRS, seed), []
    for fold in folds:
        train, test = (
            [rows.texts[row] for row in np.flatnonzero(x).tolist()] for x in (~fold, fold)
        )
        gold = rows.gold[~fold]
        classifier = start_classifier(recipe, rows.labels, trust, kind.objective.shares(gold))
        logits = [epoch.logits for epoch in finetune(classifier, train, gold, test, recipe)]
        scores.append(np.dstack([logits[-1], np.mean(logits, axis=0)]))
    found = _in_order(scores, folds)
    return OutOfFold(found, folds, found[:, :, 0] - found[:, :, 0].mean(axis=0))


def _in_order(scores: Sequence[Array], folds: Sequence[Array]) -> Array:
    ordered = np.empty((len(folds[0]), *scores[0].shape[1:]), dtype=np.float32)
    for fold, found in zip(folds, scores, strict=True):
        ordered[fold] = found
    return ordered
