"""What components of the user's write on our fixed texts, which stands in for a hash of them.

A run holds one output for each text. An output maps whatever the component wrote to a number.
"""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, product
from numbers import Real
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..core.numeric import Array
from ..io.docs import make_doc, make_pair
from ..model.hardware import single_thread
from . import hashing
from .fixed_texts import TEXTS

Output = Mapping[str, float] | None
"""None where the component failed on the text."""
Run = tuple[Output, ...]

_HASHED_PACKAGES = ("spacy", "spacy_transformers", "spacy_curated_transformers", "spacy_selective")
_BATCH_SIZES = (len(TEXTS), 1, 5, 2)
"""One for each stored run, so that what batching does to the scores counts as noise."""
_RUNS_TO_CONFIRM = 8
_ROUNDING, _CONSTANT_ROUNDING, _ONE_TEXT = 1e-3, 1e-5, 0.05
"""Distances between outputs: of float32's noise, of a constant's, and what one text must show."""


def is_opaque(component: Any) -> bool:
    """Return True if the component's code is neither spaCy's nor ours, so no hash covers it."""
    module = getattr(component, "__module__", None) or type(component).__module__
    return module.partition(".")[0] not in _HASHED_PACKAGES


class Trial:
    """Runs the components named in `chain`, in that order, on the fixed texts."""

    def __init__(self, nlp: Language, chain: Sequence[str], inputs: str) -> None:
        self._nlp, self._chain, self._inputs = nlp, list(chain), inputs

    def record(self, names: Collection[str]) -> dict[str, tuple[Run, ...]]:
        """Return the runs to store for each named component: one, or several if they vary."""
        runs = [self._run(names, size) for size in _BATCH_SIZES]
        found = {name: tuple(run[name] for run in runs) for name in names}
        return {
            name: repeats if _varies(repeats) else repeats[:1] for name, repeats in found.items()
        }

    def compare(self, stored: Mapping[str, Sequence[Run]]) -> tuple[list[str], list[str]]:
        """Return the names of the components that changed, and of those that fail on every text.

        One run clears a component. Only a suspect is run again, to tell change from chance.
        """
        first = self._run(stored, _BATCH_SIZES[0])
        failing = [name for name in stored if has_run(stored[name]) and not has_run([first[name]])]
        suspects = [name for name in stored if differ(stored[name], [first[name]])]
        sizes = (_BATCH_SIZES * _RUNS_TO_CONFIRM)[1:_RUNS_TO_CONFIRM]
        runs = [first, *(self._run(suspects, size) for size in sizes)]
        changed = [name for name in suspects if differ(stored[name], [run[name] for run in runs])]
        return changed, failing

    def _run(self, names: Collection[str], batch_size: int) -> dict[str, Run]:
        if not names:
            return {}
        chain = self._chain[: max(map(self._chain.index, names)) + 1]
        found: dict[str, dict[int, Output]] = {name: {} for name in names}
        with single_thread():
            for rows in minibatch(range(len(TEXTS)), batch_size):
                if not self._note(chain, rows, found) and len(rows) > 1:
                    for row in rows:
                        self._note(chain, [row], found)
        return {name: tuple(map(found[name].get, range(len(TEXTS)))) for name in names}

    def _note(
        self, chain: Sequence[str], rows: Sequence[int], found: Mapping[str, dict[int, Output]]
    ) -> bool:
        """Add the outputs for these texts to `found`, and return False if a component failed."""
        # A component may accept only its user's kind of text, and refuse ours in any way at all.
        with contextlib.suppress(Exception):
            docs = [self._doc(row) for row in rows]
            for name in chain:
                before = [*map(_annotations, docs)]
                others = [other for other in self._nlp.pipe_names if other != name]
                docs = list(self._nlp.pipe(docs, disable=others, batch_size=len(rows)))
                for row, old, doc in zip(rows, before, docs, strict=True):
                    if name in found:
                        found[name][row] = _written(old, _annotations(doc))
            return True
        return False

    def _doc(self, row: int) -> Doc:
        """Make a Doc outside a memory zone: ending ours would free the words of an open one."""
        text = TEXTS[row]
        if self._inputs != "pair":
            return make_doc(self._nlp, text)
        return make_pair(self._nlp, text, TEXTS[row - 1] if row % 2 else text[len(text) // 4 :])


def has_run(runs: Sequence[Run]) -> bool:
    """Return True if the component got through any text in these runs."""
    return any(output is not None for run in runs for output in run)


def is_constant(run: Run) -> bool:
    """Return True if the component wrote something, and the same for every text."""
    outputs = [output for output in run if output is not None]
    return any(outputs) and all(output == outputs[0] for output in outputs)


def differ(stored: Sequence[Run], now: Sequence[Run]) -> bool:
    """Return True if two sets of runs are further apart than rounding and their own spread."""
    # A bag of words gives its bare intercept for every text whose words it lacks. A refit may move
    # that very little, and no long sum is there to blur it.
    is_shared = np.array([stored[0].count(output) > 2 for output in stored[0]])
    rounding = np.where(is_shared, _CONSTANT_ROUNDING, _ROUNDING)
    between = _distances(list(product(stored, now)), rounding)
    spread = np.maximum(
        *(_distances(list(combinations(runs, 2)), rounding) for runs in (stored, now))
    )
    if np.count_nonzero(between) < 2 and between.max() < _ONE_TEXT:  # A rounded score can flip.
        return False
    # The second term is for a component that is random on a few texts only.
    return bool(between.sum() > 1.5 * spread.sum() + 2.5 * spread.max())


def _varies(runs: Sequence[Run]) -> bool:
    has_gaps = any(None in run for run in runs) and has_run(runs)
    return has_gaps or bool(_distances(list(combinations(runs, 2)), _CONSTANT_ROUNDING).any())


def _distances(pairs: Sequence[tuple[Run, Run]], rounding: Array | float) -> Array:
    """Return each text's mean L1 distance over the pairs of runs in which neither failed."""
    found = np.array([[*map(_distance, *pair)] for pair in pairs]).reshape(-1, len(TEXTS))
    counts = np.maximum(np.isfinite(found).sum(axis=0), 1)
    return np.asarray(np.where(found > rounding, found, 0).sum(axis=0) / counts)


def _distance(a: Output, b: Output) -> float:
    if a is None or b is None:
        return np.nan
    return sum(abs(a.get(key, 0) - b.get(key, 0)) for key in {*a, *b})


def _written(before: Mapping[str, float], after: Mapping[str, float]) -> Output:
    """Return what a component added or changed, and with -1 what it removed."""
    new = {key: value for key, value in after.items() if before.get(key) != value}
    new = {key: round(value, 9) for key, value in new.items()}
    new |= {key: -1.0 for key in before if key not in after}
    return new if np.isfinite([*new.values()]).all() else None


def _annotations(doc: Doc) -> dict[str, float]:
    """Return all that components read on a Doc, except extensions, which may hold times."""
    found = {f"cats {label}": float(score) for label, score in doc.cats.items()}
    for key, spans in (("ents", doc.ents), *doc.spans.items()):
        listed = np.ravel(getattr(spans, "attrs", {}).get("scores", ())).tolist()
        for index, span in enumerate(spans):
            place: Any = ("._.", "score", span.start_char, span.end_char)
            score = listed[index] if len(listed) == len(spans) else doc.user_data.get(place)
            name = f"{key} {span.start_char} {span.end_char} {span.label_}"
            found[name] = 1 + (float(score) if isinstance(score, Real) else 0.0)
    tokens = [
        (t.text, t.norm_, t.lemma_, t.tag_, t.pos_, t.dep_, t.head.i, t.is_sent_start) for t in doc
    ]
    return found | {f"tokens {hashing.sha256_of([ascii(tokens).encode()])}": 1.0}
