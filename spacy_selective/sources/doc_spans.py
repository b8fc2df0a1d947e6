"""The entities or the span group that components before ours have proposed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from spacy.language import Language

from ..calibration.spans import ANNOTATOR, OWN_LABEL, SCORE
from ..core.errors import SelectiveError, listed, require_choice
from ..core.header import Header, Request, SourceStamp
from ..core.labels import LabelMap, label_key, match_labels
from ..core.table import SignalTable
from .base import Batch, Predictions, Settings, Source, States, Unscored, add_component
from .origins import key_of, origin_of, origins, proposes_spans, spans_in
from .upstream import DownstreamSource, Upstream

_TRACE, _UNTRACED = "selective_trace", "untraced"
# spaCy's own components that never add a span.
_INERT = (
    *("tok2vec", "transformer", "curated_transformer", "tagger", "morphologizer", "parser"),
    *("senter", "sentencizer", "attribute_ruler", "lemmatizer", "trainable_lemmatizer"),
    *("merge_entities", "merge_noun_chunks", "doc_cleaner", "entity_linker"),
    *("textcat", "textcat_multilabel"),
)


@dataclass(frozen=True, kw_only=True)
class SpanSettings(Settings):
    spans: str
    unjudged: str
    remove_abstained: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("unjudged", self.unjudged, ("abstain", "keep"))


@dataclass(frozen=True)
class SpansStamp(SourceStamp):
    kind = "doc_spans"
    has_logits: ClassVar[bool] = False
    renames: Mapping[str, str]
    """From the key of a label that the pipeline gives, to the gold label that it stands for."""
    upstream: Upstream


class DocSpans(DownstreamSource):
    """Its labels are the gold data's. A span with any other is unjudged."""

    factory = "selective_spans"
    settings: SpanSettings
    _labels: tuple[str, ...] = ()
    _renames: Mapping[str, str] = {}
    _met_untraced = False

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> Source | None:
        """With a trace after each component that could add spans. Earlier ones are replaced."""
        if nlp is None or not (key := request.spans):
            return None
        name, config = None, dict[str, Any](spans=key)
        for old in _ours(nlp, key, _TRACE, cls.factory):
            if (own := dict(nlp.get_pipe_config(old))).pop("factory") == cls.factory:
                name, config = old, own | {"threshold": None}
            nlp.remove_pipe(old)
        annotators = [own for own in nlp.pipe_names if _may_add_spans(nlp, own, key)]
        if not annotators:
            raise SelectiveError(
                f"No component of {model} ({listed(nlp.pipe_names)}) proposes spans in {key}. Add "
                "a ner, a ruler or a spancat, or name the right span group with --spans."
            )
        for at, annotator in enumerate(["input", *annotators]):
            is_ner = at > 0 and nlp.get_pipe_meta(annotator).factory in ("ner", "beam_ner")
            nlp.add_pipe(
                _TRACE,
                _free_name(nlp, f"{_TRACE}_{annotator}", key),
                config={"annotator": annotator, "spans": key, "beam": request.beam and is_ner},
                before=None if at else annotators[0],
                after=annotator if at else None,
            )
        return add_component(nlp, cls.factory, name or _free_name(nlp, cls.factory, key), **config)

    @property
    def request(self) -> Request:
        traces = _ours(self.nlp, self.settings.spans, _TRACE)
        beam = any(self.nlp.get_pipe_config(name)["beam"] for name in traces)
        return Request("text", spans=self.settings.spans, beam=beam)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        if not self._labels:  # Once they are calibrated, other gold data are matched to them.
            spellings = {label_key(name): name for name in sorted(gold, reverse=True)}
            self._labels, self._renames = tuple(spellings.values())[::-1], dict(renames.model)

    def position_of(self, name: str) -> int | None:
        """Of the gold label that one of the pipeline's stands for."""
        return _positions([name], self._renames, self._labels).get(name)

    def header(self) -> Header:
        upstream = self.upstream()
        stamp = SpansStamp(self._renames, upstream)
        return Header(self.request, self._labels, upstream.fingerprint, stamp)

    def predict(self, batch: Batch, fitted: Header | None, states: States | None) -> Predictions:
        self.notice_origin(batch.docs)
        header, found = fitted or replace(self.header(), labels=()), []
        for row, doc in enumerate(batch.docs):
            known = origins(doc, self.settings.spans)
            for span in spans_in(doc, self.settings.spans):
                found.append((row, span, known.get(key_of(span)) or origin_of(span, _UNTRACED)))
        self._met_untraced |= any(own.annotator.startswith(_UNTRACED) for *_, own in found)
        positions = label_positions({span.label_ for _, span, _ in found}, header)
        unscored = [
            Unscored(row, "unjudged", span.label_, (span, origin.annotator))
            for row, span, origin in found
            if span.label_ not in positions
        ]
        judged = [entry for entry in found if entry[1].label_ in positions]
        spans = [span for _, span, _ in judged]
        columns = {
            ANNOTATOR: np.array([own.annotator for *_, own in judged], dtype=object),
            OWN_LABEL: np.array([span.label_ for span in spans], dtype=object),
            # A ruler has no score, and gets one that the calibrator can tell from any real one.
            SCORE: np.array([-1.0 if own.score is None else own.score for *_, own in judged]),
        }
        table = SignalTable(
            header,
            np.array([positions[span.label_] for span in spans], dtype=np.int64),
            columns,
            rows=np.array([row for row, *_ in judged], dtype=np.int64),
            offsets=np.array([(span.start_char, span.end_char) for span in spans]),
        )
        return Predictions(table, unscored, [[span] for span in spans])

    def reads(self, name: str) -> bool:
        config = self.nlp.get_pipe_config(name)
        is_own_trace = config["factory"] == _TRACE and config["spans"] == self.settings.spans
        return is_own_trace or super().reads(name)

    def differences(self, fitted: Header) -> list[str]:
        running = self.nlp.pipe_names
        later = running[running.index(self.name) + 1 :] if self.name in running else []
        found = super().differences(fitted) + [
            f"{name} runs after it, so those spans are not judged"
            for name in later
            if proposes_spans(self.nlp.get_pipe_config(name), self.settings.spans)
        ]
        return (
            found + ["no selective_trace says who proposed some of its spans"] * self._met_untraced
        )

    def restore(self, annotated: Header) -> bool:
        return isinstance(annotated.source, SpansStamp) and self.is_unchanged(annotated)

    def trimmed(self, fitted: Header, signals: Collection[str]) -> Header:
        if SCORE not in signals:
            for name in _ours(self.nlp, self.settings.spans, _TRACE):
                self.nlp.get_pipe_config(name)["beam"] = False
                cast(Any, self.nlp.get_pipe(name)).beam = False
        stamp = replace(cast(SpansStamp, fitted.source), upstream=self.upstream())
        return replace(fitted, source=stamp)

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        if fitted is not None:
            if (key := fitted.request.spans) != self.settings.spans:
                raise SelectiveError(f'{self.name} was calibrated with spans = "{key}". Set that.')
            self._labels, self._renames = fitted.labels, cast(SpansStamp, fitted.source).renames
        return super().load(folder, state, fitted)


def label_positions(names: Collection[str], header: Header) -> dict[str, int]:
    """The gold label that each of the pipeline's labels stands for. Unjudged ones are left out."""
    return _positions(names, cast(SpansStamp, header.source).renames, header.labels)


def _positions(
    names: Collection[str], renames: Mapping[str, str], labels: Sequence[str]
) -> dict[str, int]:
    targets = {name: renames.get(label_key(name), name) for name in names}
    found = match_labels(targets.values(), labels)
    return {name: at for name, target in targets.items() if (at := found[target]) is not None}


def _ours(nlp: Language, key: str, *factories: str) -> Sequence[str]:
    configs = {name: nlp.get_pipe_config(name) for name in nlp.component_names}
    return [k for k, v in configs.items() if v["factory"] in factories and v["spans"] == key]


def _free_name(nlp: Language, name: str, key: str) -> str:
    return f"{name}_{key}" if name in nlp.component_names else name


def _may_add_spans(nlp: Language, name: str, key: str) -> bool:
    config = nlp.get_pipe_config(name)
    if (known := proposes_spans(config, key)) is not None:
        return known
    return config["factory"] not in _INERT and not config["factory"].startswith("selective_")
