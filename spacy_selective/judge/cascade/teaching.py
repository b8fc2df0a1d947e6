"""Turn a teacher's verdicts into a calibrated student."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import sparse

from ...core.errors import SelectiveError
from ...core.identity import content_keys
from ...core.numeric import Array, sigmoid
from ...core.progress import chunks_of, run_rows
from ...sources.abilities import HasExactLogits
from ...sources.base import Texts
from ...sources.staged import HasStages
from ...student.network import Student
from ...student.ngrams import Lexicon, Ngrams
from ...student.variants import variants_of
from ...training.student import train_network
from ..annotators import sources_among
from .source import model_judges
from .stage import PipelineStage, Verdicts

_MOST_NGRAMS, _LEAST_ORDINARY = 60_000, 20
_VARIANTS_A_TEXT, _MOST_VARIANTS, _ENOUGH_TEXTS, _VARIANT_CHARS = 4, 20_000, 40_000, 2_000_000


def taught_student(
    teacher: PipelineStage,
    rows: Sequence[Texts],
    verdicts: Verdicts,
    teaches: Array,
    calibrates: Array,
    seed: int,
) -> Student:
    """Return a student of the teacher's `verdicts` on `rows`, which two masks divide.

    Raises SelectiveError if the teacher can judge hardly any of the rows.
    """
    chances, usable = _chances(verdicts), verdicts.scores.usable
    if min(usable[teaches].sum(), usable[calibrates].sum()) < _LEAST_ORDINARY:
        raise SelectiveError(
            f"{teacher.title} turns away {1 - usable.mean():.0%} of the texts, so a student has "
            "nothing to learn. See why with `apply`, and give texts like its labelled rows."
        )
    firsts = np.unique(content_keys(compress(rows, teaches)), return_index=True)[1]
    distinct = np.flatnonzero(teaches)[firsts]
    texts = [rows[row] for row in distinct]
    symmetric = all(x.source.request.symmetric for x in model_judges(teacher.judge))
    lexicon = Lexicon.of(
        (Ngrams.of(x, symmetric=symmetric) for x in chunks_of(texts)), _MOST_NGRAMS
    )
    targets, is_usable = chances[distinct], usable[distinct]
    if variants := _variants(teacher, texts, targets, seed):
        more = Verdicts.join(run_rows("Scoring made-up texts", variants, teacher.run))
        targets, is_usable = np.r_[targets, _chances(more)], np.r_[is_usable, more.scores.usable]
    chunks = (Ngrams.of(x, symmetric=symmetric) for x in chunks_of([*texts, *variants]))
    features = sparse.vstack([lexicon.features(x)[0] for x in chunks], format="csr")
    network = train_network(features, targets, is_usable, seed)
    student = Student(tuple(teacher.labels), lexicon, network, symmetric)
    guesses = student.guess([*compress(rows, calibrates)])
    return student.calibrated(guesses, chances[calibrates], usable[calibrates])


def _chances(verdicts: Verdicts) -> Array:
    """Return (n, labels) probabilities, in which the teacher's label has its confidence.

    The other labels share the rest as the model's own scores say. A failed row has no preference.
    """
    scores, others = verdicts.scores, verdicts.probabilities + 1e-12
    place = np.arange(len(others)), scores.predicted
    confidence = np.where(scores.failed, 1 / others.shape[1], sigmoid(scores.log_odds))
    others[place] = 0
    chances = others * ((1 - confidence) / others.sum(axis=1))[:, None]
    chances[place] = confidence
    return np.asarray(chances)


def _variants(
    teacher: PipelineStage, texts: Sequence[Texts], chances: Array, seed: int
) -> list[Texts]:
    """Return made-up texts, if the teacher is made of transformers that run on this machine.

    Any other model may cost money for each row, or have no answer for a text that it was not given.
    """
    judge = teacher.judge
    models = sources_among(judge.source, judge.signals)
    if judge.inputs == "pair" or not all(isinstance(x, HasExactLogits | HasStages) for x in models):
        return []
    singles = [text for (text,) in texts]
    affordable = _VARIANT_CHARS * len(texts) // sum(map(len, singles))
    count = min(
        _VARIANTS_A_TEXT * len(texts), _MOST_VARIANTS, _ENOUGH_TEXTS - len(texts), affordable
    )
    return [(text,) for text in variants_of(singles, chances, count, seed)]
