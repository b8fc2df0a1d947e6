"""`annotate`: run a model on held-out rows, and keep everything that a calibrator could use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.atomic import check_output_file
from ..core.errors import SelectiveError, listed, warn
from ..core.header import Request, Role
from ..core.table import Omissions, SignalTable
from ..data.annotations import write_annotations
from ..data.audits import as_sample, without_uncertain
from ..data.dataset import Dataset, join_datasets
from ..data.options import Data, DataOptions, PathName, ReadOptions, refuse_to_overwrite
from ..data.rows import Reader
from ..signals.base import Context, Signal
from ..signals.kinds import SIGNALS
from ..tasks.kinds import task_for
from .checkpoints import find_checkpoints, watch_checkpoints
from .opening import ModelOptions, open_opinion, open_to_calibrate
from .precision_check import PrecisionCheck, check_precision, with_margin
from .requests import Plan, plan_for
from .runner import Runner
from .setup import imported_code
from .timing import slowdowns


class AnnotateOptions(DataOptions, ModelOptions, total=False):
    """The keyword arguments that `annotate` and `calibrate` share."""

    spans: str | None
    beam: bool
    checkpoints: PathName | None
    split_by: str | None
    lang: str | None
    component: str | None
    force: bool
    second_opinions: Sequence[PathName] | None
    unknown_labels: str
    multi_label: bool | None
    zero_shot: str | None
    describe: Mapping[str, str] | Sequence[str] | None


@dataclass(frozen=True)
class AnnotateResult:
    rows: int
    accuracy: float
    """For spans, the precision."""
    epochs: int | None = None
    unjudged: dict[str, int] = field(default_factory=dict)
    precision_check: PrecisionCheck | None = None
    slowdowns: dict[str, float] = field(default_factory=dict, compare=False)
    """The time that each signal with a model of its own takes, as a multiple of the pipeline's."""
    uncertain: int = 0
    """Further rows, which `review` picked for being hard."""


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
    refuse_to_overwrite(output, model, heldout, *folders_in(options), *imported_code)
    annotated = annotate_rows(model, planned(model, heldout, options), output, options)
    write_annotations(Path(output), annotated.table, annotated.rows)
    return annotated.result


def folders_in(options: AnnotateOptions) -> list[Any]:
    return [options.get("checkpoints"), options.get("sts_model"), *_opinions_in(options)]


def _opinions_in(options: AnnotateOptions) -> list[str]:
    given = options.get("second_opinions") or ()
    return [*map(str, [given] if isinstance(given, str | PathLike) else given)]


def request_of(options: AnnotateOptions) -> Request:
    inputs = "pair" if options.get("text_b") else None
    spans, beam = options.get("spans") or None, options.get("beam", True)
    tags, template = bool(options.get("multi_label")), options.get("zero_shot")
    return Request(inputs, options.get("lang"), spans, beam, tags, template)


def planned(model: PathName, data: Data | Sequence[Data], options: AnnotateOptions) -> Plan:
    if unknown := set(options) - set(AnnotateOptions.__annotations__):
        raise TypeError(f"unexpected keyword arguments: {listed(sorted(unknown))}")
    reading, tags = ReadOptions(**_among(options, DataOptions)), options.get("multi_label")
    return plan_for(model, data, request_of(options), tags, reading, options.get("component"))


def _descriptions(options: AnnotateOptions) -> dict[str, str]:
    given = options.get("describe") or {}
    if isinstance(given, Mapping):
        parts = [(str(label), str(text)) for label, text in given.items()]
    else:
        parts = [own.partition("=")[::2] for own in ([given] if isinstance(given, str) else given)]
    if empty := [label for label, text in parts if not label.strip() or not text.strip()]:
        raise SelectiveError(
            f'--describe {empty[0]} is not LABEL=TEXT. Write it like "lost=a lost card".'
        )
    return {label.strip(): text.strip() for label, text in parts}


def annotate_rows(
    model: PathName,
    plan: Plan,
    output: PathName,
    options: AnnotateOptions,
    *,
    roles: Sequence[Role] = tuple(Role),
    train: Data | None = None,
    certifying: bool = False,
    check: Callable[[Dataset, Sequence[str]], Sequence[int]] = lambda _data, _labels: (),
) -> Annotated:
    """Only signals with these `roles` are computed.

    `check` gets the rows and the labels before the long work, to refuse what cannot succeed. It
    gives the positions of the labels that are to get a threshold of their own.
    """
    reader, request = Reader(ReadOptions(**_among(options, DataOptions)), output), plan.request
    descriptions = _descriptions(options)
    task, split_by = task_for(request), options.get("split_by")
    given = {**options, "no_beam": not request.beam, "train": train is not None}
    task.refuse_options("calibrate", [name for name, value in given.items() if value])
    parts = [task.read_gold(reader, file, request, split_by) for file in plan.files]
    data = task.to_calibrate(as_sample(join_datasets(parts, split_by), certifying=certifying))
    data = task.with_unknown_labels(data, options.get("unknown_labels", "refuse"))
    request = replace(request, inputs=data.inputs)
    if options.get("symmetric") and data.inputs != "pair":
        raise SelectiveError(
            f"{data.name} holds single texts, and --symmetric is for pairs. Leave it out, or name "
            "the second text with --text-b."
        )
    training = None if train is None else task.read_gold(reader, train, request, None).scorable()
    checkpoints = find_checkpoints(folder) if (folder := options.get("checkpoints")) else []

    runner = open_to_calibrate(
        plan.nlp, model, request, options.get("component"), _among(options, ModelOptions)
    )
    source, earlier = runner.source, runner.judge.signals
    if runner.inputs != data.inputs:
        raise SelectiveError(
            f"{model} takes {runner.inputs}s, and {data.name} holds {data.inputs}s. Name the right "
            "columns with --text-a, and for pairs --text-b."
        )
    runner.judge.selector = None
    source.score_words(False)
    if descriptions:  # With --unknown-labels wrong, the data's other labels are out of scope.
        source.describe(descriptions, data.label_names, only=data.unknown_is_wrong)
    data = runner.adopt_labels(data, reader.options.renames)
    source.require_backend()
    opinions = {name: open_opinion(runner, name, data) for name in _opinions_in(options)}
    trained = np.concatenate([source.history.trained, *([training.keys] if training else [])])
    sample = without_uncertain(data, certifying=certifying)
    lost = _repeated_training_mistakes(runner, sample.take(np.isin(sample.keys, trained)))
    sample = replace(sample.without(trained, "trained"), omissions=data.omissions + lost)
    runner.task.check_to_fit(sample, check(sample, source.labels))
    # An uncertain row with the text of a sampled one would be that row's neighbour.
    is_kept = np.isin(data.keys, sample.keys) != data.is_uncertain
    data = replace(data.take(is_kept), omissions=sample.omissions)
    if training:
        training = replace(
            training.among(source.labels).known(), unknown_is_wrong=data.unknown_is_wrong
        )
        training = runner.task.check_gold(training, runner.predict)
    context = runner.judge.context(
        earlier=earlier, roles=roles, opinions=opinions, training=training
    )
    with runner.trial(data) as trial:
        signals = _offered(replace(context, trial=trial))
    if training:  # Only now, since a wrong name of a signal's model should fail before long work.
        runner.learn_from_training_rows(training, seed=0)
        signals = _offered(context, keeping=signals)
    for name in {own.cost for own in earlier if own.is_asked_for} - {own.cost for own in signals}:
        warn(f"{model} was calibrated with {name}. To keep that, name it again.")
    if checkpoints:
        watch_checkpoints(source, data, checkpoints)

    header = with_margin(runner, replace(source.header(), signals=signals), data)
    wanted = [
        name for name, role in header.roles.items() if role in roles and role is not Role.INPUT
    ]
    source.score_words(request.beam)
    graded = runner.grade(data, header, [*wanted, *(name for own in signals for name in own.needs)])
    source.score_words(False)
    table, rows = runner.task.annotation_rows(graded.table, data)
    sampled = table.take(~table.is_uncertain)
    if not len(sampled):
        raise SelectiveError(f"The audit rows of {data.name} gave no prediction. Audit more rows.")
    result = AnnotateResult(
        len(sampled),
        float(sampled.correct.mean()),
        table.gold_probs.shape[1] if len(table.gold_probs) else None,
        dict(graded.unjudged.most_common()),
        check_precision(source, sampled, data, options.get("force", False)),
        slowdowns(runner, data.texts, header),
        int(table.is_uncertain.sum()),
    )
    return Annotated(runner, replace(table, rows=np.arange(len(table))), rows, result)


def _among(options: AnnotateOptions, kind: type) -> Any:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def _offered(context: Context, keeping: Sequence[Signal] = ()) -> tuple[Signal, ...]:
    """Kinds that learn from training rows are asked again. Others are taken from `keeping`."""
    signals: list[Signal] = []
    for kind in SIGNALS:
        if keeping and not kind.learns_from_training:
            signals += [signal for signal in keeping if type(signal) is kind]
        else:
            signals += kind.offer(replace(context, offered=tuple(signals)))
    return tuple(signals)


def repeated_mistakes(keys: Any, correct: Any) -> Omissions:
    """Of rows that a model learnt from: traffic that repeats a text also repeats its mistake."""
    return Omissions(unsure=int((~correct).sum()) - len(np.unique(keys[~correct])))


def _repeated_training_mistakes(runner: Runner, trained: Dataset) -> Omissions:
    keys, counts = np.unique(trained.keys, return_counts=True)
    repeated = trained.take(np.isin(trained.keys, keys[counts > 1]))
    if not len(repeated):
        return Omissions()
    table = runner.predict(repeated.texts).table
    gold = repeated.targets(runner.source.labels)[table.rows]
    is_right = (
        table.predicted == gold if gold.ndim == 1 else ((table.logits <= 0) | (gold > 0)).all(1)
    )
    return repeated_mistakes(repeated.keys[table.rows], is_right)
