"""`apply`: score a file of any size, in order, in bounded memory, and resumably."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.errors import SelectiveError, listed, warn
from ..core.progress import run_rows
from ..data.columns import free_names
from ..data.dataset import TextRow
from ..data.gold import Gold
from ..data.in_place import StrictReader, can_rewrite, require_all_kept
from ..data.options import Data, DataOptions, PathName, ReadOptions
from ..data.rows import Reader
from ..tasks.base import Record, Task
from .engines import Engine
from .journal import Journal, identity_of
from .opening import selective_components
from .runner import Runner
from .setup import imported_code
from .traffic import open_for_traffic, read_traffic, texts_in

_SHIFT = 0.1
_SHOWN = 3
_HAS = "has "


@dataclass(frozen=True)
class ApplyResult:
    rows: int
    answered: int
    """Rows, or for a span pipeline, spans."""
    abstained: dict[str, int]
    """By reason."""
    coverage: float | None
    """For a span pipeline, among the spans that it judges, as in `evaluate`."""
    expected_coverage: float | None
    """At calibration."""
    risk: float | None = None
    """Among answered rows that have a gold label, if `label` was given."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    """A few answered and a few abstained."""
    words: Mapping[str, str] = field(default_factory=dict)
    rows_with: dict[str, int] = field(default_factory=dict)
    """How many rows have a tag that is yes, or something masked."""


def apply(
    pipeline: PathName,
    data: Data,
    output: PathName,
    *,
    abstained: PathName | None = None,
    resume: bool = False,
    explain: bool = False,
    only: Sequence[str] | None = None,
    runtime: str | None = None,
    engine: str = "local",
    workers: int | None = None,
    address: str | None = None,
    component: str | None = None,
    **options: Unpack[DataOptions],
) -> ApplyResult:
    """Write every input row, in order, with its prediction, confidence and whether to abstain.

    `output` is JSON Lines, unless its name ends in .csv, .tsv or .parquet; `-` is standard
    output. Rows that abstain go to `abstained` instead, if that is given. `explain` adds to
    each decision its reasons, in words. `only` names the fields to write, the input's or ours.
    """
    where, reader = Engine(engine, workers, address), Reader(ReadOptions(**options), output)
    journal = Journal([output] if abstained is None else [output, abstained])
    if isinstance(data, str | PathLike) and str(data) != "-" and not Path(data).exists():
        raise SelectiveError(f"There is no file {data}. Check the path.")
    kept = [only] if isinstance(only, str) else list(only or ())
    in_place = abstained is None and not kept and can_rewrite(data, output)
    with contextlib.ExitStack() as stack:
        stack.enter_context(journal.lock())
        runner, shown = open_for_traffic(pipeline, component, runtime, reader), list[Record]()
        task = runner.task
        task.refuse_options("apply", [name for name, own in options.items() if own])
        _check_masks(runner, kept)
        journal.spare(None if in_place else data, runner.nlp.path, *imported_code)
        if in_place:
            _check_in_place(data, Path(output), runner, reader.options)
        rows = stack.enter_context(read_traffic(reader, data, runner))
        identity = identity_of(runner, reader, (explain, *kept) if kept else explain)
        stack.enter_context(journal.open(identity, resume=resume, in_place=in_place))
        examples = texts_in(rows, runner.inputs)
        gold_of = task.gold_reader(rows, reader) if reader.options.label and rows.head else None
        journal.skip(examples)
        tally = Counter(journal.tally)

        def write(chunk: Sequence[tuple[TextRow, Record]]) -> None:
            for example, record in chunk:
                _count(tally, shown, task, example, record, gold_of(example) if gold_of else Gold())
            lines = [
                _merged(example, task.as_written(record, example), kept)
                for example, record in chunk
            ]
            lines = _narrowed(lines, kept, is_first=not journal.rows) if kept else lines
            routes = [int(abstained is not None and task.needs_review(own)) for _, own in chunk]
            journal.write([example for example, _ in chunk], lines, routes, tally)

        scored = where.score(runner, examples, explain=explain)
        run_rows(f"Scoring {rows.name}", scored, write, lambda own: own[0].texts, journal.rows)
    return _result(runner, journal.rows, tally, [] if kept else shown)


def _check_masks(runner: Runner, kept: Sequence[str]) -> None:
    """`redacted` has to be this pipeline's, and to lack none of its masks."""
    ours = (replace(runner, name=name) for name in selective_components(runner.nlp))
    masking = [own.name for own in ours if own.judge.policy.mask]
    if runner.name in masking[:-1]:
        raise SelectiveError(
            f"{runner.title} has masks in {listed(masking)}, and `redacted` would lack the later "
            f"ones. Give --component {masking[-1]}, which writes them all."
        )
    if "redacted" in kept and runner.name not in masking:
        raise SelectiveError(
            f"--only redacted needs a mask, and {runner.name} has none. Calibrate with "
            "--min-recall."
        )


def _check_in_place(data: Data, target: Path, runner: Runner, options: ReadOptions) -> None:
    """Read the file once before the long work, to see that all of it would be written back."""
    with read_traffic(StrictReader(options, target), data, runner) as rows:
        examples = texts_in(rows, runner.inputs) if rows.head else ()
        require_all_kept(target, (example.as_given for example in examples), options)


def _merged(example: TextRow, record: Record, only: Sequence[str]) -> Record:
    """The row's own fields, then ours. One of the user's that has a name of ours is renamed."""
    ours = [*record, "truncated"]  # Spans have that only at times.
    written = [name for name in ours if not only or any(own.endswith(name) for own in only)]
    names = free_names(example.as_given, written)
    return {**{names.get(name, name): value for name, value in example.as_given.items()}, **record}


def _narrowed(lines: Sequence[Record], names: Sequence[str], is_first: bool) -> list[Record]:
    known = list(dict.fromkeys(name for line in lines for name in line))
    if is_first and (unknown := [name for name in names if name not in (*known, "truncated")]):
        raise SelectiveError(f"--only {listed(unknown)} is none of: {listed(known, 20)}.")
    return [{name: line.get(name) for name in names} for line in lines]


def _count(
    tally: Counter[str],
    shown: list[Record],
    task: Task,
    example: TextRow,
    record: Record,
    gold: Gold,
) -> None:
    for name, has_it in task.outcomes_in(record).items():
        tally[_HAS + name] += has_it
    for verdict in task.verdicts_in(record):
        is_answered, has_confidence = not verdict["abstain"], verdict["calibrated_conf"] is not None
        outcome = "answered" if is_answered else f"abstained:{verdict['abstain_reason']}"
        tally[outcome] += 1
        tally["scored"] += has_confidence
        tally["passed"] += has_confidence and is_answered
        if task.counts_for_coverage(verdict):
            tally["covered" if is_answered else "uncovered"] += 1
        if is_answered and any(gold):
            is_right = gold.confirms(verdict["predicted"])
            tally["unknown" if is_right is None else "labelled"] += 1
            tally["wrong"] += is_right is False
        most = 1 if "explanation" in verdict else _SHOWN
        if (
            verdict["abstain_reason"] in (None, "low_confidence", "unfamiliar")
            and tally[outcome] <= most
        ):
            shown.append(
                {"text": " ||| ".join(example.texts), "label": task.caption(verdict), **verdict}
            )


def _result(runner: Runner, rows: int, tally: Counter[str], shown: list[Record]) -> ApplyResult:
    if tally["unknown"]:
        warn(f"{tally['unknown']} rejected rows with no known gold label are left out of the risk.")
    expected, counted = None, tally["covered"] + tally["uncovered"]
    # Of tags, it has not kept enough to tell how many rows would have none that abstains.
    if (selector := runner.judge.selector) is not None and selector.sample.best_tags is None:
        passes = replace(selector, policy=runner.judge.policy).answered(selector.scores)
        expected = float(passes.mean())
        _warn_of_shift(tally["passed"], tally["scored"], expected, len(passes))
    return ApplyResult(
        rows,
        tally["answered"],
        {key.partition(":")[2]: count for key, count in tally.items() if ":" in key},
        tally["covered"] / counted if counted else None,
        expected,
        tally["wrong"] / tally["labelled"] if tally["labelled"] else None,
        sorted(shown, key=lambda row: row["abstain_reason"] or ""),
        runner.task.words,
        {key.removeprefix(_HAS): count for key, count in tally.items() if key.startswith(_HAS)},
    )


def _warn_of_shift(passed: int, scored: int, expected: float, calibrated: int) -> None:
    if not scored:
        return
    pooled = (passed + expected * calibrated) / (scored + calibrated)
    noise = np.sqrt(pooled * (1 - pooled) * (1 / scored + 1 / calibrated))
    if abs(passed / scored - expected) > max(_SHIFT, 3 * noise):
        warn(
            f"Coverage is {passed / scored:.0%} here, and was {expected:.0%} at calibration. The "
            "input has probably shifted, so confidences and any certificate may not hold. "
            "`monitor` shows what has changed, and `review` draws a sample to calibrate on."
        )
