"""Detects changes in the components that run before ours."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.pipeline import AttributeRuler, EntityRuler, SpanRuler
from spacy.tokens import Doc
from thinc.api import Model

from ..core.errors import clipped, listed
from ..core.header import Header
from ..core.stored import Stored
from ..model.container import torch_modules
from ..model.hardware import only_torch_uses_gpu
from . import hashing
from .base import Changes, Settings, Source
from .migrations import with_components
from .outputs import Run, Trial, has_run, is_constant, is_opaque
from .token_classifier import TokenClassifier

_RULERS = (EntityRuler, SpanRuler, AttributeRuler)
FOREIGN_DOCS = "it gets the Docs of another pipeline, which it cannot check"
_BYSTANDERS = ("selective_cats", "selective_spans", "selective_trace")
"""They change nothing that another of our components reads, except the traces of its own spans."""
_TAGGER = "selective_token_classifier"


@dataclass(frozen=True)
class Upstream(Stored):
    """What runs before one of our components. Each mapping is by component name."""

    kind = "upstream"
    weights: Mapping[str, str]
    rules: Mapping[str, str]
    """Hashes of the patterns of the rulers that propose spans."""
    torch: Mapping[str, str] = field(default_factory=dict)
    components: Mapping[str, Mapping[str, Any]] | None = None
    """The settings of each, in running order. Format 1 has none, nor `torch` and `vectors`."""
    vectors: tuple[int, ...] | None = None
    tokenizer: str | None = None
    """A hash of its rules and of how it splits our fixed texts."""
    outputs: Mapping[str, tuple[Run, ...]] = field(default_factory=dict, repr=False)
    """What each component of the user's wrote on those texts. It can vary from run to run."""

    @property
    def fingerprint(self) -> str:
        """Return one hash of all the weights and patterns."""
        hashes = {"weights": self.weights, "rules": self.rules}
        hashes |= {"torch": self.torch} if self.torch else {}
        return hashing.sha256_of([json.dumps(hashes, sort_keys=True).encode()])

    def changes_to(self, now: "Upstream") -> Iterator[str]:
        """Yield, in words, each way in which `now` differs. Other weights are not among them."""
        after = now.components or {}
        before = after if self.components is None else self.components
        for old, new in ((self.weights, now.weights), (self.rules, now.rules), (before, after)):
            yield from (f"{name} does not run" for name in old if name not in new)
            yield from (f"{name} was added" for name in new if name not in old)
        changed = [name for name, x in now.rules.items() if self.rules.get(name, x) != x]
        yield from (f"{name} has other patterns" for name in changed)
        for name, settings in after.items():
            then = before.get(name, {})
            for key, value in settings.items() if settings != then else ():
                if then.get(key, value) != value:
                    other = "other patterns" if key == "patterns" else f"{key} = {value}"
                    yield f"{name} has {clipped(other, 80)}"
        if before.keys() == after.keys() and list(before) != list(after):
            yield "the components run in another order"
        if self.vectors not in (None, now.vectors):
            yield "the word vectors are others"
        if self.tokenizer not in (None, now.tokenizer):
            yield "the tokenizer is another"

    def before(self, name: str) -> "Upstream":
        """Return the record of the components that run before the one with this name."""
        settings = self.components or {}
        names = list(takewhile(lambda other: other != name, settings))
        return replace(
            self,
            weights={k: v for k, v in self.weights.items() if k in names},
            rules={k: v for k, v in self.rules.items() if k in names},
            components={k: settings[k] for k in names},
        )


class _Comparison(NamedTuple):
    """The result of trying the user's components, and what it holds for."""

    stored: Mapping[str, tuple[Run, ...]]
    components: Mapping[str, Any]
    only_for: Upstream | None
    """The state of the pipeline, if a change in it kept some component from being tried."""
    changed: list[str]
    failing: list[str]


class _Hashes:
    """Caches the hashes of models and rulers, until a quick look shows a change."""

    def __init__(self) -> None:
        self._models: dict[str, Any] = {}
        self._watches: list[hashing.WeightWatch] = []
        self._glance: list[Any] = []
        self._stores: list[tuple[Any, int]] = []
        self._weights: dict[str, dict[str, str]] = {"weights": {}, "torch": {}}
        self._patterns: dict[str, str] = {}
        self._settings: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._tokenizer: tuple[list[Any], str] = [], ""
        self.comparison: _Comparison | None = None
        self.recorded: tuple[Any, Mapping[str, tuple[Run, ...]]] = None, {}
        """A state of the pipeline, and the outputs of the user's components in that state."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty cache, since another process has other objects to watch."""
        return _Hashes, ()

    def weights(self, components: Mapping[str, Any]) -> dict[str, dict[str, str]]:
        """Return the hashes of the Thinc weights and of the torch weights, by component."""
        models = {
            k: v.model for k, v in components.items() if isinstance(getattr(v, "model", 0), Model)
        }
        if models != self._models or [watch.glance() for watch in self._watches] != self._glance:
            watches = [hashing.WeightWatch(model) for model in models.values()]
            glance = [watch.glance() for watch in watches]
            self._weights = {
                "weights": {k: hashing.thinc_hash(v) for k, v in models.items()},
                "torch": {k: hashing.torch_hash(v) for k, v in models.items() if torch_modules(v)},
            }
            self._models, self._watches, self._glance = models, watches, glance
        return self._weights

    def tokenizer(self, tokenizer: Any) -> str:
        """Return the hash of `tokenizer`."""
        if (glance := hashing.tokenizer_glance(tokenizer)) != self._tokenizer[0]:
            self._tokenizer = glance, hashing.tokenizer_hash(tokenizer)
        return self._tokenizer[1]

    def flattened(self, name: str, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the `settings` of the component `name`, by dotted name."""
        try:
            is_known = name in self._settings and self._settings[name][0] == settings
        except ValueError:  # A component of the user's may keep arrays among its settings.
            is_known = False
        if not is_known:
            self._settings[name] = _plain_copy(settings), dict(_flattened(settings))
        return self._settings[name][1]

    def patterns(self, components: Mapping[str, Any]) -> dict[str, str]:
        """Return the hash of the patterns of each ruler among `components`.

        Adding patterns changes their number, and removing any gives the ruler a new store.
        """
        rulers = {name: pipe for name, pipe in components.items() if isinstance(pipe, _RULERS)}
        stores = [_pattern_store(ruler) for ruler in rulers.values()]
        same = list(rulers) == list(self._patterns) and all(
            now[0] is before[0] and now[1] == before[1]
            for now, before in zip(stores, self._stores, strict=False)
        )
        if not same:
            patterns = {name: hashing.pattern_hash(ruler) for name, ruler in rulers.items()}
            self._patterns, self._stores = patterns, stores
        return self._patterns


def _pattern_store(ruler: Any) -> tuple[Any, int]:
    if isinstance(ruler, AttributeRuler):
        return ruler.attrs, len(ruler.attrs)
    return (ruler.token_patterns if isinstance(ruler, EntityRuler) else ruler.patterns), len(ruler)


def _plain_copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain_copy(inner) for key, inner in value.items()}
    return [*map(_plain_copy, value)] if isinstance(value, list) else value


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield settings by dotted name, so that one which a later spaCy adds is no change."""
    for key, value in values.items():
        if isinstance(value, str | int | float | None):
            yield f"{prefix}{key}", value
        elif isinstance(value, dict):
            yield f"{prefix}{key}", "a section"
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield f"{prefix}{key}", json.dumps(value, default=lambda x: type(x).__name__)


class DownstreamSource(Source):
    """A source that judges what other components wrote. Its stamp has an `upstream`."""

    def __init__(self, nlp: Language, name: str, settings: Settings) -> None:
        super().__init__(nlp, name, settings)
        self._hashes, self._gets_foreign_docs = _Hashes(), False

    def reads(self, name: str) -> bool:
        """Return True if the earlier component `name` could change what the source sees."""
        return self.nlp.get_pipe_meta(name).factory not in _BYSTANDERS

    def notice_origin(self, docs: Sequence[Doc]) -> None:
        """Note whether `docs` are of another pipeline, as after `add_pipe` with `source=`."""
        if docs:
            self._gets_foreign_docs = docs[0].vocab is not self.nlp.vocab

    def upstream(self) -> Upstream:
        """Return a record of the earlier components as they are now, with their outputs."""
        hashes = self._hashes
        now, components = self._described(), self._earlier()
        if hashes.recorded[0] != (now, components):
            opaque = [name for name, component in components.items() if is_opaque(component)]
            hashes.recorded = (now, components), self._trial(components).record(opaque)
            self._warn_of_blind_spots(hashes.recorded[1])
        return replace(now, outputs=hashes.recorded[1])

    def _warn_of_blind_spots(self, outputs: Mapping[str, Sequence[Run]]) -> None:
        for name, runs in outputs.items():
            if not has_run(runs) or is_constant(runs[0]):
                result = "gives the same scores for" if has_run(runs) else "fails on"
                self.warn_once(
                    f"{name} {result} all the texts with which {self.name} checks that it is "
                    "unchanged, so a new model in it may go unnoticed. Put the model's version "
                    f"into the config of {name}."
                )

    def _trial(self, components: Mapping[str, Any]) -> Trial:
        chain = [k for k in components if self.nlp.get_pipe_meta(k).factory not in _BYSTANDERS]
        return Trial(self.nlp, chain, self.settings.inputs)

    def _compared(self, then: Upstream) -> tuple[list[str], list[str]]:
        """Return the user's components whose outputs differ from `then`, and those that fail."""
        if not then.outputs:
            return [], []
        hashes = self._hashes
        components, last = self._earlier(), hashes.comparison
        if not (
            last
            and last.stored is then.outputs
            and last.components == components
            and (last.only_for is None or last.only_for == self._described())
        ):
            now = self._described()
            # A change before a component explains other outputs, and voids the certificate itself.
            tried = {
                name: runs
                for name, runs in then.outputs.items()
                if name in (now.components or {})
                and not any(then.before(name).changes_to(now.before(name)))
            }
            changed, failing = self._trial(components).compare(tried)
            only_for = now if len(tried) < len(then.outputs) else None
            last = _Comparison(then.outputs, components, only_for, changed, failing)
            hashes.comparison = last
            if not (changed or failing) and replace(then, outputs={}) == now:
                hashes.recorded = (now, components), then.outputs
        return last.changed, last.failing

    def _described(self) -> Upstream:
        """Return a record of the earlier components, without running any."""
        hashes = self._hashes
        components = self._earlier()
        models = hashes.weights(components)
        on_cpu = models["weights"] if only_torch_uses_gpu() else ()
        if left := [name for name in on_cpu if not _is_ours(self.nlp, name)]:
            self.warn_once(
                f"spaCy needs CuPy to use the GPU, so it runs {listed(left)} on the CPU. "
                "Install CuPy for your CUDA."
            )
        patterns = hashes.patterns(components)
        return Upstream(
            rules={
                k: v for k, v in patterns.items() if not isinstance(components[k], AttributeRuler)
            },
            components={
                name: hashes.flattened(name, self._settings_of(name, pipe, patterns.get(name)))
                for name, pipe in components.items()
                if self.reads(name)
            },
            vectors=tuple(self.nlp.vocab.vectors.shape),
            tokenizer=hashes.tokenizer(self.nlp.tokenizer),
            weights=models["weights"],
            torch=models["torch"],
        )

    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        then, now = _upstream_of(fitted), None if weights_only else self._described()
        hashes = vars(now) if now else self._hashes.weights(self._earlier())
        hashed = [
            name
            for kind in ("weights", "torch")
            for name, value in hashes[kind].items()
            if getattr(then, kind).get(name, value) != value
        ]
        if now is None:
            return Changes(hashed or self._compared(then)[0])
        changed, failing = self._compared(then)
        found = list(dict.fromkeys(then.changes_to(now)))
        found += [f"{name} fails on the texts that check it" for name in failing]
        return Changes(hashed or changed, found + self._misuses())

    def _misuses(self) -> list[str]:
        """Return a clause for each way of running the source that no calibration covers."""
        return [FOREIGN_DOCS] * self._gets_foreign_docs

    def is_unchanged(self, annotated: Header) -> bool:
        """Return True if the earlier components are as the header `annotated` records them."""
        return not any(self.changes_since(annotated))

    def save(self, folder: Path) -> dict[str, Any]:
        self._hashes = _Hashes()  # The check after saving hashes every weight again.
        return super().save(folder)

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        self._hashes = _Hashes()
        if (fitted := super().load(folder, state, fitted)) is None:
            return None
        then = _upstream_of(fitted)
        for name, pipe in self._earlier().items():
            if name in then.weights and hasattr(pipe, "model"):
                hashing.mask_grown_classes(pipe.model, then.weights[name])
        if then.components is not None:
            return fitted
        return with_components(fitted, self, self._described(), folder)

    def _earlier(self) -> dict[str, Any]:
        def is_another(named: tuple[str, Any]) -> bool:
            return getattr(getattr(named[1], "judge", None), "source", None) is not self

        disabled = self.nlp.disabled
        components = {
            k: v for k, v in takewhile(is_another, self.nlp.components) if k not in disabled
        }
        for annotator in filter(None, map(token_classifier_of, components.values())):
            _ = annotator.tagger  # Until it is loaded, it has no weights to watch.
        return components

    def _settings_of(self, name: str, pipe: Any, patterns: str | None) -> dict[str, Any]:
        """Return a component's config, overlaid with the settings that it has now."""
        live = getattr(pipe, "cfg", None)
        if isinstance(pipe, _RULERS):
            live = {k: v for k, v in vars(pipe).items() if v is None or isinstance(v, (str, int))}
        if isinstance(live, dict) and isinstance(pipe, EntityRuler):  # `from_bytes` does this.
            live["lost_string_patterns"] = bool(pipe.phrase_patterns) and not pipe.phrase_matcher
        if tagger := token_classifier_of(pipe):
            live = tagger.in_force
        live = live if isinstance(live, dict) else {}
        return {**self.nlp.get_pipe_config(name), **live, "patterns": patterns}


def token_classifier_of(component: Any) -> TokenClassifier | None:
    """Return the token classifier that a spaCy `component` holds, or None."""
    held = getattr(component, "annotator", None)
    return held if isinstance(held, TokenClassifier) else None


def _is_ours(nlp: Language, name: str) -> bool:
    return nlp.get_pipe_meta(name).factory.startswith("selective_")


def _upstream_of(header: Header) -> Upstream:
    upstream: Upstream = vars(header.source)["upstream"]
    return upstream
