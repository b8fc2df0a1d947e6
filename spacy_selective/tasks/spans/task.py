"""Grades spans, and turns decisions into verdicts and masks."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span, SpanGroup

from ...calibration.familiar import DEFAULT_UNFAMILIAR
from ...calibration.held_out import ByDocument
from ...calibration.selector import Decider, Decisions
from ...calibration.spans import ANNOTATOR
from ...core.errors import SelectiveError, listed
from ...core.header import Header, Request
from ...core.table import Omissions
from ...datasets.dataset import Dataset, TextRow
from ...promises.mask import Mask
from ...promises.policy import Policy
from ...reporting.wording import Wording
from ...signals.kinds import FOR_SPANS
from ...signals.mask_scores import MaskScores
from ...sources.base import Batch, Predictions
from ...sources.doc_spans import DocSpans
from ...sources.origins import key_of, origins, spans_in
from ...sources.upstream import FOREIGN_DOCS
from ..base import HidesText, Task, with_origin
from ..extensions import SPAN_ATTRIBUTES, require_ours, set_verdict
from ..measures import Graded
from ..rules import OptionRules
from ..view import Record
from .gold import SpanGold, gold_by_place, gold_positions, only_annotated
from .masks import findable, masked_stretches
from .measures import SpanMeasures
from .placeholders import Labelled, with_placeholders
from .records import SpanForm, SpanView
from .redaction import MASK_LABELS, mask_fields, set_mask


@dataclass(frozen=True, slots=True)
class Verdict:
    """The confidence and the decision for one span."""

    span: Span
    annotator: str
    calibrated_conf: float | None
    abstain_reason: str | None

    @property
    def abstain(self) -> bool:
        """Return True if there is a reason to abstain."""
        return self.abstain_reason is not None

    def record(self) -> Record:
        """Return the verdict as plain values, with the span's offsets, label and text."""
        span = self.span
        place = {"start": span.start_char, "end": span.end_char}
        names = {"label": span.label_, "text": span.text, "annotator": self.annotator}
        return place | names | {name: getattr(self, name) for name in SPAN_ATTRIBUTES}


class Verdicts(list[Verdict]):
    """The verdicts of one Doc, with its mask if the policy has one."""

    mask: list[list[int]] | None = None
    refusal: str | None = None
    """Why the mask may not redact, if its certificate is void."""


class SpanTask(Task, HidesText):
    """Judges each span that the pipeline proposes."""

    source: DocSpans
    methods = ("precision", "logistic", "context")
    signals, annotates, judges_every_row = FOR_SPANS, Span, False
    words = Wording(
        unit="spans",
        share_right="Precision",
        baseline="component and label alone",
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
    rules = OptionRules(
        {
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
                "relabel": "--relabel is for classifiers. A span keeps its label.",
                "unknown_labels": (
                    "--unknown-labels is for classifiers. A wrong span counts anyway."
                ),
                "shortlist": "--shortlist is for classifiers, not for spans.",
                "max_slowdown": (
                    "--max-slowdown is for classifiers. For spans, --no-beam saves most."
                ),
            },
            "evaluate": {
                "annotations": "--annotations adds training dynamics, which spans do not have."
            },
            "apply": dict.fromkeys(
                ("label", "label_map"),
                "apply leaves the labels of spans alone. Use `evaluate` for gold spans.",
            ),
        }
    )
    sampling = ByDocument()
    gold, traffic_spans = SpanGold(), "ents"
    interfaces = SpanView, SpanMeasures, SpanForm

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is not None

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        table, unjudged = found.table, Counter(str(span.label) for span in found.unscored)
        gold, counts = gold_by_place(data, table.header)
        if not len(table):
            raise SelectiveError(_nothing_proposed(title, data, table.header, unjudged))
        places = map(tuple, np.column_stack([table.rows, table.offsets]).tolist())
        # Where the same characters have several gold labels, the one that was proposed counts.
        labels = np.array(
            [
                label if label in gold.get(place, ()) else min(gold.get(place, ()), default=-1)
                for place, label in zip(places, table.predicted.tolist(), strict=True)
            ]
        )
        table = with_origin(table, data, gold=labels, correct=table.predicted == labels)
        is_sampled = ~data.is_uncertain
        silent = int(is_sampled.sum() - is_sampled[np.unique(table.rows)].sum())
        table = replace(
            table, omissions=table.omissions + Omissions(texts=int(is_sampled.sum()), silent=silent)
        )
        if found.words:
            positions = gold_positions(data.label_names, table.header)
            fitted = MaskScores.of(table.header).was_fitted_on(data)
            table = replace(table, findable=findable(data, found.words, positions, fitted))
        table = only_annotated(table, data)
        return Graded(table, unjudged=unjudged, gold_counts=counts, words=found.words)

    def safe_fields(self, policy: Policy) -> tuple[str, ...]:
        return ("redacted", "mask") if policy.cuts_of(Mask.rule) else ()

    def refusal(self, policy: Policy) -> str | None:
        cuts = policy.cuts_of(Mask.rule)
        reasons = [x.certificate.void for x in cuts.values() if x.certificate and not x.certified]
        # Pipelines are chained to add up their masks, which shows no change in either of them.
        if not (reasons := [reason for reason in reasons if reason != FOREIGN_DOCS]):
            return None
        words = ["--spans", self.source.settings.spans]
        words += ["--min-recall", str(max(cut.target or 0 for cut in cuts.values()))]
        if None not in cuts:
            words += [word for label in cuts for word in ("--for-label", str(label))]
        return (
            f"The mask of {self.source.name} could leave names readable, since its certificate is "
            f"void: {reasons[0]}. Certify it again with `spacy-selective calibrate PIPELINE GOLD "
            f"{shlex.join(words)} --output NEW`."
        )

    def with_placeholders(self, record: Record, text: str) -> Record:
        return record | {"redacted": with_placeholders(text, record["mask"], record[MASK_LABELS])}

    def _labelled(self, verdicts: Sequence[Verdict]) -> list[Labelled]:
        """Return the verdicts' spans, each with the gold label that it stands for, if any."""
        spans, source = [Labelled(*key_of(verdict.span)) for verdict in verdicts], self.source
        positions = {label: source.position_of(label) for label in {span.label for span in spans}}
        gold = {label: source.labels[n] for label, n in positions.items() if n is not None}
        return [span._replace(label=gold.get(span.label, span.label)) for span in spans]

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Verdicts]:
        verdicts = [Verdicts() for _ in batch.docs]
        if cuts := decisions.policy.values_of(Mask.rule, found.table.header.labels):
            refusal = self.refusal(decisions.policy)
            for of_doc, words in zip(verdicts, found.words, strict=True):
                of_doc.mask, of_doc.refusal = masked_stretches(words, cuts), refusal
        columns = (found.table.rows, found.table.columns[ANNOTATOR], decisions.confidence.tolist())
        for (span,), reason, row, annotator, confidence in zip(
            found.subjects, decisions.reasons, *columns, strict=True
        ):
            verdicts[row].append(Verdict(span, annotator, confidence, reason))
        for row, reason, _, (span, annotator), _ in found.unscored:
            is_kept = self.source.settings.unjudged == "keep"
            verdicts[row].append(Verdict(span, annotator, None, None if is_kept else reason))
        return verdicts

    def annotate(self, docs: Sequence[Doc], results: Sequence[Sequence[Verdict]]) -> None:
        require_ours(Span)
        for doc, verdicts in zip(docs, results, strict=True):
            if (mask := getattr(verdicts, "mask", None)) is not None:
                set_mask(doc, mask, self._labelled(verdicts), getattr(verdicts, "refusal", None))
            for verdict in verdicts:
                set_verdict(
                    verdict.span, {name: getattr(verdict, name) for name in SPAN_ATTRIBUTES}
                )
            if self.source.settings.remove_abstained and any(
                verdict.abstain for verdict in verdicts
            ):
                _remove_abstained(doc, self.source.settings.spans)

    def records(self, batch: Batch, results: Sequence[Verdicts]) -> list[Record]:
        return [
            {"spans": [x.record() for x in sorted(verdicts, key=lambda v: key_of(v.span)[:2])]}
            | ({"truncated": True} if shortened else {})
            | mask_fields(doc, verdicts.mask, self._labelled(verdicts) if verdicts.mask else ())
            for doc, verdicts, shortened in zip(batch.docs, results, batch.shortened, strict=True)
        ]

    def schema(self, verdict: Mapping[str, type], decider: Decider) -> Mapping[str, Any]:
        span = {"start": int, "end": int, "label": str, "text": str, "annotator": str}
        masked = {"mask": [[int]], "redacted": str} if self.safe_fields(decider.policy) else {}
        return {"spans": [{**span, **verdict}], "truncated": bool, **masked}

    def as_written(self, record: Record, row: TextRow | None = None) -> Record:
        record = {name: value for name, value in record.items() if name != MASK_LABELS}
        if row is not None and "text" not in row.as_given:  # The offsets are about this text.
            record = {"text": row.texts[0], **record}
        if self.source.settings.remove_abstained:
            return record | {"spans": [span for span in record["spans"] if not span["abstain"]]}
        return record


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
    kept = [n for n, span in enumerate(spans) if not span._.abstain]
    attrs = dict(doc.spans[key].attrs)
    if "scores" in attrs:
        scores = attrs["scores"]
        if len(scores) != len(spans):  # Already out of step: the trace has each span's own.
            known = origins(doc, key)
            scores = [getattr(known.get(key_of(span)), "score", None) for span in spans]
        attrs["scores"] = scores[kept] if hasattr(scores, "shape") else [scores[n] for n in kept]
    doc.spans[key] = SpanGroup(doc, name=key, attrs=attrs, spans=[spans[n] for n in kept])
