"""From annotated rows to a judge that has a selector and an operating point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from spacy.language import Language

from ..calibration.budget import Budget
from ..calibration.choice import Fitted
from ..calibration.comparison import SignalTrial
from ..calibration.estimator import fitting_mask
from ..calibration.fitting import fit_selector, for_certifying, least_to_split, set_aside
from ..calibration.forest import ForestSettings
from ..calibration.methods import FitSettings
from ..calibration.selector import Selector
from ..core.errors import SelectiveError, warn
from ..core.header import Header, Request
from ..core.table import SignalTable
from ..datasets.annotations import texts_of_rows
from ..datasets.dataset import Dataset
from ..measures.changes import LabelChanges
from ..measures.metrics import share
from ..promises.attempts import Ledger
from ..promises.operating_point import OperatingPoint
from ..signals.base import LabelledRows, Signal, signals_of
from ..sources.abilities import Trimmable
from ..tasks.kinds import task_for
from ..training.config import read_config
from .annotating import Annotated, AnnotateResult, repeated_mistakes
from .certifying import check_point, require_enough_rows, with_operating_point
from .judge import Judge
from .kept_masks import require_masks_kept
from .opening import judges_in, open_opinion
from .options import FitOptions
from .relabelling import relabelling_on
from .timing import budget_for
from .wrong_labels import watching_labels


@dataclass(frozen=True)
class FitSummary:
    """How a selector was fitted."""

    fitted: Fitted
    predictions: SignalTable
    """The rows that it was given, with every signal."""
    settings: FitSettings
    annotated: AnnotateResult | None
    review: Mapping[str, Mapping[str, int]]
    """Where the audit rows and the uncertain ones went, if there were any."""
    relabelling: LabelChanges | None = None
    """What relabelling does to the fitting rows, if it is on or would clearly help."""

    @property
    def all_risk(self) -> float | None:
        """The error rate of the model's own predictions, when none abstains."""
        table = self.predictions
        return share(~table.correct[self.settings.baseline.contested(table) & (table.gold >= 0)])


@dataclass(frozen=True)
class FitJob:
    """Options that have been checked against a task, before any long work."""

    options: FitOptions
    settings: FitSettings
    point: OperatingPoint
    has_opinions: bool
    ledger: Ledger = field(default_factory=Ledger)

    @classmethod
    def of(
        cls,
        request: Request,
        options: FitOptions | None,
        point: OperatingPoint | None,
        *,
        has_opinions: bool,
        ledger: Ledger | None = None,
    ) -> "FitJob":
        """Check the options for the task that `request` asks for, and fill in its defaults."""
        task, options, point = task_for(request), options or FitOptions(), point or OperatingPoint()
        task.rules.refuse("any", [name for name, value in vars(options).items() if value])
        check_point(point, task)
        settings = FitSettings(
            task.methods,
            options.method,
            options.annotation_score,
            ForestSettings(**read_config(options.config, "forest")),
            options.seed,
            task.unfamiliar if options.unfamiliar is None else options.unfamiliar,
            relabel=options.relabel,
        )
        if options.max_slowdown is not None and options.relabel:
            raise SelectiveError(
                "--relabel reads all the evidence, whatever that takes. Leave out --max-slowdown. "
                "To save time, pass --sts-model none."
            )
        if options.max_slowdown is not None and settings.asked.signal:
            raise SelectiveError(
                f"--method {settings.method} runs a model of its own, whatever that takes. Leave "
                "out --max-slowdown, or use --method auto."
            )
        return cls(options, settings, point, has_opinions, ledger or Ledger())

    def check_rows(self, rows: Dataset | SignalTable, labels: Sequence[str]) -> None:
        """Refuse, before the model runs, a promise that not even flawless answers would certify."""
        aside = set_aside(
            rows.groups, self._settings_for(len(rows), least_to_split(None)), self.point
        )
        require_enough_rows(self.point, labels, rows, aside)

    def check_promises(self, nlp: Language | None, request: Request, title: str) -> None:
        """Refuse to drop a mask that `nlp` has, and warn if its shortlist is not asked for."""
        judges = [*judges_in(nlp).values()] if nlp else []
        require_masks_kept(judges, request.spans, self.point, title)
        for judge in judges:
            if judge.selector is None or judge.source.request.spans != request.spans:
                continue
            for lost in (
                x.certificate.promise for x in judge.selector.policy.cuts if x.certificate
            ):
                if lost.is_feature and getattr(self.point, lost.option) is None:
                    flag = f"--{lost.option.replace('_', '-')} {lost.target:g}"
                    warn(f"{title} has a {lost.title}, which is lost unless you add {flag}.")

    def run(self, judge: Judge, annotated: Annotated, earlier: Sequence[Signal] = ()) -> FitSummary:
        """Fit a selector and give it to the judge. `earlier` signals lend their loaded models."""
        whole, point = annotated.table, self.point
        uncertain, table = whole.take(whole.is_uncertain), whole.take(~whole.is_uncertain)
        settings = self._settings_for(len(table), least := least_to_split(table))
        if settings.method != self.settings.method:
            warn(
                f"All {len(table)} rows go to the certificate, so the confidence is the model's "
                f"own score, with no other signal. With {least:,} rows, or with --method "
                f"{settings.methods[-1]}, a third of them fits a calibrator."
            )
        if point.needs_unused_rows and not settings.fits_no_ranking:
            table = replace(table, unused=set_aside(table.groups, settings, point))
        texts = texts_of_rows(annotated.rows)
        labelled = LabelledRows(
            judge.source, table, texts, self.options.config, settings.seed, uncertain
        )
        rest = _with_fitted_signals(labelled, settings)
        used_up = table.take(~np.isin(table.rows, rest.rows))
        lost = repeated_mistakes(used_up.keys, used_up.correct)
        rest = as_served = replace(rest, omissions=rest.omissions + lost)
        for signal in signals_of(rest.header):
            as_served = signal.as_served(as_served)
        if (slowdown := self.options.max_slowdown) is not None:
            earlier = _ready(judge, rest.header, earlier)
            budget = budget_for(
                judge.source, texts, replace(rest.header, signals=earlier), slowdown
            )
            settings = replace(settings, budget=budget)
        predictions, as_served = map(judge.task.units, (rest, as_served))
        sought = set(uncertain.gold.tolist())
        selector, fitted = fit_selector(
            predictions, settings, as_served, self.ledger.known(), judge.task.sampling, sought
        )
        has_neighbours = any(signal.takes_any_row for signal in signals_of(selector.header))
        neighbours = uncertain.keys[(uncertain.gold >= 0) & has_neighbours]
        used = selector.fitted_on.adding(used_up.keys).adding(neighbours)
        with watching_labels(point, selector.sample.cap, table, texts, share=2 / 3):
            selector = with_operating_point(
                replace(selector, fitted_on=used), point, settings.seed, self.ledger
            )
        signals = _ready(judge, selector.header, earlier)
        header = selector.header
        if isinstance(judge.source, Trimmable):
            header = judge.source.trim(header, selector.widths)
        selector = replace(selector, header=replace(header, signals=signals))
        _warn_of_unused(signals_of(table.header), selector, fitted.trials, settings.budget)
        changes: dict[str, Any] = (
            {"unjudged": self.options.unjudged} if self.options.unjudged else {}
        )
        judge.source.configure(**changes, **({} if point.leaves_threshold else {"threshold": None}))
        judge.adopt(selector)
        review = {}
        if len(uncertain) or table.sampled.any():
            certifies = selector.sample.watched.unused & point.needs_unused_rows
            fit, certify = (int(((rest.sampled > 0) & x).sum()) for x in (~certifies, certifies))
            left_out = len(uncertain) - len(neighbours)
            review["audit"] = {"fit": fit, "certify": certify}
            review["uncertain"] = {"neighbours": len(neighbours), "left_out": left_out}
        relabelling = None
        if judge.task.rules.can_relabel:
            fitting = predictions.take(fitting_mask(predictions))
            relabelling = relabelling_on(fitting, fitted, settings.seed)
        return FitSummary(fitted, predictions, settings, annotated.result, review, relabelling)

    def _settings_for(self, rows: int, least: int) -> FitSettings:
        if self.point.max_risk is None or self.has_opinions:
            return self.settings
        return for_certifying(self.settings, rows, least)


def _with_fitted_signals(labelled: LabelledRows, settings: FitSettings) -> SignalTable:
    """Fit each signal. That of the method itself comes first, since it uses up rows."""
    table, fitted = labelled.table, []
    kinds = task_for(table.header.request).signals
    of_the_method = [kind() for kind in kinds if kind.kind == settings.asked.signal]
    for signal in (*of_the_method, *signals_of(table.header)):
        if signal.role is None or signal.role in settings.roles:
            signal, table = signal.fit(replace(labelled, table=table))
        fitted.append(signal)
    return replace(table, header=replace(table.header, signals=tuple(fitted)))


def _warn_of_unused(
    offered: Sequence[Signal],
    selector: Selector,
    trials: Sequence[SignalTrial],
    budget: Budget | None,
) -> None:
    costs = [signal.cost for signal in selector.header.signals]
    tried = {trial.cost: trial.kept for trial in trials}
    for signal in (signal for signal in offered if signal.cost and signal.cost not in costs):
        name = str(signal.cost)
        if budget and name not in tried and (time := budget.times[(*signal.roles,)]) > budget.spare:
            warn(
                f"It would take {1 + time:.2f} times as long with {name}, so that is left out. "
                "Raise --max-slowdown to keep it."
            )
        elif signal.is_asked_for and tried.get(name) is False:
            warn(f"No gain was shown for {name}, so it is left out. Name a --method to keep it.")
        elif signal.is_asked_for:
            warn(
                f"The method {selector.method} does not read {name}, so it is left out. Name "
                "another --method to keep it."
            )


def _ready(judge: Judge, header: Header, earlier: Sequence[Signal]) -> tuple[Signal, ...]:
    context = judge.context(earlier=earlier, open_opinion=partial(open_opinion, judge))
    return tuple(signal.ready(context) for signal in signals_of(header))
