"""STS: the cosine of two texts' sentence-transformers embeddings."""

import json
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from thinc.api import get_torch_default_device
from transformers import AutoModel

from ..core.errors import SelectiveError, listed
from ..core.identity import digest
from ..core.numeric import Array
from .encoding import Encoder, Texts
from .inference import Backend, Engine
from .loading import fingerprint, load_model, loading, save_model

DEFAULT_STS_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CACHED_TEXTS = 4096
_SETTINGS = "similarity.json"


@dataclass(frozen=True)
class _Settings:
    pooling: str
    max_length: int
    prompt: str
    lower_case: bool


class Similarity:
    """sentence-transformers says how to embed. Our run times do it, so serving never imports it."""

    def __init__(self, tokenizer: Any, module: Any, settings: _Settings) -> None:
        self._tokenizer, self._settings = tokenizer, settings
        self._module = module.to(get_torch_default_device())
        self._encoder = Encoder(tokenizer, module.config, settings.max_length, "longest_first")
        self._engine: Engine | None = None
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self.fingerprint = fingerprint(module)

    @classmethod
    def from_name(cls, name: str) -> "Similarity":
        from sentence_transformers import SentenceTransformer

        with loading(name) as source:
            model: Any = SentenceTransformer(name, device="cpu", **source).float()
        parts = [type(part).__name__ for part in model]
        pooling = _pooling_mode(model[1]) if parts[:2] == ["Transformer", "Pooling"] else None
        if pooling not in ("mean", "cls") or set(parts[2:]) - {"Normalize"}:
            raise SelectiveError(
                f"The STS model {name} is made of {listed(parts)}. Use a transformer with mean "
                f"or CLS pooling and no dense layer, such as {DEFAULT_STS_MODEL}."
            )
        prompt = model.prompts.get(model.default_prompt_name) or ""
        lower_case = bool(getattr(model[0], "do_lower_case", False))
        settings = _Settings(pooling, int(model.max_seq_length), prompt, lower_case)
        return cls(model.tokenizer, model[0].auto_model.eval(), settings)

    @classmethod
    def load(cls, folder: Path) -> "Similarity":
        with loading(str(folder)):
            settings = _Settings(**json.loads((folder / _SETTINGS).read_text("utf-8")))
        tokenizer, module, _ = load_model(str(folder), AutoModel, use_safetensors=True)
        return cls(tokenizer, module, settings)

    def save(self, folder: Path) -> None:
        save_model(folder, self._tokenizer, self._module)
        (folder / _SETTINGS).write_text(json.dumps(asdict(self._settings)), "utf-8")

    def forget(self) -> None:
        """Empty the cache, after which results no longer depend, by a last bit, on earlier rows."""
        self._cache = OrderedDict()

    def __call__(self, pairs: Sequence[Texts], backend: Backend) -> Array:
        engine, settings = self._engine, self._settings
        if engine is None or engine.backend != backend:
            engine = self._engine = Engine(self._module, self._encoder, settings.pooling, backend)
            self.forget()
        texts = [settings.prompt + text.strip() for pair in pairs for text in pair]
        keys, cache = [digest([text]) for text in texts], self._cache
        # Every step on the cache is one call, so threads need no lock around it.
        found = {key: vector for key in keys if (vector := cache.pop(key, None)) is not None}
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        if missing:
            rows = [[text.lower() if settings.lower_case else text] for text in missing.values()]
            vectors = engine.run(rows)[0].values
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
            found.update(zip(missing, map(np.copy, vectors), strict=True))
        cache.update(found)
        while len(cache) > _CACHED_TEXTS:
            cache.popitem(last=False)
        sides = np.array([found[key] for key in keys], dtype=np.float64)
        return np.asarray((sides[0::2] * sides[1::2]).sum(axis=1))


def _pooling_mode(pooling: Any) -> str:
    return str(getattr(pooling, "pooling_mode", None) or pooling.get_pooling_mode_str())
