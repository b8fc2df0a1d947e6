"""`annotate`: run a model on held-out rows, and keep everything that a calibrator could use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.atomic import check_output_file
from ..core.errors import SelectiveError, listed
from ..core.header import Request, Role
from ..core.table import Omissions, SignalTable
from ..data.annotations import write_annotations
from ..data.examples import Dataset, join_datasets
from ..data.options import Data, DataOptions, PathName, ReadOptions, refuse_to_overwrite, several
from ..data.rows import Reader
from ..signals.base import Signal
from ..signals.kinds import SIGNALS
from ..tasks.kinds import task_for
from .checkpoints import find_checkpoints, watch_checkpoints
from .opening import ModelOptions, open_to_calibrate
from .precision_check import PrecisionCheck, check_precision
from .runner import Runner
from .setup import imported_code


class AnnotateOptions(DataOptions, ModelOptions, total=False):
    """The keyword arguments that `annotate` and `calibrate` share."""

    spans: str | None
    beam: bool
    checkpoints: PathName | None
    split_by: str | None
    lang: str | None
    component: str | None
    force: bool


@dataclass(frozen=True)
class AnnotateResult:
    rows: int
    accuracy: float
    """For spans, the precision."""
    epochs: int | None = None
    unjudged: dict[str, int] = field(default_factory=dict)
    precision_check: PrecisionCheck | None = None


@dataclass(frozen=True)
class Annotated:
    runner: Runner
    table: SignalTable
    rows: list[dict[str, Any]]
    """Each prediction as the annotation file shows it to people."""
    result: AnnotateResult


def annotate(
    model: PathName, heldout: Data, output: PathName, **options: Unpack[AnnotateOptions]
) -> AnnotateResult:
    """Write each held-out row's prediction, difficulty, annotation scores and features."""
    check_output_file(Path(output))
    folders = options.get("checkpoints"), options.get("sts_model")
    refuse_to_overwrite(output, model, heldout, *folders, *imported_code)
    annotated = annotate_rows(model, heldout, output, options)
    write_annotations(Path(output), annotated.table, annotated.rows)
    return annotated.result


def request_of(options: AnnotateOptions) -> Request:
    inputs = "pair" if options.get("text_b") else None
    return Request(
        inputs, options.get("lang"), options.get("spans") or None, options.get("beam", True)
    )


def annotate_rows(
    model: PathName,
    files: Data | Sequence[Data],
    output: PathName,
    options: AnnotateOptions,
    *,
    roles: Sequence[Role] = tuple(Role),
    train: Data | None = None,
    check: Callable[[Dataset, Sequence[str]], None] = lambda _data, _labels: None,
) -> Annotated:
    """Only signals with these `roles` are computed.

    `check` gets the rows and the labels before the long work, to refuse what cannot succeed.
    """
    if unknown := set(options) - set(AnnotateOptions.__annotations__):
        raise TypeError(f"unexpected keyword arguments: {listed(sorted(unknown))}")
    reader, request = (
        Reader(ReadOptions(**_among(options, DataOptions)), output),
        request_of(options),
    )
    task, split_by = task_for(request), options.get("split_by")
    given = {**options, "no_beam": not request.beam, "train": train is not None}
    task.refuse_options("calibrate", [name for name, value in given.items() if value])
    parts = [task.read_gold(reader, file, request, split_by) for file in several(files)]
    data = task.to_calibrate(join_datasets(parts, split_by).as_sample())
    request = replace(request, inputs=data.inputs)
    training = None if train is None else task.read_gold(reader, train, request, None).scorable()
    checkpoints = find_checkpoints(folder) if (folder := options.get("checkpoints")) else []

    runner = open_to_calibrate(
        model, request, options.get("component"), _among(options, ModelOptions)
    )
    source, earlier = runner.source, runner.judge.signals
    if runner.inputs != data.inputs:
        raise SelectiveError(
            f"{model} takes {runner.inputs}s, and {data.name} holds {data.inputs}s. Name the right "
            "columns with --text-a, and for pairs --text-b."
        )
    runner.judge.selector = None
    runner.adopt_labels(data, reader.options.renames)
    source.require_backend()
    trained = np.concatenate([source.history.trained, *([training.keys] if training else [])])
    lost = _repeated_training_mistakes(runner, data.take(np.isin(data.keys, trained)))
    data = replace(data.without(trained, "trained"), omissions=data.omissions + lost)
    check(data, source.labels)
    # A wrong name of a signal's model should fail before the long work.
    signals = _offered(runner, data, earlier) if roles else ()
    if training:
        runner.task.check_gold(training, runner.predict)
        runner.learn_from_training_rows(training.among(source.labels).known(), seed=0)
        signals = _offered(runner, data, signals) if roles else ()
    if checkpoints:
        watch_checkpoints(source, data, checkpoints)

    header = replace(source.header(), signals=signals)
    graded = runner.grade(
        data, header, [name for name, own in header.roles.items() if own in roles]
    )
    table, rows = runner.task.annotation_rows(graded.table, data)
    result = AnnotateResult(
        len(table),
        float(table.correct.mean()),
        table.gold_probs.shape[1] if len(table.gold_probs) else None,
        dict(graded.unjudged.most_common()),
        check_precision(source, table, data, options.get("force", False)),
    )
    return Annotated(runner, replace(table, rows=np.arange(len(table))), rows, result)


def _among(options: AnnotateOptions, kind: type) -> Any:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def _offered(runner: Runner, data: Dataset, earlier: Sequence[Signal]) -> tuple[Signal, ...]:
    context = runner.judge.context(earlier=earlier, trial=runner.trial(data))
    return tuple(signal for kind in SIGNALS if (signal := kind.offer(context)) is not None)


def repeated_mistakes(keys: Any, correct: Any) -> Omissions:
    """Of rows that a model learnt from: traffic that repeats a text also repeats its mistake."""
    return Omissions(unsure=int((~correct).sum()) - len(np.unique(keys[~correct])))


def _repeated_training_mistakes(runner: Runner, trained: Dataset) -> Omissions:
    keys, counts = np.unique(trained.keys, return_counts=True)
    repeated = trained.take(np.isin(trained.keys, keys[counts > 1]))
    if not len(repeated):
        return Omissions()
    table = runner.predict(repeated.texts).table
    gold = repeated.positions(runner.source.labels)[table.rows]
    return repeated_mistakes(repeated.keys[table.rows], table.predicted == gold)
