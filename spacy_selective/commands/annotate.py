"""`annotate`: run a model on held-out rows, and keep everything that a calibrator could use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..calibration.inputs import method_signals
from ..calibration.spans import ANNOTATOR
from ..calibration.targets import ANNOTATION_SCORES, annotation_score, difficulty
from ..core.atomic import check_output_file
from ..core.errors import SelectiveError, listed, warn
from ..core.table import SignalTable
from ..data.annotations import write_annotations
from ..data.examples import Dataset, join_datasets, read_gold_spans, read_labelled
from ..data.options import Data, DataOptions, PathName, ReadOptions, refuse_to_overwrite, several
from ..data.rows import Reader
from ..model.similarity import DEFAULT_STS_MODEL
from ..pipeline.classifier import SelectiveClassifier
from .dynamics import (
    find_checkpoints,
    gold_probabilities,
    learn_from_training_rows,
    watch_checkpoints,
)
from .observing import (
    adopt_labels,
    classifier_of,
    gold_positions,
    observe,
    repeated_training_mistakes,
)
from .observing_spans import observe_spans, span_header, span_pipe
from .pipelines import ModelOptions, Pipeline, open_classifier, open_span_pipeline
from .precision_check import PrecisionCheck, check_precision, require_backend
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
    pipeline: Pipeline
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


def annotate_rows(
    model: PathName,
    data: Data | Sequence[Data],
    output: PathName,
    options: AnnotateOptions,
    *,
    method: str = "auto",
    train: Data | None = None,
    check: Callable[[Dataset, Sequence[str]], None] = lambda _data, _labels: None,
) -> Annotated:
    """`check` gets the rows and the labels before the long work, to refuse what cannot succeed."""
    if unknown := set(options) - set(AnnotateOptions.__annotations__):
        raise TypeError(f"unexpected keyword arguments: {listed(sorted(unknown))}")
    reader = Reader(ReadOptions(**_among(options, DataOptions)), output)
    key, split_by = options.get("spans"), options.get("split_by")
    if key:
        others = [
            name for name in ("checkpoints", "lang", "component", "force") if options.get(name)
        ]
        if others or train is not None:
            raise SelectiveError(f"--{[*others, 'train'][0]} is for classifiers, not for --spans.")
        gold = join_datasets(
            [read_gold_spans(reader, part, key, split_by) for part in several(data)], split_by
        )
        return _annotate_spans(model, gold, reader, options, check)
    if not options.get("beam", True):
        raise SelectiveError("--no-beam belongs to --spans.")
    task = "pair" if options.get("text_b") else None
    rows = join_datasets(
        [read_labelled(reader, part, task, split_by) for part in several(data)], split_by
    )
    return _annotate_classifier(model, rows.scorable(), reader, options, method, train, check)


def _among(options: AnnotateOptions, kind: type) -> Any:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def _annotate_classifier(
    model: PathName,
    data: Dataset,
    reader: Reader,
    options: AnnotateOptions,
    method: str,
    train: Data | None,
    check: Callable[[Dataset, Sequence[str]], None],
) -> Annotated:
    training = None if train is None else read_labelled(reader, train, data.task).scorable()
    folder = options.get("checkpoints")
    checkpoints = find_checkpoints(folder) if folder else []
    if len({example.gold for example in data.examples}) < 2:
        raise SelectiveError(
            f"Every row of {data.name} has the {_only_gold(data)}, which would teach the "
            "calibrator to distrust all others. Give a sample with the usual mix of labels."
        )
    pipeline = open_classifier(model, data.task, options.get("lang"), options.get("component"))
    pipeline.apply_options(_among(options, ModelOptions))
    pipe = classifier_of(pipeline)
    if pipeline.task != data.task:
        raise SelectiveError(
            f"{model} takes {pipeline.task}s, and {data.name} holds {data.task}s. Name the right "
            "columns with --text-a, and for pairs --text-b."
        )
    pipe._start_calibrating()
    adopt_labels(pipeline, data, reader.options.renames)
    require_backend(pipeline)
    gold_positions(pipeline, data)
    seen = np.concatenate([pipe._history.trained, *([training.keys] if training else [])])
    lost = repeated_training_mistakes(pipeline, data.take(np.isin(data.keys, seen)))
    data = replace(without_seen_rows(data, seen, "trained"), omissions=data.omissions + lost)
    check(data, pipe.labels)
    signals = method_signals(method, pipe._available())
    _warn_of_language(pipeline, signals)
    if isinstance(pipe, SelectiveClassifier) and "sts" in signals:
        _ = pipe._similarity  # A wrong name should fail before the long work.
    if training:
        learn_from_training_rows(pipeline, training.among(pipe.labels).known(), seed=0)
        signals = method_signals(method, pipe._available())
    if checkpoints:
        watch_checkpoints(pipeline, data, checkpoints)
    observed = observe(pipeline, data, signals)
    examples = [data.examples[at] for at in observed.rows]
    texts = [example.texts for example in examples]
    gold_probs = gold_probabilities(pipeline, _with_likeliest_gold(observed.table), texts)
    table = replace(observed.table, gold_probs=gold_probs)
    if not isinstance(pipe, SelectiveClassifier):
        table = replace(table, header=pipe._stamped(table.header))
    comparison = check_precision(pipeline, table, texts, options.get("force", False))
    result = AnnotateResult(len(table), float(table.correct.mean()), table.gold_probs.shape[1])
    rows = _readable(table, [data.plain_row(example) for example in examples])
    return Annotated(pipeline, table, rows, replace(result, precision_check=comparison))


def _only_gold(data: Dataset) -> str:
    gold = data.examples[0].gold
    return f"label {gold.label}" if gold.label else f"label {gold.rejected} rejected"


def _with_likeliest_gold(table: SignalTable) -> SignalTable:
    """Where the prediction was rejected, the runner-up stands in for the unknown gold label."""
    runner_up = np.argsort(-table.logits, axis=1, kind="stable")[:, 1]
    return replace(table, gold=np.where(table.gold < 0, runner_up, table.gold))


def _readable(table: SignalTable, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    maxprob, labels = table.maxprob, (*table.header.labels, None)
    columns = {"maxprob": maxprob, "difficulty": difficulty(table.gold_probs)}
    for name in ANNOTATION_SCORES:
        columns[name] = annotation_score(name, maxprob, table.gold_probs, table.correct)
    return [
        row | {"label": labels[table.gold[at]]} | {k: float(v[at]) for k, v in columns.items()}
        for at, row in enumerate(rows)
    ]


def _annotate_spans(
    model: PathName,
    data: Dataset,
    reader: Reader,
    options: AnnotateOptions,
    check: Callable[[Dataset, Sequence[str]], None],
) -> Annotated:
    beam = options.get("beam", True)
    pipeline = open_span_pipeline(model, str(options.get("spans")), beam=beam)
    pipeline.apply_options(_among(options, ModelOptions))
    header = span_header(pipeline, data, reader.options.renames, beam=beam)
    check(data, header.labels)
    observed = observe_spans(pipeline, data, header, span_pipe(pipeline)._available())
    table = observed.table
    rows = [
        {
            "text": data.examples[row].texts[0][start:end],
            "line": data.examples[row].line,
            "start": start,
            "end": end,
            "label": header.labels[gold] if gold >= 0 else None,
            "annotator": annotator,
        }
        for row, (start, end), gold, annotator in zip(
            observed.rows,
            observed.offsets.tolist(),
            table.gold,
            table.columns[ANNOTATOR],
            strict=True,
        )
    ]
    unjudged = dict(observed.unjudged.most_common())
    return Annotated(
        pipeline,
        table,
        rows,
        AnnotateResult(len(table), float(table.correct.mean()), None, unjudged),
    )


def without_seen_rows(data: Dataset, keys: Any, verb: str) -> Dataset:
    """A model is too sure of, and too often right on, rows that it has learnt from."""
    seen = np.isin(data.keys, keys)
    if seen.all():
        raise SelectiveError(
            f"The pipeline was {verb} on every row of {data.name}, so they say nothing of new "
            "rows. Give labelled rows that it has not seen."
        )
    if seen.any():
        warn(
            f"The pipeline was {verb} on {seen.sum()} rows of {data.name}, which are left out. "
            "Keep held-out rows apart from all others."
        )
    return data.take(~seen)


def _warn_of_language(pipeline: Pipeline, signals: Sequence[str]) -> None:
    pipe = classifier_of(pipeline)
    language = pipe._language
    if any(name.startswith("negation") for name in signals) and not pipe._negations():
        warn(
            f"There are no negation words for the language {language}, so those features are "
            f'always 0. Register some as "spacy_selective.negation.{language}".'
        )
    english = getattr(pipe._settings, "sts_model", None) == DEFAULT_STS_MODEL
    if "sts" in signals and english and language != "en":
        warn(
            f"The STS model is English, and the pipeline's language is {language}. Pass "
            "--sts-model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )
