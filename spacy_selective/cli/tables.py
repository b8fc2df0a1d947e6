"""What each command prints when it ends."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from ..core.errors import clipped, listed
from ..core.formatting import BASELINE_TITLES, decimal, extra_figures, gain_text, percent
from .terminal import console, printable

if TYPE_CHECKING:
    from ..commands.annotate import AnnotateResult
    from ..commands.apply import ApplyResult
    from ..commands.convert import ConvertResult
    from ..commands.match import MatchResult
    from ..commands.operating_point import FitResult
    from ..commands.review import ReviewResult
    from ..commands.train import TrainResult

_MOST_ROWS = 60
_USES = {
    "fit": "fit the calibrator",
    "certify": "certify the risk",
    "threshold": "set the threshold",
    "measure": "are measured",
    "neighbours": "serve as neighbours",
    "left_out": "are left out",
    "train": "are trained on",
    "heldout": "are held out",
}
_HOW_TO_REVIEW = {
    "label-studio": "Paste the XML into a new project's labelling interface, and import the tasks.",
    "prodigy": "Load it into a choice recipe, or for spans into ner.manual or spans.manual.",
    "table": "Fill in `label` from the top down. Where `predicted` is right, copy it there.",
}


def _say(text: str, stderr: bool = False) -> None:
    console(stderr=stderr).print(printable(text), soft_wrap=True)


def _table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], stderr: bool = False
) -> None:
    table, body = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), list(rows)
    for at, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if at else "left", overflow="fold")
    for row in body[:_MOST_ROWS]:
        table.add_row(*(Text(clipped(printable(value), 110)) for value in row))
    screen = console(stderr=stderr)
    screen.print(f"\n{printable(title)}", style="bold")
    screen.print(table)
    screen.print(f"... and {len(body) - _MOST_ROWS} more\n" if len(body) > _MOST_ROWS else "")


def trained(result: "TrainResult") -> None:
    epochs = enumerate(zip(result.losses, result.heldout_accuracies, strict=True), start=1)
    _table(
        f"Trained on {result.train_rows:,} rows, with {result.heldout_rows:,} held out",
        ["Epoch", "Training loss", "Held-out accuracy"],
        [(epoch, decimal(loss), percent(accuracy)) for epoch, (loss, accuracy) in epochs],
    )
    _review(result.review)
    _say(f"Saved {result.output}. Next, calibrate it on {result.output / 'heldout.jsonl'}.")


def _review(counts: Mapping[str, Mapping[str, int]] | None) -> None:
    for kind, uses in (counts or {}).items():
        parts = [f"{count:,} {_USES[use]}" for use, count in uses.items() if count]
        _say(
            f"Of the {kind} rows, {' and '.join(parts)}." if parts else f"There are no {kind} rows."
        )


def annotated(result: "AnnotateResult", output: Path) -> None:
    row = (f"{result.rows:,}", percent(result.accuracy), result.epochs or "–")
    _table("Held-out predictions", ["Count", "Right", "Epochs of history"], [row])
    _details(
        {
            "unjudged": result.unjudged,
            "precision_check": result.precision_check and vars(result.precision_check),
        }
    )
    if result.uncertain:
        _say(f"{result.uncertain:,} uncertain rows are kept too, to serve as neighbours.")
    for name, times in result.slowdowns.items():
        _say(f"If it is kept, {name} makes the pipeline {1 + times:.1f} times as slow.")
    _say(f"Wrote {output}.")


def _signals(result: "FitResult") -> None:
    details = result.details
    trials, times = details.get("trials", ()), details.get("slowdowns", {})
    for trial in (own for own in trials if not own["cost"]):
        verdict = "help, and are kept" if trial["kept"] else "do not help here, and are left out"
        name = trial["signal"].replace("_", " ").capitalize()
        _say(f"{name} {verdict}: they add a gain of {gain_text(trial)}.")
    costly, kept = {own["cost"]: own for own in trials if own["cost"]}, details.get("costs", ())
    for name in dict.fromkeys((*kept, *costly)):
        cost = "takes the time that annotate showed"
        cost = f"makes the pipeline {1 + times[name]:.1f} times as slow" if name in times else cost
        cost += f" and adds a gain of {gain_text(costly[name])}" if name in costly else ""
        if name not in kept:
            _say(f"The pipeline does without {name}. Running it {cost}.")
            continue
        is_idle = name in costly and not costly[name]["kept"]
        flag = "--sts-model none" if times else "`annotate --sts-model none`"
        switch = "" if "opinion" in name else f" {flag} turns it off."
        reason = " It finds unfamiliar rows." * is_idle
        _say(f"Running {name} {cost}.{reason}{switch}")
    if result.unfamiliar is not None:
        _say(
            f"{percent(result.unfamiliar)} of these rows abstain as unfamiliar, which is unlike "
            "those that the calibrator learnt from. `calibrate --unfamiliar 0` turns that off."
        )


def _details(details: Mapping[str, Any]) -> None:
    if check := details.get("precision_check"):
        _say(
            f"In {check['precision']}, {percent(check['agreement'])} of {check['rows']:,} labels "
            "equal float32's."
            + (check["aurc"] is not None)
            * (
                f" MaxProb's AURC is {decimal(check['aurc'], 4)}, against "
                f"{decimal(check['float32_aurc'], 4)} in float32."
            )
        )
        if check["run_again"]:
            _say(f"{percent(check['run_again'])} were near another label, and ran in float32 too.")
    if entries := details.get("precision"):
        rows = [
            (e["annotator"], e["label"], e["spans"], e["right"], percent(e["right"] / e["spans"]))
            for e in sorted(entries, key=lambda entry: -entry["spans"])
        ]
        _table("Precision", ["Annotator", "Label", "Spans", "Right", "Precision"], rows)
    if weights := details.get("coefficients"):
        _table(
            "Regression", ["Feature", "Coefficient"], [(k, f"{v:+.2f}") for k, v in weights.items()]
        )
    if unjudged := details.get("unjudged"):
        counts = listed(f"{label} ({count})" for label, count in unjudged.items())
        _say(f"Unjudged, since the gold data never uses their label: {counts}.")


def fitted(result: "FitResult") -> None:
    _details(result.details)
    if result.comparison:
        rows = [
            (
                entry["method"] + (" (chosen)" if entry["method"] == result.method else ""),
                decimal(entry["aurc"], 4),
                gain_text(entry),
                decimal(entry["brier"]),
            )
            for entry in result.comparison
        ]
        _table(
            "Cross-validation on the held-out rows", ["Method", "AURC", "Gain [95%]", "Brier"], rows
        )
    others = [
        (decimal(own["threshold"], 4), percent(own["coverage"]), percent(own["risk"]))
        for own in result.alternatives
    ]
    _table("Other thresholds (estimates)", ["Threshold", "Coverage", "Risk"], others)
    by_label = result.operating_point["by_label"]
    cuts = {
        "other labels" if by_label else "all labels": result.operating_point["overall"],
        **by_label,
    }
    rows_ = [
        (
            name,
            decimal(cut["threshold"], 4),
            cut["rows"],
            percent(cut["coverage"]),
            percent(cut["risk"]),
            _status(cut),
        )
        for name, cut in cuts.items()
    ]
    header = ["Predicted as", "Threshold", "Rows", "Coverage", "Risk", "Status"]
    _table(f"Operating point of {result.method}", header, rows_)
    if cap := result.operating_point.get("cap"):
        _say(f"At most {cap} tags of a text are yes, which the certificate needs. Others abstain.")
    if own := result.operating_point.get("shortlist"):
        _say(
            f"The shortlist has {own['size']:.1f} labels on average. With probability "
            f"{1 - own['delta']:.0%}, it holds the right one for at least "
            f"{own['target'] * 100:g}% of new rows."
        )
    if own := result.operating_point.get("mask"):
        spans = f"spans of each of {listed(own['by_label'])}" if own["by_label"] else "gold spans"
        _say(
            f"The mask hides {percent(own['masked'])} of the words. With probability "
            f"{1 - own['delta']:.0%}, it wholly covers at least {own['target'] * 100:g}% of the "
            f"{spans} in new texts from the same source. `apply --only redacted` writes the result."
        )
    _signals(result)
    _review(result.details.get("review"))
    if any(cut["certified"] for cut in cuts.values()):
        _say(
            "The certificate holds for new rows from the same source as the labelled ones, and "
            "for no others. `monitor` checks that it still does."
        )
    _say(f"Saved {result.output}.")


def _status(cut: Mapping[str, Any]) -> str:
    if not cut["certified"]:
        return "estimate, out of fold"
    risk, chance = cut["target"] * 100, (1 - cut["delta"]) * 100
    return f"certified: risk at most {risk:g}%, with probability {chance:.4g}%"


def evaluated(metrics: Mapping[str, Any], output: Path) -> None:
    words, baseline = metrics["words"], metrics["baseline"]
    files = {
        **metrics["files"],
        **({"pooled": metrics["pooled"]} if len(metrics["files"]) > 1 else {}),
    }
    groups = {"File": files, **metrics["report_by"]}
    if "annotators" in metrics:
        groups |= {"Label": metrics["labels"], "Annotator": metrics["annotators"]}
    elif "recall" in metrics["pooled"]:
        groups["Tag"] = metrics["labels"]
    for title, entries in groups.items():
        keys = [
            "accuracy",
            "coverage",
            *(["unfamiliar"] if "limits" in metrics["operating_point"] else []),
            "risk",
            *(["precision", "recall"] if "recall" in metrics["pooled"] else []),
        ]
        if words["share_right"] == "Precision":
            keys.remove("precision")
        header = [words["share_right"], *(key.capitalize() for key in keys[1:])]
        rows = [
            (name, f"{own['rows']:,}", *(percent(own[key]) for key in keys))
            for name, own in entries.items()
        ]
        _table("At the threshold", [title, words["unit"].capitalize(), *header], rows)
    rows = [
        (
            name,
            *(
                f"{decimal(own['calibrator'][k])} / {decimal(own[baseline][k])}"
                for k in ("aurc", "auroc", "ece")
            ),
            gain_text(own),
        )
        for name, own in files.items()
    ]
    title = f"Calibrator / {BASELINE_TITLES[baseline]}"
    _table(title, ["File", "AURC", "AUROC", "ECE", "Gain [95%]"], rows)
    _details({"unjudged": metrics.get("unjudged")})
    _review(metrics.get("review"))
    for check in metrics["certificates"]:
        _say(check["message"])
    _say(f"Wrote {output / 'report.html'} and metrics.json.")
    for name, own in metrics["files"].items():
        for sentence in extra_figures(own):
            _say(f"In {name}, {sentence}")
        if misses := own.get("mask", {}).get("examples"):
            shown = [(miss["text"], miss["label"], miss["where"]) for miss in misses[:5]]
            _table("Some that the mask misses", ["Text", "Label", "Where"], shown)
        if "texts" in own and own["risk"] is not None:
            _say(
                f"In {name}, {percent(own['precision'])} of the tags that are yes are right, and "
                f"they are {percent(own['recall'])} of the true ones. The model alone has "
                f"{percent(own['accuracy'])} right."
            )
        elif own["risk"] is not None and metrics["method"]:
            _say(
                f"Of {name}, it answers {own['coverage']:.0%}, and {percent(own['risk'])} of those "
                f"answers are wrong. Answering as many by {words['baseline']} would give "
                f"{percent(own['baseline_risk'])}, and answering all "
                f"{percent(1 - own['accuracy'])}."
            )


def applied(result: "ApplyResult", stderr: bool) -> None:
    rows = [
        (
            own["text"],
            own.get("predicted") or own["label"],
            decimal(own["calibrated_conf"] or own.get("maxprob")),
            (own["abstain_reason"] or "answered").replace("low_confidence", "abstained"),
        )
        for own in result.examples
    ]
    if any("explanation" in own for own in result.examples):
        for own in result.examples:
            _say(f"{clipped(own['text'], 300)}", stderr)
            _say(f"  {own['explanation']}", stderr)
    elif rows:
        _table("Examples", ["Text", "Label", "Confidence", "Decision"], rows, stderr)
    reasons = listed(f"{reason} {count:,}" for reason, count in result.abstained.items())
    expected = result.expected_coverage
    _say(
        f"{result.rows:,} rows. Answered: {result.answered:,}. Abstained: {reasons}. "
        + (
            f"Risk on the labelled ones: {percent(result.risk)}. "
            if result.risk is not None
            else ""
        )
        + f"Coverage: {percent(result.coverage)}"
        + ("." if expected is None else f", against {percent(expected)} at calibration."),
        stderr,
    )
    if unjudged := result.abstained.get("unjudged"):
        _say(
            f"{unjudged:,} spans abstain only because the gold data never had their label. To let "
            "them pass, calibrate with --unjudged keep.",
            stderr,
        )


def matched(result: "MatchResult", stderr: bool) -> None:
    largest = f", and the largest has {result.largest:,}" * bool(result.clusters)
    _say(f"Clusters among {result.texts:,} texts: {result.clusters:,}{largest}.", stderr)
    reasons = listed(f"{reason} {count:,}" for reason, count in result.abstained.items())
    _say(
        f"Of {result.pairs:,} candidate pairs, {result.accepted:,} match, and {result.copies:,} of "
        f"those are exact copies. Abstained: {reasons}.",
        stderr,
    )
    if result.unmerged:
        _say(f"Matches too weak to join two clusters, and so in none: {result.unmerged:,}.", stderr)
    if result.certified_risk is not None:
        _say(
            f"At most {percent(result.certified_risk)} of the matches are wrong, if the pipeline "
            "was certified on pairs that match drew from a list like this one.",
            stderr,
        )
    _say("To have people check a sample, give the output to `review`.", stderr)


def reviewed(result: "ReviewResult") -> None:
    _say(
        f"Of {result.rows:,} rows, picked {result.audit:,} at random for the audit, and "
        f"{result.uncertain:,} uncertain ones. Wrote {' and '.join(map(str, result.files))}."
    )
    _say(_HOW_TO_REVIEW[result.to])
    _say("Have the tasks done in order. threshold, calibrate, train and monitor take the export.")


def monitored(found: Mapping[str, Any], output: Path) -> None:
    _say(f"Alarm: {' and '.join(found['reasons'])}." if found["alarm"] else "No alarm.")
    for sentence in found["findings"]:
        _say(sentence)
    if uncertain := found["risk"]["uncertain"]:
        _review(
            {"audit": {"measure": found["risk"]["audit"]}, "uncertain": {"left_out": uncertain}}
        )
    for step in found["next_steps"]:
        _say(f"Next: {step}")
    _say(f"Wrote {output / 'monitor.html'} and monitor.json.")


def converted(result: "ConvertResult", output: Path) -> None:
    _say(f"Wrote {result.rows:,} Docs to {output}, with the labels {listed(result.labels)}.")


def reproduced(rows: Sequence[Sequence[str]], output: Path) -> None:
    _table("Gain over MaxProb, in percent [95%]", rows[0], rows[1:])
    _say(f"Wrote table.md, results.json and the plots in {output}.")
