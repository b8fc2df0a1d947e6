"""What `annotate`, `fit`, `calibrate` and `threshold` print when they end."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..core.formatting import decimal, gain_for_people, percent, upper_first
from ..reporting import sentences
from .printing import next_step, review_uses, say, table, unjudged

if TYPE_CHECKING:
    from ..calibration.comparison import SignalTrial
    from ..commands.fit_result import FitResult
    from ..judge.annotating import AnnotateResult
    from ..judge.precision_check import PrecisionCheck


def annotated(result: "AnnotateResult", model: str, output: Path, verbose: bool) -> None:
    """Print what `annotate` found on the labelled rows, and the `fit` command that follows."""
    right = f"{percent(result.accuracy)} of its {result.rows:,} held-out predictions"
    say(f"The model is right on {right}. Wrote {output}.", style="bold")
    next_step("fit a calibrator on them", "fit", model, output, "--output", "calibrated")
    unjudged(result.unjudged)
    _truncation(result.truncated, result.answers_truncated)
    _precision_check(result.precision_check, verbose)
    if result.uncertain:
        say(f"{result.uncertain:,} uncertain rows are kept too, as examples of their labels.")
    for name, times in result.slowdowns.items():
        say(f"If it is kept, {name} {_slowing(times)}.")
    if verbose:
        say(f"Epochs of training history, which only `forest` reads: {result.epochs or 0}.")


def fitted(result: "FitResult", verbose: bool) -> None:
    """Print what a saved pipeline gives and promises, and with `verbose` how it was fitted."""
    policy, words, details = result.policy, result.words, result.details
    if lead := result.lead:
        say(lead[0], style="bold")
        say(*lead[1:], "")
    outcome = sentences.outcome(words, result.rows, result.coverage, result.risk)
    lacks_gold = result.coverage and result.risk is None  # As after `distill`.
    say(f"On the {'held-out' if lacks_gold else 'labelled'} rows, {outcome}", style="bold")
    say(*sentences.without_us(words, result.risk, result.all_risk, result.baseline_risk))
    for cut in (by_label := sentences.label_thresholds(policy)):
        rows, coverage, risk = map(cut.figures.get, ("rows", "coverage", "risk"))
        outcome = sentences.outcome(words, int(rows or 0), coverage, risk)
        say(f"Where the model says {cut.label}, {outcome}")
    say(*(sentence for sentence in sentences.promises(policy) if sentence not in lead))
    if any(cut.certified for cut in (policy.overall, *by_label)):
        if result.independent < result.rows:
            say(
                f"The guarantee rests on {result.independent:,} independent rows, since copies, "
                "related rows and the parts of one text count once. With more labelled rows, the "
                "pipeline could answer more."
            )
    else:
        say("These figures are estimates. --max-risk sets a threshold with a guarantee.")
    say(*result.remarks)
    _truncation(result.truncated, result.answers_truncated)
    say(f"Saved {result.output}.")
    command = ("evaluate", result.output, "TEST_FILE", "--output", "report")
    next_step("check it on other labelled rows", *command)

    for section in result.sections:
        table(section.title, section.table[0], section.table[1:], legend=section.note)
    _other_thresholds(result)
    _annotators(result)
    say("")
    unjudged(details.annotated.unjudged if details.annotated else None)
    review_uses(details.review)
    _precision_check(details.annotated.precision_check if details.annotated else None, verbose)
    _signals(result, verbose)
    if verbose:
        _calibrator(result)


def _slowing(times: float) -> str:
    """Say what a further model costs, given its time as a multiple of the main model's."""
    if times < 0.5:
        return f"adds {max(times, 0.01):.0%} to the pipeline's time"
    return f"makes the pipeline {1 + times:.1f} times as slow"


def _truncation(count: int, are_answered: bool) -> None:
    if count:
        more = " They are not among the rows above. --long-texts truncate answers by their start."
        say(sentences.truncation(count, are_answered) + more * (not are_answered))


def _other_thresholds(result: "FitResult") -> None:
    table(
        "What other thresholds would give"
        + ", for all labels together" * bool(sentences.label_thresholds(result.policy)),
        ["Threshold", "Answered", "Wrong among those"],
        [
            (sentences.threshold(x.threshold, result.policy), percent(x.coverage), percent(x.risk))
            for x in result.alternatives
        ],
        legend="These are estimates. `spacy-selective threshold` switches to another threshold.",
    )


def _annotators(result: "FitResult") -> None:
    rows = [
        (count.annotator, count.label, count.spans, percent(count.right / count.spans))
        for count in sorted(result.details.annotators, key=lambda count: -count.spans)
    ]
    table("How often each annotator is right", ["Annotator", "Label", "Spans", "Right"], rows)


def _precision_check(check: "PrecisionCheck | None", verbose: bool) -> None:
    if check is None:
        return
    agreement = f"{percent(check.agreement)} of {check.rows:,} labels"
    say(f"In {check.precision}, {agreement} equal float32's.")
    if check.run_again:
        say(f"{percent(check.run_again)} were near another label, and ran in float32 too.")
    if verbose and check.aurc is not None:
        areas = f"{decimal(check.aurc, 4)}, against {decimal(check.float32_aurc, 4)}"
        say(f"The AURC of the model's own score is {areas} in float32.")


def _effect(trial: "SignalTrial", verbose: bool) -> str:
    """Say what a signal brings, averaged over all thresholds: none is set before its trial."""
    gain = f" (gain: {gain_for_people(vars(trial))})" * verbose
    if not trial.kept:
        return f"no clear drop in wrong answers{gain}"
    return f"about {trial.fewer_errors:.0%} fewer wrong answers{gain}"


def _signals(result: "FitResult", verbose: bool) -> None:
    details, trials = result.details, result.details.trials
    times = details.annotated.slowdowns if details.annotated else {}
    is_plain = bool(result.comparison) and result.comparison[0].method == result.method
    if is_plain:
        say(f"No other signal helped here, so the confidence ranks by {result.words.baseline}.")
    for trial in (trial for trial in trials if verbose and not trial.cost):
        name = upper_first(trial.signal.replace("_", " "))
        verdict = "kept" if trial.kept else "left out"
        say(f"{name} are {verdict}: they bring {_effect(trial, verbose)}.")
    costly = {trial.cost: trial for trial in trials if trial.cost}
    for name in dict.fromkeys((*details.costs, *costly)):
        cost = _slowing(times[name]) if name in times else "takes some time"
        cost += f", for {_effect(costly[name], verbose)}" if name in costly and not is_plain else ""
        if name not in details.costs:
            say(f"The pipeline does without {name}. Running it {cost}.")
            continue
        is_idle = is_plain or (bool(trials) and not (name in costly and costly[name].kept))
        flag = "--sts-model none" if details.annotated else "`annotate --sts-model none`"
        switch = "" if name in details.asked_for else f" {flag} turns it off."
        reason = " It is kept to notice text unlike the labelled rows." * is_idle
        say(f"Running {name} {cost}.{reason}{switch}")
    if result.unfamiliar is not None:
        unit, where = result.words.watched_unit, " on each stage" * (result.method == "stages")
        say(
            f"{percent(result.unfamiliar)} of the {unit} abstain as unfamiliar: they are unlike "
            f"most labelled ones, whether right or wrong. `calibrate --unfamiliar 0`{where} turns "
            "that off."
        )
    for signs, price in details.ceilings.items():
        say(
            f"The confidence is lowered for {signs}. At the default threshold, that costs about "
            f"{100 * price:g}% of the answers. `calibrate --unfamiliar 0` turns that off."
        )


def _calibrator(result: "FitResult") -> None:
    say(f"The calibrator is {result.method}.")
    table(
        "Methods, by cross-validation on the labelled rows",
        ["Method", "AURC", "Gain [95%]", "Brier"],
        [
            (
                entry.method + " (chosen)" * (entry.method == result.method),
                decimal(entry.aurc, 4),
                gain_for_people(vars(entry)),
                decimal(entry.brier),
            )
            for entry in result.comparison
        ],
    )
    if result.comparison:
        say(*(f"{name}: {sentences.GLOSSARY[name]}" for name in ("AURC", "Gain", "Brier")))
    table(
        "The calibrator's regression",
        ["Feature", "Coefficient"],
        [
            (name.replace("_", " "), f"{value:+.2f}")
            for name, value in result.details.coefficients.items()
        ],
        legend="A positive one raises the confidence as the feature grows.",
    )
