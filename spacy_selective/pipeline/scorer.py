"""Score a selective component for `spacy train`, `spacy evaluate` and `nlp.evaluate`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from spacy.training import Example

from ..core.labels import label_key
from ..measures import metrics
from ..tasks.label.cats import true_label


def score_docs(
    examples: Iterable[Example], *, component: str, labels: Sequence[str], **_: Any
) -> dict[str, Any]:
    """Return the accuracy, coverage, risk and AURC of `component`, which gives these `labels`.

    A Doc that could not be scored counts as abstained.
    """
    confidence, correct, answered = [], [], []
    for example in examples:
        truth, result = example.reference.cats, example.predicted._.selective or {}
        gold, tags = true_label(truth, labels), result.get(component, {}).get("tags")
        for label, tag in (tags or {}).items():
            score = tag["calibrated_conf"] or example.predicted.cats.get(label, 0)
            if label in truth:  # Each tag is a yes/no question.
                confidence.append(max(score, 1 - score))
                correct.append((score > 0.5) == (truth[label] > 0.5))
                answered.append(tag["decision"] != "abstain")
        if gold is not None and component in result and tags is None:
            judged = result[component]
            confidence.append(judged["calibrated_conf"] or judged["maxprob"] or np.nan)
            correct.append(label_key(judged["predicted"]) == label_key(gold))
            answered.append(not judged["abstain"])
    right, taken = np.array(correct, dtype=bool), np.array(answered, dtype=bool)
    scored = np.isfinite(confidence)
    return {
        "selective_accuracy": metrics.share(right[scored]),
        "selective_coverage": metrics.share(taken),
        "selective_risk": metrics.share(~right[taken]),
        "selective_aurc": metrics.aurc(np.array(confidence)[scored], right[scored]),
    }
