"""`annotate`: run a model on held-out rows, and store everything that a calibrator could use."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import SelectiveError
from ..core.header import Request
from ..core.outputs import check_output_file
from ..datasets.annotations import write_annotations
from ..datasets.audits import as_sample
from ..datasets.dataset import join_datasets
from ..io.options import Data, PathName, ReadOptions, refuse_to_overwrite
from ..io.rows import Reader
from ..judge import annotating
from ..judge.annotating import Annotated, AnnotateResult
from ..judge.fitting import FitJob
from ..judge.judge import Judge
from ..judge.opening import open_to_calibrate
from ..judge.options import AnnotateOptions, ModelOptions
from ..judge.requests import Plan, plan_for
from ..serving.setup import imported_code
from ..tasks.kinds import task_for
from .keywords import Keywords

ANNOTATE_OPTIONS = (ReadOptions, AnnotateOptions, ModelOptions)


def annotate(model: PathName, heldout: Data, output: PathName, **options: Any) -> AnnotateResult:
    """Write each held-out row's prediction, difficulty, annotation scores and signals to `output`.

    `model` is a hub name, a Hugging Face folder or a spaCy pipeline. Returns what is printed.
    """
    keywords = Keywords(options, *ANNOTATE_OPTIONS)
    check_output_file(Path(output))
    refuse_to_overwrite(output, model, heldout, *folders_in(keywords), *imported_code)
    _, annotated = annotate_files(model, planned(model, heldout, keywords), output, keywords)
    write_annotations(Path(output), annotated.table, annotated.rows)
    assert annotated.result is not None
    return annotated.result


def folders_in(keywords: Keywords) -> list[Any]:
    """Return the further inputs that the options name, which no output may replace."""
    options = keywords[AnnotateOptions]
    return [options.checkpoints, keywords[ModelOptions].sts_model, *options.opinions]


def planned(model: PathName, data: Data | Sequence[Data], keywords: Keywords) -> Plan:
    """Settle from the options, the model and the data which task is meant."""
    options, reading = keywords[AnnotateOptions], keywords[ReadOptions]
    request = Request(
        "pair" if reading.text_b else None,
        options.lang,
        options.spans or None,
        options.beam,
        bool(options.multi_label),
        options.zero_shot,
    )
    return plan_for(model, data, request, options.multi_label, reading, options.component)


def annotate_files(
    model: PathName,
    plan: Plan,
    output: PathName,
    keywords: Keywords,
    train: Data | None = None,
    job: FitJob | None = None,
) -> tuple[Judge, Annotated]:
    """Read the plan's files and the training rows, open the model, and annotate for this `job`."""
    options, settings = keywords[AnnotateOptions], keywords[ModelOptions]
    reader, task = Reader(keywords[ReadOptions], output), task_for(plan.request)
    _ = options.descriptions  # A malformed one is refused before anything is read.
    given = vars(options) | vars(settings) | {"no_beam": not options.beam}
    given["train"] = train is not None
    task.refuse_options("calibrate", [name for name, value in given.items() if value])
    parts = [task.read_gold(reader, file, plan.request, options.split_by) for file in plan.files]
    certifying = bool(job and job.point.certifies)
    data = as_sample(join_datasets(parts, options.split_by), certifying=certifying)
    data = task.with_unknown_labels(task.to_calibrate(data), options.unknown_labels)
    request = replace(plan.request, inputs=data.inputs)
    if settings.symmetric and data.inputs != "pair":
        raise SelectiveError(
            f"{data.name} holds single texts, and --symmetric is for pairs. Leave it out, or name "
            "the second text with --text-b."
        )
    training = None if train is None else task.read_gold(reader, train, request, None).scorable()
    judge = open_to_calibrate(plan.nlp, model, request, options.component, settings)
    return judge, annotating.annotate(judge, data, options, reader.options.renames, training, job)
