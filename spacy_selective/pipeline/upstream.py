"""Knowing whether the components before ours are still those that were calibrated."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.pipeline import AttributeRuler, EntityRuler, SpanRuler
from spacy.tokens import Doc
from thinc.api import Model

from ..calibration.selector import Selector
from ..core.table import Header
from . import hashing
from .component import other_weights

_RULERS = (EntityRuler, SpanRuler, AttributeRuler)
_BYSTANDERS = ("selective_cats", "selective_spans", "selective_trace")
"""They change nothing that another of our components reads, except the traces of its own spans."""


class _Hashes:
    """Of each model and each ruler, worked out again only when a quick look shows a change."""

    def __init__(self) -> None:
        self._models: dict[str, Any] = {}
        self._watches: list[hashing.WeightWatch] = []
        self._glance: list[Any] = []
        self._stores: list[tuple[Any, int]] = []
        self._weights: dict[str, dict[str, str]] = {"weights": {}, "torch": {}}
        self._patterns: dict[str, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has other objects to watch."""
        return _Hashes, ()

    def weights(self, parts: Mapping[str, Any]) -> dict[str, dict[str, str]]:
        models = {k: v.model for k, v in parts.items() if isinstance(getattr(v, "model", 0), Model)}
        if models != self._models or [own.glance() for own in self._watches] != self._glance:
            watches = [hashing.WeightWatch(model) for model in models.values()]
            glance = [watch.glance() for watch in watches]
            self._weights = {
                "weights": {k: hashing.thinc_hash(v) for k, v in models.items()},
                "torch": {
                    k: hashing.torch_hash(v) for k, v in models.items() if hashing.has_torch(v)
                },
            }
            self._models, self._watches, self._glance = models, watches, glance
        return self._weights

    def patterns(self, parts: Mapping[str, Any]) -> dict[str, str]:
        """To add patterns changes their number, and to remove any makes a ruler a new store."""
        rulers = {name: part for name, part in parts.items() if isinstance(part, _RULERS)}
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


class Upstream:
    """Mixed into the components that judge what other components wrote.

    A retrained model ends the selector. Any other change ends only its certificate.
    """

    name: str
    _nlp: Language
    _selector: Selector | None
    _drop_selector: Callable[[], None]
    _noticed: frozenset[str] = frozenset()
    """Departures that only a Doc could reveal."""
    _cache: _Hashes | None = None

    def _before(self) -> dict[str, Any]:
        earlier = takewhile(lambda named: id(named[1]) != id(self), self._nlp.components)
        disabled = self._nlp.disabled
        return {name: part for name, part in earlier if name not in disabled}

    def _reads(self, name: str) -> bool:
        return self._nlp.get_pipe_meta(name).factory not in _BYSTANDERS

    def _stamp(self) -> dict[str, Any]:
        """What runs before this component now, in the form that a header's settings have."""
        self._cache = cache = self._cache or _Hashes()
        parts = self._before()
        patterns = cache.patterns(parts)
        # Every ruler's patterns are among its settings. Selectors may have only `rules`, though.
        rules = {k: v for k, v in patterns.items() if not isinstance(parts[k], AttributeRuler)}
        components = [
            [name, self._plain_settings(name, part) | {"patterns": patterns.get(name)}]
            for name, part in parts.items()
            if self._reads(name)
        ]
        vectors = list(self._nlp.vocab.vectors.shape)
        return {
            **cache.weights(parts),
            "rules": rules,
            "components": components,
            "vectors": vectors,
        }

    def _plain_settings(self, name: str, part: Any) -> dict[str, Any]:
        config = self._nlp.get_pipe_config(name)
        if config["factory"] in _BYSTANDERS:
            return {}
        own = vars(part) if isinstance(part, _RULERS) else getattr(part, "cfg", None)
        values = {**config, **(own if isinstance(own, dict) else {})}
        return {k: repr(v) for k, v in values.items() if isinstance(v, str | int | float | None)}

    def _stamped(self, header: Header) -> Header:
        """With the hashes of whatever the signals came from."""
        stamp = self._stamp()
        kinds = ("weights", "rules", *(["torch"] if stamp["torch"] else []))
        joint = json.dumps({kind: stamp[kind] for kind in kinds}, sort_keys=True)
        fingerprint = hashing.digest([joint.encode()])
        return replace(header, fingerprint=fingerprint, settings={**header.settings, **stamp})

    def _retrained(self, header: Header) -> list[str]:
        self._cache = self._cache or _Hashes()
        return [
            name
            for kind, hashes in self._cache.weights(self._before()).items()
            for name, now in hashes.items()
            if header.settings.get(kind, {}).get(name, now) != now
        ]

    def _check_upstream(self, docs: Sequence[Doc] = ()) -> None:
        """Before every batch: training may pass us by, as it does under `select_pipes`."""
        if self._selector is not None and self._retrained(self._selector.header):
            self._drop_selector()
        if docs and docs[0].vocab is not self._nlp.vocab:
            self._noticed |= {"it gets the Docs of a pipeline that it cannot check until reloaded"}

    def _check_in_full(self) -> None:
        self._cache = None
        self._check_upstream()

    def _require_same_weights(self, selector: Selector | None) -> None:
        self._cache = None
        if selector is None:
            return
        for name, part in self._before().items():
            if name in selector.header.settings["weights"] and hasattr(part, "model"):
                hashing.mask_grown_classes(part.model, selector.header.settings["weights"][name])
        if names := self._retrained(selector.header):
            raise other_weights(self.name, names[0])

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        super().from_disk(path, exclude=exclude)  # type: ignore[misc]
        if self._selector is not None:  # What an older selector did not record is watched from now.
            header = self._selector.header
            settings = {**self._stamp(), **header.settings}
            self._selector = replace(self._selector, header=replace(header, settings=settings))
        return self

    def _departures(self) -> list[str]:
        assert self._selector is not None
        return [*self._differences(self._selector.header), *sorted(self._noticed)]

    def _differences(self, header: Header) -> list[str]:
        """Besides weights, which `_retrained` compares."""
        now = self._stamp()
        then = {**now, **header.settings}
        before, after = dict(then["components"]), dict(now["components"])
        ran = [*then["weights"], *then["rules"], *before]
        runs = [*now["weights"], *now["rules"], *after]
        found = [f"{name} does not run" for name in ran if name not in runs]
        for kind, names in (("weights", now["weights"]), ("rules", now["rules"])):
            found += [f"{name} was added" for name in names if name not in then[kind]]
        found += [f"{name} was added" for name in after if name not in before]
        found += [
            f"{name} has other patterns"
            for name, own in now["rules"].items()
            if then["rules"].get(name, own) != own
        ]
        found += [
            f"{name} has other patterns" if key == "patterns" else f"{name} has {key} = {value}"
            for name, settings in after.items()
            for key, value in settings.items()
            if before.get(name, {}).get(key, value) != value
        ]
        if not found and list(before) != list(after):
            found.append("the components run in another order")
        if now["vectors"] != then["vectors"]:
            found.append("the word vectors are others")
        return list(dict.fromkeys(found))
