"""The options that several commands take, declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from .terminal import running

Group = list[inspect.Parameter]


def _plain_flags(parameters: list[Any]) -> list[Any]:
    """A flag takes no value, so its help shows none. That goes for --help too."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class Program(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _plain_flags(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _plain_flags(super().get_params(ctx))


def _group(panel: str, *options: tuple[str, Any, Any, str, str]) -> Group:
    """From (keyword, type, default, flag and placeholder, help)."""
    group = []
    for name, kind, default, usage, text in options:
        flag, _, metavar = usage.partition(" ")
        least = 1 if name == "workers" else None
        option = typer.Option(
            flag, metavar=metavar or None, min=least, help=text, rich_help_panel=panel
        )
        keyword = inspect.Parameter.KEYWORD_ONLY
        group.append(
            inspect.Parameter(name, keyword, default=default, annotation=Annotated[kind, option])
        )
    return group


_Text, _Texts, _Number = str | None, list[str] | None, float | None

DATA = _group(
    "Reading data",
    ("text_a", _Text, None, "--text-a COLUMN", "The text, or the first text of a pair."),
    ("text_b", _Text, None, "--text-b COLUMN", "The second text of a pair."),
    ("label", _Text, None, "--label COLUMN", "The gold label, or the gold spans."),
    (
        "label_map",
        _Texts,
        None,
        "--label-map FROM=TO",
        "Rename a label in data and model. Repeatable.",
    ),
    ("delimiter", _Text, None, "--delimiter CHAR", "Of a table, if it is not found."),
    ("encoding", _Text, None, "--encoding NAME", "If not UTF-8, UTF-16 or Windows-1252."),
    ("no_header", bool, False, "--no-header", "The first row is data. Columns are 1, 2, 3."),
    ("sheet", _Text, None, "--sheet NAME", "Of an .xlsx file that has several."),
    (
        "skip_bad_rows",
        bool,
        False,
        "--skip-bad-rows",
        "Keep malformed rows in a side file, and go on.",
    ),
)
SPLIT = _group(
    "Reading data",
    ("split_by", _Text, None, "--split-by COLUMN", "Rows with the same value here are related."),
)
UNKNOWN = _group(
    "Reading data",
    (
        "unknown_labels",
        str,
        "refuse",
        "--unknown-labels HOW",
        "For a gold label that the model lacks: refuse, or count any answer as wrong.",
    ),
)
POINT = _group(
    "How much to answer",
    ("threshold", _Number, None, "--threshold T", "Answer above this confidence, 0.8 by default."),
    ("coverage", _Number, None, "--coverage C", "Answer this share of rows."),
    ("max_risk", _Number, None, "--max-risk R", "Guarantee at most this error rate, like 0.05."),
    (
        "delta",
        _Number,
        None,
        "--delta D",
        "The chance that a guarantee fails, 0.1 by default.",
    ),
    ("for_labels", _Texts, None, "--for-label LABEL", "Only among rows predicted so. Repeatable."),
    (
        "shortlist",
        _Number,
        None,
        "--shortlist P",
        "List labels that hold the right one this often.",
    ),
    (
        "min_recall",
        _Number,
        None,
        "--min-recall R",
        "Guarantee that a mask hides this share of the entities.",
    ),
    ("seed", int, 0, "--seed N", "For splits, folds and forests."),
)
METHOD = _group(
    "The confidence",
    (
        "method",
        str,
        "auto",
        "--method M",
        "auto, blend, stacked, forest, calib-c, calib-t, maxprob. "
        "Tags: auto, per-tag, score. Spans: auto, context, logistic, precision.",
    ),
    (
        "annotation_score",
        _Text,
        None,
        "--annotation-score S",
        "The forest's target: as1, as2 or as3.",
    ),
    (
        "unfamiliar",
        _Number,
        None,
        "--unfamiliar SHARE",
        "How many ordinary rows may be turned away as unfamiliar, 0.02 by default.",
    ),
    ("max_slowdown", _Number, None, "--max-slowdown X", "At most X times the bare model's time."),
    (
        "unjudged",
        _Text,
        None,
        "--unjudged HOW",
        "Spans with a label the gold lacks: abstain, keep.",
    ),
    ("config", _Text, None, "--config CFG", "Settings of the forest, and of calib-t's training."),
    (
        "features_csv",
        Path | None,
        None,
        "--features-csv FILE",
        "Also write the features and outcomes.",
    ),
)
RUNTIME = _group("Model", ("runtime", _Text, None, "--runtime NAME", "torch or onnx."))
TRUST = _group(
    "Model",
    (
        "trust_remote_code",
        bool,
        False,
        "--trust-remote-code",
        "Run code that comes with the model.",
    ),
)
TAGS = _group(
    "Model",
    (
        "multi_label",
        bool | None,
        None,
        "--multi-label/--no-multi-label",
        "Whether labels are tags, if that is not found.",
    ),
)
SIGNALS = _group(
    "Model",
    (
        "zero_shot",
        _Text,
        None,
        "--zero-shot TEMPLATE",
        'For an NLI model: "This text is about {}."',
    ),
    ("describe", _Texts, None, "--describe LABEL=TEXT", "What goes into the template. Repeatable."),
    ("symmetric", bool | None, None, "--symmetric/--no-symmetric", "One answer for both orders."),
    ("spans", _Text, None, "--spans KEY", "Judge spans: `ents`, or the key of a span group."),
    ("beam", bool, True, "--beam/--no-beam", "Use ner's beam scores: better, and slower."),
    (
        "checkpoints",
        Path | None,
        None,
        "--checkpoints DIR",
        "A Trainer's checkpoints, for --method forest.",
    ),
    ("features", _Texts, None, "--feature NAME", "A registered feature function. Repeatable."),
    ("precision", _Text, None, "--precision P", "float32, bfloat16, float16 (GPU) or int8."),
    ("force", bool, False, "--force", "Accept a precision that changes over 1% of labels."),
    ("max_length", int | None, None, "--max-length N", "The most tokens that the model reads."),
    (
        "long_texts",
        _Text,
        None,
        "--long-texts HOW",
        "For longer ones: abstain, or truncate and answer. By default the labelled rows decide.",
    ),
    ("sts_model", _Text, None, "--sts-model NAME", "The sentence encoder, or `none`."),
    (
        "second_opinions",
        _Texts,
        None,
        "--second-opinion MODEL",
        "Another model, whose scores go into the confidence. Repeatable.",
    ),
    (
        "lang",
        _Text,
        None,
        "--lang CODE",
        "Of the texts, for a Hugging Face model. en if not given.",
    ),
)
COMPONENT = _group(
    "Model",
    ("component", _Text, None, "--component NAME", "Which one, in a pipeline that has several."),
)
ENGINE = _group(
    "Long jobs",
    ("resume", bool, False, "--resume", "Go on from an interrupted run."),
    ("engine", str, "local", "--engine NAME", "local or ray."),
    ("workers", int | None, None, "--workers N", "On Ray."),
    ("address", _Text, None, "--address HOST:PORT", "Of a Ray cluster."),
)
SETUP = _group(
    "Model",
    ("code", list[Path] | None, None, "--code FILE", "A Python file to import first. Repeatable."),
    ("gpu", bool, False, "--gpu", "Run on the GPU."),
)


def command(app: typer.Typer, *groups: Group) -> Callable[[Callable[..., None]], None]:
    """Register a command whose `**options` are these groups."""

    def register(function: Callable[..., None]) -> None:
        @functools.wraps(function)
        def run(*, code: list[Path] | None = None, gpu: bool = False, **arguments: Any) -> None:
            with running():
                from ..serving.setup import set_up

                set_up(code or [], gpu)
                function(**arguments)

        own = list(inspect.signature(function).parameters.values())[:-1]
        parameters = [*own, *(parameter for group in groups for parameter in group)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(cls=_Command)(run)

    return register
