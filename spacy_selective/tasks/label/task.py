"""Grades exclusive labels, and turns decisions into results."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...calibration.familiar import DEFAULT_UNFAMILIAR
from ...calibration.held_out import ByRow
from ...calibration.selector import Decider, Decisions
from ...core.errors import SelectiveError, warn
from ...core.header import Request
from ...core.numeric import softmax
from ...core.table import Omissions
from ...datasets.dataset import Dataset
from ...datasets.examples import rejected_rows
from ...reporting.wording import Wording
from ...signals.kinds import FOR_LABELS
from ...sources.base import Batch, Predictions
from ..base import with_origin
from ..documents import DocumentTask, Judgement
from ..measures import Graded
from ..rules import ONLY_FOR_SPANS, OptionRules
from ..view import Record
from .advice import warn_if_permuted
from .cats import LabelCats
from .gold import LabelGold
from .measures import LabelMeasures
from .records import LabelForm, LabelView
from .shortlists import has_shortlist, shortlists


class LabelTask(DocumentTask):
    """Predicts one label for each row."""

    methods: ClassVar[tuple[str, ...]] = (
        "maxprob",
        "forest",
        "calib-c",
        "calib-t",
        "stacked",
        "evidence",
        "blend",
    )
    signals = FOR_LABELS
    words = Wording(
        unit="rows",
        counts_rows=True,
        watches_rows=True,
        share_right="Accuracy",
        baseline="the model's own score",
        candidates="rows",
        verb="answers",
        column="Answered",
        everything="Answering all",
    )
    without_calibrator = (
        "calibrated_conf is None and the threshold applies to maxprob. Fit one with "
        "`spacy-selective calibrate`."
    )
    unfamiliar = DEFAULT_UNFAMILIAR
    needs_calibrator = False
    rules = OptionRules(
        {"any": ONLY_FOR_SPANS, "calibrate": {"no_beam": "--no-beam belongs to --spans."}},
        can_match=True,
        can_relabel=True,
    )
    sampling = ByRow()
    gold, cats = LabelGold(), LabelCats()
    interfaces = LabelView, LabelMeasures, LabelForm

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is None and not request.tags

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """Count vetoed rows as abstained, and leave out those with no known gold."""
        table, labels = self.readable(found, data), self.source.labels
        unanswered = np.setdiff1d(np.arange(len(data)), table.rows)
        gold = data.positions(labels)[table.rows]
        judged = gold >= 0
        for n in np.flatnonzero(~judged):
            verdict = data.examples[table.rows[n]].gold.confirms(labels[table.predicted[n]])
            judged[n] = verdict is not None
        if bias := rejected_rows(data.name, int((~judged & ~data.is_uncertain[table.rows]).sum())):
            if not judged.any():
                raise SelectiveError(f"No row can be judged: {bias}")
            warn(f"{data.name}: {(~judged).sum()} rejects with no known gold label are skipped.")
        omissions = table.omissions + Omissions(bias=bias)
        correct = table.predicted == gold
        table = with_origin(table, data, gold=gold, correct=correct, omissions=omissions).take(
            judged
        )
        if (table.gold >= 0).all() and not table.is_uncertain.all():
            warn_if_permuted(table.take(~table.is_uncertain), data.name)
        return Graded(table, unanswered)

    def relabels(self, decided: Decider | Decisions) -> bool:
        """Return True if a predicted label can be another than the model's."""
        return decided.relabels

    def schema(self, verdict: Mapping[str, type], decider: Decider) -> Mapping[str, Any]:
        lists = {"shortlist": [str]} if has_shortlist(decider.policy) else {}
        of_model = {"model_predicted": str} if self.relabels(decider) else {}
        return {**super().schema(verdict, decider), **lists, **of_model}

    def certain_record(self, label: str, decider: Decider) -> Record:
        """Return the record of a row that is known to have `label`, so that no model was asked."""
        lists = [label] if has_shortlist(decider.policy) else None
        of_model = {"model_predicted": None} if self.relabels(decider) else {}
        return {**Judgement(label, {}, None, 1.0, False, None, False, shortlist=lists), **of_model}

    def judgements(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        table, labels = found.table, found.table.header.labels
        scores = softmax(table.logits) if found.probabilities is None else found.probabilities
        columns = [
            column.tolist()
            for column in (table.predicted, scores, decisions.confidence, decisions.reasons)
        ]
        columns += [table.truncated.tolist(), shortlists(table, decisions) or [None] * len(table)]
        columns.append(table.logits.argmax(axis=1).tolist())  # A stated score can be under others.
        return [
            Judgement(
                labels[top],
                dict(zip(labels, cats, strict=True)),
                cats[model_label],
                confidence if decisions.is_calibrated else None,
                bool(reason),
                reason,
                cut,
                shortlist=listed and [labels[position] for position in listed],
            )
            for top, cats, confidence, reason, cut, listed, model_label in zip(
                *columns, strict=True
            )
        ]

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        results = super().results(batch, found, decisions)
        if has_shortlist(decisions.policy):
            results = [x if x.shortlist else replace(x, shortlist=[]) for x in results]
        if not self.relabels(decisions):
            return results
        table = found.table
        tops = table.model_predicted.tolist() if len(table) else []
        names = {n: table.header.labels[top] for n, top in zip(table.rows, tops, strict=True)}
        return [x.adding(model_predicted=names.get(n)) for n, x in enumerate(results)]
