"""Reads the records of spans, and puts them to a reviewer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.numeric import Array
from ...io.exports.answers import structured
from ...io.exports.gold_spans import GoldSpan
from ...sources.doc_spans import DocSpans
from ..questions import AllSpans
from ..review import ReviewForm
from ..view import Record, RecordView, parse_verdict


class SpanView(RecordView):
    """Reads records that have a verdict for each of their `spans`."""

    source: DocSpans
    having = "with a span of each label"

    def verdicts_in(self, record: Record) -> Sequence[Record]:
        return list(record["spans"])

    def counts_for_coverage(self, verdict: Record) -> bool:
        """Leave out unjudged spans, which calibration never saw."""
        return verdict["calibrated_conf"] is not None

    def label_evidence(self, record: Record) -> Array:
        """Take a text to have a label if any span has it, with the confidence of the surest."""
        evidence = np.zeros((3, len(self.source.labels)))
        for span in record["spans"]:
            if (position := self.position_of(span)) is not None:
                evidence[:2, position] = 1, max(evidence[1, position], span["calibrated_conf"] or 0)
        return evidence

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        return {"something masked": bool(record["mask"])} if "mask" in record else {}

    def parse(self, fields: Mapping[str, Any]) -> Record | None:
        spans = structured(fields.get("spans"))
        if self.source.settings.remove_abstained or not isinstance(spans, list):
            return None
        verdicts = []
        for span in spans:
            verdict = parse_verdict(span) if isinstance(span, dict) else None
            if verdict is None or not isinstance(span.get("label"), str):
                return None
            verdicts.append(verdict | {"label": span["label"]})
        return {"spans": verdicts}

    def position_of(self, verdict: Record) -> int | None:
        return self.source.position_of(verdict["label"])


class SpanForm(ReviewForm):
    """Asks for all the spans of a text, with the proposed ones marked already."""

    def is_needed(self, record: Record) -> bool:
        return bool(record.get("truncated")) or super().is_needed(record)

    def question(self, record: Record) -> AllSpans:
        labels, spans = self.source.labels, []
        for span in record["spans"]:
            if (position := self.view.position_of(span)) is not None:
                spans.append(GoldSpan(span["start"], span["end"], labels[position]))
        return AllSpans(labels, spans=list(dict.fromkeys(spans)))
