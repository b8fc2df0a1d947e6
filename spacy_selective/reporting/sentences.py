"""Results in plain sentences, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

from ..core.errors import clipped
from ..core.formatting import percent

Entry = Mapping[str, Any]

GLOSSARY = {
    "AURC": "the error rate among the answers, averaged over all thresholds. Lower is better.",
    "Gain": "how much of the way from the baseline's AURC to that of a perfect ranking the "
    "confidence goes, in percent, with its 95% interval. 0 is no better, and 100 is perfect.",
    "AUROC": "the chance that a right answer has more confidence than a wrong one. 0.5 is a coin.",
    "ECE": "the average gap between the stated confidence and the share right. Lower is better.",
    "Brier": "the mean squared gap between the confidence and 1 for right, 0 for wrong. Lower is "
    "better.",
}


def outcome(words: Entry, count: int, coverage: float | None, risk: float | None) -> str:
    """How much is answered, and at what error. It starts in lower case."""
    things = f"the {count:,} {words['candidates']}"
    if not count:
        return f"there are no {words['candidates']} to judge."
    if not coverage:
        return f"it {words['verb']} none of {things}."
    answers = f"it {words['verb']} {percent(coverage)} of {things}"
    return f"{answers}." if risk is None else f"{answers}, and {percent(risk)} of those are wrong."


def without_us(
    words: Entry, risk: float | None, all_risk: float | None, baseline_risk: float | None
) -> str:
    """The error rates of taking every prediction, and of taking as many by the baseline."""
    if all_risk is None:
        return ""
    sentence = f"{words['everything']}, {percent(all_risk)} would be wrong."
    if baseline_risk is None:
        return sentence
    sentence += f" Picking as many by {words['baseline']}"
    if percent(baseline_risk) == percent(risk):
        return f"{sentence} does just as well."
    return f"{sentence} alone, {percent(baseline_risk)} would be."


def evaluated(metrics: Entry, entry: Entry) -> tuple[str, str]:
    """`outcome` and `without_us` for an entry of metrics.json."""
    words = metrics["words"]
    all_risk = None if entry["accuracy"] is None else 1 - entry["accuracy"]
    baseline_risk = entry["baseline_risk"] if metrics["method"] else None
    return (
        outcome(words, entry["rows"], entry["coverage"], entry["risk"]),
        without_us(words, entry["risk"], all_risk, baseline_risk),
    )


def recall(words: Entry, entry: Entry) -> str:
    if entry.get("recall") is None:
        return ""
    unit = words["unit"]
    return (
        f"It finds {percent(entry['recall'])} of the {entry[f'gold_{unit}']:,} true {unit}. "
        f"{words['everything']} would find {percent(entry['recall_without_abstaining'])}."
    )


def threshold(value: float, point: Entry) -> str:
    """Below zero it is no probability, and only says that every confidence passes."""
    if value >= 0:
        return f"{value:.4g}"
    return "answers everything, unless unfamiliar" if point.get("limits") else "answers everything"


def promises(point: Entry) -> list[str]:
    """Return a sentence for each threshold of an operating point, and then its certificates."""

    def described(label: str | None, cut: Entry) -> str:
        start = "The threshold" if label is None else f"For {clipped(label, 60)}, the threshold"
        level = "is " * (cut["threshold"] >= 0) + threshold(cut["threshold"], point)
        return f"{start} {level}" + ("." if cut["certified"] else ", and comes with no guarantee.")

    cuts = [*point["by_label"].items()]
    cuts.append(("other labels" if cuts else None, point["overall"]))
    sentences = [described(label, cut) for label, cut in cuts]
    if cap := point.get("cap"):
        sentences.append(
            f"At most {cap} tags of a text are yes, which the certificate needs. Others abstain."
        )
    return sentences + [certificate["statement"] for certificate in point["certificates"]]


def truncation(count: int, are_answered: bool) -> str:
    """Return a sentence on the rows that the model could not read in full, or "" for none."""
    if not count:
        return ""
    start = f"{count:,} rows are too long for the model to read in full"
    if are_answered:
        return f"{start}, and are judged by the part that fits."
    return f"{start}, and abstain as `truncated`."


def shortlist(entry: Entry) -> list[str]:
    """This and the next two are about one file. Each sentence lacks only its start."""
    if not (lists := entry.get("shortlist")):
        return []
    sentence = (
        f"the shortlist holds the right label for {percent(lists['holds'])} of the rows, with "
        f"{lists['size']:.1f} labels on average."
    )
    if lists["size_if_abstained"] is not None:
        sentence += (
            f" Among abstained rows it is {percent(lists['holds_if_abstained'])}, with "
            f"{lists['size_if_abstained']:.1f}."
        )
    return [sentence]


def tags(entry: Entry) -> list[str]:
    if "texts" not in entry:
        return []
    return [
        f"{percent(entry['texts_decided'])} of the {entry['texts']:,} texts have no tag that "
        f"abstains. Of the true tags, {percent(entry['true_tags_refused'])} got a no."
    ]


def mask(entry: Entry) -> list[str]:
    if not (figures := entry.get("mask")):
        return []
    return [
        f"the mask wholly covers {percent(figures['recall'])} of the {figures['gold_spans']:,} "
        f"gold spans, by hiding {percent(figures['words_masked'])} of the words. In the average "
        f"document it covers {percent(figures['recall_by_document'])}."
    ]
