"""What `annotate`, `fit`, `calibrate` and `threshold` print when they end."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.formatting import decimal, gain_text, percent, upper_first
from ..reporting import sentences
from .printing import next_step, review_uses, say, table, unjudged

if TYPE_CHECKING:
    from ..commands.fit_result import FitResult
    from ..judge.annotating import AnnotateResult
    from ..promises.policy import Policy


def annotated(result: "AnnotateResult", model: str, output: Path, verbose: bool) -> None:
    right = f"{percent(result.accuracy)} of its {result.rows:,} held-out predictions"
    say(f"The model is right on {right}. Wrote {output}.", style="bold")
    next_step("fit a calibrator on them", "fit", model, output, "--output", "calibrated")
    unjudged(result.unjudged)
    _truncation(result.truncated, result.answers_truncated)
    if result.precision_check:
        _precision_check(vars(result.precision_check), verbose)
    if result.uncertain:
        say(f"{result.uncertain:,} uncertain rows are kept too, to serve as neighbours.")
    for name, times in result.slowdowns.items():
        say(f"If it is kept, {name} makes the pipeline {1 + times:.1f} times as slow.")
    if verbose:
        say(f"Epochs of training history, which only `forest` reads: {result.epochs or 0}.")


def fitted(result: "FitResult", verbose: bool) -> None:
    point, details = result.operating_point, result.details
    _mask(result.policy)
    outcome = sentences.outcome(result.words, result.rows, result.coverage, result.risk)
    say(f"On the labelled rows, {outcome}", style="bold")
    say(
        *filter(
            None,
            [
                sentences.without_us(
                    result.words, result.risk, result.all_risk, result.baseline_risk
                )
            ],
        ),
        *_by_label(result),
        *sentences.promises(point),
    )
    if any(cut.certified for cut in result.policy.cuts_of("threshold").values()):
        if result.independent < result.rows:
            say(
                f"It rests on {result.independent:,} independent rows, since copies, related rows "
                "and the parts of one text count once. With more, it could answer more."
            )
    else:
        say("These figures are estimates. --max-risk sets a threshold with a guarantee.")
    if shortlist := point.get("shortlist"):
        say(f"The shortlist has {shortlist['size']:.1f} labels on average.")
    _truncation(result.truncated, result.answers_truncated)
    say(f"Saved {result.output}.")
    command = ("evaluate", result.output, "TEST_FILE", "--output", "report")
    next_step("check it on other labelled rows", *command)

    _other_thresholds(result)
    _annotators(details.get("precision", ()))
    say("")
    unjudged(details.get("unjudged"))
    review_uses(details.get("review"))
    if details.get("precision_check"):
        _precision_check(details["precision_check"], verbose)
    _signals(result, verbose)
    if verbose:
        _calibrator(result)


def _by_label(result: "FitResult") -> list[str]:
    return [
        f"Where the model says {label}, "
        + sentences.outcome(result.words, cut["rows"], cut["coverage"], cut["risk"])
        for label, cut in result.operating_point["by_label"].items()
    ]


def _mask(policy: "Policy") -> None:
    if cuts := [*policy.cuts_of("mask").values()]:
        say(f"The mask hides {percent(cuts[-1].figures['masked'])} of the words.", style="bold")
        say("`apply` writes the masked texts. The next figures are about single spans.", "")


def _truncation(count: int, are_answered: bool) -> None:
    if count:
        more = " They are not among the rows above. --long-texts truncate answers them."
        say(sentences.truncation(count, are_answered) + more * (not are_answered))


def _other_thresholds(result: "FitResult") -> None:
    table(
        "What other thresholds would give"
        + ", for all labels together" * bool(result.operating_point["by_label"]),
        ["Threshold", "Answered", "Wrong among those"],
        [
            (
                sentences.threshold(own["threshold"], result.operating_point),
                percent(own["coverage"]),
                percent(own["risk"]),
            )
            for own in result.alternatives
        ],
        legend="These are estimates. `spacy-selective threshold` moves it without fitting again.",
    )


def _annotators(entries: Any) -> None:
    rows = [
        (own["annotator"], own["label"], own["spans"], percent(own["right"] / own["spans"]))
        for own in sorted(entries, key=lambda entry: -entry["spans"])
    ]
    table("How often each annotator is right", ["Annotator", "Label", "Spans", "Right"], rows)


def _precision_check(check: Mapping[str, Any], verbose: bool) -> None:
    agreement = f"{percent(check['agreement'])} of {check['rows']:,} labels"
    say(f"In {check['precision']}, {agreement} equal float32's.")
    if check["run_again"]:
        say(f"{percent(check['run_again'])} were near another label, and ran in float32 too.")
    if verbose and check["aurc"] is not None:
        areas = f"{decimal(check['aurc'], 4)}, against {decimal(check['float32_aurc'], 4)}"
        say(f"The AURC of the model's own score is {areas} in float32.")


def _effect(trial: Mapping[str, Any], verbose: bool) -> str:
    """Averaged over all thresholds, since the trial comes before any is set."""
    gain = f" (a gain of {gain_text(trial)})" * verbose
    if not trial["kept"]:
        return f"no clear drop in wrong answers{gain}"
    return f"about {trial['fewer_errors']:.0%} fewer wrong answers{gain}"


def _signals(result: "FitResult", verbose: bool) -> None:
    details = result.details
    trials, times = details.get("trials", ()), details.get("slowdowns", {})
    is_plain = bool(result.comparison) and result.comparison[0]["method"] == result.method
    if is_plain:
        say(f"No other signal helped here, so the confidence ranks by {result.words['baseline']}.")
    for trial in (own for own in trials if verbose and not own["cost"]):
        name = upper_first(trial["signal"].replace("_", " "))
        verdict = "kept" if trial["kept"] else "left out"
        say(f"{name} are {verdict}: they bring {_effect(trial, verbose)}.")
    costly, kept = {own["cost"]: own for own in trials if own["cost"]}, details.get("costs", ())
    for name in dict.fromkeys((*kept, *costly)):
        cost = "takes the time that annotate showed"
        cost = f"makes the pipeline {1 + times[name]:.1f} times as slow" if name in times else cost
        cost += f", for {_effect(costly[name], verbose)}" if name in costly and not is_plain else ""
        if name not in kept:
            say(f"The pipeline does without {name}. Running it {cost}.")
            continue
        is_idle = is_plain or (bool(trials) and not costly.get(name, {}).get("kept"))
        flag = "--sts-model none" if times else "`annotate --sts-model none`"
        switch = "" if "opinion" in name else f" {flag} turns it off."
        reason = " It stays for rows unlike the labelled ones." * is_idle
        say(f"Running {name} {cost}.{reason}{switch}")
    if result.unfamiliar is not None:
        unit = result.words.get("watched", result.words["unit"])
        say(
            f"{percent(result.unfamiliar)} of the {unit} abstain as unfamiliar: they are unlike "
            "most labelled ones, whether right or wrong. `calibrate --unfamiliar 0` turns that off."
        )


def _calibrator(result: "FitResult") -> None:
    say(f"The calibrator is {result.method}.")
    table(
        "Methods, by cross-validation on the labelled rows",
        ["Method", "AURC", "Gain [95%]", "Brier"],
        [
            (
                entry["method"] + " (chosen)" * (entry["method"] == result.method),
                decimal(entry["aurc"], 4),
                gain_text(entry),
                decimal(entry["brier"]),
            )
            for entry in result.comparison
        ],
    )
    if result.comparison:
        say(*(f"{name}: {sentences.GLOSSARY[name]}" for name in ("AURC", "Gain", "Brier")))
    table(
        "The calibrator's regression",
        ["Feature", "Coefficient"],
        [(name, f"{value:+.2f}") for name, value in result.details.get("coefficients", {}).items()],
        legend="A positive one raises the confidence as the feature grows.",
    )
