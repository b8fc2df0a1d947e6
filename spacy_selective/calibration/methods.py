"""List the calibration methods, and the settings with which one is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..core.errors import SelectiveError, require_choice
from ..core.header import Role
from ..core.numeric import Array
from ..core.table import SignalTable
from .blend import fit_blend
from .budget import Budget
from .estimator import Estimator, Fitter
from .evidence import Evidence
from .forest import Forest, ForestSettings
from .mapped import Mapped, RawMaxProb
from .relabelling import Weighed
from .routing import StageConfidence
from .spans import AnnotatorPrecision, fit_context, fit_logistic, held_out_precision
from .stacked import fit_stacked
from .tags import TagScore, asserted, fit_per_tag
from .targets import ANNOTATION_SCORES


@dataclass(frozen=True)
class Method:
    """A calibration method. Its `fit` takes graded rows and settings, and returns a calibrator."""

    fit: Callable[[SignalTable, "FitSettings"], Estimator]
    roles: tuple[Role, ...] = (Role.GENERAL, Role.PUBLISHED, Role.FOREST)
    """The roles of the columns that are worth computing for the method."""
    signal: str | None = None
    """The kind of a signal that is trained for this method alone. `auto` skips such a method."""
    for_poor_scores: bool = False
    """If so, `auto` prefers it where the model's own scores say little, and otherwise skips it."""


@dataclass(frozen=True, kw_only=True)
class Baseline(Method):
    """The method that a task's other methods are measured against. It needs very few rows."""

    meaning: str = "the model's own score"
    """A phrase for messages, which says what the baseline's confidence is."""
    reference: Fitter
    """Fits the confidence that a user would have without this package."""
    held_out: Callable[[SignalTable], Array]
    """Gives that confidence for the fitting rows, without using each row's own outcome."""
    ranks_without_fit: bool
    """True if fitting cannot change the ranking, so that every row can also certify."""
    contested: Callable[[SignalTable], Array] = lambda table: np.ones(len(table), dtype=bool)
    """Gives a mask of the predictions on which methods are compared."""


def _forest(table: SignalTable, settings: "FitSettings") -> Estimator:
    return Forest.fit(table, settings.annotation_score or "as3", settings.forest, settings.seed)


def _calib_c(table: SignalTable, settings: "FitSettings") -> Estimator:
    return Forest.fit(table, None, settings.forest, settings.seed)


_FOREST_ROLES = (Role.PUBLISHED, Role.FOREST)
METHODS: dict[str, Method] = {
    "maxprob": Baseline(
        lambda table, _: Mapped.fit(table),
        roles=(),
        reference=lambda _: RawMaxProb(),
        held_out=lambda table: table.maxprob,
        ranks_without_fit=True,
    ),
    "forest": Method(_forest, _FOREST_ROLES),
    "calib-c": Method(_calib_c, _FOREST_ROLES),
    "calib-t": Method(lambda table, _: Mapped.fit(table, "calib_t"), roles=(), signal="calib_t"),
    "stacked": Method(lambda table, _: fit_stacked(table)),
    "evidence": Method(lambda table, _: Weighed(Evidence.fit(table)), for_poor_scores=True),
    "blend": Method(lambda table, _: fit_blend(table)),
    "stages": Baseline(
        lambda *_: StageConfidence(),
        roles=(),
        reference=lambda _: RawMaxProb(),
        held_out=lambda table: table.maxprob,
        ranks_without_fit=True,
    ),
    "precision": Baseline(
        lambda table, _: AnnotatorPrecision.fit(table),
        meaning="how often each annotator is right",
        reference=AnnotatorPrecision.fit,
        held_out=held_out_precision,
        ranks_without_fit=False,
    ),
    "logistic": Method(lambda table, _: fit_logistic(table)),
    "context": Method(lambda table, _: fit_context(table)),
    "score": Baseline(
        lambda table, _: TagScore.fit(table),
        roles=(),
        reference=lambda _: TagScore(),
        held_out=TagScore().confidence,
        ranks_without_fit=False,
        contested=asserted,
    ),
    "per-tag": Method(lambda table, _: fit_per_tag(table), (Role.GENERAL, Role.PUBLISHED)),
}


@dataclass(frozen=True)
class FitSettings:
    """The method to fit and its options. Creating it raises SelectiveError for a bad option."""

    methods: tuple[str, ...]
    """The task's methods, with its baseline first and the one that `auto` prefers last."""
    method: str = "auto"
    annotation_score: str | None = None
    forest: ForestSettings = field(default_factory=ForestSettings)
    seed: int = 0
    unfamiliar: float = 0.0
    """The share of ordinary rows that may be turned away."""
    budget: Budget | None = None
    relabel: bool = False
    """Whether to answer with the label that the evidence favours, which is a method of its own."""

    def __post_init__(self) -> None:
        if not 0 <= self.unfamiliar <= 0.5:
            raise SelectiveError(
                f"--unfamiliar is {self.unfamiliar}. Give a share up to 0.5, like 0.02."
            )
        require_choice("--method", self.method, ("auto", *self.methods))
        if self.relabel and (self.method != "auto" or self.annotation_score):
            raise SelectiveError(
                "--relabel picks the label and its confidence in one step. Leave out --method and "
                "--annotation-score."
            )
        if self.seed < 0:
            raise SelectiveError("--seed cannot be negative.")
        if self.annotation_score is not None:
            require_choice("--annotation-score", self.annotation_score, ANNOTATION_SCORES)
            if "forest" not in self.methods or self.method not in ("auto", "forest"):
                raise SelectiveError("--annotation-score is the target of --method forest alone.")

    @property
    def asked(self) -> Method:
        """The method that was asked for, or for `auto` the one that it prefers."""
        return METHODS[self.methods[-1] if self.method == "auto" else self.method]

    @property
    def roles(self) -> tuple[Role, ...]:
        """The roles of the columns that the method, its ceilings or the distance check read."""
        # The model's own score and a paper's method stay as they are, without ceilings.
        checks = [Role.DISTANCE, Role.LIMIT, *[Role.DOUBT] * (Role.GENERAL in self.asked.roles)]
        return (*self.asked.roles, *checks * bool(self.unfamiliar))

    @property
    def baseline(self) -> Baseline:
        """The task's baseline, which the other methods are measured against."""
        baseline = METHODS[self.methods[0]]
        assert isinstance(baseline, Baseline)
        return baseline

    @property
    def fits_no_ranking(self) -> bool:
        """True if the method ranks by the model's own score, so that every row can certify."""
        return self.asked is self.baseline and self.baseline.ranks_without_fit
