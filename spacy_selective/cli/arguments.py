"""The commands. Each imports its work when it runs, so that --help needs no torch."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import spacy_selective as api

from . import tables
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
    command,
)

app = typer.Typer(
    help="Calibrated confidence and abstention for spaCy pipelines.",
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
    **options: Any,
) -> None:
    """Fine-tune a classifier, recording the held-out rows' gold probability after each epoch."""
    options |= {"heldout": heldout, "heldout_size": heldout_size, "base_model": base_model}
    tables.trained(
        api.train(train, output, config=config, epochs=epochs, seed=seed, lang=lang, **options)
    )


@command(app, DATA, SPLIT, UNKNOWN, SIGNALS, TAGS, RUNTIME, TRUST, COMPONENT, SETUP)
def annotate(
    model: Model,
    heldout: Annotated[str, Argument(help="Labelled rows that the model was not trained on.")],
    output: File,
    **options: Any,
) -> None:
    """Write each held-out row's prediction, difficulty, annotation scores and features."""
    tables.annotated(api.annotate(model, heldout, output, **options), output)


@command(app, METHOD, POINT, TRUST, COMPONENT, SETUP)
def fit(
    model: Model,
    annotations: Annotated[Path, Argument(help="The file that annotate wrote for this model.")],
    output: Folder,
    **options: Any,
) -> None:
    """Fit a calibrator on annotations, set its threshold, and save a finished pipeline."""
    tables.fitted(api.fit(model, annotations, output, **options))


@command(app, METHOD, POINT, DATA, SPLIT, UNKNOWN, SIGNALS, TAGS, RUNTIME, TRUST, COMPONENT, SETUP)
def calibrate(
    model: Model,
    labelled: Annotated[list[str], Argument(help="Labelled rows like those you will serve.")],
    output: Folder,
    train: Annotated[str | None, Option(metavar="FILE", help="Its training rows.")] = None,
    **options: Any,
) -> None:
    """Give any classifier, or any pipeline's entities, a confidence: annotate and fit in one."""
    tables.fitted(api.calibrate(model, labelled, output, train=train, **options))


@command(app, POINT, DATA, SPLIT, UNKNOWN, RUNTIME, COMPONENT, SETUP)
def threshold(
    pipeline: Pipeline,
    output: Folder,
    labelled: Annotated[str | None, Argument(help="Fresh rows. Else the stored scores.")] = None,
    **options: Any,
) -> None:
    """Move the threshold, or certify a risk, without fitting again."""
    tables.fitted(api.threshold(pipeline, labelled, output=output, **options))


@command(app, DATA, SPLIT, UNKNOWN, RUNTIME, COMPONENT, SETUP)
def evaluate(
    pipeline: Pipeline,
    data: Annotated[list[str], Argument(help="Labelled test files, in domain and out.")],
    output: Folder,
    report_by: Annotated[str | None, Option(metavar="COLUMN", help="Also report by value.")] = None,
    annotations: Annotated[Path | None, Option(metavar="FILE", help="Adds difficulty.")] = None,
    **options: Any,
) -> None:
    """Measure risk against coverage: metrics.json, report.html and plots."""
    options |= {"report_by": report_by, "annotations": annotations}
    tables.evaluated(api.evaluate(pipeline, data, output, **options), output)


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
    tables.applied(result, stderr="-" in (output, abstained) or output.startswith("/dev/"))


@command(app, DATA, ENGINE, RUNTIME, COMPONENT, SETUP)
def match(
    pipeline: Pipeline,
    texts: Annotated[str, Argument(help="A list, with one text a row.")],
    output: Rows,
    as_label: Annotated[str, Option("--as", metavar="LABEL", help="The label that means a match.")],
    against: Annotated[
        str | None, Option(metavar="FILE", help="Pair the texts with these, not with each other.")
    ] = None,
    candidates: Annotated[int, Option(metavar="K", help="The nearest texts to judge.")] = 10,
    sts_model: Annotated[
        str | None, Option(metavar="NAME", help="The encoder to search with.")
    ] = None,
    **options: Any,
) -> None:
    """Find the duplicates in a list: judge each text against its nearest, and form clusters."""
    options |= {"against": against, "candidates": candidates, "sts_model": sts_model}
    result = api.match(pipeline, texts, output, as_label=as_label, **options)
    tables.matched(result, stderr=output == "-" or output.startswith("/dev/"))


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
    tables.reviewed(api.review(pipeline, input, output, **options))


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
    tables.monitored(found, output)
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
    tables.converted(api.convert(input, output, lang=lang, **options), output)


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
    tables.reproduced(reproduce(task, data, output, scale), output)
