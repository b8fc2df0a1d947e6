"""`selective_spans`: a confidence for entities and spans, whatever proposed them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span, SpanGroup

from ..calibration.selector import Selector
from ..calibration.spans import ANNOTATOR, OWN_LABEL, SCORE
from ..core.errors import SelectiveError, require_choice
from ..core.labels import label_key, match_labels
from ..core.table import Header, SignalTable
from ..signals.custom import custom_columns, custom_signals
from ..signals.spans import span_columns, span_signals
from .component import Component, Settings
from .extensions import SPAN_ATTRIBUTES, require_ours, set_verdict
from .trace import key_of, origin_of, origins, proposes_spans, spans_in
from .upstream import Upstream

_UNTRACED = "untraced"


@dataclass(frozen=True, kw_only=True)
class SpanSettings(Settings):
    spans: str
    unjudged: str
    remove_abstained: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("unjudged", self.unjudged, ("abstain", "keep"))


@dataclass(frozen=True, slots=True)
class Proposal:
    doc: int
    span: Span
    annotator: str
    score: float | None


@dataclass(frozen=True, slots=True)
class Verdict:
    span: Span
    annotator: str
    calibrated_conf: float | None
    abstain_reason: str | None

    @property
    def abstain(self) -> bool:
        return self.abstain_reason is not None


@dataclass(frozen=True)
class SpanObservation:
    table: SignalTable
    judged: Sequence[Proposal]
    """The table's rows."""
    unjudged: Sequence[Proposal]


class SelectiveSpans(Upstream, Component[SpanSettings], Pipe):
    def __init__(self, nlp: Language, name: str, settings: SpanSettings) -> None:
        Component.__init__(self, name, settings)
        self._nlp = nlp

    def predict(self, docs: Iterable[Doc]) -> list[list[Verdict]]:
        docs = list(docs)
        self._check_upstream(docs)
        verdicts: list[list[Verdict]] = [[] for _ in docs]
        selector, proposals = self._selector, self._proposals(docs)
        if selector is None:
            self._warn_once(
                f"{self.name} has no calibrator, so every span is unjudged. Fit one with "
                "`spacy-selective calibrate PIPELINE GOLD --spans ents`."
            )
            unjudged: Sequence[Proposal] = proposals
        else:
            if any(p.annotator.partition(":")[0] == _UNTRACED for p in proposals):
                self._noticed |= {"no selective_trace says who proposed some of its spans"}
            self._warn_of_departures()
            seen = self._observe(proposals, selector.header, selector.widths)
            confidence, unjudged = selector.estimator.confidence(seen.table), seen.unjudged
            accepted = self._policy.accepts(
                confidence, seen.table.predicted, selector.header.labels
            )
            for p, value, passes in zip(seen.judged, confidence.tolist(), accepted, strict=True):
                reason = None if passes else "low_confidence"
                verdicts[p.doc].append(Verdict(p.span, p.annotator, value, reason))
        reason = "unjudged" if self._settings.unjudged == "abstain" else None
        for p in unjudged:
            verdicts[p.doc].append(Verdict(p.span, p.annotator, None, reason))
        return verdicts

    def set_annotations(self, docs: Iterable[Doc], scores: Sequence[Sequence[Verdict]]) -> None:
        require_ours(Span)
        for doc, verdicts in zip(docs, scores, strict=True):
            for verdict in verdicts:
                set_verdict(
                    verdict.span, {name: getattr(verdict, name) for name in SPAN_ATTRIBUTES}
                )
            if self._settings.remove_abstained and any(verdict.abstain for verdict in verdicts):
                _remove_abstained(doc, self._settings.spans)

    def _reads(self, name: str) -> bool:
        config = self._nlp.get_pipe_config(name)
        is_own_trace = (
            config["factory"] == "selective_trace" and config["spans"] == self._settings.spans
        )
        return is_own_trace or super()._reads(name)

    def _departures(self) -> list[str]:
        running = self._nlp.pipe_names
        later = running[running.index(self.name) + 1 :] if self.name in running else []
        return super()._departures() + [
            f"{name} runs after it, so those spans are not judged"
            for name in later
            if proposes_spans(self._nlp.get_pipe_config(name), self._settings.spans)
        ]

    def _available(self) -> list[str]:
        own = [ANNOTATOR, OWN_LABEL, SCORE]
        return [*own, *span_signals(), *custom_signals(self._settings.features)]

    def _proposals(self, docs: Sequence[Doc]) -> list[Proposal]:
        key, proposals = self._settings.spans, []
        for at, doc in enumerate(docs):
            known = origins(doc, key)
            for span in spans_in(doc, key):
                origin = known.get(key_of(span)) or origin_of(span, _UNTRACED)
                proposals.append(Proposal(at, span, origin.annotator, origin.score))
        return proposals

    def _observe(
        self, proposals: Sequence[Proposal], header: Header, signals: Collection[str]
    ) -> SpanObservation:
        positions = label_positions({p.span.label_ for p in proposals}, header)
        judged = [p for p in proposals if p.span.label_ in positions]
        spans = [p.span for p in judged]
        columns = {
            ANNOTATOR: np.array([p.annotator for p in judged], dtype=object),
            OWN_LABEL: np.array([span.label_ for span in spans], dtype=object),
            # A ruler has no score, and gets one that the calibrator can tell from any real one.
            SCORE: np.array([-1.0 if p.score is None else p.score for p in judged]),
            **span_columns(signals, spans, header.settings["vector_width"]),
            **custom_columns(signals, [[span] for span in spans]),
        }
        predicted = np.array([positions[span.label_] for span in spans], dtype=np.int64)
        unjudged = [p for p in proposals if p.span.label_ not in positions]
        return SpanObservation(SignalTable(header, predicted, columns), judged, unjudged)

    def _write(self, folder: Path) -> dict[str, Any]:
        self._check_in_full()
        return {}

    def _read(self, folder: Path, state: dict[str, Any], selector: Selector | None) -> None:
        self._require_same_weights(selector)
        if selector and (key := selector.header.settings["spans"]) != self._settings.spans:
            raise SelectiveError(
                f'{self.name} was calibrated with spans = "{key}". Set that again.'
            )


def label_positions(names: Collection[str], header: Header) -> dict[str, int]:
    """The gold label that each of the pipeline's labels stands for. Unjudged ones are left out."""
    renames: Mapping[str, str] = header.settings["renames"]
    targets = {name: renames.get(label_key(name), name) for name in names}
    found = match_labels(targets.values(), header.labels)
    return {name: at for name, target in targets.items() if (at := found[target]) is not None}


def _remove_abstained(doc: Doc, key: str) -> None:
    spans = spans_in(doc, key)
    if key == "ents":
        outside = [span for span in spans if span._.abstain]
        doc.set_ents([], outside=outside, default="unmodified")
        return
    kept = [at for at, span in enumerate(spans) if not span._.abstain]
    attrs = dict(doc.spans[key].attrs)
    if "scores" in attrs:
        scores = attrs["scores"]
        if len(scores) != len(spans):  # Already out of step: the trace has each span's own.
            known = origins(doc, key)
            scores = [getattr(known.get(key_of(span)), "score", None) for span in spans]
        attrs["scores"] = scores[kept] if hasattr(scores, "shape") else [scores[at] for at in kept]
    doc.spans[key] = SpanGroup(doc, name=key, attrs=attrs, spans=[spans[at] for at in kept])
