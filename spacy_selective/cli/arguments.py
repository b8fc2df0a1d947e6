"""The commands. Each imports its work when it runs, so that --help needs no torch."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import spacy_selective as api

from ..commands import options as declared
from ..paper.scale import Scale
from . import distill_summary, evaluate_summary, fit_summary, summaries, suspects_summary
from .options import Program, Setup, command

app = typer.Typer(
    cls=Program,
    help="Know which of a model's answers to trust. Start with calibrate, then evaluate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_ALARM = 4
Model = Annotated[
    str,
    Argument(help="A hub name, a Hugging Face folder, a spaCy pipeline, column:NAME or llm:NAME."),
]
Pipeline = Annotated[str, Argument(help="A calibrated pipeline: a folder or an installed package.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
File = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Rows = Annotated[
    str, Option("--output", "-o", metavar="FILE", help=".jsonl, .csv, .tsv, .parquet or -.")
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also print the research metrics.")]


@command(app, declared.TrainOptions, Setup)
def train(
    train: Annotated[list[str], Argument(help="Labelled pairs or single texts.")],
    output: Folder,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Fine-tune a classifier, and keep some rows aside to calibrate it on."""
    summaries.trained(api.train(train, output, **options), verbose)


@command(app, declared.SuspectsOptions, Setup)
def suspects(
    data: Annotated[list[str], Argument(help="Labelled rows, and any earlier answers.")],
    output: File,
    **options: Any,
) -> None:
    """Find wrong labels: write the rows as tasks, the most suspect first. It needs no model."""
    suspects_summary.searched(api.suspects(data, output, **options), data, options)


@command(app, declared.AnnotateFileOptions, Setup)
def annotate(
    model: Model,
    heldout: Annotated[str, Argument(help="Labelled rows that the model was not trained on.")],
    output: File,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """The first half of calibrate: run the model on labelled rows, and store what it gives."""
    fit_summary.annotated(api.annotate(model, heldout, output, **options), model, output, verbose)


@command(app, declared.FitFileOptions, Setup)
def fit(
    model: Model,
    annotations: Annotated[Path, Argument(help="The file that annotate wrote for this model.")],
    output: Folder,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """The second half of calibrate: learn the confidence, and save a finished pipeline."""
    fit_summary.fitted(api.fit(model, annotations, output, **options), verbose)


@command(app, declared.CalibrateOptions, Setup)
def calibrate(
    model: Model,
    labelled: Annotated[list[str], Argument(help="Labelled rows like those you will serve.")],
    output: Folder,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Give a classifier, or a pipeline's entities, a confidence and a threshold."""
    fit_summary.fitted(api.calibrate(model, labelled, output, **options), verbose)


@command(app, declared.ThresholdOptions, Setup)
def threshold(
    pipeline: Pipeline,
    output: Folder,
    labelled: Annotated[str | None, Argument(help="Fresh rows. Else the stored scores.")] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Move the threshold, or certify an error rate, without calibrating again."""
    fit_summary.fitted(api.threshold(pipeline, labelled, output=output, **options), verbose)


@command(app, declared.CascadeOptions, Setup)
def cascade(
    pipelines: Annotated[list[str], Argument(help="Calibrated pipelines, the cheapest first.")],
    labelled: Annotated[str, Option(metavar="FILE", help="Rows that no stage has seen.")],
    output: Folder,
    **options: Any,
) -> None:
    """Join pipelines, so that a costly one runs only on the rows that a cheap one is unsure of."""
    fit_summary.fitted(api.cascade(pipelines, labelled, output, **options), verbose=False)


@command(app, declared.DistillOptions, Setup)
def distill(
    pipeline: Pipeline,
    texts: Annotated[list[str], Argument(help="Rows like those you will serve. No labels needed.")],
    output: Folder,
    **options: Any,
) -> None:
    """Make a pipeline faster: a tiny student learns its answers, and takes the easy rows."""
    distill_summary.distilled(api.distill(pipeline, texts, output, **options))


@command(app, declared.EvaluateOptions, Setup)
def evaluate(
    pipeline: Pipeline,
    data: Annotated[list[str], Argument(help="Labelled files that it was not calibrated on.")],
    output: Folder,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Measure how much is answered and how much of that is wrong, and write a report."""
    evaluate_summary.evaluated(
        api.evaluate(pipeline, data, output, **options), pipeline, output, verbose
    )


@command(app, declared.ApplyOptions, Setup)
def apply(
    pipeline: Pipeline,
    input: Annotated[
        str, Argument(help="Rows, a folder of .txt and .md files, or - for standard input.")
    ],
    output: Annotated[
        str,
        Option(
            "--output", "-o", metavar="PATH", help=".jsonl, .csv, .tsv, .parquet, - or a folder."
        ),
    ],
    **options: Any,
) -> None:
    """Score a file: every row, in order, with its confidence and whether to abstain."""
    is_piped = "-" in (output, options["abstained"]) or output.startswith("/dev/")
    result = api.apply(pipeline, input, output, **options)
    summaries.applied(result, pipeline, stderr=is_piped)


@command(app, declared.MatchOptions, Setup)
def match(
    pipeline: Pipeline,
    texts: Annotated[str, Argument(help="A list, with one text a row.")],
    output: Rows,
    **options: Any,
) -> None:
    """Find the duplicates in a list: judge each text against its nearest, and form clusters."""
    result = api.match(pipeline, texts, output, **options)
    summaries.matched(result, pipeline, output, stderr=output == "-" or output.startswith("/dev/"))


@command(app, declared.ReviewOptions, Setup)
def review(
    pipeline: Pipeline,
    input: Annotated[str, Argument(help="All rows of a period, not only those that abstained.")],
    output: File,
    **options: Any,
) -> None:
    """Write tasks for people: a random audit, shuffled with the uncertain rows that teach most."""
    summaries.reviewed(api.review(pipeline, input, output, **options))


@command(app, declared.MonitorOptions, Setup)
def monitor(
    pipeline: Pipeline,
    input: Annotated[list[str], Argument(help="New traffic: raw, or as apply wrote it.")],
    output: Folder,
    **options: Any,
) -> None:
    """Check that the promise still stands: monitor.html, monitor.json, and status 4 on an alarm."""
    found = api.monitor(pipeline, input, output, **options)
    summaries.monitored(found, output)
    if found["alarm"]:
        raise typer.Exit(_ALARM)


@command(app, declared.ConvertOptions)
def convert(
    input: Annotated[str, Argument(help="Labelled pairs or single texts.")],
    output: File,
    **options: Any,
) -> None:
    """Write labelled rows as a .spacy file, for spacy train and spacy evaluate."""
    summaries.converted(api.convert(input, output, **options), output)


@command(app, Scale, Setup)
def paper(
    task: Annotated[str, Argument(help="dd (MRPC to QQP) or nli (SNLI to MNLI and stress tests).")],
    output: Folder,
    data: Annotated[Path, Option(metavar="DIR", help="Missing sets are downloaded here.")] = Path(
        "downloads"
    ),
    **options: Any,
) -> None:
    """Rerun the experiments of Varshney, Mishra and Baral (2022). Finished steps are reused."""
    from ..paper.experiment import reproduce

    summaries.reproduced(reproduce(task, data, output, Scale(**options)), output)
