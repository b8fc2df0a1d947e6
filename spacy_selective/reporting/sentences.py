"""Results in plain sentences, the same in the terminal and in the report."""

from typing import TYPE_CHECKING

from ..core.errors import clipped
from ..core.formatting import is_vague, percent

if TYPE_CHECKING:  # `--help` imports this module, and must not wait for numpy.
    from ..measures.intervals import Interval
    from ..promises.policy import Cut, Policy
    from .wording import Wording

GLOSSARY = {
    "AURC": "the error rate among the answers, averaged over all thresholds. Lower is better.",
    "Gain": "how much of the way from the baseline's AURC to that of a perfect ranking the "
    "confidence goes, in percent, with its 95% interval. 0 is no better, and 100 is perfect.",
    "AUROC": "the chance that a right answer has more confidence than a wrong one. 0.5 is a coin.",
    "ECE": "the average gap between the stated confidence and the share right. Lower is better.",
    "Brier": "the mean squared gap between the confidence and 1 for right, 0 for wrong. Lower is "
    "better.",
}
ABSTAINED_FOR = {
    "low_confidence": "the confidence is too low",
    "unfamiliar": "it is unlike the labelled rows",
    "truncated": "the text is too long",
}
"""Why a prediction that has a confidence is not answered."""


def outcome(words: "Wording", count: int, coverage: float | None, risk: float | None) -> str:
    """Return how many of `count` predictions are answered and wrong, starting in lower case."""
    things = f"the {count:,} {words.candidates}"
    if not count:
        return f"there are no {words.candidates} to judge."
    if not coverage:
        return f"it {words.verb} none of {things}."
    answers = f"it {words.verb} {percent(coverage)} of {things}"
    return f"{answers}." if risk is None else f"{answers}, and {percent(risk)} of those are wrong."


def chance(words: "Wording", interval: "Interval | None") -> str:
    """Return a sentence on the 95% interval of the error rate, or "" if nothing is answered."""
    if interval is None:
        return ""
    if is_vague(interval):
        return f"It {words.verb} too few {words.unit} to tell its error rate on others."
    low, high = map(percent, interval)
    return (
        f"Allowing for chance, its error rate is {low} to {high} (the 95% interval, if the "
        f"{words.unit} are independent)."
    )


def without_us(
    words: "Wording", risk: float | None, all_risk: float | None, baseline_risk: float | None
) -> list[str]:
    """Return one paragraph that sets `risk` beside two other error rates, or none if unknown.

    `all_risk` is that of never abstaining, and `baseline_risk` that of answering as many
    predictions by the baseline's ranking.
    """
    if all_risk is None:
        return []
    sentence = f"{words.everything}, {percent(all_risk)} would be wrong."
    if baseline_risk is None:
        return [sentence]
    if percent(baseline_risk) == percent(risk):
        return [f"{sentence} Picking by {words.baseline} would do just as well."]
    picked = f"If {words.baseline} picked the same number"
    return [f"{sentence} {picked}, {percent(baseline_risk)} of those would be wrong."]


def threshold(value: float, policy: "Policy") -> str:
    """Return a threshold as text. Below zero it only means that every confidence passes."""
    if value >= 0:
        return f"{value:.4g}"
    return "answers everything, unless unfamiliar" if policy.limits else "answers everything"


def label_thresholds(policy: "Policy") -> list["Cut"]:
    """Return the thresholds of the labels that have their own."""
    return [cut for cut in policy.cuts_of(policy.overall.rule).values() if cut.label is not None]


def promises(policy: "Policy") -> list[str]:
    """Return a sentence for each threshold of a policy, and then those of its certificates."""
    by_label = label_thresholds(policy)
    sentences = []
    for cut in (*by_label, policy.overall):
        label = "other labels" if cut.label is None else clipped(cut.label, 60)
        start = f"For {label}, the threshold" if by_label else "The threshold"
        level = "is " * (cut.value >= 0) + threshold(cut.value, policy)
        end = "." if cut.certified else ", and comes with no guarantee."
        sentences.append(f"{start} {level}{end}")
    if cap := policy.cap:
        sentences.append(
            f"At most {cap} tags of a text are yes, which the certificate needs. Others abstain."
        )
    return sentences + [cut.certificate.describe() for cut in policy.cuts if cut.certificate]


def truncation(count: int, are_answered: bool) -> str:
    """Return a sentence on the rows that the model could not read in full, or "" for none."""
    if not count:
        return ""
    start = f"{count:,} rows are too long for the model to read in full"
    if are_answered:
        return f"{start}, and are judged by the part that fits."
    return f"{start}, and abstain as `truncated`."
