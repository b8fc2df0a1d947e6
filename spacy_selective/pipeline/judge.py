"""The four parts put together: a source predicts, signals add to it, a selector decides, and a
task says what that means for a Doc or a record."""

from collections.abc import Collection, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.closeness import is_close, nudged
from ..calibration.policy import Cut, Policy
from ..calibration.selector import Decider, Selector
from ..core.bundle import read_bundle, write_bundle
from ..core.errors import SelectiveError, other_weights, warn
from ..core.header import Header
from ..core.labels import LabelMap
from ..core.numeric import Array
from ..core.stored import from_state, to_state
from ..core.table import SignalTable
from ..core.versions import current_component
from ..signals import kinds  # noqa: F401  (A saved header names them.)
from ..signals.base import Context, Signal, signals_of
from ..signals.custom import require_registered
from ..sources.base import Batch, Predictions, Source
from ..tasks.base import Record, Task
from ..tasks.extensions import register_later
from ..tasks.kinds import task_for
from .explanation import Explanation, explanations

_STATE, _SELECTOR = "component.json", "selector.json"
without_selectors: ContextVar[bool] = ContextVar("without_selectors", default=False)
"""Set to open a pipeline whose selector is refused, in order to calibrate it again."""


class Judge:
    """What a selective component holds, and what the commands work on."""

    def __init__(self, source: Source) -> None:
        require_registered(source.settings.features)
        self.source = source
        self.selector: Selector | None = None
        self._task: Task | None = None

    @property
    def task(self) -> Task:
        """Found late, since it can depend on a model that is loaded on first use."""
        if self._task is None:
            kind = task_for(self.source.request)
            kind.check_threshold(self.source.settings.threshold)
            self._task = kind(self.source)
        return self._task

    @property
    def signals(self) -> Sequence[Signal]:
        """Those that the selector reads."""
        return signals_of(self.selector.header) if self.selector else ()

    def context(self, **more: Any) -> Context:
        return Context(self.source, self.task.subject, **{"earlier": self.signals, **more})

    def observe(
        self, batch: Batch, header: Header | None, wanted: Collection[str], *, serving: bool = False
    ) -> Predictions:
        """Run the source, and add the wanted columns of the header's signals.

        In lower precision, rows near another label are run again in float32, and when `serving`,
        those near the selector's threshold too.
        """
        found = self._observed(batch, header, wanted)
        table, margin = found.table, found.table.header.source.margin
        if not (margin and len(table)) or self.source.backend.precision == "float32":
            return found
        close = is_close(table, margin) | (serving and self._near_threshold(table, margin))
        if not close.any():
            return found
        again = self._observed(batch.exactly(table.rows[close].tolist()), header, wanted).table
        table = SignalTable.join([table.take(~close), replace(again, rows=table.rows[close])])
        return replace(found, table=table.take(np.argsort(table.rows)))

    def _near_threshold(self, table: SignalTable, margin: float) -> Array:
        """Never with a promise in force: that was made for the scores as they first come."""
        decider, outcomes = self.decider(table.header), []
        if decider.policy.shortlist or any(cut.certified for cut in decider.policy.cuts):
            return np.zeros(len(table), dtype=bool)
        for step in (-margin, margin):
            moved = nudged(table, step)
            for signal in self.signals:
                moved = signal.as_served(moved)
            decisions = decider.decide(moved := self.task.predictions(moved))
            outcomes.append(
                decisions.answered + 2 * (decisions.refuted & moved.header.request.tags)
            )
        return np.isin(table.rows, moved.rows[outcomes[0] != outcomes[1]])

    def _observed(
        self, batch: Batch, header: Header | None, wanted: Collection[str]
    ) -> Predictions:
        wanted = header.needed_for(wanted) if header else set()
        signals = signals_of(header.giving(wanted)) if header else ()
        states = {own for signal in signals if (own := signal.states(self.source))}
        if len(states) > 1:
            raise RuntimeError("one pass gives only one set of hidden states")
        found = self.source.predict(batch, header, next(iter(states), None))
        for signal in signals if len(found.table) else ():
            columns = signal.columns(found, wanted, self.source)
            if not all(np.isfinite(column).all() for column in columns.values()):
                raise SelectiveError(f"The signal {signal.kind} gave NaN or infinity.")
            found = replace(found, table=found.table.with_columns(columns))
        return found

    def results(self, batch: Batch) -> list[Any]:
        """One for each row, in the task's form."""
        return self._judged(batch)[0]

    def explained(self, batch: Batch) -> tuple[list[Record], list[list[Explanation]]]:
        """Each row's record, and an explanation for each verdict in it."""
        results, decider, table = self._judged(batch)
        records = self.task.records(batch, results)
        return records, explanations(self.task, decider, table, records)

    def _judged(self, batch: Batch) -> tuple[list[Any], Decider, SignalTable]:
        self.drop_outdated_selector()
        header, wanted = (
            (self.selector.header, self.selector.widths) if self.selector else (None, {})
        )
        found = self.observe(batch, header, wanted, serving=True)
        decider = self.decider(found.table.header)
        table = self.task.predictions(found.table)
        return self.task.results(batch, found, decider.decide(table)), decider, table

    def decider(self, header: Header) -> Decider:
        """The selector with the thresholds in force. It warns if those are not the calibrated."""
        if self.selector is None:
            advice = self.task.without_calibrator
            self.source.warn_once(f"{self.source.name} has no calibrator, so {advice}")
            own = self.task.uncalibrated
            return Decider(header, estimator=own, policy=self.policy, baseline=own)
        changes = self.source.differences(self.selector.header)
        self._warn_of(changes, self.selector.policy)
        return replace(self.selector, policy=self._policy_after(changes))

    @property
    def policy(self) -> Policy:
        """The thresholds in force."""
        return self._policy_after(self.departures())

    def departures(self) -> list[str]:
        """How the source now differs from the one that was calibrated."""
        if self.selector is None:
            return []
        retrained = [
            f"{name} has other weights" for name in self.source.retrained(self.selector.header)
        ]
        return retrained + self.source.differences(self.selector.header)

    def _policy_after(self, changes: Sequence[str]) -> Policy:
        policy = self.selector.policy if self.selector else Policy()
        if self.source.settings.threshold is not None:
            policy = policy.with_cuts(Cut(self.source.settings.threshold, "config"))
        return policy.voided() if changes else policy

    def _warn_of(self, changes: Sequence[str], saved: Policy) -> None:
        name, certified = self.source.name, any(cut.certified for cut in saved.cuts)
        void = " The certificate of its threshold is void." if certified else ""
        if changes:
            void += " Its shortlists promise nothing." if saved.shortlist else ""
            void += " Its mask promises nothing." if saved.mask else ""
            self.source.warn_once(
                f"{name} no longer runs as it was calibrated: {'; '.join(changes)}. Its "
                f"confidence may be off until you undo that or calibrate again.{void}"
            )
        elif certified and self.source.settings.threshold is not None:
            self.source.warn_once(f"The config of {name} overrides the saved threshold.{void}")

    def drop_selector(self) -> None:
        if self.selector is not None:
            self.selector, name = None, self.source.name
            warn(f"Training changed the model, so {name} drops its selector. Calibrate again.")

    def drop_outdated_selector(self) -> None:
        """Before every batch: training may pass us by, as it does under `select_pipes`."""
        if self.selector is not None and self.source.retrained(self.selector.header):
            self.drop_selector()

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        self.source.adopt_labels(gold, renames, title)
        if self.selector is None:
            return
        if len(self.source.labels) != len(self.selector.header.labels):
            raise SelectiveError(
                "--label-map joins labels that this pipeline was calibrated to tell apart. "
                "Run calibrate with that --label-map first."
            )
        self.selector = self.selector.relabelled(self.source.labels)

    def save(self, folder: Path) -> None:
        state = to_state(self.source.save(folder))
        self.drop_outdated_selector()
        write_bundle(folder / _STATE, {"source": state, "calibrated": self.selector is not None})
        if self.selector is not None:
            self.selector.save(folder / _SELECTOR)
        for signal in self.signals:
            signal.save(folder)

    def load(self, folder: Path) -> None:
        """Refuses a selector that does not belong to what is saved with it."""
        state = read_bundle(folder / _STATE, current_component)
        is_wanted = state["calibrated"] and not without_selectors.get()
        self._task = None
        selector, self.selector = Selector.load(folder / _SELECTOR) if is_wanted else None, None
        header = self.source.load(
            folder, from_state(state["source"]), selector.header if selector else None
        )
        if selector is None or header is None:
            return
        if names := self.source.retrained(header):
            raise other_weights(self.source.name, names[0])
        read = signals_of(header.giving(selector.widths))
        signals = tuple(signal.ready(self.context(folder=folder)) for signal in read)
        self.selector = replace(selector, header=replace(header, signals=signals))
        self._warn_of(self.departures(), selector.policy)
        self.source.score_words(selector.policy.mask is not None)
        if header.request.tags or selector.policy.shortlist or selector.policy.mask:
            register_later()  # Docs may come from other processes.
