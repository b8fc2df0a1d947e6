"""Reads the records of tags, and puts them to a reviewer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.numeric import Array
from ...io.exports.answers import structured
from ..documents import DocumentView
from ..questions import AnyTags
from ..review import ReviewForm
from ..view import Record, parse_verdict

_MOST_EXPLAINED = 5


class TagView(DocumentView):
    """Reads records that have a decision for each of their `tags`."""

    having = "with each tag"

    def predictions_in(self, verdict: Record) -> Sequence[Record]:
        """Return the likeliest tags, abstaining ones first. If all are `no`, return the best."""
        order = by_probability(verdict)
        kept = [tag for tag in order if verdict["tags"][tag]["decision"] != "no"] or order[:1]
        kept.sort(key=lambda label: verdict["tags"][label]["decision"] != "abstain")
        most = _MOST_EXPLAINED if verdict["abstain_reason"] in (None, "low_confidence") else 1
        return [_verdict_of(verdict, label) for label in kept[:most]] or [verdict]

    def watched(self, record: Record) -> Sequence[Record]:
        """Return the text's best tag, which stands for the text."""
        verdicts = [_verdict_of(record, label) for label in by_probability(record)[:1]] or [record]
        if verdicts[0].get("decision") == "no":
            verdicts[0] |= {"abstain": True, "abstain_reason": "low_confidence"}
        return verdicts

    def label_evidence(self, record: Record) -> Array:
        tags = (record["tags"].get(label, {}) for label in self.source.labels)
        chances = np.array([tag.get("calibrated_conf") or 0 for tag in tags], dtype=float)
        return np.array([chances > 0.5, chances, np.zeros_like(chances)])

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        decisions = {tag["decision"] for tag in record["tags"].values()}
        return {"a tag that is yes": "yes" in decisions}

    def caption(self, verdict: Record) -> str:
        return ", ".join(k for k, tag in verdict["tags"].items() if tag["decision"] == "yes") or "–"

    def parse(self, fields: Mapping[str, Any]) -> Record | None:
        verdict, tags = parse_verdict(fields), structured(fields.get("tags"))
        if verdict is None or not isinstance(tags, dict):
            return None
        tags = {label: tag for label, tag in tags.items() if tag is not None}
        is_whole = all(
            isinstance(tag, dict)
            and isinstance(tag.get("calibrated_conf"), float)
            and "decision" in tag
            for tag in tags.values()
        )
        return verdict | {"tags": tags, "cats": {}} if is_whole else None


class TagForm(ReviewForm):
    """Asks for any number of tags, with the likely ones chosen already."""

    def question(self, record: Record) -> AnyTags:
        likely = by_probability(record)
        chosen = [label for label in likely if _probability(record, label) > 0.5]
        return AnyTags(list(dict.fromkeys([*likely, *self.options])), chosen)

    def sureness(self, verdict: Record) -> float | None:
        """Return the confidence in the most doubtful tag."""
        chances = [_probability(verdict, label) for label in verdict["tags"]]
        return min((max(chance, 1 - chance) for chance in chances), default=None)


def _probability(record: Record, label: str) -> float:
    return float(record["tags"][label]["calibrated_conf"] or record["cats"][label])


def by_probability(record: Record) -> list[str]:
    """Return the labels of the record's tags, the likeliest first."""
    return sorted(record["tags"], key=lambda label: -_probability(record, label))


def _verdict_of(record: Record, label: str) -> Record:
    tag = record["tags"][label]
    abstains = tag["decision"] == "abstain"
    scores = {"predicted": label, "maxprob": record["cats"].get(label), **tag}
    return scores | {
        "abstain": abstains,
        "abstain_reason": record["abstain_reason"] if abstains else None,
    }
