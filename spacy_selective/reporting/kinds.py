"""The figures and sentences of tags, spans, shortlists and masks. No renderer knows of these."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..core.errors import clipped
from ..core.formatting import percent, stated
from ..measures.changes import LabelChanges
from ..measures.intervals import Interval
from ..promises.checking import Check
from ..promises.mask import Mask
from ..promises.shortlist import Shortlist
from .figures import Facet, Miss, Section, TaskFigures

_ANNOTATORS = Facet(
    "annotators", "annotator", "An annotator is the component or pattern that proposed a span."
)
FACETS = {_ANNOTATORS.key: _ANNOTATORS}


@dataclass(frozen=True)
class TagFigures(TaskFigures):
    """How many texts of a file have every tag decided, and how many true tags got a no."""

    texts: int
    texts_decided: float | None
    true_tags_refused: float | None

    def sentences(self) -> list[str]:
        return [
            f"{percent(self.texts_decided)} of the {self.texts:,} texts have no tag that "
            f"abstains. Of the true tags, {percent(self.true_tags_refused)} got a no."
        ]

    def section(self, file: str) -> Section:
        return Section(
            "Tags",
            "Each tag of a text is yes, no or abstain. A likely tag is one to which the model or "
            "the calibrator gives over one half, and the curves below are of the model's own. A no "
            "has no guarantee.",
        )

    def to_dict(self, checks: Sequence[Check]) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class ShortlistFigures(TaskFigures):
    """How often the shortlists of a file hold the gold label, and their mean size."""

    target: float
    """The share of rows for which they were asked to hold it."""
    holds: float | None
    holds_interval: Interval | None
    size: float | None
    holds_if_abstained: float | None
    size_if_abstained: float | None

    def sentences(self) -> list[str]:
        sentence = (
            f"the shortlist holds the right label for {percent(self.holds)} of the rows, with "
            f"{self.size:.1f} labels on average."
        )
        if self.size_if_abstained is not None:
            sentence += (
                f" Among abstained rows it is {percent(self.holds_if_abstained)}, with "
                f"{self.size_if_abstained:.1f}."
            )
        return [sentence]

    def section(self, file: str) -> Section:
        return Section(
            "Shortlists",
            "Each row has a list of labels for a person to choose from. It should hold the right "
            f"one for {stated(self.target)} of all rows, and may miss more among those that "
            "abstain.",
        )

    def to_dict(self, checks: Sequence[Check]) -> dict[str, Any]:
        figures = {name: value for name, value in asdict(self).items() if name != "target"}
        return _with_checks(Shortlist.kind, figures, checks)


@dataclass(frozen=True)
class RelabelFigures(TaskFigures):
    """How the labels that the evidence favours compare with the model's own."""

    changes: LabelChanges

    def sentences(self) -> list[str]:
        return [f"relabelling changes {self._effect()}."]

    def remark_on_fitting(self, is_on: bool) -> str:
        """Return a sentence on what relabelling does to the labelled rows, or else would do."""
        if is_on:
            return f"Relabelling changes {self._effect()}."
        return f"Consider --relabel, which would change {self._effect()}."

    def section(self, file: str) -> Section:
        return Section(
            "Relabelling",
            "The predicted label is the one that all the evidence favours, and every figure here "
            "is about that label. The model's own score is its probability for that label.",
        )

    def to_dict(self, checks: Sequence[Check]) -> dict[str, Any]:
        return {"relabelling": asdict(self.changes)}

    def _effect(self) -> str:
        changes = self.changes
        return (
            f"{percent(changes.changed)} of the model's labels: {percent(changes.right_after)} of "
            f"{changes.rows:,} rows are then right, against {percent(changes.right_before)}"
        )


@dataclass(frozen=True)
class MissCount:
    """The gold spans of one label, and how many of them the mask misses."""

    gold_spans: int
    missed: int


@dataclass(frozen=True)
class MaskFigures(TaskFigures):
    """How many gold spans of a file the mask wholly covers, and how many words it hides."""

    lead = "the mask"

    gold_spans: int
    missed: int
    recall: float | None
    recall_by_document: float | None
    words_masked: float | None
    labels: Mapping[str, MissCount]
    examples: list[Miss]

    def sentences(self) -> list[str]:
        return [
            f"the mask wholly covers {percent(self.recall)} of the {self.gold_spans:,} gold spans, "
            f"by hiding {percent(self.words_masked)} of the words. In the average document it "
            f"covers {percent(self.recall_by_document)}."
        ]

    def section(self, file: str) -> Section:
        rows = [
            (label, f"{x.gold_spans:,}", str(x.missed), percent(x.missed / x.gold_spans))
            for label, x in sorted(self.labels.items(), key=lambda entry: -entry[1].missed)
        ]
        return Section(
            f"What the mask misses in {clipped(file, 200)}",
            "A gold span is missed if even one of its words stays readable. The threshold plays no "
            "part in this.",
            [("Label", "Gold spans", "Missed", "Share"), *rows],
            self.examples,
            f"Some that the mask misses in {file}",
        )

    def to_dict(self, checks: Sequence[Check]) -> dict[str, Any]:
        return _with_checks(Mask.kind, asdict(self), checks)


def _with_checks(kind: str, figures: dict[str, Any], checks: Sequence[Check]) -> dict[str, Any]:
    found = [asdict(check) for check in checks if check.promise == kind]
    return {kind: figures | ({"certificates": found} if found else {})}
