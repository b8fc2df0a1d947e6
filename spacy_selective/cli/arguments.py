"""The commands. Each imports its work when it runs, so that --help needs no torch."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import spacy_selective as api

from . import evaluate_summary, fit_summary, summaries
from .options import (
    COMPONENT,
    DATA,
    ENGINE,
    METHOD,
    POINT,
    RUNTIME,
    SETUP,
    SIGNALS,
    SPLIT,
    TAGS,
    TRUST,
    UNKNOWN,
    Program,
    command,
)

app = typer.Typer(
    cls=Program,
    help="Know which of a model's answers to trust. Start with calibrate, then evaluate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_ALARM = 4
Model = Annotated[str, Argument(help="A hub name, a Hugging Face folder or a spaCy pipeline.")]
Pipeline = Annotated[str, Argument(help="A calibrated pipeline: a folder or an installed package.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
File = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Rows = Annotated[
    str, Option("--output", "-o", metavar="FILE", help=".jsonl, .csv, .tsv, .parquet or -.")
]
Config = Annotated[str | None, Option(metavar="CFG", help="A file, `quick` or `bert-base`.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also print the research metrics.")]
Lang = Annotated[str, Option(metavar="CODE", help="The language of the texts.")]


@command(app, DATA, SPLIT, TAGS, TRUST, SETUP)
def train(
    train: Annotated[list[str], Argument(help="Labelled pairs or single texts.")],
    output: Folder,
    heldout: Annotated[str | None, Option(metavar="FILE", help="Split off if not given.")] = None,
    heldout_size: Annotated[int | None, Option(metavar="N", help="Rows to split off.")] = None,
    base_model: Annotated[
        str | None, Option(metavar="NAME", help="The model to start from.")
    ] = None,
    config: Config = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Overrides the config's.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Overrides the config's.")] = None,
    lang: Lang = "en",
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Fine-tune a classifier, and keep some rows aside to calibrate it on."""
    options |= {"heldout": heldout, "heldout_size": heldout_size, "base_model": base_model}
    summaries.trained(
        api.train(train, output, config=config, epochs=epochs, seed=seed, lang=lang, **options),
        verbose,
    )


@command(app, DATA, SPLIT, UNKNOWN, SIGNALS, TAGS, RUNTIME, TRUST, COMPONENT, SETUP)
def annotate(
    model: Model,
    heldout: Annotated[str, Argument(help="Labelled rows that the model was not trained on.")],
    output: File,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """The first half of calibrate: run the model on labelled rows, and store what it gives."""
    fit_summary.annotated(api.annotate(model, heldout, output, **options), model, output, verbose)


@command(app, METHOD, POINT, TRUST, COMPONENT, SETUP)
def fit(
    model: Model,
    annotations: Annotated[Path, Argument(help="The file that annotate wrote for this model.")],
    output: Folder,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """The second half of calibrate: learn the confidence, and save a finished pipeline."""
    fit_summary.fitted(api.fit(model, annotations, output, **options), verbose)


@command(app, METHOD, POINT, DATA, SPLIT, UNKNOWN, SIGNALS, TAGS, RUNTIME, TRUST, COMPONENT, SETUP)
def calibrate(
    model: Model,
    labelled: Annotated[list[str], Argument(help="Labelled rows like those you will serve.")],
    output: Folder,
    train: Annotated[
        str | None, Option(metavar="FILE", help="The model's training rows, which help.")
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Give a classifier, or a pipeline's entities, a confidence and a threshold."""
    fit_summary.fitted(api.calibrate(model, labelled, output, train=train, **options), verbose)


@command(app, POINT, DATA, SPLIT, UNKNOWN, RUNTIME, COMPONENT, SETUP)
def threshold(
    pipeline: Pipeline,
    output: Folder,
    labelled: Annotated[str | None, Argument(help="Fresh rows. Else the stored scores.")] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Move the threshold, or certify an error rate, without calibrating again."""
    fit_summary.fitted(api.threshold(pipeline, labelled, output=output, **options), verbose)


@command(app, DATA, SPLIT, UNKNOWN, RUNTIME, COMPONENT, SETUP)
def evaluate(
    pipeline: Pipeline,
    data: Annotated[list[str], Argument(help="Labelled files that it was not calibrated on.")],
    output: Folder,
    report_by: Annotated[str | None, Option(metavar="COLUMN", help="Also report by value.")] = None,
    annotations: Annotated[
        Path | None, Option(metavar="FILE", help="From annotate: adds a list of suspect labels.")
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Measure how much is answered and how much of that is wrong, and write a report."""
    options |= {"report_by": report_by, "annotations": annotations}
    evaluate_summary.evaluated(
        api.evaluate(pipeline, data, output, **options), pipeline, output, verbose
    )


@command(app, DATA, ENGINE, RUNTIME, COMPONENT, SETUP)
def apply(
    pipeline: Pipeline,
    input: Annotated[str, Argument(help="The rows to score, or - for standard input.")],
    output: Rows,
    abstained: Annotated[str | None, Option(metavar="FILE", help="Those rows go here.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add the reasons, in words.")] = False,
    only: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Write only this field. Repeatable.")
    ] = None,
    **options: Any,
) -> None:
    """Score a file: every row, in order, with its confidence and whether to abstain."""
    result = api.apply(
        pipeline, input, output, abstained=abstained, only=only, explain=explain, **options
    )
    summaries.applied(
        result, pipeline, output, stderr="-" in (output, abstained) or output.startswith("/dev/")
    )


@command(app, DATA, ENGINE, RUNTIME, COMPONENT, SETUP)
def match(
    pipeline: Pipeline,
    texts: Annotated[str, Argument(help="A list, with one text a row.")],
    output: Rows,
    as_label: Annotated[str, Option("--as", metavar="LABEL", help="The label that means a match.")],
    against: Annotated[
        str | None, Option(metavar="FILE", help="Pair the texts with these, not with each other.")
    ] = None,
    merged: Annotated[
        str | None,
        Option(metavar="FILE", help="Also write a sample of the pairs in a cluster, to certify."),
    ] = None,
    candidates: Annotated[int, Option(metavar="K", help="The nearest texts to judge.")] = 10,
    sts_model: Annotated[
        str | None, Option(metavar="NAME", help="The encoder to search with.")
    ] = None,
    **options: Any,
) -> None:
    """Find the duplicates in a list: judge each text against its nearest, and form clusters."""
    options |= {
        "against": against,
        "merged": merged,
        "candidates": candidates,
        "sts_model": sts_model,
    }
    result = api.match(pipeline, texts, output, as_label=as_label, **options)
    summaries.matched(result, pipeline, output, stderr=output == "-" or output.startswith("/dev/"))


@command(app, DATA, RUNTIME, COMPONENT, SETUP)
def review(
    pipeline: Pipeline,
    input: Annotated[str, Argument(help="All rows of a period, not only those that abstained.")],
    output: File,
    to: Annotated[
        str | None,
        Option(
            metavar="TOOL", help="label-studio (.json), prodigy (.jsonl) or table (.csv, .xlsx)."
        ),
    ] = None,
    uncertain: Annotated[int, Option(metavar="N", help="Hard rows, to learn from.")] = 100,
    audit: Annotated[int, Option(metavar="N", help="Random rows, to measure and certify.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="For the draw.")] = 0,
    **options: Any,
) -> None:
    """Write tasks for people: a random audit, shuffled with the uncertain rows that teach most."""
    options |= {"to": to, "uncertain": uncertain, "audit": audit, "seed": seed}
    summaries.reviewed(api.review(pipeline, input, output, **options))


@command(app, DATA, UNKNOWN, RUNTIME, COMPONENT, SETUP)
def monitor(
    pipeline: Pipeline,
    input: Annotated[list[str], Argument(help="New traffic: raw, or as apply wrote it.")],
    output: Folder,
    reviewed: Annotated[
        list[str] | None, Option(metavar="FILE", help="Answers to review's tasks. Repeatable.")
    ] = None,
    **options: Any,
) -> None:
    """Check that the promise still stands: monitor.html, monitor.json, and status 4 on an alarm."""
    found = api.monitor(pipeline, input, output, reviewed=reviewed, **options)
    summaries.monitored(found, output)
    if found["alarm"]:
        raise typer.Exit(_ALARM)


@command(app, DATA)
def convert(
    input: Annotated[str, Argument(help="Labelled pairs or single texts.")],
    output: File,
    lang: Lang = "en",
    **options: Any,
) -> None:
    """Write labelled rows as a .spacy file, for spacy train and spacy evaluate."""
    summaries.converted(api.convert(input, output, lang=lang, **options), output)


@command(app, SETUP)
def paper(
    task: Annotated[str, Argument(help="dd (MRPC to QQP) or nli (SNLI to MNLI and stress tests).")],
    output: Folder,
    data: Annotated[Path, Option(metavar="DIR", help="Missing sets are downloaded here.")] = Path(
        "downloads"
    ),
    config: Config = "bert-base",
    seeds: Annotated[int, Option(metavar="N", min=1, help="Runs to average.")] = 1,
    train_rows: Annotated[int, Option(metavar="N", min=0, help="At most. 0 is all.")] = 0,
    heldout_rows: Annotated[
        int, Option(metavar="N", min=0, help="0 is 800, or 3,000 for nli.")
    ] = 0,
    test_rows: Annotated[int, Option(metavar="N", min=0, help="At most, per set. 0 is all.")] = 0,
    stress_rows: Annotated[int, Option(metavar="N", min=0, help="Likewise, per stress test.")] = 0,
    **options: Any,
) -> None:
    """Rerun the experiments of Varshney, Mishra and Baral (2022). Finished steps are reused."""
    from ..paper.experiment import Scale, reproduce

    scale = Scale(config, seeds, train_rows, heldout_rows, test_rows, stress_rows)
    summaries.reproduced(reproduce(task, data, output, scale), output)
