"""Compute sentence embeddings, whose cosine is two texts' semantic textual similarity (STS)."""

import copy
import json
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import normalizers
from transformers import AutoModel, AutoModelForTextEncoding

from ..core.errors import SelectiveError, listed
from ..core.identity import digest
from ..core.numeric import Array
from .encoding import Encoder, Texts
from .hardware import spacy_device
from .inference import Backend, ModelRunner
from .loading import fingerprint, load_model, load_saved, prepare, save_model
from .location import ADAPTER_CONFIG, loading
from .parity import SAMPLE, agree
from .runtime import Readout
from .vetting import require_trust
from .windows import Passages

DEFAULT_STS_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CACHED_TEXTS = 4096
_SETTINGS = "similarity.json"


@dataclass(frozen=True)
class _Settings:
    pooling: str
    max_length: int | None
    prompt: str
    lower_case: bool
    """Whether the whole text is put in lower case before tokenizing, markers included."""
    unpooled_tokens: int = 0
    """The length of a prompt that pooling leaves out."""
    dimensions: int | None = None
    tokenizer_lowers: bool = False
    """Whether a fast tokenizer lowers the case itself, after it has found the markers."""


class Similarity:
    """Embed texts as a sentence-transformers model does, and cache the latest embeddings.

    That library only tells us how to embed. Our run times do it, so serving never imports it.
    """

    def __init__(self, tokenizer: Any, module: Any, settings: _Settings) -> None:
        self._tokenizer, self._module = tokenizer, module.to(spacy_device())
        if settings.tokenizer_lowers:
            tokenizer = _lowering(tokenizer)
        self._encoder = Encoder(tokenizer, module, settings.max_length, "longest_first")
        self._settings = replace(settings, max_length=self._encoder.max_length)
        self._runner: ModelRunner | None = None
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self._whole = True
        """How the cached texts were read."""
        self.fingerprint = fingerprint(module, settings.unpooled_tokens, settings.dimensions)

    @classmethod
    def from_name(cls, name: str, trust: bool = False) -> "Similarity":
        """Load and return a sentence-transformers model from a folder or the hub.

        `trust` allows its custom code. Raises a SelectiveError if our embeddings of some sample
        texts differ from that library's.
        """
        from sentence_transformers import SentenceTransformer

        texts = [*SAMPLE[0], " ".join(SAMPLE[1] * 30)]
        with loading(name) as location:
            require_trust(location, AutoModel, trust)
            merged = (
                load_model(location, AutoModel, trust) if location.read(ADAPTER_CONFIG) else None
            )
            model: Any = SentenceTransformer(
                location.path, device="cpu", trust_remote_code=trust, **location.options
            ).float()
            settings = _settings_of(name, model)
            module = merged.module if merged else model[0].auto_model
            prepare(model.tokenizer, module, AutoModel)
            similarity = cls(model.tokenizer, module, settings)
            model.max_seq_length = similarity._encoder.max_length
            expected = model.encode(
                texts, batch_size=1, normalize_embeddings=True, show_progress_bar=False
            )
        if not agree(similarity._embed(texts, Backend()), expected):
            raise SelectiveError(
                f"The STS model {name} embeds in a way that we do not reproduce, such as through "
                f"a chat template or processing_kwargs. Use another, such as {DEFAULT_STS_MODEL}."
            )
        return similarity

    @classmethod
    def load(cls, folder: Path, trust: bool = False) -> "Similarity":
        """Load and return the model that `save` wrote to `folder`. `trust` allows custom code."""
        with loading(str(folder)) as location:
            settings = _Settings(**json.loads((folder / _SETTINGS).read_text("utf-8")))
            (saved_as,) = location.read("config.json")["architectures"]
        # Of T5, sentence-transformers takes the encoder alone.
        auto = AutoModelForTextEncoding if saved_as.endswith("T5EncoderModel") else AutoModel
        loaded = load_saved(folder, auto, trust)
        return cls(loaded.tokenizer, loaded.module, settings)

    def save(self, folder: Path) -> None:
        """Write the model, its tokenizer and its pooling settings to `folder`."""
        save_model(folder, self._tokenizer, self._module)
        (folder / _SETTINGS).write_text(json.dumps(asdict(self._settings)), "utf-8")

    def forget(self) -> None:
        """Empty the cache, after which results no longer depend, by a last bit, on earlier rows."""
        self._cache = OrderedDict()

    def remember(self, embedded: Mapping[str, Array]) -> None:
        """Add embeddings that were computed earlier, keyed by their text, to the cache."""
        self._cache.update((digest([text.strip()]), vector) for text, vector in embedded.items())

    def embed(self, texts: Sequence[str], backend: Backend, *, whole: bool = True) -> Array:
        """Return each text's embedding as a unit vector: (texts, dimensions), in float64.

        That of a long text is the mean over its windows, or without `whole` that of its start.
        """
        if self._runner is not None and (self._runner.backend, self._whole) != (backend, whole):
            self.forget()
        self._whole = whole
        texts = [text.strip() for text in texts]
        keys, cache = [digest([text]) for text in texts], self._cache
        # Every step on the cache is one call, so threads need no lock around it.
        found = {key: vector for key in keys if (vector := cache.pop(key, None)) is not None}
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        if missing:
            vectors = self._embed(list(missing.values()), backend, whole)
            found.update(zip(missing, map(np.copy, vectors), strict=True))
        cache.update(found)
        while len(cache) > _CACHED_TEXTS:
            cache.popitem(last=False)
        return np.array([found[key] for key in keys], dtype=np.float64)

    def _embed(self, texts: Sequence[str], backend: Backend, whole: bool = False) -> Array:
        runner, settings = self._runner, self._settings
        if runner is None or runner.backend != backend:
            readout = Readout(settings.pooling, settings.unpooled_tokens)
            runner = self._runner = ModelRunner(self._module, self._encoder, readout, backend)

        def as_input(row: Texts) -> Texts:
            text = settings.prompt + row[0]
            return [text.lower() if settings.lower_case else text]

        rows = [(text,) for text in texts]
        passages = Passages.of(rows, self._encoder, as_input) if whole else Passages.whole(rows)
        vectors = runner.run([*map(as_input, passages.rows)])[0].values[:, : settings.dimensions]
        return _unit(passages.mean(_unit(vectors)) if passages.is_cut else vectors)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def _settings_of(name: str, model: Any) -> _Settings:
    modules, pooling = [type(module).__name__ for module in model], None
    if modules[:2] == ["Transformer", "Pooling"]:
        pooling = getattr(model[1], "pooling_mode", None) or model[1].get_pooling_mode_str()
    if pooling not in ("mean", "cls") or set(modules[2:]) - {"Normalize"}:
        raise SelectiveError(
            f"The STS model {name} is made of {listed(modules)}. Use a transformer with mean "
            f"or CLS pooling and no dense layer, such as {DEFAULT_STS_MODEL}."
        )
    prompt, unpooled = model.prompts.get(model.default_prompt_name) or "", 0
    if prompt and not model[1].include_prompt:
        ids = model.tokenizer(prompt)["input_ids"]
        unpooled = len(ids) - (ids[-1] in model.tokenizer.all_special_ids)
    model.tokenizer.model_max_length = model.max_seq_length
    settings = _Settings(pooling, None, prompt, False, unpooled, model.truncate_dim)
    if getattr(model[0], "do_lower_case", False):
        is_fast = model.tokenizer.is_fast
        return replace(settings, lower_case=not is_fast, tokenizer_lowers=is_fast)
    return settings


def _lowering(tokenizer: Any) -> Any:
    """Return a copy of `tokenizer` that lowers the case.

    The copy cannot be saved, since most tokenizer classes rebuild their normalizer on loading.
    """
    tokenizer = copy.deepcopy(tokenizer)
    backend = tokenizer.backend_tokenizer
    others = [] if backend.normalizer is None else [backend.normalizer]
    backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *others])
    return tokenizer
