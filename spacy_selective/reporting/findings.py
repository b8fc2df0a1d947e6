"""What `monitor` found and what to do about it, in the sentences of its page and the terminal."""

from collections.abc import Mapping
from typing import Any

from ..core.errors import clipped
from ..core.formatting import percent

_FEW = 200


def findings(found: Mapping[str, Any]) -> list[str]:
    shift, risk, unit = found["shift"], found["risk"], found["unit"]
    sentences = [
        _shifted(check, unit, found["answered"]) for check in shift["checks"] if check["alarm"]
    ]
    if not shift["predictions"]:
        sentences.append(f"No {unit} got a confidence, so nothing can be compared.")
    elif not sentences:
        few = " With so few, only a large shift would show." * (shift["predictions"] < _FEW)
        sentences.append(
            f"The {shift['predictions']:,} new {unit} look like those at calibration.{few}"
        )
    if shift["unscored"]:
        sentences.append(f"{shift['unscored']:,} {unit} could not be scored, such as empty ones.")
    if shift["truncated"]:
        sentences.append(f"{shift['truncated']:,} rows are too long for the model to read in full.")
    if not risk["checks"]:
        sentences.append("Without an audit, the error rate is not known: it can rise unseen.")
    return sentences + [check["finding"] for check in risk["checks"]]


def _shifted(check: Mapping[str, Any], unit: str, answered: str) -> str:
    if check["name"] == "scored":
        return (
            f"Only {percent(check['now'])} of the rows got any confidence, far fewer than before."
        )
    if check["name"] == "labels":
        return "The mix of predicted labels is far from that at calibration."
    if check["name"] == "confidence":
        return f"The mean confidence is {check['now']:.2f}, and was {check['then']:.2f}."
    what = answered if check["name"] == "answered" else check["name"]
    what = f"predicted as {clipped(check['label'], 60)}" if "label" in check else what
    now, then = percent(check["now"]), percent(check["then"])
    return f"{now} of the {unit} are {what}, against {then} at calibration."


def next_steps(found: Mapping[str, Any]) -> list[str]:
    checks, steps = found["risk"]["checks"], []
    if "risk" in found["reasons"]:
        steps += [
            "Stop relying on the threshold. Run `evaluate` on the reviewed files to see the "
            "mistakes, and `train` with them to mend the model.",
            "Then `calibrate` with --max-risk on a recent audit, and monitor with later ones only.",
        ]
    if any(own["alarm"] and own["name"] == "scored" for own in found["shift"]["checks"]):
        steps.append(
            "Check the input: its texts may be empty, in another column, or changed in form."
        )
    if "shift" in found["reasons"]:
        if any(own["alarm"] and own["name"] == "unfamiliar" for own in found["shift"]["checks"]):
            steps.append("Read the unfamiliar rows. A subject that keeps coming may need a label.")
        steps.append(
            "A certificate does not cover shifted traffic. Run `review` on it, and `calibrate` "
            "with --max-risk on the answers."
        )
    if found["risk"]["gaps"]:
        steps.append(f"Finish the {found['risk']['gaps']:,} audit tasks that were passed over.")
    if not found["alarm"]:
        if any(check["in_doubt"] for check in checks) and not found["risk"]["gaps"]:
            steps.append("Audit more rows soon, with `review --audit 200`, to settle the doubt.")
        elif found["risk"]["bias"]:
            steps.append(f"Do not rely on the audited risk: {found['risk']['bias']}")
        elif checks and not steps:
            steps.append("Nothing is needed. Go on auditing a few rows of each period.")
        elif not checks:
            steps.append("Run `review` on this traffic, and pass the answers as --reviewed.")
    return steps
