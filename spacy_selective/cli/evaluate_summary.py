"""What `evaluate` prints when it ends."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import listed
from ..core.formatting import decimal, gain_for_people, percent
from ..reporting import sentences
from .printing import next_step, review_uses, say, table, unjudged

if TYPE_CHECKING:
    from ..commands.json_result import JsonResult
    from ..reporting.evaluation import Breakdown, Evaluation

_FEW = 10


def evaluated(result: "JsonResult[Evaluation]", pipeline: str, output: Path, verbose: bool) -> None:
    """Print each file's coverage and risk, then tables. `verbose` adds the research metrics."""
    found = result.typed
    for name, file in found.files.items():
        first = [*file.task_sentences(leading=True), found.outcome(file.summary)]
        say(*(f"In {name}, {text}" for text in first), style="bold")
        say(file.left.sentence(found.words), *found.comparisons(file.summary))
        further = file.task_sentences(leading=False)
        further.append(sentences.truncation(file.truncated, found.answers_truncated))
        say(*(f"In {name}, {text}" for text in further if text))
    say(*(check.message for check in found.checks))
    silent = [label for label, summary in found.labels.items() if summary.coverage == 0]
    if silent and found.pooled.summary.coverage:
        say(f"It abstains whenever the model says {listed(silent, 5)}.")
    unjudged(found.unjudged)
    review_uses(found.review)
    say(f"Wrote {output / 'report.html'} and metrics.json.")
    if found.method:
        next_step("open the report, to see the mistakes and try other thresholds")
    else:
        command = ("calibrate", pipeline, "LABELLED_FILE", "--output", "calibrated")
        next_step("these figures are of the model's own score, so give it a confidence", *command)

    most = 60 if verbose else _FEW
    title = "By the label that the model gave, the highest error rate first"
    if found.has_recall:
        title = "By label, the worst first: those with many wrong or few found"
    _breakdown(found, title, "Label", found.labels, most)
    confused = found.confusion_section
    header, *pairs = confused.table
    table(confused.title, header, pairs[: most // 2], legend=confused.note, names=2)
    for facet, entries in found.facets.items():
        _breakdown(found, f"By {facet.noun}", facet.noun.capitalize(), entries, most)
    for column, entries in found.report_by.items():
        _breakdown(found, f"By {column}", column, entries, 60)
    for section in (x.section(name) for name, file in found.files.items() for x in file.figures):
        rows = [(miss.text, miss.label, miss.where) for miss in section.misses[:5]]
        table(section.misses_title, ["Text", "Label", "Where"], rows)
    if verbose:
        _research(found)


def _breakdown(found: "Evaluation", title: str, key: str, entries: "Breakdown", most: int) -> None:
    has_limits, rows = bool(found.policy.limits), []
    header = [key, found.words.unit.capitalize(), found.words.column, "Wrong among those"]
    header += ["True ones found"] * found.has_recall + ["Unfamiliar"] * has_limits
    for name, summary in entries.items():
        shares = [summary.coverage, summary.risk]
        shares += [summary.recall.answered] if summary.recall else []
        shares += [summary.unfamiliar] * has_limits
        rows.append((name, f"{summary.rows:,}", *map(percent, shares)))
    table(title, header, rows, most=most)


def _research(found: "Evaluation") -> None:
    files, rows = dict(found.files), []
    files |= {"all together": found.pooled} if len(files) > 1 else {}
    for name, file in files.items():
        pairs = [f"{decimal(ours)} / {decimal(plain)}" for ours, plain in file.summary.side_by_side]
        rows.append((name, *pairs, gain_for_people(vars(file.summary))))
    title = f"The confidence / {found.words.baseline}, which is the baseline"
    table(title, ["File", "AURC", "AUROC", "ECE", "Brier", "Gain [95%]"], rows)
    say(*(f"{name}: {meaning}" for name, meaning in sentences.GLOSSARY.items()))
