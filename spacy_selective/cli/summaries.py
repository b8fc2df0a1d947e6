"""What the commands with a short result print when they end: the answer, then the next step."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import clipped, listed
from ..core.formatting import decimal, percent
from ..reporting.sentences import GLOSSARY, truncation
from .printing import next_step, review_uses, say, table

if TYPE_CHECKING:
    from ..commands.apply_result import ApplyResult, Example
    from ..commands.convert import ConvertResult
    from ..commands.json_result import JsonResult
    from ..commands.review import ReviewResult
    from ..commands.serve import ServeResult
    from ..commands.train import TrainResult
    from ..matching.found import MatchResult
    from ..reporting.monitoring import Monitoring

_REASONS = {
    "low_confidence": "for low confidence",
    "unfamiliar": "as unfamiliar",
    "truncated": "as too long",
    "no_pair": "for being no pair",
    "empty": "as empty",
    "no_cats": "for having no cats",
    "no_answer": "for having no usable label (no_answer)",
    "unjudged": "as unjudged",
}
_MOST_SHARES = 20
_DECISIONS = {None: "answered", "low_confidence": "abstained"}
_HOW_TO_REVIEW = {
    "label-studio": "paste the XML into a new project's labelling interface, and import the tasks",
    "prodigy": "load it into a choice recipe, or for spans into ner.manual or spans.manual",
    "table": "fill in `label` from the top down. Where `predicted` is right, copy it there",
}


def trained(result: "TrainResult", verbose: bool) -> None:
    """Print the held-out accuracy after `train`, and with `verbose` that of each epoch."""
    say(
        f"After training on {result.train_rows:,} rows, the model is right on "
        f"{percent(result.heldout_accuracies[-1])} of {result.heldout_rows:,} held-out ones.",
        style="bold",
    )
    if result.has_tags:
        say("A row counts as right only if every one of its tags is.")
    if result.truncated:
        say(f"{result.truncated:,} rows are too long for the model, which read only their start.")
    review_uses(result.review)
    say(f"Saved {result.output}.")
    command = ("calibrate", result.output, result.output / "heldout.jsonl")
    next_step("give it a confidence", *command, "--output", "calibrated")
    if verbose:
        stages = zip(result.stages, result.losses, result.heldout_accuracies, strict=True)
        rows = [(stage, decimal(loss), percent(accuracy)) for stage, loss, accuracy in stages]
        table("By epoch", ["Epoch", "Training loss", "Held-out accuracy"], rows)
        if result.kept_epoch is not None:
            say(
                "Epoch 0 is a regression on the frozen encoder. The saved model has the encoder of "
                f"epoch {result.kept_epoch}, which did best on rows set aside from training."
            )


def _abstentions(counts: Mapping[str, int]) -> str:
    parts = [f"{count:,} {_REASONS.get(reason, reason)}" for reason, count in counts.items()]
    return f"It abstains on {listed(parts)}." if parts else "It abstains on none."


def _truncation(truncated: int, abstained: Mapping[str, int], stderr: bool) -> None:
    if truncated and not abstained.get("truncated"):
        say(truncation(truncated, are_answered=True), stderr=stderr)


def applied(result: "ApplyResult", pipeline: str, input: str, stderr: bool) -> None:
    """Print what `apply` answered, to standard error if the rows went to standard output."""
    words, rows = result.words, f"the {result.rows:,} {result.unit}s"
    lines = [f"{count:,} of {rows} have {what}." for what, count in result.rows_with.items()]
    where = f"of {rows}" if words.watches_rows else f"{words.watched_unit} in {rows}"
    answers = f"It {words.decides or words.verb} {result.answered:,} {where}."
    if result.coverage is not None:
        expected = result.expected_coverage
        then = "" if expected is None else f", against about {expected:.0%} at calibration"
        answers += f" That is {percent(result.coverage)}{then}."
    first, *others = *lines, " ".join([answers, *result.remarks])
    say(first, stderr=stderr, style="bold")
    say(*others, stderr=stderr)
    say(_abstentions(result.abstained), stderr=stderr)
    _truncation(result.truncated, result.abstained, stderr)
    if result.risk is not None:
        say(f"Of the answers with a gold label, {percent(result.risk)} are wrong.", stderr=stderr)
    if result.abstained.get("unjudged"):
        say(
            "The unjudged ones have a label that the gold data never had, so they are not counted. "
            "To accept them as entities, calibrate with --unjudged keep.",
            stderr=stderr,
        )
    if not stderr:
        say(f"Wrote {result.output}.")
    if result.unit == "row":  # `review` takes no documents.
        command = ("review", pipeline, "INPUT" if input == "-" else input, "--output", "tasks.xlsx")
        next_step("to learn how many answers are wrong, have some checked", *command, stderr=stderr)
    _examples(result.examples, stderr)


def _examples(examples: Sequence["Example"], stderr: bool) -> None:
    is_pair = any(len(example.texts) > 1 for example in examples)
    if any(example.explanation for example in examples):
        for example in examples:
            sides = zip(("A: ", "B: ") if is_pair else ("",), example.texts, strict=True)
            texts = (side + clipped(text, 300) for side, text in sides)
            say("", *texts, f"  {example.explanation}", stderr=stderr)
        return
    rows = [
        (
            *x.texts,
            x.label,
            decimal(x.confidence),
            _DECISIONS.get(x.abstain_reason, x.abstain_reason),
        )
        for x in examples
    ]
    names = ["Text A", "Text B"] if is_pair else ["Text"]
    table(
        "Examples",
        [*names, "Label", "Confidence", "Decision"],
        rows,
        names=len(names),
        stderr=stderr,
    )


def matched(result: "MatchResult", pipeline: str, output: str, stderr: bool) -> None:
    """Print the pairs and clusters that `match` found, and what is certified about them."""
    largest = f", and the largest has {result.largest:,}" * bool(result.clusters)
    clusters = f"It finds {result.clusters:,} clusters in the {result.texts:,} texts{largest}."
    say(clusters, stderr=stderr, style="bold")
    say(
        f"Of {result.pairs:,} candidate pairs, {result.accepted:,} match, and {result.copies:,} of "
        f"those are exact copies. {_abstentions(result.abstained)}",
        stderr=stderr,
    )
    if result.distant:
        say(
            f"Another {result.distant:,} pairs have a similarity under {result.min_similarity:g}, "
            "and were not judged. --min-similarity 0 judges all.",
            stderr=stderr,
        )
    if result.unmerged:
        weak = f"Matches too weak to join two clusters, and so in none: {result.unmerged:,}."
        say(weak, stderr=stderr)
    _truncation(result.truncated, result.abstained, stderr)
    say(*(certificate.describe() for certificate in result.certificates), stderr=stderr)
    if result.are_clusters_certified:
        next_step("merge the texts that have the same `cluster`", stderr=stderr)
        return
    if result.certificates:
        say("That does not cover two texts which only a cluster joins.", stderr=stderr)
        advice = "before you merge whole clusters, add --merged FILE, and `review` that file"
        next_step(advice, stderr=stderr)
        return
    command = ("review", pipeline, "PAIRS" if stderr else output, "--audit", 1000, "--uncertain", 0)
    next_step(
        "have a sample of the pairs checked", *command, "--output", "tasks.xlsx", stderr=stderr
    )


def reviewed(result: "ReviewResult") -> None:
    """Print how many tasks `review` wrote, and how to load them into the annotation tool."""
    say(
        f"Of {result.rows:,} rows, picked {result.audit:,} at random for the audit, and "
        f"{result.uncertain:,} uncertain ones.",
        style="bold",
    )
    say(f"Wrote {' and '.join(map(str, result.files))}.")
    next_step(_HOW_TO_REVIEW[result.to])
    say("Have the tasks done in order. Then give the answers to threshold, monitor or train.")


def monitored(result: "JsonResult[Monitoring]", output: Path) -> None:
    """Print whether `monitor` sounds an alarm, what it found, and what to do next."""
    found, risk = result.typed, result.typed.risk
    say(found.headline, style="bold")
    say(*found.findings())
    if risk.uncertain:
        review_uses({"audit": {"measure": risk.audit}, "uncertain": {"left_out": risk.uncertain}})
    clusters = f" Clusters of the rows that abstain are in {output / 'clusters'}."
    say(f"Wrote {output / 'monitor.html'} and monitor.json.{clusters * bool(found.clusters)}")
    say(*(f"Next: {step}" for step in found.next_steps()))
    shares = found.shares.section
    table(shares.title, shares.table[0], shares.table[1:], legend=shares.note, most=_MOST_SHARES)


def converted(result: "ConvertResult", output: Path) -> None:
    """Print how many Docs `convert` wrote to `output`, and their labels."""
    say(f"Wrote {result.rows:,} Docs to {output}, with the labels {listed(result.labels)}.")
    next_step("give it to `spacy train` or `spacy evaluate`")


def reproduced(rows: Sequence[Sequence[str]], output: Path) -> None:
    """Print the table of gains that `paper` made. The first of `rows` is its heading."""
    say(f"Wrote table.md, results.json and the plots in {output}.", style="bold")
    table("Each method's gain over MaxProb, the model's own score", rows[0], rows[1:])
    say(*(f"{name}: {GLOSSARY[name]}" for name in ("AURC", "Gain")))


def served(result: "ServeResult") -> None:
    """Print how many rows a server scored before it was stopped."""
    say(f"Stopped after scoring {result.rows:,} rows.")
