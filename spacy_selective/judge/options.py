"""The options with which a judge is set up, run on labelled rows and fitted."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike

from ..core.connection import connected
from ..core.errors import SelectiveError, require_choice
from ..core.options import Scoped, option
from ..io.options import PathName, read_option
from ..promises.options import point_option

LONG_TEXTS = {"windows": "windows", "abstain": "abstain", "truncate": "score"}
"""The component's `on_truncation` for each value of `long_texts`."""

_MOST_REQUESTS = 512

model_option = partial(option, panel="Model")
fit_option = partial(option, panel="The confidence")


# An option that commands take without the rest of its group is a base class of that group.
@dataclass(frozen=True, kw_only=True)
class Component:
    """The option that picks one of a pipeline's selective components."""

    component: str | None = model_option(None, "NAME", "Which one, in a pipeline that has several.")


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The option that picks the library which runs a transformer."""

    runtime: str | None = model_option(None, "NAME", "`torch` or `onnx`.")


@dataclass(frozen=True, kw_only=True)
class Trust:
    """The option that lets a model run code of its own."""

    trust_remote_code: bool = model_option(False, "", "Run code that comes with the model.")


@dataclass(frozen=True, kw_only=True)
class Server(Scoped):
    """The options that say how an LLM is reached. They hold for one command, and are not saved."""

    base_url: str | None = model_option(
        None, "URL", "Where an llm:NAME is served. OPENAI_BASE_URL if not given."
    )
    concurrency: int | None = model_option(
        None, "N", "Requests to an LLM at once, 8 by default.", least=1
    )

    def scope(self) -> AbstractContextManager[None]:
        count = self.concurrency
        if count is not None and not (isinstance(count, int) and 1 <= count <= _MOST_REQUESTS):
            raise SelectiveError(f"--concurrency is {count!r}. Give 1 to {_MOST_REQUESTS}.")
        return connected(self.base_url, count)


@dataclass(frozen=True, kw_only=True)
class MultiLabel:
    """The option that says whether labels are tags or exclude each other."""

    multi_label: bool | None = model_option(
        None, "", "Whether labels are tags, if that is not found."
    )


@dataclass(frozen=True, kw_only=True)
class SplitBy:
    """The option that names the column which groups related rows."""

    split_by: str | None = read_option(None, "COLUMN", "Rows with the same value here are related.")


@dataclass(frozen=True, kw_only=True)
class UnknownLabels:
    """The option that says what becomes of a gold label that the model lacks."""

    unknown_labels: str = read_option(
        "refuse", "HOW", "For a gold label that the model lacks: `refuse`, or count it as `wrong`."
    )


@dataclass(frozen=True, kw_only=True)
class Seed:
    """The option that seeds every random choice of a fit."""

    seed: int = point_option(0, "N", "For splits, folds and forests.")


@dataclass(frozen=True)
class LongTexts:
    """The option that says what becomes of a text that is too long for a transformer."""

    long_texts: str | None = model_option(
        None, "HOW", "Read longer texts in `windows` (the default), `abstain`, or `truncate` them."
    )

    def __post_init__(self) -> None:
        if self.long_texts is not None:
            require_choice("--long-texts", self.long_texts, LONG_TEXTS)


@dataclass(frozen=True, kw_only=True)
class ModelOptions(LongTexts, Trust, Runtime):
    """Changes to the component's settings. Each is saved with a calibrated pipeline."""

    features: Sequence[str] | None = model_option(
        None, "NAME", "A registered feature function.", flag="--feature", repeatable=True
    )
    precision: str | None = model_option(
        None, "P", "`float32`, `bfloat16`, `float16` (GPU) or `int8`."
    )
    max_length: int | None = model_option(None, "N", "The most tokens that the model reads.")
    sts_model: PathName | None = model_option(None, "NAME", "The sentence encoder, or `none`.")
    symmetric: bool | None = model_option(None, "", "One answer for both orders.")


@dataclass(frozen=True)
class AnnotateOptions(Component, MultiLabel, UnknownLabels, SplitBy):
    """What to judge, and which further evidence to gather, in the one pass over labelled rows."""

    spans: str | None = model_option(
        None, "KEY", "Judge spans: `ents`, or the key of a span group."
    )
    beam: bool = model_option(True, "", "Use ner's beam scores: better, and slower.")
    checkpoints: PathName | None = model_option(
        None, "DIR", "A Trainer's checkpoints, for the method `forest`."
    )
    lang: str | None = model_option(
        None, "CODE", "Of the texts, for a Hugging Face model. `en` if not given."
    )
    force: bool = model_option(False, "", "Accept a precision that changes over 1% of labels.")
    second_opinions: Sequence[PathName] | PathName | None = model_option(
        None,
        "MODEL",
        "Another model, whose scores go into the confidence.",
        flag="--second-opinion",
        repeatable=True,
    )
    zero_shot: str | None = model_option(
        None, "TEMPLATE", 'For an NLI model: "This text is about {}."'
    )
    describe: Mapping[str, str] | Sequence[str] | None = model_option(
        None, "LABEL=TEXT", "What a label means, for --zero-shot or an LLM.", repeatable=True
    )
    prompt: PathName | None = model_option(
        None, "FILE", "An LLM's prompt. It may hold {labels} and {text}."
    )
    score_column: Sequence[str] | str | None = model_option(
        None,
        "COLUMN",
        "The confidence of a column:NAME. With several of those, NAME=COLUMN says whose.",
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
        "M",
        "`auto`, `blend`, `stacked`, `evidence`, `forest`, `calib-c`, `calib-t`, `maxprob`. "
        "Tags: `auto`, `per-tag`, `score`. Spans: `auto`, `context`, `logistic`, `precision`.",
    )
    relabel: bool = fit_option(
        False, "", "Answer with the label that all the evidence favours, not always the model's."
    )
    annotation_score: str | None = fit_option(
        None, "S", "The forest's target: `as1`, `as2` or `as3`."
    )
    unjudged: str | None = fit_option(
        None, "HOW", "Spans with a label the gold lacks: `abstain`, `keep`."
    )
    unfamiliar: float | None = fit_option(
        None,
        "SHARE",
        "How many ordinary rows may be turned away as unfamiliar, 0.02 by default. 0 also turns "
        "off the checks for unknown labels and word order.",
    )
    max_slowdown: float | None = fit_option(None, "X", "At most X times the bare model's time.")
    config: PathName | None = fit_option(
        None, "CFG", "Settings of the forest, and of calib-t's training."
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
