"""The commands. Each imports its work when it runs, so that --help needs no torch.

A command's docstring is its help: a summary, an empty line, and examples.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import spacy_selective as api

from ..commands import options as declared
from ..core.options import Panel
from ..paper.scale import Scale
from . import distill_summary, evaluate_summary, fit_summary, summaries, suspects_summary
from .help import Program
from .options import Setup, command

app = typer.Typer(
    cls=Program,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_ALARM = 4
_START, _PEOPLE = "Start here", "Check and improve with people"
_JOBS, _STEPS = "Other jobs", "Single steps"
_POINT = ("--max-risk", "--coverage", "--threshold")
_COLUMNS = ("--text-a", "--label")


def _output(metavar: str, help: str) -> Any:
    return Option("--output", "-o", metavar=metavar, help=help, rich_help_panel=Panel.EVERYDAY)


Model = Annotated[
    str,
    Argument(
        help="A spaCy pipeline, a Hugging Face model's name or folder, column:NAME for labels "
        "that are already in a column, or llm:NAME for a chat model."
    ),
]
Pipeline = Annotated[
    str, Argument(help="A pipeline that calibrate saved: its folder, or an installed package.")
]
NewPipeline = Annotated[Path, _output("DIR", "The folder to save the new pipeline in.")]
Report = Annotated[Path, _output("DIR", "The folder to write the report in.")]
Tasks = Annotated[
    Path, _output("FILE", "The file of tasks to write: .xlsx, .csv, .tsv, .json or .jsonl.")
]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Also print the details and the research metrics.")
]


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        typer.echo(f"spacy-selective {version('spacy-selective')}")
        raise typer.Exit


@app.callback()
def program(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out which of a model's answers you can trust, and leave the others to people.

    # Learn from labelled rows when the model is right. Allow 5% wrong answers.
    spacy-selective calibrate my_model labelled.csv --max-risk 0.05 -o pipeline
    # Split new rows into those that it answers and those that need a person.
    spacy-selective apply pipeline new.csv -o answered.csv --abstained rest.csv
    # Each command has its own help.
    spacy-selective calibrate --help
    """


@command(app, declared.CalibrateOptions, Setup, section=_START, everyday=_POINT + _COLUMNS)
def calibrate(
    model: Model,
    labelled: Annotated[
        list[str],
        Argument(
            help="Files with a few hundred correctly labelled rows, drawn at random from your "
            "real data. The model must not have been trained on them."
        ),
    ],
    output: NewPipeline,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Learn when a model is right, and save a pipeline that answers only when it is confident.

    # Answer as many rows as possible, with at most 5% of the answers wrong.
    spacy-selective calibrate my_model labelled.csv --max-risk 0.05 -o pipeline
    # Check the labels that an LLM wrote into the column llm_label.
    spacy-selective calibrate column:llm_label labelled.csv -o pipeline
    # Give each entity a confidence.
    spacy-selective calibrate en_core_web_sm gold.jsonl --spans ents -o pipeline
    """
    fit_summary.fitted(api.calibrate(model, labelled, output, **options), verbose)


@command(app, declared.ApplyOptions, Setup, section=_START, everyday=["--abstained", "--text-a"])
def apply(
    pipeline: Pipeline,
    input: Annotated[
        str,
        Argument(help="A file of rows, a folder of .txt and .md files, or - for standard input."),
    ],
    output: Annotated[
        str,
        _output(
            "PATH",
            "The .jsonl, .csv, .tsv or .parquet file to write, a folder for redacted documents, "
            "or - for standard output.",
        ),
    ],
    **options: Any,
) -> None:
    """Run a pipeline on a file: add a label, a confidence and a decision to each row.

    # Write the answered rows to one file, and those for a person to another.
    spacy-selective apply pipeline new.csv -o answered.csv --abstained rest.csv
    """
    is_piped = "-" in (output, options["abstained"]) or output.startswith("/dev/")
    result = api.apply(pipeline, input, output, **options)
    summaries.applied(result, pipeline, input, stderr=is_piped)


@command(app, declared.EvaluateOptions, Setup, section=_START, everyday=_COLUMNS)
def evaluate(
    pipeline: Pipeline,
    data: Annotated[
        list[str],
        Argument(help="Labelled files that the pipeline was neither trained nor calibrated on."),
    ],
    output: Report,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Measure how many rows a pipeline answers, and how many of its answers are wrong.

    # Print the figures, and write report/report.html and report/metrics.json.
    spacy-selective evaluate pipeline test.csv -o report
    """
    evaluate_summary.evaluated(
        api.evaluate(pipeline, data, output, **options), pipeline, output, verbose
    )


@command(app, declared.ThresholdOptions, Setup, section=_START, everyday=_POINT)
def threshold(
    pipeline: Pipeline,
    output: NewPipeline,
    labelled: Annotated[
        str | None,
        Argument(
            help="A labelled file that the pipeline has not seen. Without one, the scores that "
            "were stored at calibration are used."
        ),
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Change how much a pipeline answers, or guarantee its error rate, without calibrating again.

    # Guarantee that at most 5% of the answers are wrong.
    spacy-selective threshold pipeline fresh.csv --max-risk 0.05 -o certified
    # Answer the 70% of the rows that it is most confident of.
    spacy-selective threshold pipeline --coverage 0.7 -o stricter
    """
    fit_summary.fitted(api.threshold(pipeline, labelled, output=output, **options), verbose)


@command(app, declared.TrainOptions, Setup, section=_START, everyday=_COLUMNS)
def train(
    data: Annotated[
        list[str], Argument(help="Files of texts, or of pairs of texts, with their labels or tags.")
    ],
    output: NewPipeline,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Train a classifier, if you have no model yet. Some rows are kept aside for calibrate.

    spacy-selective train tickets.csv -o model
    spacy-selective calibrate model model/heldout.jsonl -o pipeline
    """
    summaries.trained(api.train(data, output, **options), verbose)


@command(app, declared.ReviewOptions, Setup, section=_PEOPLE, everyday=["--audit", "--uncertain"])
def review(
    pipeline: Pipeline,
    input: Annotated[
        str, Argument(help="A file with all rows of a period, not only those that abstained.")
    ],
    output: Tasks,
    **options: Any,
) -> None:
    """Pick rows for people to label: random ones to measure on, and hard ones to learn from.

    # Write a workbook with 300 random rows and 50 hard ones, shuffled together.
    spacy-selective review pipeline week.csv --audit 300 --uncertain 50 -o tasks.xlsx
    """
    summaries.reviewed(api.review(pipeline, input, output, **options))


@command(app, declared.MonitorOptions, Setup, section=_PEOPLE)
def monitor(
    pipeline: Pipeline,
    input: Annotated[list[str], Argument(help="Files of new rows, raw or as apply wrote them.")],
    output: Report,
    **options: Any,
) -> None:
    """Check whether new rows have drifted, or errors have risen. An alarm exits with status 4.

    # Write monitor/monitor.html, using the answers that reviewers gave.
    spacy-selective monitor pipeline week.csv --reviewed tasks.xlsx -o monitor
    """
    found = api.monitor(pipeline, input, output, **options)
    summaries.monitored(found, output)
    if found["alarm"]:
        raise typer.Exit(_ALARM)


@command(app, declared.SuspectsOptions, Setup, section=_PEOPLE, everyday=["--top", *_COLUMNS])
def suspects(
    data: Annotated[
        list[str],
        Argument(help="Labelled files, followed by any tasks from an earlier round, answered."),
    ],
    output: Tasks,
    **options: Any,
) -> None:
    """Find the rows of a labelled file whose label is probably wrong. It needs no model of yours.

    # Write the 100 most suspect rows to a workbook, for people to correct.
    spacy-selective suspects tickets.csv --top 100 -o suspects.xlsx
    """
    suspects_summary.searched(api.suspects(data, output, **options), data, options)


@command(app, declared.ServeOptions, Setup, section=_JOBS, everyday=["--host", "--port", "--log"])
def serve(pipeline: Pipeline, **options: Any) -> None:
    """Run a pipeline as an HTTP server, for programs, for Label Studio and on a page.

    # Answer POST /score on port 8000, and keep the rows for review and monitor.
    spacy-selective serve pipeline --log traffic.jsonl
    """
    summaries.served(api.serve(pipeline, **options))


@command(app, declared.MatchOptions, Setup, section=_JOBS)
def match(
    pipeline: Pipeline,
    texts: Annotated[str, Argument(help="A file with one text in each row.")],
    output: Annotated[
        str,
        _output(
            "FILE", "The .jsonl, .csv, .tsv or .parquet file of pairs, or - for standard output."
        ),
    ],
    **options: Any,
) -> None:
    """Find the duplicates in a list of texts, with a pipeline that classifies pairs.

    # Write the pairs of similar texts, and give duplicates a cluster number.
    spacy-selective match pipeline inbox.csv --as duplicate -o pairs.csv
    """
    result = api.match(pipeline, texts, output, **options)
    summaries.matched(result, pipeline, output, stderr=output == "-" or output.startswith("/dev/"))


@command(app, declared.CascadeOptions, Setup, section=_JOBS, everyday=_POINT)
def cascade(
    pipelines: Annotated[
        list[str], Argument(help="Two or three calibrated pipelines, the cheapest first.")
    ],
    labelled: Annotated[
        str,
        Option(
            metavar="FILE",
            help="Labelled rows that none of the pipelines has seen.",
            rich_help_panel=Panel.EVERYDAY,
        ),
    ],
    output: NewPipeline,
    **options: Any,
) -> None:
    """Join pipelines, so that a costly one runs only on the rows that a cheap one is unsure of.

    spacy-selective cascade small large --labelled fresh.csv --max-risk 0.05 -o both
    """
    fit_summary.fitted(api.cascade(pipelines, labelled, output, **options), verbose=False)


@command(app, declared.DistillOptions, Setup, section=_JOBS)
def distill(
    pipeline: Pipeline,
    texts: Annotated[
        list[str],
        Argument(help="Files with a few thousand texts from your real data. They need no labels."),
    ],
    output: NewPipeline,
    **options: Any,
) -> None:
    """Make a pipeline faster: a tiny model learns its answers, and takes over the easy rows.

    # At most 1% of the rows may get another outcome than before.
    spacy-selective distill pipeline texts.csv --max-changed 0.01 -o faster
    """
    distill_summary.distilled(api.distill(pipeline, texts, output, **options))


@command(app, Scale, Setup, section=_JOBS)
def paper(
    task: Annotated[
        str,
        Argument(
            help="dd for duplicate detection (trained on MRPC, tested on QQP), or nli for "
            "inference (trained on SNLI, tested on MNLI and stress tests)."
        ),
    ],
    output: Annotated[Path, _output("DIR", "The folder for the models, tables and figures.")],
    data: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The folder with the data sets. Missing ones are downloaded into it.",
            rich_help_panel=Panel.EVERYDAY,
        ),
    ] = Path("downloads"),
    **options: Any,
) -> None:
    """Rerun the experiments of Varshney, Mishra and Baral (2022). Finished steps are reused.

    spacy-selective paper dd --config quick -o paper-dd
    """
    from ..paper.experiment import reproduce

    summaries.reproduced(reproduce(task, data, output, Scale(**options)), output)


@command(app, declared.AnnotateFileOptions, Setup, section=_STEPS, everyday=_COLUMNS)
def annotate(
    model: Model,
    heldout: Annotated[str, Argument(help="Labelled rows that the model was not trained on.")],
    output: Annotated[Path, _output("FILE", "The .jsonl file of annotations to write, for fit.")],
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Do the slow half of calibrate: run the model on labelled rows, and store its outputs.

    spacy-selective annotate my_model labelled.csv -o annotations.jsonl
    """
    fit_summary.annotated(api.annotate(model, heldout, output, **options), model, output, verbose)


@command(app, declared.FitFileOptions, Setup, section=_STEPS, everyday=[*_POINT, "--method"])
def fit(
    model: Model,
    annotations: Annotated[Path, Argument(help="The file that annotate wrote for this model.")],
    output: NewPipeline,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Do the quick half of calibrate: learn the confidence from what annotate stored.

    spacy-selective fit my_model annotations.jsonl --coverage 0.7 -o pipeline
    """
    fit_summary.fitted(api.fit(model, annotations, output, **options), verbose)


@command(app, declared.ConvertOptions, section=_STEPS, everyday=[*_COLUMNS, "--lang"])
def convert(
    input: Annotated[str, Argument(help="A file of labelled texts, or of pairs of texts.")],
    output: Annotated[Path, _output("FILE", "The .spacy file to write.")],
    **options: Any,
) -> None:
    """Write labelled rows as a .spacy file, for spacy train and spacy evaluate.

    spacy-selective convert tickets.csv -o train.spacy
    """
    summaries.converted(api.convert(input, output, **options), output)
