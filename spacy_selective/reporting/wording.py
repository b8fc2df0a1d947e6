"""The words with which sentences and tables speak of one task's predictions."""

from dataclasses import dataclass, fields


@dataclass(frozen=True, kw_only=True)
class Wording:
    """One task's vocabulary. The examples are those of a classifier."""

    unit: str
    """What is counted: "rows"."""
    share_right: str
    """The name of the share that the model gets right: "Accuracy"."""
    baseline: str
    """The confidence that a user would have without a calibrator: "the model's own score"."""
    candidates: str
    """What coverage is a share of: "rows"."""
    verb: str
    """What it does when it does not abstain, as in "it answers 80% of the rows"."""
    column: str
    """The heading of the coverage in a table: "Answered"."""
    decides: str | None = None
    """The verb in the summary of `apply`, if that is not `verb`."""
    everything: str
    """Never abstaining, to start a sentence: "Answering all"."""
    watched: str | None = None
    """What `apply`, `monitor` and the check for unfamiliar rows count, if that is not `unit`."""
    answered: str = "answered"
    """What those are when they do not abstain."""
    counts_rows: bool = False
    """True if a row has one prediction, and not several spans or tags."""
    watches_rows: bool = False
    """True if `watched_unit` is the row."""

    @property
    def watched_unit(self) -> str:
        """What `apply`, `monitor` and the check for unfamiliar rows count."""
        return self.watched or self.unit

    def to_dict(self) -> dict[str, str]:
        """Return the `words` entry of metrics.json, which leaves out the defaults."""
        words = {
            x.name: getattr(self, x.name)
            for x in fields(self)
            if getattr(self, x.name) != x.default
        }
        return {name: word for name, word in words.items() if isinstance(word, str)}
