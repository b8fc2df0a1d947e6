"""The options that a task refuses or limits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..core.errors import SelectiveError, require_choice
from ..datasets.dataset import Dataset

ONLY_FOR_SPANS = {
    "min_recall": "--min-recall is for spans. Calibrate with --spans ents.",
    "unjudged": "--unjudged is for spans. Calibrate with --spans ents.",
}


@dataclass(frozen=True)
class OptionRules:
    """What one kind of task allows. Each check raises SelectiveError, before any long work."""

    refused: Mapping[str, Mapping[str, str]]
    """By command, or under `any`: the keywords that mean nothing for it, each with its message."""
    least_threshold: float = -1.0
    can_match: bool = False
    """Whether a record is one label, as `match` and `cascade` need."""
    can_relabel: bool = False

    def refuse(self, command: str, given: Iterable[str]) -> None:
        """Refuse the first of the `given` keywords of this `command` that the task cannot use."""
        for name in given:
            if message := self.refused.get(command, {}).get(name):
                raise SelectiveError(message)

    def check_threshold(self, threshold: float | None) -> None:
        """Refuse a `threshold` that is under the task's least."""
        if threshold is not None and threshold < self.least_threshold:
            raise SelectiveError(
                f"The threshold is {threshold:g}. A tag is yes above it and no under one minus it, "
                f"so it must be at least {self.least_threshold:g}, at which none abstains."
            )

    def with_unknown_labels(self, data: Dataset, choice: str) -> Dataset:
        """Check the `choice` of `--unknown-labels`, and return `data` marked with it."""
        require_choice("--unknown-labels", choice, ("refuse", "wrong"))
        self.refuse("any", ["unknown_labels"] if choice == "wrong" else [])
        return replace(data, unknown_is_wrong=choice == "wrong")

    def require_one_label(self, command: str, title: str) -> None:
        """Refuse, for `command`, the pipeline called `title` unless it gives a row one label."""
        if not self.can_match:
            raise SelectiveError(
                f"{command} needs classifiers that give one label to a text or a pair, and {title} "
                "gives tags or spans. Use it alone."
            )

    def require_pairs(self, inputs: str, title: str) -> None:
        """Refuse, for `match`, the pipeline called `title` unless it gives a pair one label."""
        if not self.can_match:
            needed = f"a classifier that gives one label to a pair of texts, and {title} is none"
        elif inputs != "pair":
            needed = f"a classifier of pairs, and {title} takes single texts"
        else:
            return
        raise SelectiveError(
            f"match needs {needed}. Calibrate a pair classifier, such as one that `train` made "
            "from labelled pairs."
        )
