"""`annotate`: run a model on held-out rows, and store everything that a calibrator could use."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.errors import SelectiveError
from ..core.header import Request
from ..core.keywords import with_keywords
from ..core.outputs import check_output_file
from ..datasets.annotations import write_annotations
from ..datasets.audits import as_sample
from ..datasets.corrections import corrected_to_fit
from ..datasets.dataset import join_datasets
from ..datasets.neighbour_rows import with_neighbours
from ..io.options import Data, PathName, refuse_to_overwrite
from ..io.rows import Reader
from ..judge import annotating
from ..judge.annotating import Annotated, AnnotateResult
from ..judge.fitting import FitJob
from ..judge.judge import Judge
from ..judge.opening import open_to_calibrate
from ..judge.requests import Plan, plan_for
from ..serving.setup import imported_code
from ..tasks.kinds import task_for
from .options import AnnotateFileOptions


@with_keywords
def annotate(
    model: PathName, heldout: Data, output: PathName, options: AnnotateFileOptions
) -> AnnotateResult:
    """Write each held-out row's prediction, difficulty, annotation scores and signals to `output`.

    `model` is a hub name, a Hugging Face folder or a spaCy pipeline, and `heldout` has labelled
    rows that it was not trained on. Returns the figures that the command prints.
    """
    check_output_file(Path(output))
    refuse_to_overwrite(output, model, heldout, *options.inputs, *imported_code)
    _, annotated = annotate_files(model, planned(model, heldout, options), output, options)
    write_annotations(Path(output), annotated.table, annotated.rows)
    assert annotated.result is not None
    return annotated.result


def planned(model: PathName, data: Data | Sequence[Data], options: AnnotateFileOptions) -> Plan:
    """Return the task that the options, the model and the labelled `data` together ask for."""
    evidence, reading = options.evidence, options.reading
    request = Request(
        "pair" if reading.text_b else None,
        evidence.lang,
        evidence.spans or None,
        evidence.beam,
        bool(evidence.multi_label),
        evidence.zero_shot,
    )
    return plan_for(model, data, request, evidence, reading)


def annotate_files(
    model: PathName,
    plan: Plan,
    output: PathName,
    options: AnnotateFileOptions,
    train: Data | None = None,
    job: FitJob | None = None,
) -> tuple[Judge, Annotated]:
    """Read the plan's files and the rows `train`, and return the model's judge and annotations.

    With a `job`, only the signals that it reads are computed. Bad rows go beside `output`.
    """
    evidence, settings = options.evidence, options.model
    reader, task = Reader(options.reading, output, plan.recorded), task_for(plan.request)
    given = vars(evidence) | vars(settings) | {"no_beam": not evidence.beam}
    given["train"] = train is not None
    task.rules.refuse("calibrate", [name for name, value in given.items() if value])
    datasets = [
        task.gold.read(reader, file, plan.request, evidence.split_by) for file in plan.files
    ]
    certifying = bool(job and job.point.certifies)
    join = join_datasets if certifying else corrected_to_fit
    data = as_sample(join(datasets, evidence.split_by), certifying=certifying)
    data = task.rules.with_unknown_labels(task.gold.to_calibrate(data), evidence.unknown_labels)
    request = replace(plan.request, inputs=data.inputs)
    if settings.symmetric and data.inputs != "pair":
        raise SelectiveError(
            f"{data.name} holds single texts, and --symmetric is for pairs. Leave it out, or name "
            "the second text with --text-b."
        )
    reader.needs_recorded = False  # Only the gold of training rows is read.
    training = None if train is None else task.gold.read(reader, train, request, None).scorable()
    judge = open_to_calibrate(plan.nlp, model, request, evidence.component, settings)
    if not plan.recorded:  # The model's training rows have no annotator's answers.
        read = partial(task.gold.read, request=request, split_by=None)
        data = with_neighbours(data, model, reader.options.renames, read)
    return judge, annotating.annotate(judge, data, evidence, reader.options.renames, training, job)
