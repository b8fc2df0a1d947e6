"""The options with which a judge is set up, run on labelled rows and fitted."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from typing import ClassVar

from ..core.connection import Connection, connected
from ..core.errors import SelectiveError, require_choice
from ..core.options import Panel, Scoped, option
from ..io.options import PathName, read_option
from ..promises.options import point_option

LONG_TEXTS = {"windows": "windows", "abstain": "abstain", "truncate": "score"}
"""The component's `on_truncation` for each value of `long_texts`."""

_MOST_REQUESTS = 512

model_option = partial(option, panel=Panel.MODEL)
task_option = partial(option, panel=Panel.TASK)
llm_option = partial(option, panel=Panel.LLM)
fit_option = partial(option, panel=Panel.CONFIDENCE)


# An option that commands take without the rest of its group is a base class of that group.
@dataclass(frozen=True, kw_only=True)
class Component:
    """The option that picks one of a pipeline's selective components."""

    component: str | None = model_option(
        None, "NAME", "The name of the selective component to use, if the pipeline has several."
    )


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The option that picks the library which runs a transformer."""

    runtime: str | None = model_option(
        None, "NAME", "The library that runs a transformer: `torch` or `onnx`."
    )


@dataclass(frozen=True, kw_only=True)
class Trust:
    """The option that lets a model run code of its own."""

    trust_remote_code: bool = model_option(
        False, "", "Let a Hugging Face model run the Python code that comes with it."
    )


@dataclass(frozen=True, kw_only=True)
class Server(Scoped):
    """The options that say how an LLM is reached. They hold for one command, and are not saved."""

    is_one_job: ClassVar[bool] = True
    base_url: str | None = llm_option(
        None,
        "URL",
        "The address of the server for an llm:NAME model. By default, the environment variable "
        "OPENAI_BASE_URL.",
    )
    concurrency: int | None = llm_option(
        None, "N", "How many requests to send to an LLM at once, 8 by default.", least=1
    )

    def scope(self) -> AbstractContextManager[None]:
        count = self.concurrency
        if count is not None and not (isinstance(count, int) and 1 <= count <= _MOST_REQUESTS):
            raise SelectiveError(f"--concurrency is {count!r}. Give 1 to {_MOST_REQUESTS}.")
        return connected(Connection(self.base_url, count, is_command=self.is_one_job))


@dataclass(frozen=True, kw_only=True)
class MultiLabel:
    """The option that says whether labels are tags or exclude each other."""

    multi_label: bool | None = task_option(
        None, "", "Whether a text can have several labels. By default, it is detected."
    )


@dataclass(frozen=True, kw_only=True)
class SplitBy:
    """The option that names the column which groups related rows."""

    split_by: str | None = read_option(
        None,
        "COLUMN",
        "A column that groups related rows, such as a conversation's id. A group is never split, "
        "and counts as one row in a guarantee.",
    )


@dataclass(frozen=True, kw_only=True)
class UnknownLabels:
    """The option that says what becomes of a gold label that the model lacks."""

    unknown_labels: str = read_option(
        "refuse",
        "HOW",
        "What to do with a row whose correct label the model lacks: `refuse` the file, or count "
        "an answer to that row as `wrong`.",
    )


@dataclass(frozen=True, kw_only=True)
class Seed:
    """The option that seeds every random choice of a fit."""

    seed: int = option(
        0, "N", "The random seed for splitting the rows and for fitting.", panel=Panel.OTHER
    )


@dataclass(frozen=True)
class LongTexts:
    """The option that says what becomes of a text that is too long for a transformer."""

    long_texts: str | None = model_option(
        None,
        "HOW",
        "What to do with a text that is too long for the model: read all of it in `windows` (the "
        "default), `abstain`, or `truncate` it.",
    )

    def __post_init__(self) -> None:
        if self.long_texts is not None:
            require_choice("--long-texts", self.long_texts, LONG_TEXTS)


@dataclass(frozen=True, kw_only=True)
class ModelOptions(LongTexts, Trust, Runtime):
    """Changes to the component's settings. Each is saved with a calibrated pipeline."""

    features: Sequence[str] | None = fit_option(
        None,
        "NAME",
        "The registered name of a function of yours, whose value helps to predict the model's "
        "mistakes.",
        flag="--feature",
        repeatable=True,
    )
    precision: str | None = model_option(
        None,
        "TYPE",
        "The number format that a transformer runs in: `float32` (the default), `bfloat16`, "
        "`float16` (GPU only) or `int8`.",
    )
    max_length: int | None = model_option(
        None,
        "N",
        "The most tokens that the model reads at once. By default, the model's own limit.",
    )
    sts_model: PathName | None = fit_option(
        None,
        "NAME",
        "The sentence encoder that finds similar labelled rows, or `none` to do without. By "
        "default, a small one for the language.",
    )
    symmetric: bool | None = task_option(
        None,
        "",
        "Give a pair of texts the same answer in either order. The model then runs twice on each "
        "pair.",
    )


@dataclass(frozen=True)
class AnnotateOptions(Component, MultiLabel, UnknownLabels, SplitBy):
    """What to judge, and which further evidence to gather, in the one pass over labelled rows."""

    spans: str | None = task_option(
        None,
        "KEY",
        "Give entities a confidence, not whole texts: `ents` for doc.ents, or a key of doc.spans.",
    )
    beam: bool = fit_option(
        True,
        "",
        "Whether to score the entities of spaCy's ner by a beam search, which is slower and gives "
        "a better confidence.",
    )
    checkpoints: PathName | None = fit_option(
        None,
        "DIR",
        "A folder with a Hugging Face Trainer's checkpoint of each epoch, which the method "
        "`forest` learns from.",
    )
    lang: str | None = model_option(
        None, "CODE", "The language of the texts, for a Hugging Face model. The default is `en`."
    )
    force: bool = model_option(
        False, "", "Use a lower precision even if it changes over 1% of the predicted labels."
    )
    second_opinions: Sequence[PathName] | PathName | None = fit_option(
        None,
        "MODEL",
        "Another model to run on every row. Its scores help to predict the first model's mistakes.",
        flag="--second-opinion",
        repeatable=True,
    )
    zero_shot: str | None = task_option(
        None,
        "TEMPLATE",
        "Use an entailment (NLI) model as a classifier, with no training. Give a sentence with {} "
        'for the label, such as "This text is about {}."',
    )
    describe: Mapping[str, str] | Sequence[str] | None = llm_option(
        None, "LABEL=TEXT", "Tell an LLM or a zero-shot model what a label means.", repeatable=True
    )
    prompt: PathName | None = llm_option(
        None,
        "FILE",
        "A text file with your own prompt for an LLM. {labels} and {text} in it are filled in.",
    )
    score_column: Sequence[str] | str | None = llm_option(
        None,
        "COLUMN",
        "The column with the confidence that came with the labels of a column:NAME model. With "
        "several such models, write NAME=COLUMN.",
        repeatable=True,
    )

    def __post_init__(self) -> None:
        _ = self.descriptions  # A malformed one is refused before anything is read.

    @property
    def opinions(self) -> list[str]:
        """The names of the second opinions."""
        given = self.second_opinions or ()
        return [*map(str, [given] if isinstance(given, str | PathLike) else given)]

    @property
    def descriptions(self) -> dict[str, str]:
        """What each described label means."""
        given = self.describe or {}
        if isinstance(given, Mapping):
            pairs = [(str(label), str(text)) for label, text in given.items()]
        else:
            entries = [given] if isinstance(given, str) else given
            pairs = [entry.partition("=")[::2] for entry in entries]
        if empty := [label for label, text in pairs if not label.strip() or not text.strip()]:
            raise SelectiveError(
                f'--describe {empty[0]} is not LABEL=TEXT. Write it like "lost=a lost card".'
            )
        return {label.strip(): text.strip() for label, text in pairs}


@dataclass(frozen=True)
class FitOptions(Seed):
    """How to learn the confidence from the annotated rows."""

    method: str = fit_option(
        "auto",
        "NAME",
        "How to learn the confidence. `auto` compares methods on your rows. For one label a row, "
        "the others are `blend`, `stacked`, `evidence`, `forest`, `calib-c`, `calib-t` and "
        "`maxprob`; for tags, `per-tag` and `score`; for entities, `context`, `logistic` and "
        "`precision`.",
    )
    relabel: bool = fit_option(
        False,
        "",
        "Replace the model's label where the labelled rows show that another is more likely right.",
    )
    annotation_score: str | None = fit_option(
        None,
        "NAME",
        "Which target from the paper the method `forest` learns: `as1`, `as2` or `as3` (the "
        "default).",
    )
    unjudged: str | None = point_option(
        None,
        "HOW",
        "What to do with an entity whose label never occurs in the labelled rows: `abstain` (the "
        "default) or `keep` it.",
    )
    unfamiliar: float | None = point_option(
        None,
        "SHARE",
        "The pipeline abstains on text that is unlike the labelled rows. This is the share of "
        "ordinary rows that it may lose that way, 0.02 by default. 0 turns the check off, and "
        "also the checks for rows that fit no label and for pairs with swapped phrases.",
    )
    max_slowdown: float | None = fit_option(
        None,
        "FACTOR",
        "Limit the time that the confidence adds: 1.05 allows 5% more than the model alone takes.",
    )
    config: PathName | None = fit_option(
        None,
        "CFG",
        "A .cfg file with settings for the forests, and for training the method calib-t.",
    )

    def __post_init__(self) -> None:
        if self.unjudged is not None:
            require_choice("--unjudged", self.unjudged, ("abstain", "keep"))
        slowdown = self.max_slowdown
        if slowdown is not None and not (isinstance(slowdown, Real) and slowdown >= 1):
            raise SelectiveError(
                f"--max-slowdown is {slowdown!r}. Give a number of 1 or more, as a confidence "
                "cannot make the model faster: 1.05 allows 5% more time."
            )
