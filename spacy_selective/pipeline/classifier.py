"""`selective_classifier`: a Hugging Face sequence classifier with a confidence."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import minibatch
from thinc.api import Optimizer

from ..calibration.estimator import from_state, to_state
from ..calibration.history import History
from ..calibration.inputs import STS
from ..calibration.mapped import CALIB_T
from ..calibration.probes import Probes
from ..calibration.selector import Selector
from ..core.errors import SelectiveError, listed, require_choice
from ..core.identity import content_keys
from ..core.labels import match_labels
from ..core.numeric import Array
from ..core.table import Header
from ..data.docs import text_of, texts_of, was_shortened
from ..model.classifier import Classifier, LoadOptions
from ..model.container import wrap
from ..model.encoding import TRUNCATIONS
from ..model.inference import Backend
from ..model.location import TRUST_VARIABLE
from ..model.similarity import Similarity
from .component import other_weights
from .doc_component import DocComponent, DocSettings, Item, Observation
from .judgement import Judgement
from .scorer import gold_label

Text = str | Span | Doc
_EXACT = "exact"
"""In the header of every selector whose model kept its markers and was never misled by padding."""


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(DocSettings):
    model_name: str | None
    max_length: int | None
    truncation: str
    on_truncation: str
    runtime: str
    precision: str
    sts_model: str
    trust_remote_code: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("truncation", self.truncation, TRUNCATIONS)
        require_choice("on_truncation", self.on_truncation, ("score", "abstain"))
        Backend.choose(self.runtime, self.precision)

    @property
    def load_options(self) -> LoadOptions:
        return LoadOptions(self.max_length, self.truncation, self.trust_remote_code)

    @property
    def source(self) -> str:
        if not self.model_name:
            raise SelectiveError(
                'selective_classifier has no model. Add it with config={"model_name": NAME}.'
            )
        return self.model_name


class SelectiveClassifier(DocComponent[ClassifierSettings], TrainablePipe):
    def __init__(
        self,
        nlp: Language,
        name: str,
        settings: ClassifierSettings,
        scorer: Callable[..., Any] | None,
    ) -> None:
        DocComponent.__init__(self, name, settings, nlp.lang or "xx", scorer)
        self.vocab, self.model, self.cfg = nlp.vocab, wrap(), dict[str, Any]()
        self._loaded: Classifier | None = None
        self._probes: Probes | None = None
        self._probe_token = 0
        self._split_marker: str | None = None
        self._sts: Similarity | None = None
        self._second_model: Classifier | None = None

    def score_pairs(self, rows: Iterable[Sequence[Text] | Text]) -> list[Judgement]:
        """Judge pairs of strings or Spans, or single ones if `inputs` is `text`, without Docs."""
        size = 2 if self._settings.inputs == "pair" else 1
        judgements = []
        for batch in minibatch(rows, size=1000):
            sides = [[row] if isinstance(row, Text) else list(row) for row in batch]
            if any(len(row) != size for row in sides):
                wanted = "two texts, like [(a, b), ...]" if size == 2 else "one text"
                raise SelectiveError(f"score_pairs takes rows of {wanted}.")
            judgements += self._judge([Item([text_of(side) for side in row]) for row in sides])
        return judgements

    def set_annotations(self, docs: Iterable[Doc], scores: Sequence[Judgement]) -> None:
        docs = list(docs)
        for doc, judgement in zip(docs, scores, strict=True):
            doc.cats.update(judgement.cats)
        super().set_annotations(docs, scores)

    @property
    def hide_labels(self) -> bool:
        """spaCy lists every pipe's labels while it loads one, which must not fetch a model."""
        return self._loaded is None

    @property
    def label_data(self) -> list[str]:
        return list(self.labels)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Iterable[str] | None = None,
    ) -> None:
        """Load the model. It gets a new head only if its own lacks some of the labels."""
        names = list(labels or sorted({c for ex in get_examples() for c in ex.reference.cats}))
        if not names or (self._loaded and None not in match_labels(names, self.labels).values()):
            self._adopt(self._classifier)
            return
        if len(names) < 2:
            raise SelectiveError(f"The examples have one label ({names[0]}). Training needs two.")
        self._forget_fitted()
        self._renames = {}
        self._adopt(
            Classifier.for_training(self._settings.source, names, self._settings.load_options)
        )

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """One step on a batch. The transformer has its own dropout, so `drop` is for others."""
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        rows, gold = self._training_rows(examples)
        if rows:
            self._forget_fitted(np.union1d(self._history.trained, content_keys(rows)))
            losses[self.name] += self._classifier.backprop(rows, gold)
            if sgd:
                self.finish_update(sgd)
        return losses

    def finish_update(self, sgd: Optimizer) -> None:
        self._classifier.thinc_model.finish_update(sgd)
        self._classifier.weights_changed()

    def _training_rows(self, examples: Iterable[Example]) -> tuple[list[Sequence[str]], Array]:
        labels, rows, names = self.labels, [], []
        if len(labels) != len(self._outputs):
            raise SelectiveError(f"{self.name} has joined labels. Train the original model.")
        for example in examples:
            item, name = self._item(example.reference), gold_label(example, labels)
            if item.fault:
                self._warn_once(f"{self.name} skips training Docs that are empty or no pair.")
            elif item.texts and name is not None:
                rows.append(item.texts)
                names.append(name)
        positions = match_labels(names, labels)
        if unknown := sorted(name for name, at in positions.items() if at is None):
            raise SelectiveError(
                f"{self.name} has the labels {listed(labels)}, not {listed(unknown)}. Rename "
                "them in the data, or start a new model with `spacy-selective train`."
            )
        return rows, np.array([positions[name] for name in names])

    def _start_calibrating(self) -> None:
        if (
            self._selector
            and self._selector.header.settings.get("sts_model") != self._settings.sts_model
        ):
            self._sts = None
        super()._start_calibrating()

    def _forget_fitted(self, trained: Array | None = None) -> None:
        self._drop_selector()
        self._probes = self._second_model = None
        self._history = History() if trained is None else History(self._history.base_model, trained)

    @property
    def _classifier(self) -> Classifier:
        settings = self._settings
        return self._loaded or self._adopt(Classifier.load(settings.source, settings.load_options))

    def _adopt(self, classifier: Classifier) -> Classifier:
        self._loaded, self.model = classifier, classifier.thinc_model
        return classifier

    @property
    def _similarity(self) -> Similarity:
        if self._sts is None:
            self._sts = Similarity.from_name(
                self._settings.sts_model, self._settings.trust_remote_code
            )
        return self._sts

    @property
    def _backend(self) -> Backend:
        wanted = Backend.choose(self._settings.runtime, self._settings.precision)
        obstacle = wanted.obstacle(self._classifier.module)
        if obstacle:
            self._warn_once(f"{self.name} runs on {Backend()}, not on {wanted}: {obstacle}.")
        return Backend() if obstacle else wanted

    def _configure(self, **changes: Any) -> None:
        before = self._settings
        super()._configure(**changes)
        if self._settings.sts_model != before.sts_model:
            self._sts = None
        if self._loaded and self._settings.load_options != before.load_options:
            options = self._settings.load_options
            self._adopt(Classifier(self._loaded.tokenizer, self._loaded.module, options))

    @property
    def _outputs(self) -> Sequence[str]:
        return self._classifier.outputs

    def _item(self, doc: Doc) -> Item:
        return Item(texts_of(doc, self._settings.inputs), was_shortened(doc))

    def _available(self) -> list[str]:
        sts = [STS] if self._settings.inputs == "pair" else []
        return [*super()._available(), *sts, *(self._probes.signals if self._probes else ())]

    def _run(
        self, items: Sequence[Item], signals: Collection[str]
    ) -> tuple[Array, dict[str, Array], Array]:
        texts, backend = [item.texts or () for item in items], self._backend
        layers = self._probes.layers_for(signals) if self._probes else []
        result = self._classifier.infer(texts, backend, layers, self._probe_token)
        if self._is_inexact and self._split_marker is None:
            text, markers = (
                " ".join(" ".join(row) for row in texts),
                self._classifier.encoder.markers,
            )
            self._split_marker = next((marker for marker in markers if marker in text), None)
        columns = self._probes.columns(result.states) if self._probes and layers else {}
        if STS in signals:
            columns[STS] = self._similarity(texts, backend)
        if CALIB_T in signals and self._second_model:
            columns[CALIB_T] = np.diff(self._second_model.infer(texts, backend).logits)[:, 0]
        return result.logits, columns, result.truncated

    def _refused(self, seen: Observation) -> Array:
        return np.asarray(seen.truncated & (self._settings.on_truncation == "abstain"))

    def _encoding(self) -> dict[str, Any]:
        settings = self._settings
        return {
            "max_length": self._classifier.encoder.max_length,
            "truncation": settings.truncation,
            "on_truncation": settings.on_truncation,
        }

    def _header(self, signals: Collection[str]) -> Header:
        backend, settings = (
            self._backend,
            self._encoding() | self._label_settings() | {_EXACT: True},
        )
        if STS in signals:
            settings |= {"sts_model": self._settings.sts_model, "sts": self._similarity.fingerprint}
        if self._probes:
            settings["probes"] = self._probes.fingerprint
        task, weights = self._settings.inputs, self._classifier.fingerprint
        return Header(task, self.labels, weights, backend.runtime, backend.precision, settings)

    @property
    def _is_inexact(self) -> bool:
        return self._selector is not None and _EXACT not in self._selector.header.settings

    def _departures(self) -> list[str]:
        assert self._selector is not None
        fitted = self._selector.header
        before = {**fitted.settings, "precision": fitted.precision}
        before["max_length"] = self._classifier.encoder.usable(before["max_length"])
        now = {**self._encoding(), "precision": self._backend.precision}
        if STS in self._selector.widths and self._settings.sts_model != before["sts_model"]:
            self._warn_once(f"{self.name} keeps the STS model that it was calibrated with.")
        changes = [f"{k} is {now[k]}, not {before[k]}" for k in now if now[k] != before[k]]
        if self._is_inexact and self._split_marker:
            changes.append(f"{self._split_marker} is one token, which an earlier release split")
        if self._is_inexact and not self._classifier.ignores_padding:
            changes.append(
                "its rows are not padded, which in an earlier release changed its scores"
            )
        return changes

    def _write(self, folder: Path) -> dict[str, Any]:
        signals = self._selector.widths if self._selector else {}
        self._classifier.save(folder / "model")
        if STS in signals:
            self._similarity.save(folder / "sts")
        if CALIB_T in signals and self._second_model:
            self._second_model.save(folder / "calib_t")
        return {
            "fingerprint": self._classifier.fingerprint,
            "language": self._language,
            "renames": list(self._renames.items()),
            "history": to_state(self._history),
            "probes": to_state(self._probes),
            "probe_token": self._probe_token,
            "calib_t_max_length": self._second_model and self._second_model.encoder.max_length,
        }

    def _read(self, folder: Path, state: dict[str, Any], selector: Selector | None) -> None:
        # The config came with the files, so it cannot be what vouches for their code.
        trust = os.environ.get(TRUST_VARIABLE) == "1"
        options = replace(self._settings.load_options, trust_remote_code=trust)
        signals = selector.widths if selector else {}
        classifier = Classifier.restore(folder / "model", options)
        sts = Similarity.load(folder / "sts", trust) if STS in signals else None
        second = None
        if CALIB_T in signals:
            options = LoadOptions(state.get("calib_t_max_length"), trust_remote_code=trust)
            second = Classifier.restore(folder / "calib_t", options)
        renames = dict(state["renames"])
        if selector is not None:
            header = selector.header
            labels = tuple(dict.fromkeys(renames.get(name, name) for name in classifier.outputs))
            if (header.fingerprint, header.labels) != (classifier.fingerprint, labels):
                raise other_weights(self.name, "the classifier, or for other labels")
            for key, part in (("sts", sts), (CALIB_T, second)):
                if part is not None and part.fingerprint != header.settings[key]:
                    raise other_weights(self.name, f"its {key} model")
            if header.task != self._settings.inputs:
                raise SelectiveError(f'{self.name} was calibrated with inputs = "{header.task}".')
        # What was recorded of other weights says nothing about these.
        same = state["fingerprint"] == classifier.fingerprint
        self._history = from_state(state["history"]) if same else History()
        self._probes = from_state(state["probes"]) if same else None
        self._probe_token = state.get("probe_token", 0)
        if not trust:  # Nor for that of the STS or base model that it names.
            self._settings = replace(self._settings, trust_remote_code=False)
        self._language, self._renames = state["language"], renames
        self._sts, self._second_model = sts, second
        self._adopt(classifier)
        _ = self._backend  # Says now, not at the first Doc, if the run time is not here.
