"""Labelled stretches of a text. One is right if a gold span has the same characters and label."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
from spacy.tokens import Doc, Span, SpanGroup

from ..calibration.familiar import DEFAULT_UNFAMILIAR
from ..calibration.selector import Decisions
from ..calibration.spans import ANNOTATOR
from ..core.errors import SelectiveError, listed, warn
from ..core.header import Header, Request
from ..core.labels import match_labels
from ..core.numeric import Array
from ..core.table import Omissions, SignalTable
from ..datasets.dataset import Dataset, TextRow
from ..datasets.span_examples import read_gold_spans
from ..io.exports.answers import structured
from ..io.exports.gold_spans import GoldSpan
from ..io.rows import Reader
from ..promises.checking import Trials
from ..promises.mask import Mask
from ..promises.policy import Policy
from ..reporting.figures import TaskFigures
from ..reporting.summary import Case
from ..reporting.wording import Wording
from ..sources.abilities import switch_word_scores
from ..sources.base import Batch, Predictions, Texts
from ..sources.doc_spans import DocSpans, SpanSettings, label_positions
from ..sources.origins import key_of, origins, spans_in
from .base import Graded, Record, Task, recorded_verdict, with_origin
from .extensions import SPAN_ATTRIBUTES, require_ours, set_verdict
from .masks import MaskedFile, findable, masked_stretches
from .question import Question
from .redaction import mask_fields, set_mask
from .render import render_stretch

_CONTEXT_TOKENS, _MOST_CHARS_SHOWN = 20, 3000


@dataclass(frozen=True, slots=True)
class Verdict:
    span: Span
    annotator: str
    calibrated_conf: float | None
    abstain_reason: str | None

    @property
    def abstain(self) -> bool:
        return self.abstain_reason is not None

    def record(self) -> Record:
        span = self.span
        place = {"start": span.start_char, "end": span.end_char}
        names = {"label": span.label_, "text": span.text, "annotator": self.annotator}
        return place | names | {name: getattr(self, name) for name in SPAN_ATTRIBUTES}


class Verdicts(list[Verdict]):
    """Those of one Doc."""

    mask: list[list[int]] | None = None


class SpanTask(Task):
    methods = ("precision", "logistic", "context")
    subject = Span
    words = Wording(
        unit="spans",
        share_right="Precision",
        baseline="their annotators' precision",
        candidates="spans",
        verb="accepts",
        column="Accepted",
        everything="Accepting all",
    )
    without_calibrator = (
        "every span is unjudged. Fit one with "
        "`spacy-selective calibrate PIPELINE GOLD --spans ents`."
    )
    unfamiliar = DEFAULT_UNFAMILIAR
    needs_calibrator = True
    refused_options: ClassVar = {
        "calibrate": {
            name: f"--{name.replace('_', '-')} is for classifiers, not for --spans."
            for name in (
                "checkpoints",
                "component",
                "train",
                "multi_label",
                "zero_shot",
                "describe",
            )
        },
        "any": {
            "unknown_labels": "--unknown-labels is for classifiers. A wrong span counts anyway.",
            "shortlist": "--shortlist is for classifiers, not for spans.",
            "max_slowdown": "--max-slowdown is for classifiers. For spans, --no-beam saves most.",
        },
        "evaluate": {
            "annotations": "--annotations adds training dynamics, which spans do not have."
        },
        "apply": dict.fromkeys(
            ("label", "label_map"),
            "apply leaves the labels of spans alone. Use `evaluate` for gold spans.",
        ),
    }

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is not None

    @classmethod
    def read_gold(
        cls, reader: Reader, data: Any, request: Request, split_by: str | None
    ) -> Dataset:
        return read_gold_spans(reader, data, str(request.spans), split_by)

    @property
    def title(self) -> str:
        return "spans"

    @property
    def _settings(self) -> SpanSettings:
        return cast(SpanSettings, self.source.settings)

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        table, unjudged = found.table, Counter(str(own.label) for own in found.unscored)
        gold, counts = _gold(data, table.header)
        if not len(table):
            raise SelectiveError(_nothing_proposed(title, data, table.header, unjudged))
        places = map(tuple, np.column_stack([table.rows, table.offsets]).tolist())
        # Where the same characters have several gold labels, the one that was proposed counts.
        labels = np.array(
            [
                own if own in gold.get(place, ()) else min(gold.get(place, ()), default=-1)
                for place, own in zip(places, table.predicted.tolist(), strict=True)
            ]
        )
        table = with_origin(table, data, gold=labels, correct=table.predicted == labels)
        is_sampled = ~data.is_uncertain
        silent = int(is_sampled.sum() - is_sampled[np.unique(table.rows)].sum())
        table = replace(
            table, omissions=table.omissions + Omissions(texts=int(is_sampled.sum()), silent=silent)
        )
        if found.words:
            positions = _positions(data.label_names, table.header)
            table = replace(table, findable=findable(data, found.words, positions))
        table = _annotated(table, data)
        return Graded(table, unjudged=unjudged, gold_counts=counts, words=found.words)

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        found = _under_mask(graded, decisions, data)
        return {} if found is None else {Mask.rule: found.trials}

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        found = _under_mask(graded, decisions, data)
        return [] if found is None else [found.figures()]

    def prepare(self, policy: Policy) -> None:
        switch_word_scores(self.source, bool(policy.cuts_of(Mask.rule)))

    def safe_fields(self, policy: Policy) -> tuple[str, ...]:
        return ("redacted", "mask") if policy.cuts_of(Mask.rule) else ()

    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        labels = (*table.header.labels, None)  # No gold span there has the position -1.
        columns = (table.rows, table.offsets.tolist(), table.gold, table.columns[ANNOTATOR])
        return table, [
            {"text": data.texts_at(row)[0][start:end], "line": data.examples[row].line}
            | {"start": start, "end": end, "label": labels[gold], "annotator": annotator}
            for row, (start, end), gold, annotator in zip(*columns, strict=True)
        ]

    def mistakes(
        self, table: SignalTable, data: Dataset, rerun: Callable[[Texts], tuple[Doc, Any]]
    ) -> list[Case]:
        # A long text often holds many of them, and is run only once.
        reruns, cases = {row: rerun(data.texts_at(row)) for row in set(table.rows)}, []
        for row, (start, end), label in zip(
            table.rows, table.offsets.tolist(), table.predicted, strict=True
        ):
            (doc, verdicts), (text,) = reruns[row], data.texts_at(row)
            near = [own for own in data.examples[row].spans if own.start < end and start < own.end]
            gold = ", ".join(f"{text[own.start : own.end]} ({own.label})" for own in near)
            mistake = cast(Span, doc.char_span(start, end, alignment_mode="expand"))
            stretch = doc[max(mistake.start - _CONTEXT_TOKENS, 0) : mistake.end + _CONTEXT_TOKENS]
            shown = [(own.span, own.calibrated_conf, own.abstain) for own in verdicts]
            html = render_stretch(stretch, shown) if len(stretch.text) < _MOST_CHARS_SHOWN else ""
            predicted = f"{text[start:end]} ({table.header.labels[label]})"
            cases.append(Case((), predicted, gold or "nothing", html=html))
        return cases

    def facets(self, table: SignalTable) -> dict[str, Array]:
        return {"annotators": table.columns[ANNOTATOR]}

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Verdicts]:
        verdicts = [Verdicts() for _ in batch.docs]
        if cuts := decisions.policy.values_of(Mask.rule, found.table.header.labels):
            for of_doc, words in zip(verdicts, found.words, strict=True):
                of_doc.mask = masked_stretches(words, cuts)
        columns = (found.table.rows, found.table.columns[ANNOTATOR], decisions.confidence.tolist())
        for (span,), reason, row, annotator, confidence in zip(
            found.subjects, decisions.reasons, *columns, strict=True
        ):
            verdicts[row].append(Verdict(span, annotator, confidence, reason))
        for row, reason, _, (span, annotator) in found.unscored:
            is_kept = self._settings.unjudged == "keep"
            verdicts[row].append(Verdict(span, annotator, None, None if is_kept else reason))
        return verdicts

    def set_annotations(self, docs: Sequence[Doc], results: Sequence[Sequence[Verdict]]) -> None:
        require_ours(Span)
        for doc, verdicts in zip(docs, results, strict=True):
            if (mask := getattr(verdicts, "mask", None)) is not None:
                set_mask(doc, mask)
            for verdict in verdicts:
                set_verdict(
                    verdict.span, {name: getattr(verdict, name) for name in SPAN_ATTRIBUTES}
                )
            if self._settings.remove_abstained and any(verdict.abstain for verdict in verdicts):
                _remove_abstained(doc, self._settings.spans)

    def records(self, batch: Batch, results: Sequence[Verdicts]) -> list[Record]:
        return [
            {"spans": [own.record() for own in sorted(verdicts, key=lambda v: key_of(v.span)[:2])]}
            | ({"truncated": True} if shortened else {})
            | mask_fields(doc, verdicts.mask)
            for doc, verdicts, shortened in zip(batch.docs, results, batch.shortened, strict=True)
        ]

    def record_types(self, verdict: Mapping[str, type], policy: Policy) -> Mapping[str, Any]:
        span = {"start": int, "end": int, "label": str, "text": str, "annotator": str}
        masked = {"mask": [[int]], "redacted": str} if self.safe_fields(policy) else {}
        return {"spans": [{**span, **verdict}], "truncated": bool, **masked}

    def verdicts_in(self, record: Record) -> Sequence[Record]:
        return list(record["spans"])

    def counts_for_coverage(self, verdict: Record) -> bool:
        """Calibration saw no unjudged span."""
        return verdict["calibrated_conf"] is not None

    def needs_review(self, record: Record) -> bool:
        return bool(record.get("truncated")) or super().needs_review(record)

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        return {"something masked": bool(record["mask"])} if "mask" in record else {}

    def as_written(self, record: Record, row: TextRow | None = None) -> Record:
        if row is not None and "text" not in row.as_given:  # The offsets are about this text.
            record = {"text": row.texts[0], **record}
        if self._settings.remove_abstained:
            return record | {"spans": [span for span in record["spans"] if not span["abstain"]]}
        return record

    def recorded(self, fields: Mapping[str, Any]) -> Record | None:
        spans = structured(fields.get("spans"))
        if self._settings.remove_abstained or not isinstance(spans, list):
            return None
        verdicts = []
        for span in spans:
            verdict = recorded_verdict(span) if isinstance(span, dict) else None
            if verdict is None or not isinstance(span.get("label"), str):
                return None
            verdicts.append(verdict | {"label": span["label"]})
        return {"spans": verdicts}

    def position_of(self, verdict: Record) -> int | None:
        return cast(DocSpans, self.source).position_of(verdict["label"])

    def question(self, record: Record) -> Question:
        labels, spans = self.source.labels, []
        for span in record["spans"]:
            if (at := self.position_of(span)) is not None:
                spans.append(GoldSpan(span["start"], span["end"], labels[at]))
        return Question(labels, spans=list(dict.fromkeys(spans)))


def _under_mask(graded: Graded, decisions: Decisions, data: Dataset) -> MaskedFile | None:
    header = graded.table.header
    if not (cuts := decisions.policy.values_of(Mask.rule, header.labels)):
        return None
    return MaskedFile(cuts, data, graded.words, _positions(data.label_names, header), header.labels)


def _annotated(table: SignalTable, data: Dataset) -> SignalTable:
    """Less the spans where the gold says nothing. Those are not wrong, and may not be right."""
    if not any(example.unannotated for example in data.examples):
        return table
    is_known, header = table.gold >= 0, table.header
    names = _positions(data.label_names, header)
    spans = [
        *zip(table.keys.tolist(), *table.offsets.T.tolist(), table.predicted.tolist(), strict=True)
    ]
    for at, (row, (_, start, end, label)) in enumerate(zip(table.rows, spans, strict=True)):
        example = data.examples[row]
        is_known[at] |= not any(a < end and start < b for a, b in example.unannotated) or any(
            (own.start, own.end, names.get(own.label)) == (start, end, label)
            for own in example.refuted
        )
    if not is_known.any():
        raise SelectiveError(f"{data.name} says nothing of any span that the pipeline proposes.")
    # Yes/no rows bring a text once for each of its spans.
    judged = {span for span, known in zip(spans, is_known, strict=True) if known}
    lost = {span for span, hard in zip(spans, table.is_uncertain, strict=True) if not hard} - judged
    bias = None
    if lost:
        warn(f"{data.name}: {len(lost)} spans are not judged, as their text is not annotated.")
        bias = (
            f"{data.name} is annotated only in part, so its judged spans are no random sample. "
            "Annotate whole texts."
        )
    return replace(table.take(is_known), omissions=table.omissions + Omissions(bias=bias))


def _positions(names: Collection[str], header: Header) -> dict[str, int]:
    """Gold that --label-map has renamed is matched as it is, and other gold as at calibration."""
    direct = {name: at for name, at in match_labels(names, header.labels).items() if at is not None}
    return label_positions(names, header) | direct


def _gold(data: Dataset, header: Header) -> tuple[Mapping[tuple[int, ...], set[int]], Array]:
    """The gold labels by row, start and end, and how many each row has of each."""
    names = data.label_names
    positions = _positions(names, header)
    if unknown := sorted(names - set(positions)):
        warn(
            f"{data.name} has spans labelled {listed(unknown)}, which the pipeline was not "
            "calibrated for. They are left out, from recall too, unless --label-map renames them. "
            "Only a mask for all labels counts them."
        )
    gold: dict[tuple[int, ...], set[int]] = defaultdict(set)
    counts = np.zeros((len(data), len(header.labels)), dtype=np.int64)
    for row, example in enumerate(data.examples):
        for start, end, label in example.spans:
            if label in positions:
                gold[row, start, end].add(positions[label])
                counts[row, positions[label]] += 1
    return gold, counts


def _nothing_proposed(title: str, data: Dataset, header: Header, unjudged: Counter[str]) -> str:
    where = f"{data.name}, {data.unit}s {data.examples[0].line} to {data.examples[-1].line}"
    if unjudged:
        return (
            f"{where}: the pipeline proposes {listed(unjudged)}, and the gold labels are "
            f"{listed(header.labels)}. Join them with --label-map FROM=TO."
        )
    return (
        f"{where}: {title} proposes no spans in {header.request.spans}. Check --spans, and that "
        "the pipeline is meant for these texts."
    )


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
