"""Any number of independent tags for a text or a pair. Each is `yes`, `no` or `abstain`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc

from ..calibration.familiar import DEFAULT_UNFAMILIAR
from ..calibration.selector import Decisions
from ..calibration.tags import TagScore, asserted, by_tag
from ..core.errors import SelectiveError, listed, warn
from ..core.header import Request
from ..core.labels import match_labels
from ..core.numeric import Array, sigmoid
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..datasets.tag_examples import read_tags
from ..datasets.tag_matching import for_tags
from ..io.exports.answers import structured
from ..io.rows import Reader
from ..measures.metrics import share
from ..promises.policy import Policy
from ..reporting.figures import TaskFigures
from ..reporting.kinds import TagFigures
from ..reporting.summary import Case
from ..reporting.wording import Wording
from ..sources.base import Batch, Predictions, Texts
from .base import Graded, Predict, Record, recorded_verdict, with_origin
from .documents import DocumentTask, Judgement
from .question import Question

_MOST_WRITTEN = 50
"""Past this many tags a record leaves out the least likely, unless they are `yes`."""
_MOST_EXPLAINED = 5


class TagTask(DocumentTask):
    methods = ("score", "per-tag")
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
        answered="given a tag",
    )
    without_calibrator = (
        "calibrated_conf is None and the threshold applies to the model's own scores. Fit one "
        "with `spacy-selective calibrate`."
    )
    unfamiliar = DEFAULT_UNFAMILIAR
    needs_calibrator = False
    uncalibrated = TagScore()
    least_threshold = 0.5
    refused_options: ClassVar = {
        "calibrate": {
            "no_beam": "--no-beam belongs to --spans.",
            "checkpoints": "No method for tags reads training dynamics. Leave out --checkpoints.",
            "second_opinions": "--second-opinion is for exclusive labels, not for tags.",
        },
        "any": {"shortlist": "--shortlist is for exclusive labels. Each tag has its own decision."},
        "evaluate": {"annotations": "--annotations adds difficulty, which tags do not have."},
        "apply": {"label": "apply reads no gold tags. Use `evaluate`."},
    }

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is None and request.tags

    @classmethod
    def read_gold(
        cls, reader: Reader, data: Any, request: Request, split_by: str | None
    ) -> Dataset:
        return read_tags(reader, data, request.inputs, split_by)

    @classmethod
    def to_calibrate(cls, data: Dataset) -> Dataset:
        return data.scorable()

    @property
    def title(self) -> str:
        return "tags"

    def check_gold(self, data: Dataset, predict: Predict) -> Dataset:
        labels = self.source.labels
        whole = for_tags(data, labels)
        data = whole.take(~whole.is_uncertain)
        unknown = sorted(
            k for k, at in match_labels(data.label_names, labels).items() if at is None
        )
        if unknown and not data.unknown_is_wrong:
            line = next(row.line for row in data.examples if set(row.tags) & set(unknown))
            raise SelectiveError(
                f"{data.name}, {data.unit} {line}: the model has the tags {listed(labels)}, and "
                f"not {listed(unknown)}. Rename them with --label-map FROM=TO, or pass "
                "--unknown-labels wrong to judge only the model's own."
            )
        return whole

    def check_to_fit(self, data: Dataset, wanted: Sequence[int]) -> None:
        labels, truth = np.array(self.source.labels), data.targets(self.source.labels)
        if not (truth == 0).any() or not (truth == 1).any():
            lacking = "false" if (truth == 1).any() else "true"
            raise SelectiveError(
                f"In {data.name}, no tag of the model is known to be {lacking}. A tag that `cats` "
                "leaves out is unknown: write it as 0, or give a list of the true ones."
            )
        is_missing = ~(truth == 1).any(axis=0)
        if asked := [labels[at] for at in wanted if is_missing[at]]:
            raise SelectiveError(
                f"No row of {data.name} has the tag {listed(asked)}, so it can get no threshold "
                "of its own. Add rows that have it."
            )
        if is_missing.any():
            warn(
                f"No row of {data.name} has the tag {listed(labels[is_missing])}, so its "
                "probability is unchecked, and probably too low. Add rows that have it."
            )

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """The table has a row for each text, which is right if the model has all its tags right."""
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

    def predictions(self, table: SignalTable) -> SignalTable:
        return by_tag(table)

    def counted(self, table: SignalTable, decisions: Decisions) -> tuple[Array, Array]:
        """The two rankings are compared on the model's own tags, and the risk is of every `yes`."""
        own = asserted(table)
        return (own | (decisions.confidence > 0.5)) & (table.gold >= 0), own

    def outcome_codes(self, decisions: Decisions) -> Array:
        return np.asarray(decisions.answered + 2 * decisions.refuted)

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        width, is_no = len(self.source.labels), decisions.refuted
        is_decided = np.asarray((decisions.answered | is_no).reshape(-1, width).all(axis=1))
        return [TagFigures(len(is_decided), share(is_decided), share(is_no[graded.table.correct]))]

    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        return table, [data.plain_row(data.examples[row]) for row in table.rows]

    def mistakes(
        self, table: SignalTable, data: Dataset, rerun: Callable[[Texts], tuple[Doc, Any]]
    ) -> list[Case]:
        return [
            Case(data.texts_at(row), table.header.labels[own], listed(data.examples[row].tags))
            for row, own in zip(table.rows, table.predicted, strict=True)
        ]

    def judgements(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        table, labels = found.table, found.table.header.labels
        scores = sigmoid(table.logits) if found.probabilities is None else found.probabilities
        words = np.where(decisions.answered, "yes", np.where(decisions.refuted, "no", "abstain"))
        confidence = decisions.confidence if decisions.is_calibrated else np.full(scores.size, None)
        reasons = np.where(words == "abstain", decisions.reasons, np.array(None))
        columns = [
            own.reshape(scores.shape).tolist() for own in (scores, confidence, words, reasons)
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
                kept = _by_probability(record)[:_MOST_WRITTEN]
                kept += [label for label, own in tags.items() if own["decision"] == "yes"]
                record |= {name: {k: record[name][k] for k in kept} for name in ("tags", "cats")}
        return records

    def record_types(self, verdict: Mapping[str, type], policy: Policy) -> Mapping[str, Any]:
        tags = {label: {"calibrated_conf": float, "decision": str} for label in self.source.labels}
        return {**super().record_types(verdict, policy), "tags": tags}

    def parts_of(self, verdict: Record) -> Sequence[Record]:
        """The likeliest tags, those that abstain first. With none but `no`, the best of those."""
        order = _by_probability(verdict)
        kept = [own for own in order if verdict["tags"][own]["decision"] != "no"] or order[:1]
        kept.sort(key=lambda label: verdict["tags"][label]["decision"] != "abstain")
        most = _MOST_EXPLAINED if verdict["abstain_reason"] in (None, "low_confidence") else 1
        return [_part(verdict, label) for label in kept[:most]] or [verdict]

    def watched(self, record: Record) -> Sequence[Record]:
        """A text's best tag stands for it."""
        parts = [_part(record, label) for label in _by_probability(record)[:1]] or [record]
        if parts[0].get("decision") == "no":
            parts[0] |= {"abstain": True, "abstain_reason": "low_confidence"}
        return parts

    def sureness(self, verdict: Record) -> float | None:
        """That of its most doubtful tag."""
        chances = [_probability(verdict, label) for label in verdict["tags"]]
        return min((max(own, 1 - own) for own in chances), default=None)

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        decisions = {tag["decision"] for tag in record["tags"].values()}
        return {"a tag that is yes": "yes" in decisions}

    def caption(self, verdict: Record) -> str:
        return ", ".join(k for k, own in verdict["tags"].items() if own["decision"] == "yes") or "–"

    def recorded(self, fields: Mapping[str, Any]) -> Record | None:
        verdict, tags = recorded_verdict(fields), structured(fields.get("tags"))
        if verdict is None or not isinstance(tags, dict):
            return None
        tags = {label: own for label, own in tags.items() if own is not None}
        is_whole = all(
            isinstance(own, dict)
            and isinstance(own.get("calibrated_conf"), float)
            and "decision" in own
            for own in tags.values()
        )
        return verdict | {"tags": tags, "cats": {}} if is_whole else None

    def question(self, record: Record) -> Question:
        likely = _by_probability(record)
        chosen = [label for label in likely if _probability(record, label) > 0.5]
        return Question(list(dict.fromkeys([*likely, *self.options])), chosen, several=True)


def _probability(record: Record, label: str) -> float:
    return float(record["tags"][label]["calibrated_conf"] or record["cats"][label])


def _by_probability(record: Record) -> list[str]:
    return sorted(record["tags"], key=lambda label: -_probability(record, label))


def _part(record: Record, label: str) -> Record:
    own = record["tags"][label]
    abstains = own["decision"] == "abstain"
    scores = {"predicted": label, "maxprob": record["cats"].get(label), **own}
    return scores | {
        "abstain": abstains,
        "abstain_reason": record["abstain_reason"] if abstains else None,
    }
