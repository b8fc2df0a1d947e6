"""A Hugging Face sequence classifier, which our component runs itself."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..calibration.closeness import Boundary, EachTag, TopLabel
from ..core.errors import SelectiveError, note, require_choice, warn
from ..core.header import Header, Request
from ..core.numeric import Array, label_log_odds
from ..core.progress import chunks_of, run_rows
from ..io.docs import blank
from ..model.classifier import Classifier, Inference, LoadOptions, declares_tags
from ..model.container import holder
from ..model.encoding import TRUNCATIONS
from ..model.hardware import has_onednn_int8
from ..model.inference import Backend
from ..model.location import trusts_saved_code
from ..model.windows import longer_side, passages_of, with_text
from .abilities import DetectsTags, HasCheckpoints, HasExactLogits, HasHiddenStates, ReadsWindows
from .base import Batch, Changes, Predictions, Settings, Source, States, Texts, add_component
from .configs import ClassifierConfig
from .history import History, history_of
from .labelled import LabelSource, LabelStamp

_QUOTED_TOKENS = 48
_SCORE_SETTINGS = ("max_length", "truncation", "on_truncation", "precision")


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(ClassifierConfig, Settings):
    """The config of `selective_classifier`, with its values checked."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("truncation", self.truncation, TRUNCATIONS)
        require_choice("on_truncation", self.on_truncation, ("windows", "abstain", "score"))
        Backend.choose(self.runtime, self.precision)

    @property
    def load_options(self) -> LoadOptions:
        """Return the settings that loading the model depends on."""
        windows = self.on_truncation == "windows"
        return LoadOptions(self.max_length, self.truncation, self.trust_remote_code, windows)

    @property
    def location(self) -> str:
        """Return the model's name or folder. Raises SelectiveError if there is none."""
        if not self.model_name:
            raise SelectiveError(
                'selective_classifier has no model. Add it with config={"model_name": NAME}.'
            )
        return self.model_name


@dataclass(frozen=True)
class ClassifierStamp(LabelStamp):
    """The settings that shaped a classifier's scores."""

    kind = "classifier"
    max_length: int
    truncation: str
    on_truncation: str
    runtime: str
    precision: str
    exact: bool = True
    """False in format 1, when marker tokens were split and some models were misled by padding."""
    device: str | None = None
    """The kind of device that ran the model, if it ran in half precision."""


def entailment_among(labels: Sequence[str]) -> int | None:
    """Return the position of the entailment label among `labels`, or None."""
    return next((n for n, name in enumerate(labels) if name.lower().startswith("entail")), None)


class TransformerSource(LabelSource, HasExactLogits, ReadsWindows):
    """A source that holds a Hugging Face sequence classifier. Subclasses say how it is asked."""

    needs_docs = False
    settings: ClassifierSettings

    def __init__(self, nlp: Language, name: str, settings: ClassifierSettings) -> None:
        super().__init__(nlp, name, settings)
        self.thinc_model = holder()
        self.loaded: Classifier | None = None
        self._split_marker: str | None = None

    @property
    def classifier(self) -> Classifier:
        """Return the model, which is loaded on first use."""
        if self.loaded is None:
            self.adopt(Classifier.load(self.settings.location, self.settings.load_options))
            try:
                self.check_model()
            except SelectiveError:
                self.loaded = None
                raise
        return cast(Classifier, self.loaded)

    @abstractmethod
    def check_model(self) -> None:
        """Raise SelectiveError if the model that was just loaded does not fit the settings."""

    @abstractmethod
    def infer(self, rows: Sequence[Texts], backend: Backend, states: States | None) -> Inference:
        """Run the model on `rows` in this `backend`, and return logits and the wanted `states`."""

    def adopt(self, classifier: Classifier) -> Classifier:
        """Make `classifier` the source's model, and return it."""
        self.loaded, self.thinc_model.layers[:] = classifier, [classifier.thinc_model]
        return classifier

    def configure(self, **changes: Any) -> None:
        before = self.settings.load_options
        super().configure(**changes)
        if self.loaded and (options := self.settings.load_options) != before:
            self.adopt(Classifier(self.loaded.tokenizer, self.loaded.module, options))

    @property
    def backend(self) -> Backend:
        wanted = Backend.choose(self.settings.runtime, self.settings.precision)
        return wanted.on(self.classifier.module, self.name, self.warn_once)

    @property
    def boundary(self) -> Boundary:
        return EachTag() if self.has_tags else TopLabel()

    def runtime_for(self, precision: str) -> str:
        return "torch" if precision == "int8" and has_onednn_int8() else "auto"

    def require_backend(self) -> None:
        wanted = Backend.choose(self.settings.runtime, self.settings.precision)
        wanted.require(self.classifier.module)

    def header(self) -> Header:
        stamp = ClassifierStamp(
            self.named_outputs,
            self.classifier.encoder.max_length,
            self.settings.truncation,
            self.settings.on_truncation,
            **vars(self.backend),
        )
        return Header(self.request, self.labels, self.classifier.fingerprint, stamp)

    def score(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        texts = [batch.texts[row] for row in rows]
        result = self.infer(texts, Backend() if batch.exact else self.backend, states)
        if not cast(ClassifierStamp, header.source).exact and self._split_marker is None:
            joined, markers = " ".join(map(" ".join, texts)), self.classifier.encoder.markers
            self._split_marker = next((marker for marker in markers if marker in joined), None)
        truncated = result.truncated | batch.shortened[rows]
        is_vetoed = truncated & (self.settings.on_truncation != "score")
        vetoes = np.where(is_vetoed, "truncated", np.array(None))
        table = self.table(header, result.logits, rows, vetoes=vetoes, truncated=truncated)
        windows = [*map(self.by_label, result.windows)]
        return Predictions(table, (), states=result.states, windows=windows)

    def as_input(self, row: Texts) -> Texts:
        """Return the longest row that the model is given for `row`."""
        return row

    def adapt_to(self, rows: Sequence[Texts]) -> None:
        cut = (self.classifier.passages(chunk, self.as_input) for chunk in chunks_of(rows))
        self.cut_rows = sum(int((passages.counts > 1).sum()) for passages in cut)

    def count_truncated(self, rows: Sequence[Texts]) -> int:
        """Return how many of these rows the model cannot read in full. Only the tokenizer runs."""
        count = 0
        for passages in (self.classifier.passages(x, self.as_input) for x in chunks_of(rows)):
            fits = self.classifier.encoder.fits([*map(self.as_input, passages.rows)])
            count += sum(not row.all() for row in passages.split(np.array(fits)))
        return count

    def deciding_passage(self, row: Texts, label: int, *, against: bool) -> str | None:
        """Take the window with the strongest score, and within it the strongest few sentences."""

        def strongest(rows: Sequence[Texts]) -> Texts:
            logits = self.by_label(self.infer(rows, self.backend, None).logits)
            odds = label_log_odds(logits, np.full(len(rows), label))
            scores = logits[:, label] if self.has_tags else odds
            return rows[int(scores.argmin() if against else scores.argmax())]

        passages, encoder = self.classifier.passages([row], self.as_input), self.classifier.encoder
        if not passages.is_cut:
            return None
        side, window = longer_side(row, encoder), strongest(passages.rows)
        parts = passages_of(window[side], encoder, _QUOTED_TOKENS)
        return strongest([with_text(window, side, text) for text, _ in parts])[side]

    def exact_logits(self, rows: Sequence[Texts]) -> Array:
        orders = [rows, *[[row[::-1] for row in rows]] * self.settings.symmetric]
        found = [self.by_label(self.infer(texts, Backend(), None).logits) for texts in orders]
        return np.asarray(np.mean(found, axis=0))

    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        same = (fitted.fingerprint, fitted.labels) == (self.classifier.fingerprint, self.labels)
        retrained = [] if same else ["the classifier, or for other labels"]
        return Changes(retrained, [] if weights_only else self._differences(fitted))

    def _differences(self, fitted: Header) -> list[str]:
        """Return, in words, each setting that shapes the scores and is not as in `fitted`."""
        stamp, backend = cast(ClassifierStamp, fitted.source), self.backend
        calibrated = Backend(stamp.runtime, stamp.precision, stamp.device)
        then = vars(stamp) | {"max_length": self.classifier.encoder.usable(stamp.max_length)}
        then["precision"] = calibrated.arithmetic
        now = vars(self.header().source) | {"precision": backend.arithmetic}
        found = [f"{k} is {now[k]}, not {then[k]}" for k in _SCORE_SETTINGS if now[k] != then[k]]
        if backend.precision == calibrated.precision and backend.device != calibrated.device:
            found.append(f"{backend.precision} runs on {backend.device}, not {calibrated.device}")
        if not stamp.exact and self._split_marker:
            found.append(f"{self._split_marker} is one token, which an earlier release split")
        if not stamp.exact and not self.classifier.ignores_padding:
            found.append("its rows are not padded, which in an earlier release changed its scores")
        return found

    def restore(self, annotated: Header) -> bool:
        stamp = annotated.source
        if not isinstance(stamp, ClassifierStamp):
            return False
        settings = {name: getattr(stamp, name) for name in (*_SCORE_SETTINGS, "runtime")}
        self.configure(**settings)
        return self.classifier.fingerprint == annotated.fingerprint and self.restore_labels(stamp)

    def save(self, folder: Path) -> dict[str, Any]:
        self.classifier.save(folder / "model")
        return super().save(folder) | {"fingerprint": self.classifier.fingerprint}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        options = replace(self.settings.load_options, trust_remote_code=trusts_saved_code())
        classifier = Classifier.restore(folder / "model", options)
        fitted = super().load(folder, state, fitted)
        if self.adopt(classifier).fingerprint != state["fingerprint"]:
            self.history, self.learnt = History(), {}  # They were about other weights.
        if classifier.multi_label and not self.has_tags:
            warn(
                f"{folder} is a multi-label model that was calibrated as an exclusive one, so "
                "doc.cats and maxprob are not its own scores. Calibrate the original model again."
            )
        _ = self.backend  # Says now, not at the first Doc, if the run time is not here.
        return fitted


class SequenceClassifier(TransformerSource, DetectsTags, HasHiddenStates, HasCheckpoints):
    """A fine-tuned classifier of texts or pairs, with one output for each label."""

    factory = "selective_classifier"

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> Source | None:
        if nlp is not None or request.spans:
            return None
        nlp = blank(request.lang or "en")
        config = {"model_name": model, "inputs": request.inputs, "multi_label": request.tags}
        source = add_component(nlp, cls.factory, None, **config)
        source.history = history_of(model)
        return source

    @classmethod
    def gives_tags(
        cls, nlp: Language | None, model: str, rows: Callable[[], Sequence[Texts]]
    ) -> bool:
        return nlp is None and declares_tags(model)

    @property
    def has_tags(self) -> bool:
        stated = self.settings.multi_label
        return bool(self.classifier.multi_label if stated is None else stated)

    def check_model(self) -> None:
        stated, declared = self.settings.multi_label, self.classifier.multi_label
        if None not in (stated, declared) and stated != declared:
            kind = "is a multi-label model" if declared else "has exclusive labels"
            raise SelectiveError(
                f"{self.settings.model_name} {kind}. Pass --{'no-' * (not declared)}multi-label, "
                f"or set multi_label to {declared}. `train` makes a model of either kind."
            )

    @property
    def outputs(self) -> Sequence[str]:
        return self.classifier.outputs

    @property
    def added_labels(self) -> tuple[str, ...]:
        old = {label for output, label in self.named_outputs if output not in self.history.added}
        return tuple(label for label in self.labels if label not in old)

    def infer(self, rows: Sequence[Texts], backend: Backend, states: States | None) -> Inference:
        return self.classifier.infer(rows, backend, *(states or ()))

    def probed_states(self) -> States | None:
        token = self.classifier.probe_token
        if token is None:
            note(f"{self.settings.model_name} returns no hidden_states, so it gets no probes.")
        return None if token is None else States(self.classifier.probe_layers, token)

    def checkpoint_logits(self, checkpoint: Path, rows: Sequence[Texts]) -> Array:
        model = Classifier.load(str(checkpoint), self.settings.load_options, like=self.classifier)
        if model.fingerprint == self.classifier.fingerprint:
            model = self.classifier
        title = f"Scoring with {checkpoint.name}"
        parts = run_rows(title, rows, lambda chunk: model.infer(chunk, self.backend).logits)
        return np.concatenate(parts)
