"""Reads the records of exclusive labels, and puts them to a reviewer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.labels import NO_LABEL_FITS, label_key, label_text
from ...core.numeric import Array
from ..documents import DocumentView
from ..questions import OneLabel
from ..review import ReviewForm
from ..view import Record, parse_verdict


class LabelView(DocumentView):
    """Reads records that have one `predicted` label."""

    def parse(self, fields: Mapping[str, Any]) -> Record | None:
        verdict, label = parse_verdict(fields), fields.get("predicted")
        is_uncalibrated = verdict and verdict["calibrated_conf"] is None and label not in (None, "")
        return (
            None if not verdict or is_uncalibrated else verdict | {"predicted": label_text(label)}
        )

    def label_evidence(self, record: Record) -> Array:
        evidence = np.zeros((3, len(self.source.labels)))
        if (position := self.position_of(record)) is not None:
            confidence = record["calibrated_conf"] or 0
            evidence[2] = 1 - confidence
            evidence[:, position] = 1, confidence, 0
        return evidence


class LabelForm(ReviewForm):
    """Asks for one label, with the likeliest first."""

    @property
    def options(self) -> Sequence[str]:
        """Offer "no label fits" too, except for two labels, which as a rule are yes and no."""
        labels = self.source.labels
        has_room = len(labels) > 2 and NO_LABEL_FITS not in map(label_key, labels)
        return (*labels, *[NO_LABEL_FITS] * has_room)

    def question(self, record: Record) -> OneLabel:
        others = sorted(self.options, key=lambda label: -record["cats"].get(label, -1))
        chosen = [top] if (top := record["predicted"]) else []
        options = list(dict.fromkeys([*record.get("shortlist", ()), *chosen, *others]))
        return OneLabel(options, chosen, shortlist=record.get("shortlist"))
