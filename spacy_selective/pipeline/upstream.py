"""Knowing whether the components before ours are still those that were calibrated."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from spacy.language import Language
from spacy.pipeline import EntityRuler, SpanRuler
from spacy.tokens import Doc
from thinc.api import Model

from ..calibration.selector import Selector
from ..core.table import Header
from .component import other_weights

_WATCHED_PARAMETERS = 3


class Upstream:
    """Mixed into the components that judge what other components wrote.

    A retrained model ends the selector. Changed patterns end only its certificate.
    """

    name: str
    _nlp: Language
    _selector: Selector | None
    _drop_selector: Callable[[], None]
    _noticed: frozenset[str] = frozenset()
    """Departures that only a Doc could reveal."""
    _watched: tuple[list[int], list[tuple[Any, str]]] = ([], [])
    _hashed: tuple[object, dict[str, dict[str, str]]] = (None, {})

    def _before(self) -> dict[str, Any]:
        earlier = takewhile(lambda named: id(named[1]) != id(self), self._nlp.components)
        return {name: part for name, part in earlier if name not in self._nlp.disabled}

    def _hashes(self) -> dict[str, dict[str, str]]:
        """Of each model and each ruler. They are worked out again only when a glance differs."""
        parts = self._before()
        models = {k: v.model for k, v in parts.items() if isinstance(getattr(v, "model", 0), Model)}
        rulers = {k: v for k, v in parts.items() if isinstance(v, EntityRuler | SpanRuler)}
        identities = [id(model) for model in models.values()]
        if identities != self._watched[0]:
            self._watched = identities, [p for model in models.values() for p in _smallest(model)]
        glance = (
            list(parts),
            [_bytes(*parameter) for parameter in self._watched[1]],
            [len(ruler) for ruler in rulers.values()],
        )
        if glance != self._hashed[0]:
            weights = {k: _hash([_bytes(*p) for p in _parameters(v)]) for k, v in models.items()}
            rules = {k: _hash(_pattern_bytes(ruler)) for k, ruler in rulers.items()}
            self._hashed = glance, {"weights": weights, "rules": rules}
        return self._hashed[1]

    def _stamped(self, header: Header) -> Header:
        """With the hashes of whatever the signals came from."""
        hashes = self._hashes()
        joint = _hash([json.dumps(hashes, sort_keys=True).encode()])
        return replace(header, fingerprint=joint, settings={**header.settings, **hashes})

    def _changed(self, selector: Selector, kind: str) -> list[str]:
        now, before = self._hashes()[kind], selector.header.settings[kind]
        return [name for name in now if before.get(name, now[name]) != now[name]]

    def _check_upstream(self, docs: Sequence[Doc] = ()) -> None:
        """Before every batch: training may pass us by, as it does under `select_pipes`."""
        if self._selector is not None and self._changed(self._selector, "weights"):
            self._drop_selector()
        if docs and docs[0].vocab is not self._nlp.vocab:
            self._noticed |= {"it gets the Docs of a pipeline that it cannot check until reloaded"}

    def _require_same_weights(self, selector: Selector | None) -> None:
        self._watched, self._hashed = ([], []), (None, {})
        if selector is not None and (names := self._changed(selector, "weights")):
            raise other_weights(self.name, names[0])

    def _departures(self) -> list[str]:
        assert self._selector is not None
        settings, running = self._selector.header.settings, self._nlp.pipe_names
        needed = [*settings["weights"], *settings["rules"]]
        return [
            *(f"{name} does not run" for name in needed if name not in running),
            *(f"{name} has other patterns" for name in self._changed(self._selector, "rules")),
            *sorted(self._noticed),
        ]


def _parameters(model: Model[Any, Any]) -> list[tuple[Any, str]]:
    nodes = model.walk()
    return [(node, name) for node in nodes for name in node.param_names if node.has_param(name)]


def _smallest(model: Model[Any, Any]) -> list[tuple[Any, str]]:
    """Biases, in effect: cheap to read, and moved by every step of training."""
    return sorted(_parameters(model), key=lambda p: p[0].get_param(p[1]).size)[:_WATCHED_PARAMETERS]


def _bytes(node: Any, name: str) -> bytes:
    return bytes(node.ops.to_numpy(node.get_param(name)).tobytes())


def _pattern_bytes(ruler: Any) -> list[bytes]:
    return sorted(json.dumps(pattern, sort_keys=True).encode() for pattern in ruler.patterns)


def _hash(parts: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]
