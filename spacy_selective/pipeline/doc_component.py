"""From a classifier's logits to the Doc attributes, whichever component the logits came from."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from spacy.tokens import Doc
from spacy.training import Example

from ..calibration.history import History
from ..core.errors import SelectiveError, require_choice
from ..core.labels import LabelMap, label_key
from ..core.numeric import Array, logsumexp, softmax
from ..core.table import Header, SignalTable
from ..signals.custom import custom_columns, custom_signals
from ..signals.lexical import lexical_columns, lexical_signals
from ..signals.negation import negation_words
from .component import Component, Settings
from .extensions import DOC_ATTRIBUTES, require_ours, set_judgement
from .judgement import Judgement

_ADVICE = {
    "no_pair": "got a Doc that is not a pair, and abstains on it. Build pairs with "
    "make_pair(nlp, a, b), or join the two texts with one ' ||| '.",
    "empty": "got an empty text, and abstains on it. Filter such rows out, or look for "
    "doc._.abstain_reason == 'empty'.",
    "no_cats": "got a Doc without its cats, and abstains on it. Put it after the component "
    "that writes doc.cats.",
}


@dataclass(frozen=True, kw_only=True)
class DocSettings(Settings):
    inputs: str

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("inputs", self.inputs, ("pair", "text"))


@dataclass(frozen=True, slots=True)
class Item:
    """One row on its way in."""

    texts: Sequence[str] | None
    shortened: bool = False
    cats: Mapping[str, float] | None = None

    @property
    def fault(self) -> str | None:
        if not self.texts:
            return "no_pair"
        return None if all(text.strip() for text in self.texts) else "empty"


@dataclass(frozen=True)
class Observation:
    """The signals of those items that could be scored."""

    table: SignalTable
    truncated: Array
    faults: Sequence[str | None]
    """For every item: why it is not in the table."""


S = TypeVar("S", bound=DocSettings)


class DocComponent(Component[S]):
    def __init__(
        self, name: str, settings: S, language: str, scorer: Callable[..., Any] | None
    ) -> None:
        super().__init__(name, settings)
        self.scorer, self._language = scorer, language
        self._renames: dict[str, str] = {}
        self._history = History()

    @property
    def _outputs(self) -> Sequence[str]:
        """The model's own names for its labels."""
        raise NotImplementedError

    def _item(self, doc: Doc) -> Item:
        raise NotImplementedError

    def _run(
        self, items: Sequence[Item], signals: Collection[str]
    ) -> tuple[Array, dict[str, Array], Array]:
        """The logits by output, the model's own signals, and which rows were truncated."""
        raise NotImplementedError

    def _header(self, signals: Collection[str]) -> Header:
        raise NotImplementedError

    def _available(self) -> list[str]:
        """Every signal that a calibrator could be given."""
        return [*lexical_signals(self._settings.inputs), *custom_signals(self._settings.features)]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._renames.get(name, name) for name in self._outputs))

    def _rename(self, renames: LabelMap) -> None:
        """Outputs that get one name become one label, with the sum of their probabilities."""
        current = [label_key(self._renames.get(name, name)) for name in self._outputs]
        if self._renames and current == [label_key(renames.for_model(x)) for x in self._outputs]:
            return  # The map that it was calibrated with. A swap must not be made twice.
        before, spelling = self.labels, dict[str, str]()
        names = [renames.for_model(self._renames.get(name, name)) for name in self._outputs]
        names = (
            [spelling.setdefault(label_key(name), name) for name in names]
            if renames.model
            else names
        )
        if len(set(names)) < 2:
            raise SelectiveError(f"{self.name} would have one label only. It needs two or more.")
        if self._selector is not None and len(set(names)) != len(before):
            raise SelectiveError(
                "--label-map joins labels that this pipeline was calibrated to tell apart. "
                "Run calibrate with that --label-map first."
            )
        self._renames = {
            old: new for old, new in zip(self._outputs, names, strict=True) if old != new
        }
        if self._selector is not None:
            self._selector = self._selector.relabelled(self.labels)

    def _by_label(self, logits: Array) -> Array:
        labels = self.labels
        if len(labels) == logits.shape[1]:
            return logits
        names = np.array([self._renames.get(name, name) for name in self._outputs])
        return np.column_stack([logsumexp(logits[:, names == label]) for label in labels])

    def _label_settings(self) -> dict[str, Any]:
        """The part of a header that both kinds of classifier have."""
        outputs = [[name, self._renames.get(name, name)] for name in self._outputs]
        return {"outputs": outputs, "lang": self._language, "negations": self._negations()}

    def _negations(self) -> list[str]:
        """A selector keeps its own words, so that an edited list cannot move its features."""
        if self._selector is not None:
            return list(self._selector.header.settings["negations"])
        return sorted(negation_words(self._language))

    def _fault(self, item: Item) -> str | None:
        return item.fault

    def _observe(
        self, items: Sequence[Item], signals: Collection[str] | None = None
    ) -> Observation:
        """Run the model once a row, and compute these signals: by default, the selector's."""
        if signals is None:
            signals = self._selector.widths if self._selector else ()
        faults = [self._fault(item) for item in items]
        good = [item for item, fault in zip(items, faults, strict=True) if fault is None]
        if not good:
            header = Header(self._settings.inputs, (), "")
            empty = SignalTable(header, np.empty(0, np.int64), {}, np.empty((0, 2)))
            return Observation(empty, np.empty(0, bool), faults)
        logits, own, truncated = self._run(good, signals)
        header, texts = self._header(signals), [item.texts or () for item in good]
        negations = frozenset(header.settings["negations"])
        columns = {
            **lexical_columns(header.task, signals, texts, negations),
            **own,
            **custom_columns(signals, texts),
        }
        logits = self._by_label(logits)
        table = SignalTable(header, logits.argmax(axis=1), columns, logits)
        return Observation(table, truncated | [item.shortened for item in good], faults)

    def _refused(self, seen: Observation) -> Array:
        """The rows of the table that abstain, as truncated, whatever their confidence."""
        return np.zeros(len(seen.table), dtype=bool)

    def _confidence(self, table: SignalTable) -> Array:
        if self._selector is not None:
            self._warn_of_departures()
            return self._selector.estimator.confidence(table)
        self._warn_once(
            f"{self.name} has no calibrator, so calibrated_conf is None and the threshold "
            "applies to maxprob. Fit one with `spacy-selective calibrate`."
        )
        return table.maxprob

    def _judge(self, items: Sequence[Item]) -> list[Judgement]:
        seen = self._observe(items)
        for fault in set(seen.faults):
            if fault is not None:
                self._warn_once(f"{self.name} {_ADVICE[fault]}")
        judged = iter(self._judge_table(seen) if len(seen.table) else ())
        return [
            Judgement(None, {}, None, None, True, fault, item.shortened) if fault else next(judged)
            for item, fault in zip(items, seen.faults, strict=True)
        ]

    def _judge_table(self, seen: Observation) -> Iterable[Judgement]:
        table, labels = seen.table, seen.table.header.labels
        confidence = self._confidence(table)
        accepted = self._policy.accepts(confidence, table.predicted, labels)
        reasons = np.where(
            self._refused(seen), "truncated", np.where(accepted, "", "low_confidence")
        )
        columns = (table.predicted, softmax(table.logits), confidence, reasons, seen.truncated)
        for top, cats, value, reason, cut in zip(*(c.tolist() for c in columns), strict=True):
            calibrated = value if self._selector else None
            by_label = dict(zip(labels, cats, strict=True))
            yield Judgement(
                labels[top], by_label, cats[top], calibrated, bool(reason), reason or None, cut
            )

    def predict(self, docs: Iterable[Doc]) -> list[Judgement]:
        return self._judge([self._item(doc) for doc in docs])

    def set_annotations(self, docs: Iterable[Doc], scores: Sequence[Judgement]) -> None:
        require_ours(Doc)
        for doc, judgement in zip(docs, scores, strict=True):
            set_judgement(doc, self.name, {name: judgement[name] for name in DOC_ATTRIBUTES})

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        if self.scorer is None:
            return {}
        return dict(
            self.scorer(examples, **{**kwargs, "component": self.name, "labels": self.labels})
        )
