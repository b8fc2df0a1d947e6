"""Knowing whether the components before ours are still those that were calibrated."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from spacy.language import Language
from spacy.training import Example
from thinc.api import Model

from ..calibration.selector import Selector
from ..core.table import Header
from .component import other_weights


class Upstream:
    """Mixed into the components that judge what other components wrote."""

    name: str
    _nlp: Language
    _selector: Selector | None
    _drop_selector: Callable[[], None]
    _maybe_trained = False

    def update(self, examples: Iterable[Example], **_: Any) -> None:
        """spaCy calls this when it trains the pipeline, which may change a model before ours."""
        self._maybe_trained = True

    def _weights(self) -> dict[str, str]:
        """A hash for each trained component before this one."""
        hashes = {}
        for name, component in self._nlp.components:
            if id(component) == id(self):
                break
            if name not in self._nlp.disabled and isinstance(getattr(component, "model", 0), Model):
                hashes[name] = _hash(component.model)  # type: ignore[attr-defined]
        return hashes

    def _stamped(self, header: Header) -> Header:
        """With the hashes of the models that the signals came from."""
        weights = self._weights()
        joint = hashlib.sha256(repr(sorted(weights.items())).encode()).hexdigest()[:32]
        return replace(header, fingerprint=joint, settings={**header.settings, "weights": weights})

    def _retrained(self, selector: Selector) -> str | None:
        now, before = self._weights(), selector.header.settings["weights"]
        return next((name for name in now if before.get(name, now[name]) != now[name]), None)

    def _drop_if_retrained(self) -> None:
        self._maybe_trained = False
        if self._selector is not None and self._retrained(self._selector):
            self._drop_selector()

    def _require_same_weights(self, selector: Selector | None) -> None:
        if selector is not None and (name := self._retrained(selector)):
            raise other_weights(self.name, name)

    def _switched_off(self) -> list[str]:
        assert self._selector is not None
        running = self._nlp.pipe_names
        needed = self._selector.header.settings["weights"]
        return [f"{name} does not run" for name in needed if name not in running]


def _hash(model: Model[Any, Any]) -> str:
    state = hashlib.sha256()
    for node in model.walk():
        for name in node.param_names:
            if node.has_param(name):
                state.update(node.ops.to_numpy(node.get_param(name)).tobytes())
    return state.hexdigest()[:32]
