"""`apply`: score a file of any size, in order, in bounded memory, and resumably."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.errors import SelectiveError, listed, require_choice, warn
from ..core.identity import digest
from ..core.labels import label_key
from ..core.progress import progress
from ..data.examples import Example, examples_of, text_columns
from ..data.gold import Gold, read_gold
from ..data.in_place import StrictReader, can_rewrite, require_all_kept
from ..data.options import Data, DataOptions, PathName, ReadOptions
from ..data.rows import Reader, Rows
from ..pipeline.classifier import SelectiveClassifier
from .journal import Journal
from .observing import classifier_of
from .pipelines import Pipeline, open_pipeline
from .precision_check import use_runtime
from .score import as_written, chunks_of, free_names, results_of
from .setup import imported_code

_SHIFT = 0.1
_SHOWN = 3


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


def apply(
    pipeline: PathName,
    data: Data,
    output: PathName,
    *,
    abstained: PathName | None = None,
    resume: bool = False,
    runtime: str | None = None,
    engine: str = "local",
    workers: int | None = None,
    address: str | None = None,
    component: str | None = None,
    **options: Unpack[DataOptions],
) -> ApplyResult:
    """Write every input row, in order, with its prediction, confidence and whether to abstain.

    `output` is JSON Lines, unless its name ends in .csv, .tsv or .parquet; `-` is standard
    output. Rows that abstain go to `abstained` instead, if that is given.
    """
    require_choice("--engine", engine, ("local", "ray"))
    if engine == "local" and (workers or address):
        raise SelectiveError("--workers and --address belong to --engine ray.")
    reader = Reader(ReadOptions(**options), output)
    journal = Journal([output] if abstained is None else [output, abstained])
    if isinstance(data, str | PathLike) and str(data) != "-" and not Path(data).exists():
        raise SelectiveError(f"There is no file {data}. Check the path.")
    in_place = abstained is None and can_rewrite(data, output)
    with contextlib.ExitStack() as stack:
        stack.enter_context(journal.lock())
        opened, shown = _open(pipeline, component, runtime, reader), list[dict[str, Any]]()
        task = opened.task
        journal.spare(None if in_place else data, opened.nlp.path, *imported_code)
        if in_place:
            _check_in_place(data, Path(output), task, reader.options)
        rows = stack.enter_context(_read(reader, data, task))
        identity = _identity(opened, reader)
        stack.enter_context(journal.open(identity, resume=resume, in_place=in_place))
        examples, gold_of = _examples(rows, task), _gold_reader(rows, opened, reader.options)
        journal.skip(examples)
        tally = Counter(journal.tally)
        with progress(f"Scoring {rows.name}", None) as advance:
            advance(journal.rows)
            for chunk, results in _score(opened, examples, engine, workers, address):
                lines, routes = [], []
                for example, result in zip(chunk, results, strict=True):
                    _count(tally, shown, example, result, gold_of(example))
                    lines.append(_merged(example, as_written(opened, result), task))
                    routes.append(int(abstained is not None and _abstains(result)))
                journal.write(chunk, lines, routes, tally)
                advance(len(chunk))
    return _result(opened, journal.rows, tally, shown)


def _read(reader: Reader, data: Data, task: str) -> contextlib.AbstractContextManager[Rows]:
    return reader.open(data, spans="ents" if task == "spans" else None, plain_text=True)


def _check_in_place(data: Data, target: Path, task: str, options: ReadOptions) -> None:
    """Read the file once before the long work, to see that all of it would be written back."""
    with _read(StrictReader(options, target), data, task) as rows:
        examples = _examples(rows, task) if rows.head else ()
        require_all_kept(target, (example.fields for example in examples), options)


def _examples(rows: Rows, task: str) -> Iterator[Example]:
    if not rows.head:
        warn(f"{rows.name} has no rows. If its one row is data, pass --no-header.")
        return iter(())
    return examples_of(rows, task, text_columns(rows, task, labelled=False)[1])


def _gold_reader(rows: Rows, pipeline: Pipeline, options: ReadOptions) -> Callable[[Example], Gold]:
    """Gives what a row says of its label, if `label` was given."""
    if not options.label or not rows.head:
        return lambda _example: Gold()
    column, labels = rows.columns.find(options.label, "--label"), classifier_of(pipeline).labels
    known = {"", *map(label_key, labels)}

    def gold_of(example: Example) -> Gold:
        gold = read_gold(example.fields, column, options.renames).among(labels)
        if label_key(gold.label or gold.rejected) in known:
            return gold
        warn(
            f"{rows.name} has labels other than {listed(labels)}. Those rows are left out of "
            "the risk, unless --label-map renames them."
        )
        return Gold()

    return gold_of


def _open(
    pipeline: PathName, component: str | None, runtime: str | None, reader: Reader
) -> Pipeline:
    opened, options = open_pipeline(pipeline, component), reader.options
    use_runtime(opened, runtime)
    if opened.task == "spans" and (options.label or options.label_map):
        raise SelectiveError(
            "apply leaves the labels of spans alone. Use `evaluate` for gold spans."
        )
    if options.label_map:
        classifier_of(opened)._rename(options.renames)
    return opened


def _identity(pipeline: Pipeline, reader: Reader) -> str:
    """What has to be the same for a run to be resumed, besides the rows themselves."""
    pipe, selector = pipeline.pipe, pipeline.pipe._selector
    if isinstance(pipe, SelectiveClassifier):
        model = [pipe._classifier.fingerprint]
    else:  # Any component before ours, down to one pattern, can change the result.
        folder = Path(pipeline.nlp.path or "")
        files = sorted(
            file for name in pipeline.nlp.pipe_names for file in (folder / name).rglob("*")
        )
        model = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()]
    fitted = selector and (selector.header, selector.method, selector.scores.confidence.sum())
    return (
        f"{digest(map(repr, (model, fitted, pipe._settings, pipe._policy, reader.options))):016x}"
    )


def _score(
    pipeline: Pipeline,
    examples: Iterable[Example],
    engine: str,
    workers: int | None,
    address: str | None,
) -> Iterator[tuple[Sequence[Example], Sequence[dict[str, Any]]]]:
    chunks = chunks_of(examples)
    if engine == "ray":
        from .ray_engine import score_on_ray

        return score_on_ray(pipeline, chunks, workers, address)
    return ((chunk, results_of(pipeline, [example.texts for example in chunk])) for chunk in chunks)


def _merged(example: Example, result: Mapping[str, Any], task: str) -> dict[str, Any]:
    """The row's own fields, then ours. One of the user's that has a name of ours is renamed."""
    fields = example.fields
    if task == "spans" and "text" not in fields:
        result = {"text": example.texts[0], **result}
    names = free_names(fields, {**result, "truncated": None})  # Spans have it only at times.
    return {**{names.get(name, name): value for name, value in fields.items()}, **result}


def _abstains(result: Mapping[str, Any]) -> bool:
    """A text goes to review if any of its spans does, or if part of it was not read."""
    if "spans" not in result:
        return bool(result["abstain"])
    return bool(result.get("truncated")) or any(span["abstain"] for span in result["spans"])


def _count(
    tally: Counter[str],
    shown: list[dict[str, Any]],
    example: Example,
    result: Mapping[str, Any],
    gold: Gold,
) -> None:
    for own in result.get("spans", [result]):
        outcome = f"abstained:{own['abstain_reason']}" if own["abstain"] else "answered"
        tally[outcome] += 1
        tally["scored"] += own["calibrated_conf"] is not None
        tally["passed"] += own["calibrated_conf"] is not None and not own["abstain"]
        if not own["abstain"] and any(gold):
            is_right = gold.confirms(own["predicted"])
            tally["unknown" if is_right is None else "labelled"] += 1
            tally["wrong"] += is_right is False
        if outcome in ("answered", "abstained:low_confidence") and tally[outcome] <= _SHOWN:
            shown.append({"text": " ||| ".join(example.texts), **own})


def _result(
    pipeline: Pipeline, rows: int, tally: Counter[str], shown: list[dict[str, Any]]
) -> ApplyResult:
    reasons = {key.partition(":")[2]: count for key, count in tally.items() if ":" in key}
    covered, total = tally["answered"], tally["answered"] + sum(reasons.values())
    if pipeline.task == "spans":  # Calibration saw no unjudged span, so they count on neither side.
        covered, total = tally["passed"], tally["scored"]
    if tally["unknown"]:
        warn(f"{tally['unknown']} rejected rows with no known gold label are left out of the risk.")
    selector, expected = pipeline.pipe._selector, None
    if selector is not None:
        scores = selector.scores
        passes = pipeline.pipe._policy.accepts(
            scores.confidence, scores.predicted, selector.header.labels
        )
        expected = float(passes.mean())
        _warn_of_shift(tally["passed"], tally["scored"], expected, len(passes))
    return ApplyResult(
        rows,
        tally["answered"],
        reasons,
        covered / total if total else None,
        expected,
        tally["wrong"] / tally["labelled"] if tally["labelled"] else None,
        sorted(shown, key=lambda row: row["abstain"]),
    )


def _warn_of_shift(passed: int, scored: int, expected: float, calibrated: int) -> None:
    if not scored:
        return
    pooled = (passed + expected * calibrated) / (scored + calibrated)
    noise = np.sqrt(pooled * (1 - pooled) * (1 / scored + 1 / calibrated))
    if abs(passed / scored - expected) > max(_SHIFT, 3 * noise):
        warn(
            f"Coverage is {passed / scored:.0%} here, and was {expected:.0%} at calibration. The "
            "input has probably shifted, so confidences and any certificate may not hold. Label a "
            "random sample of it, and calibrate on that."
        )
