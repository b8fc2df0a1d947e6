"""Grades tags, and turns decisions into results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...calibration.familiar import DEFAULT_UNFAMILIAR
from ...calibration.held_out import ByText
from ...calibration.selector import Decider, Decisions
from ...calibration.tags import TagScore, by_tag
from ...core.header import Request
from ...core.numeric import sigmoid
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...reporting.wording import Wording
from ...signals.kinds import FOR_TAGS
from ...sources.base import Batch, Predictions
from ..base import with_origin
from ..documents import DocumentTask, Judgement
from ..measures import Graded
from ..rules import ONLY_FOR_SPANS, OptionRules
from ..view import Record
from .cats import TagCats
from .gold import TagGold
from .measures import TagMeasures
from .records import TagForm, TagView, by_probability

_MOST_WRITTEN = 50
"""Past this many tags a record leaves out the least likely, unless they are `yes`."""


class TagTask(DocumentTask):
    """Decides each tag of each row."""

    methods = ("score", "per-tag")
    signals = FOR_TAGS
    words = Wording(
        unit="tags",
        share_right="Model's precision",
        baseline="the model's own score",
        candidates="likely tags",
        verb="says yes to",
        column="Yes",
        decides="decides every tag of",
        everything="Taking the model's own tags",
        watched="rows",
        watches_rows=True,
        answered="given a tag",
    )
    without_calibrator = (
        "calibrated_conf is None and the threshold applies to the model's own scores. Fit one "
        "with `spacy-selective calibrate`."
    )
    unfamiliar = DEFAULT_UNFAMILIAR
    needs_calibrator = False
    uncalibrated = TagScore()
    rules = OptionRules(
        {
            "calibrate": {
                "no_beam": "--no-beam belongs to --spans.",
                "checkpoints": (
                    "No method for tags reads training dynamics. Leave out --checkpoints."
                ),
            },
            "any": {
                **ONLY_FOR_SPANS,
                "relabel": "--relabel is for exclusive labels. All the evidence decides each tag.",
                "shortlist": "--shortlist is for exclusive labels. Each tag has its own decision.",
            },
            "evaluate": {"annotations": "--annotations adds difficulty, which tags do not have."},
            "apply": {"label": "apply reads no gold tags. Use `evaluate`."},
        },
        least_threshold=0.5,
    )
    sampling = ByText()
    gold, cats = TagGold(), TagCats()
    interfaces = TagView, TagMeasures, TagForm

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is None and request.tags

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """Grade one row for each text, which is right if the model has all its tags right."""
        table, truth = self.readable(found, data), data.targets(self.source.labels)
        tags = truth[table.rows]
        correct = ((tags < 0) | ((table.logits > 0) == (tags > 0))).all(axis=1)
        gold = np.zeros(len(table), dtype=np.int64)
        return Graded(
            with_origin(
                table, data, tags=tags, gold=gold, correct=correct, omissions=table.omissions
            ),
            gold_counts=truth > 0,
        )

    def units(self, table: SignalTable) -> SignalTable:
        return by_tag(table)

    def judgements(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        table, labels = found.table, found.table.header.labels
        scores = sigmoid(table.logits) if found.probabilities is None else found.probabilities
        words = np.where(decisions.answered, "yes", np.where(decisions.refuted, "no", "abstain"))
        confidence = decisions.confidence if decisions.is_calibrated else np.full(scores.size, None)
        reasons = np.where(words == "abstain", decisions.reasons, np.array(None))
        columns = [
            column.reshape(scores.shape).tolist() for column in (scores, confidence, words, reasons)
        ]
        judgements = []
        for cats, probabilities, said, why, cut in zip(
            *columns, table.truncated.tolist(), strict=True
        ):
            tags = {
                label: {"calibrated_conf": probability, "decision": decision}
                for label, probability, decision in zip(labels, probabilities, said, strict=True)
            }
            reason, by_label = next(filter(None, why), None), dict(zip(labels, cats, strict=True))
            judgements.append(
                Judgement(None, by_label, None, None, bool(reason), reason, cut, tags)
            )
        return judgements

    def unscored(self, fault: str, truncated: bool) -> Judgement:
        return replace(super().unscored(fault, truncated), tags={})

    def records(self, batch: Batch, results: Sequence[Judgement]) -> list[Record]:
        records = super().records(batch, results)
        for record in records:
            if len(tags := record["tags"]) > _MOST_WRITTEN:
                kept = by_probability(record)[:_MOST_WRITTEN]
                kept += [label for label, tag in tags.items() if tag["decision"] == "yes"]
                record |= {name: {k: record[name][k] for k in kept} for name in ("tags", "cats")}
        return records

    def schema(self, verdict: Mapping[str, type], decider: Decider) -> Mapping[str, Any]:
        tags = {label: {"calibrated_conf": float, "decision": str} for label in self.source.labels}
        return {**super().schema(verdict, decider), "tags": tags}
