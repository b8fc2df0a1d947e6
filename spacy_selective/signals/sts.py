"""STS: how alike the two texts of a pair are to a sentence encoder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..core.errors import SelectiveError, other_weights, warn
from ..core.header import Role
from ..core.numeric import Array
from ..core.stored import not_stored
from ..model.location import trusts_saved_code
from ..model.similarity import DEFAULT_STS_MODEL, Similarity
from ..sources.base import Predictions, Source
from .base import Context, Signal


@dataclass(frozen=True)
class Sts(Signal):
    kind = "sts"
    model: str
    weights: str
    similarity: Similarity = not_stored()  # noqa: RUF009

    @classmethod
    def offer(cls, context: Context) -> Self | None:
        name, request = context.source.settings.sts_model, context.source.request
        if name is None or request.inputs != "pair":
            if name not in (None, DEFAULT_STS_MODEL):
                warn(f"STS compares the two texts of a pair, so {name} is not used on single ones.")
            return None
        if name == DEFAULT_STS_MODEL and request.lang != "en":
            warn(
                f"The STS model is English, and the pipeline's language is {request.lang}. Pass "
                "--sts-model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )
        similarity = _fetch(name, context)
        return cls(name, similarity.fingerprint, similarity)

    @property
    def roles(self) -> Mapping[str, Role]:
        return {self.kind: Role.PUBLISHED}

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {self.kind: self.similarity(found.subjects, source.backend)}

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
        if source.settings.sts_model != self.model:
            source.warn_once(f"{source.name} keeps the STS model that it was calibrated with.")
        return replace(self, similarity=similarity)

    def settings(self) -> dict[str, Any]:
        return {"sts_model": self.model}

    def save(self, folder: Path) -> None:
        self.similarity.save(folder / self.kind)

    def forget(self) -> None:
        self.similarity.forget()


def _fetch(name: str, context: Context) -> Similarity:
    loaded = [own.similarity for own in context.earlier_of(Sts) if own.model == name]
    trust = context.source.settings.trust_remote_code
    return loaded[0] if loaded else Similarity.from_name(name, trust)
