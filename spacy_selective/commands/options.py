"""The options of each command. Its flags and its function's keywords are made from these."""

import math
from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from numbers import Real
from typing import Any

from ..core.errors import SelectiveError
from ..core.limits import DEFAULT_CANDIDATES
from ..core.options import option, public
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

    resume: bool = job_option(False, "", "Go on from an interrupted run.")
    engine: Engine


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """The options of both commands that fit a calibrator."""

    fitting: judging.FitOptions
    point: PointOptions
    features_csv: PathName | None = judging.fit_option(
        None, "FILE", "Also write the features and outcomes."
    )


@public
@dataclass(frozen=True, kw_only=True)
class ConvertOptions(Reading):
    """The options of `convert`."""

    lang: str = option("en", "CODE", "The language of the texts.")


@public
@dataclass(frozen=True, kw_only=True)
class TrainOptions(
    judging.LongTexts, judging.Trust, judging.MultiLabel, judging.SplitBy, ConvertOptions
):
    """The options of `train`."""

    heldout: Data | None = option(None, "FILE", "The held-out rows. Split off if not given.")
    heldout_size: int | None = option(None, "N", "Rows to split off.")
    base_model: PathName | None = option(None, "NAME", "An encoder, or a pipeline to go on from.")
    config: PathName | None = option(None, "CFG", "A file, `quick` or `bert-base`.")
    epochs: int | None = option(None, "N", "Exactly so many, and not while it improves.")
    seed: int | None = option(None, "N", "Overrides the config's.")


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

    train: Data | None = option(None, "FILE", "The model's training rows, which help.")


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
    max_calls: float | None = option(None, "SHARE", "The most rows that reach the last stage.")
    cost: Sequence[float | str] | None = option(
        None, "X", "The price of one row, for each stage in turn. Else its time.", repeatable=True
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

    max_changed: float = option(0.01, "SHARE", "The most rows that may get another outcome.")
    delta: float = option(DEFAULT_DELTA, "D", "The chance that this guarantee fails.")
    seed: int = option(0, "N", "For the split and the student.")

    def __post_init__(self) -> None:
        for flag, share in (("--max-changed", self.max_changed), ("--delta", self.delta)):
            if not (isinstance(share, Real) and 1e-9 <= share < 1):
                raise SelectiveError(f"{flag} is {share!r}. Give a share between 0 and 1.")


@public
@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(judging.UnknownLabels, judging.SplitBy, Scoring):
    """The options of `evaluate`."""

    report_by: str | None = option(None, "COLUMN", "Also report by value.")
    annotations: PathName | None = option(
        None, "FILE", "From annotate: adds a list of suspect labels."
    )


@public
@dataclass(frozen=True, kw_only=True)
class ApplyOptions(LongJob):
    """The options of `apply`."""

    abstained: PathName | None = option(None, "FILE", "The rows that abstain go here.")
    explain: bool = option(False, "", "Add the reasons, in words.")
    only: Sequence[str] | None = option(None, "FIELD", "Write only this field.", repeatable=True)
    placeholders: bool = option(False, "", "With a mask, write a label and a number for a name.")


@public
@dataclass(frozen=True, kw_only=True)
class MatchOptions(LongJob):
    """The options of `match`."""

    as_label: str = option(MISSING, "LABEL", "The label that means a match.", flag="--as")
    against: Data | None = option(None, "FILE", "Pair the texts with these, not with each other.")
    merged: PathName | None = option(
        None, "FILE", "Also write a sample of the pairs in a cluster, to certify."
    )
    candidates: int = option(DEFAULT_CANDIDATES, "K", "The nearest texts to judge.")
    sts_model: PathName | None = option(None, "NAME", "The encoder to search with.")
    min_similarity: float | None = option(
        None, "X", "Judge no pair under this cosine. By default, about 1% of the matches are lost."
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
        None, "TOOL", "`label-studio` (.json), `prodigy` (.jsonl) or `table` (.csv, .xlsx)."
    )
    uncertain: int = option(100, "N", "Hard rows, to learn from.")
    like: Data | Sequence[Data] | None = option(
        None, "FILE", "Take the hard rows that are most like these.", repeatable=True
    )
    audit: int = option(100, "N", "Random rows, to measure and certify.")
    seed: int = option(0, "N", "For the draw.")


@public
@dataclass(frozen=True, kw_only=True)
class SuspectsOptions(judging.Trust, judging.MultiLabel, judging.SplitBy, ConvertOptions):
    """The options of `suspects`."""

    top: int | None = option(None, "N", "Write only the N most suspect rows.")
    to: str | None = option(
        None, "TOOL", "`label-studio` (.json), `prodigy` (.jsonl) or `table` (.csv, .xlsx)."
    )
    base_model: str | None = option(
        None, "NAME", "The sentence encoder, or for pairs the model to fine-tune."
    )
    seed: int = option(0, "N", "For the folds.")


@public
@dataclass(frozen=True, kw_only=True)
class MonitorOptions(judging.UnknownLabels, Scoring):
    """The options of `monitor`."""

    reviewed: Data | Sequence[Data] | None = option(
        None, "FILE", "Answers to review's tasks.", repeatable=True
    )
