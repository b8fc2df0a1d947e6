"""The options of each command. Its flags and its function's keywords are made from these."""

import math
from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from numbers import Real
from typing import Any

from ..core.errors import SelectiveError
from ..core.limits import DEFAULT_CANDIDATES
from ..core.options import Panel, option, public
from ..io.options import Data, PathName, ReadOptions
from ..judge import options as judging
from ..promises.options import DEFAULT_DELTA, PointOptions
from ..serving.engines import Engine, job_option


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of any command that reads rows."""

    reading: ReadOptions


@dataclass(frozen=True, kw_only=True)
class Scoring(judging.Component, judging.Runtime, judging.Server, Reading):
    """The options of any command that runs a calibrated pipeline on rows."""


@dataclass(frozen=True, kw_only=True)
class LongJob(Scoring):
    """The options of any command that can be resumed, or spread over Ray."""

    resume: bool = job_option(False, "", "Continue an interrupted run from where it stopped.")
    engine: Engine


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """The options of both commands that fit a calibrator."""

    fitting: judging.FitOptions
    point: PointOptions
    features_csv: PathName | None = judging.fit_option(
        None,
        "FILE",
        "Also write a CSV file with each labelled row's features, and whether the model was right.",
    )


@public
@dataclass(frozen=True, kw_only=True)
class ConvertOptions(judging.MultiLabel, Reading):
    """The options of `convert`."""

    lang: str = option(
        "en", "CODE", "The language of the texts, as a code such as de.", panel=Panel.MODEL
    )


@public
@dataclass(frozen=True, kw_only=True)
class TrainOptions(judging.LongTexts, judging.Trust, judging.SplitBy, ConvertOptions):
    """The options of `train`."""

    heldout: Data | None = option(
        None,
        "FILE",
        "Labelled rows to keep out of training, for calibrating later. By default, they are split "
        "off the training files.",
    )
    heldout_size: int | None = option(
        None, "N", "How many rows to keep out of training. By default a fifth, and at most 5,000."
    )
    base_model: PathName | None = option(
        None,
        "NAME",
        "The model to start from: a Hugging Face encoder, or a pipeline that train made. The "
        "default is all-MiniLM-L6-v2, which reads English.",
    )
    config: PathName | None = option(
        None,
        "CFG",
        "Training settings: a .cfg file, or the built-in `quick` or `bert-base`.",
        panel=Panel.TRAINING,
    )
    epochs: int | None = option(
        None,
        "N",
        "Train for exactly this many epochs. By default, single texts train until the model stops "
        "improving, and pairs for 3 epochs.",
        panel=Panel.TRAINING,
    )
    seed: int | None = option(
        None,
        "N",
        "The random seed, in place of the one in the training settings.",
        panel=Panel.TRAINING,
    )


@public
@dataclass(frozen=True, kw_only=True)
class AnnotateFileOptions(judging.Server, Reading):
    """The options of `annotate`."""

    evidence: judging.AnnotateOptions
    model: judging.ModelOptions

    @property
    def inputs(self) -> list[PathName | None]:
        """The further models and folders that the options name, which no output may replace."""
        return [
            self.evidence.checkpoints,
            self.evidence.prompt,
            self.model.sts_model,
            *self.evidence.opinions,
        ]


@public
@dataclass(frozen=True, kw_only=True)
class FitFileOptions(judging.Component, judging.Trust, Fitting):
    """The options of `fit`."""


@public
@dataclass(frozen=True, kw_only=True)
class CalibrateOptions(AnnotateFileOptions, Fitting):
    """The options of `calibrate`."""

    train: Data | None = option(
        None,
        "FILE",
        "The rows that the model was trained on. They improve the confidence, and any of them "
        "among the labelled rows are left out.",
        panel=Panel.CONFIDENCE,
    )


@public
@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(judging.UnknownLabels, judging.SplitBy, Scoring, judging.Seed):
    """The options of `threshold`."""

    point: PointOptions


@public
@dataclass(frozen=True, kw_only=True)
class CascadeOptions(judging.UnknownLabels, judging.SplitBy, judging.Server, Reading, judging.Seed):
    """The options of `cascade`."""

    point: PointOptions
    max_calls: float | None = option(
        None, "SHARE", "Send at most this share of the rows, such as 0.3, to the last pipeline."
    )
    cost: Sequence[float | str] | None = option(
        None,
        "PRICE",
        "What one row costs in a pipeline. Give it once for each pipeline, in their order. By "
        "default, the cost is the measured time.",
        repeatable=True,
    )

    def __post_init__(self) -> None:
        share = self.max_calls
        if share is not None and not (isinstance(share, Real) and 0 < share <= 1):
            raise SelectiveError(f"--max-calls is {share!r}. Give a share up to 1, like 0.3.")

    @property
    def costs(self) -> tuple[float, ...] | None:
        """The prices as numbers, or None if none were given."""
        given: Any = self.cost if isinstance(self.cost, list | tuple | None) else [self.cost]
        try:
            prices = tuple(float(price) for price in given or ())
        except (TypeError, ValueError):
            prices = (math.nan,)
        if not all(0 <= price < math.inf for price in prices):
            raise SelectiveError("--cost takes a number for each stage, like 0 and 0.002.")
        return prices or None


@public
@dataclass(frozen=True, kw_only=True)
class DistillOptions(judging.Component, judging.Server, Reading):
    """The options of `distill`."""

    max_changed: float = option(
        0.01,
        "SHARE",
        "The largest share of rows whose label, or decision to abstain, may differ from the "
        "original pipeline's.",
    )
    delta: float = option(
        DEFAULT_DELTA,
        "D",
        "The accepted chance that an unlucky sample of texts makes that guarantee false.",
    )
    seed: int = option(
        0,
        "N",
        "The random seed for splitting the texts and training the small model.",
        panel=Panel.OTHER,
    )

    def __post_init__(self) -> None:
        for flag, share in (("--max-changed", self.max_changed), ("--delta", self.delta)):
            if not (isinstance(share, Real) and 1e-9 <= share < 1):
                raise SelectiveError(f"{flag} is {share!r}. Give a share between 0 and 1.")


@public
@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(judging.UnknownLabels, judging.SplitBy, Scoring):
    """The options of `evaluate`."""

    report_by: str | None = option(
        None,
        "COLUMN",
        "Also give the figures for each value of this column, such as each language.",
    )
    annotations: PathName | None = option(
        None,
        "FILE",
        "The file that annotate wrote. The report then lists those of its rows whose label may be "
        "wrong.",
    )


@dataclass(frozen=True, kw_only=True)
class Fields:
    """The options that say what is written for each row."""

    explain: bool = option(
        False, "", "Add a field that says in words why each row got its confidence."
    )
    only: Sequence[str] | None = option(
        None, "FIELD", "Write only the fields that are named with this option.", repeatable=True
    )
    placeholders: bool = option(
        False,
        "",
        "When redacting, replace a name with a placeholder such as [PERSON_1], and not with "
        "blocks.",
    )


@public
@dataclass(frozen=True, kw_only=True)
class ServeOptions(judging.Component, judging.Runtime, judging.Server, Fields):
    """The options of `serve`."""

    is_one_job = False
    host: str = option(
        "127.0.0.1",
        "ADDRESS",
        "The address to listen on. One that other machines can reach needs a key in the "
        "environment variable SPACY_SELECTIVE_API_KEY.",
    )
    port: int = option(8000, "N", "The port to listen on, or 0 for any free one.", least=0)
    log: PathName | None = option(
        None,
        "FILE",
        "Append each scored row, with its text, to this .jsonl file for review and monitor.",
    )

    def __post_init__(self) -> None:
        if not (isinstance(self.port, int) and 0 <= self.port < 2**16):
            raise SelectiveError(f"--port is {self.port!r}. Give a number up to 65535.")


@public
@dataclass(frozen=True, kw_only=True)
class ApplyOptions(LongJob, Fields):
    """The options of `apply`."""

    abstained: PathName | None = option(
        None,
        "FILE",
        "Write the rows on which the pipeline abstains to this file, and only the answered rows "
        "to the output.",
    )


@public
@dataclass(frozen=True, kw_only=True)
class MatchOptions(LongJob):
    """The options of `match`."""

    as_label: str = option(
        MISSING, "LABEL", "Which of the pipeline's labels means that two texts match.", flag="--as"
    )
    against: Data | None = option(
        None, "FILE", "Look for each text's matches in this other list, and not in its own."
    )
    merged: PathName | None = option(
        None,
        "FILE",
        "Also write a random sample of the pairs that ended up in one cluster. Once it is "
        "labelled, threshold can limit the wrong merges.",
    )
    candidates: int = option(
        DEFAULT_CANDIDATES, "K", "How many of the most similar texts each text is checked against."
    )
    sts_model: PathName | None = option(
        None,
        "NAME",
        "The sentence encoder that finds similar texts. By default, the pipeline's own.",
        panel=Panel.MODEL,
    )
    min_similarity: float | None = option(
        None,
        "X",
        "Skip pairs whose cosine similarity is under this value. 0 skips none. The default is "
        "chosen to lose about 1% of the matches.",
    )

    def __post_init__(self) -> None:
        floor = self.min_similarity
        if floor is not None and not (
            isinstance(floor, Real) and (floor == 0 or 0.01 <= floor <= 1)
        ):
            raise SelectiveError(f"--min-similarity is {floor!r}. Give 0 or a cosine, like 0.7.")


@public
@dataclass(frozen=True, kw_only=True)
class ReviewOptions(Scoring):
    """The options of `review`."""

    to: str | None = option(
        None,
        "TOOL",
        "The tool to write tasks for: `label-studio` (.json), `prodigy` (.jsonl) or `table` "
        "(.csv, .xlsx). By default, the output's suffix decides.",
    )
    uncertain: int = option(
        100,
        "N",
        "How many rows to pick among those on which the pipeline abstains. Their labels improve "
        "the model.",
    )
    like: Data | Sequence[Data] | None = option(
        None,
        "FILE",
        "Pick the uncertain rows that are most similar to the rows of this file or folder.",
        repeatable=True,
    )
    audit: int = option(
        100,
        "N",
        "How many rows to pick at random. Their labels measure the error rate, and can back a "
        "guarantee.",
    )
    seed: int = option(0, "N", "The random seed. Another seed picks other rows.", panel=Panel.OTHER)


@public
@dataclass(frozen=True, kw_only=True)
class SuspectsOptions(judging.Trust, judging.SplitBy, ConvertOptions):
    """The options of `suspects`."""

    top: int | None = option(
        None,
        "N",
        "Write only this many of the most suspect rows. By default, all rows are written.",
    )
    to: str | None = option(
        None,
        "TOOL",
        "The tool to write tasks for: `label-studio` (.json), `prodigy` (.jsonl) or `table` "
        "(.csv, .xlsx). By default, the output's suffix decides.",
    )
    base_model: str | None = option(
        None,
        "NAME",
        "The sentence encoder that compares texts, or for pairs the model to fine-tune. It must "
        "not have been trained on these rows.",
        panel=Panel.MODEL,
    )
    seed: int = option(0, "N", "The random seed for splitting the rows.", panel=Panel.OTHER)


@public
@dataclass(frozen=True, kw_only=True)
class MonitorOptions(judging.UnknownLabels, Scoring):
    """The options of `monitor`."""

    reviewed: Data | Sequence[Data] | None = option(
        None,
        "FILE",
        "A file of review tasks that people have answered, to measure the error rate on. Give the "
        "oldest file first.",
        repeatable=True,
    )
