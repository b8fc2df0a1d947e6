"""Embed each text with a sentence encoder, and give a pair's semantic textual similarity (STS)."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.errors import SelectiveError, other_weights, warn
from ..core.header import Role
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.stored import not_stored
from ..model.location import trusts_saved_code
from ..model.similarity import DEFAULT_STS_MODEL, Similarity
from ..sources.abilities import backend_of
from ..sources.base import Predictions, Source, Texts
from .base import EMBEDDING, Context, Known, Signal, has_gold

MULTILINGUAL_STS_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MOST_TRAINING_ROWS = 20_000


@dataclass(frozen=True)
class Sts(Signal):
    """Each row's sentence embeddings, and for a pair, the cosine between its two texts.

    `model` names the encoder, and `weights` is its fingerprint. `training` has the embedded
    training rows, for the signals that are derived from this one.
    """

    kind = "sts"
    cost = "the sentence encoder"
    model: str
    weights: str
    pairs: bool = True
    similarity: Similarity = not_stored()  # noqa: RUF009
    training: Known | None = not_stored()  # noqa: RUF009
    whole: bool = False
    """Whether a long text is read in windows. In formats 1 and 2, only its start is."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        name, request = context.source.settings.sts_model, context.source.request
        pairs = request.inputs == "pair"
        uses = {Role.GENERAL, Role.DISTANCE, *[Role.PUBLISHED] * pairs}
        if name is None or name.casefold() == "none" or not uses & set(context.roles):
            return []
        if name == "auto":
            name = _default(context.source)
        elif name == DEFAULT_STS_MODEL and request.lang != "en":
            warn(
                f"The STS model is English, and the pipeline's language is {request.lang}. Pass "
                f"--sts-model {MULTILINGUAL_STS_MODEL}."
            )
        try:
            similarity = _fetch(name, context)
        except SelectiveError as error:
            if context.source.settings.sts_model not in ("auto", DEFAULT_STS_MODEL):
                raise
            warn(
                f"{error} Going on without {'STS, ' * pairs}neighbours, and the check for "
                "unfamiliar subjects. --sts-model names another encoder, or `none`."
            )
            return []
        signal = cls(name, similarity.fingerprint, pairs, similarity, whole=True)
        return [replace(signal, training=signal._embedded(context))]

    def _embedded(self, context: Context) -> Known | None:
        data, source = context.training, context.source
        if data is None or not {Role.GENERAL, Role.DISTANCE} & set(context.roles):
            return None
        gold = data.targets(source.labels)
        rows: Array = np.flatnonzero(has_gold(gold))
        rows = np.random.default_rng(0).permutation(rows)[:_MOST_TRAINING_ROWS]
        texts = [data.texts_at(row) for row in rows]
        vectors = run_rows(f"Embedding {data.name}", texts, lambda chunk: self.embed(chunk, source))
        return Known(np.concatenate(vectors), gold[rows], data.keys[rows]) if vectors else None

    def embed(self, rows: Sequence[Texts], source: Source) -> Array:
        texts = [text for row in rows for text in row]
        vectors = self.similarity.embed(texts, backend_of(source), whole=self.whole)
        return vectors.reshape(len(rows), -1)

    @property
    def roles(self) -> Mapping[str, Role]:
        return (
            {self.kind: Role.PUBLISHED, EMBEDDING: Role.INPUT}
            if self.pairs
            else {EMBEDDING: Role.INPUT}
        )

    def topic(self, column: str) -> str:
        return "how alike the texts are in meaning"

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        columns = {EMBEDDING: self.embed(found.subjects, source)}
        if self.pairs:
            columns[self.kind] = np.multiply(*np.split(columns[EMBEDDING], 2, axis=1)).sum(axis=1)
        return {name: column for name, column in columns.items() if name in wanted}

    def ready(self, context: Context) -> Self:
        source = context.source
        if context.folder is None:
            similarity = self.similarity or _fetch(self.model, context)
            if similarity.fingerprint != self.weights:
                raise SelectiveError(
                    f"The STS model {self.model} has changed since annotate ran. Run it again."
                )
            return replace(self, similarity=similarity)
        similarity = Similarity.load(context.folder / self.kind, trusts_saved_code())
        if similarity.fingerprint != self.weights:
            raise other_weights(source.name, "its sts model")
        if source.settings.sts_model not in ("auto", self.model):
            source.warn_once(
                f"{source.name} keeps the STS model that it was calibrated with. "
                "To use another, calibrate again with --sts-model."
            )
        return replace(self, similarity=similarity)

    def settings(self) -> dict[str, Any]:
        return {"sts_model": self.model}

    def save(self, folder: Path) -> None:
        self.similarity.save(folder / self.kind)

    def forget(self) -> None:
        self.similarity.forget()

    def remember(self, embedded: Mapping[str, Array]) -> None:
        self.similarity.remember(embedded)


def encoder_for(context: Context, name: str | None) -> Sts:
    """Return the sentence encoder with which `match` searches for candidates.

    That is the one called `name`. With None, it is the one that the selector has loaded, or else
    the one in the component's settings, or else the language's default. Raises SelectiveError if
    `name` is "none" or the encoder cannot be loaded.
    """
    if name is not None and name.casefold() == "none":
        raise SelectiveError("match finds its candidates with an encoder. Name one in --sts-model.")
    for signal in context.earlier:
        if isinstance(signal, Sts) and name in (None, signal.model):
            return signal
    name = name or context.source.settings.sts_model or "none"
    name = _default(context.source) if name.casefold() in ("auto", "none") else name
    try:
        similarity = _fetch(name, context)
    except SelectiveError as error:
        raise SelectiveError(f"{error} --sts-model names another encoder to search with.") from None
    return Sts(name, similarity.fingerprint, similarity=similarity, whole=True)


def _default(source: Source) -> str:
    return DEFAULT_STS_MODEL if source.request.lang == "en" else MULTILINGUAL_STS_MODEL


def _fetch(name: str, context: Context) -> Similarity:
    loaded = [
        signal.similarity
        for signal in context.earlier
        if isinstance(signal, Sts) and signal.model == name
    ]
    trust = context.source.settings.trust_remote_code
    return loaded[0] if loaded else Similarity.from_name(name, trust)
