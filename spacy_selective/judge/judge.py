"""A source predicts, signals add evidence, a selector decides, and a task says what that means."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from spacy.language import Language

from ..calibration.selector import Decider, Decisions, Selector
from ..core.errors import SelectiveError, warn
from ..core.header import Header
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.seen import SeenRows
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..io.docs import forgetting_words
from ..promises.attempts import Ledger
from ..promises.operating_point import OperatingPoint
from ..promises.policy import Cut, Policy
from ..signals.base import Context, Signal, signals_of
from ..signals.custom import require_registered
from ..sources.abilities import ReadsWindows, switch_word_scores
from ..sources.base import Batch, Changes, Predictions, Source, Texts
from ..sources.migrations import outdated_readings
from ..tasks.base import HidesText, Task
from ..tasks.kinds import task_for
from ..tasks.measures import Graded
from ..tasks.view import Record
from .explanation import ExplainsItself, Explanation, explanations, with_passages
from .observing import observe
from .options import AnnotateOptions, FitOptions

if TYPE_CHECKING:
    from .fitting import FitSummary


class Judge:
    """What a selective component holds, and what the commands work on. It touches no file."""

    def __init__(self, source: Source) -> None:
        require_registered(source.settings.features)
        self.source = source
        self.selector: Selector | None = None
        self.unloaded_policy: Policy | None = None
        """That of a stored selector which was left out on loading, to be calibrated again."""
        self.title = "This pipeline"
        """What the user called the pipeline, for messages."""
        self._task: Task | None = None

    @property
    def task(self) -> Task:
        """Found late, since it can depend on a model that is loaded on first use."""
        if self._task is None:
            kind = task_for(self.source.request)
            kind.rules.check_threshold(self.source.settings.threshold)
            self._task = kind(self.source)
        return self._task

    @property
    def inputs(self) -> str:
        """`pair` or `text`."""
        return self.source.settings.inputs

    @property
    def calibrated(self) -> Selector:
        """The selector, with the policy in force. Raises SelectiveError if there is none."""
        if self.selector is None:
            raise SelectiveError(f"{self.title} has no calibrator yet. Run `calibrate` on it.")
        return replace(self.selector, policy=self.policy)

    @property
    def signals(self) -> Sequence[Signal]:
        """Those that the selector reads."""
        return signals_of(self.selector.header) if self.selector else ()

    @property
    def seen(self) -> SeenRows:
        """The rows that the model was trained on, or the selector fitted on."""
        trained = self.source.history.trained
        return trained | self.selector.fitted_on if self.selector else trained

    @property
    def policy(self) -> Policy:
        """The cuts in force, with the config's threshold, and void if the source has changed."""
        return self._policy_after(self.departures())

    @property
    def safe_fields(self) -> tuple[str, ...]:
        """The fields of a record that are safe to share, or none if the policy hides no text."""
        return self._safe_fields(self.selector.policy) if self.selector else ()

    def departures(self) -> list[str]:
        """Return, in words, each way in which the source differs from the calibrated one."""
        if self.selector is None:
            return []
        retrained, changes = self._changes_since(self.selector.header)
        return [*(f"{name} has other weights" for name in retrained), *changes]

    def fit(
        self,
        data: Dataset,
        options: FitOptions | None = None,
        point: OperatingPoint | None = None,
        evidence: AnnotateOptions | None = None,
    ) -> "FitSummary":
        """Run the source on labelled rows, fit a selector, and set the operating point.

        Raises CertificationError if `point` asks for a promise that the rows do not support.
        """
        from .annotating import annotate  # Serving needs none of these.
        from .fitting import FitJob
        from .kept_masks import require_masks_kept

        evidence = evidence or AnnotateOptions()
        job = FitJob.of(self.source.request, options, point, has_opinions=bool(evidence.opinions))
        require_masks_kept([self], self.source.request.spans, job.point, self.title)
        return job.run(self, annotate(self, data, evidence, job=job))

    def certify(
        self,
        point: OperatingPoint,
        data: Dataset | None = None,
        *,
        seed: int = 0,
        ledger: Ledger | None = None,
    ) -> None:
        """Move the cuts to `point`, on fresh labelled rows or else on the stored scores.

        The calibrator stays as it is. `ledger` has and gets the attempts to certify. Raises
        CertificationError, and changes nothing, if a promise cannot be certified.
        """
        from .certifying import set_operating_point

        set_operating_point(self, point, data, seed, ledger or Ledger())

    def results(self, batch: Batch) -> list[Any]:
        """Judge a batch, and return one result for each row, in the task's form."""
        return self.task.results(batch, *self.decide(batch))

    def decide(self, batch: Batch) -> tuple[Predictions, Decisions]:
        """Return the predictions for a batch, and the decision on each of the task's units."""
        self.drop_outdated_selector()
        found = observe(self, batch, *self._wanted(), serving=True)
        return found, self.decider(found.table.header).decide(self.task.units(found.table))

    def explain(self, batch: Batch) -> tuple[list[Record], list[list[Explanation]]]:
        """Return each row's record, and an explanation for each verdict in that record."""
        found, decisions = self.decide(batch)
        records = self.task.records(batch, self.task.results(batch, found, decisions))
        decider, table = self.decider(found.table.header), self.task.units(found.table)
        explained = explanations(self.task, decider, table, records)
        if isinstance(self.source, ReadsWindows) and found.windows:
            name = partial(with_passages, self.source, self.source.labels)
            explained = [[name(row, x)] for row, (x,) in zip(batch.texts, explained, strict=True)]
        if isinstance(self.source, ExplainsItself):
            explained = [[x] for x in self.source.explained(batch, [x for (x,) in explained])]
        return records, explained

    def records(
        self,
        rows: Sequence[Texts],
        explain: bool = False,
        embedded: Mapping[str, Array] | None = None,
        nlp: Language | None = None,
    ) -> list[Record]:
        """Return the fields that `apply` adds, for one chunk of texts or pairs.

        Nothing is kept from the chunk, so a resumed run gives the very same digits. `embedded` has
        vectors that the sentence encoder has already given. `nlp` is the pipeline whose earlier
        components are to run, if the component was sourced into it from another.
        """
        with forgetting_words(nlp := nlp or self.source.nlp):
            for signal in self.signals:
                signal.forget()
                signal.remember(embedded or {})
            batch = self.source.batch(nlp, rows)
            if not explain:
                return self.task.records(batch, self.results(batch))
            records, explained = self.explain(batch)
        for record, found in zip(records, explained, strict=True):
            for verdict, explanation in zip(self.task.view.verdicts_in(record), found, strict=True):
                verdict["explanation"] = str(explanation)
        return records

    def predict(
        self,
        rows: Sequence[Texts],
        header: Header | None = None,
        wanted: Collection[str] = (),
        title: str = "Scoring",
        *,
        serving: bool = False,
    ) -> Predictions:
        """Return the predictions for any number of rows, with the `wanted` columns of `header`.

        No Doc is kept. `title` heads the progress bar. `serving` is for measuring the thresholds
        in force, and not for choosing new ones: see `observe`.
        """
        outputs: list[Predictions] = []
        done = 0
        is_remote = any(x.is_remote for x in (self.source, *self.source.parts))
        is_watched = is_remote and not self.departures()

        def run(chunk: list[Texts]) -> None:
            nonlocal done
            with forgetting_words(self.source.nlp):
                batch = self.source.batch(self.source.nlp, chunk)
                found = observe(self, batch, header, wanted, serving=serving)
            if is_watched:
                self._require_same_model(header or self.source.header())
            unscored = [x._replace(row=x.row + done, subject=None) for x in found.unscored]
            table = replace(found.table, rows=found.table.rows + done)
            outputs.append(Predictions(table, unscored, words=found.words))
            done += len(chunk)

        run_rows(title, rows, run)
        return Predictions(
            SignalTable.join([output.table for output in outputs]),
            [entry for output in outputs for entry in output.unscored],
            words=[entry for output in outputs for entry in output.words],
        )

    def grade(self, data: Dataset, *, serving: bool = False) -> Graded:
        """Predict labelled rows, with the signals that the selector reads, and add their gold."""
        header, wanted = self._wanted()
        found = self.predict(data.texts, header, wanted, f"Scoring {data.name}", serving=serving)
        unscored = np.array([entry.row for entry in found.unscored], dtype=np.int64)
        return replace(self.task.grade(found, data, self.title), unscored=unscored)

    def decider(self, header: Header) -> Decider:
        """Return what decides for predictions with this header, and warn if it is not as saved."""
        if self.selector is None:
            advice = self.task.without_calibrator
            self.source.warn_once(f"{self.source.name} has no calibrator, so {advice}")
            plain = self.task.uncalibrated
            return Decider(header, estimator=plain, policy=self.policy, baseline=plain)
        changes = self._changes_since(self.selector.header).differences
        self.warn_of(changes)
        return replace(self.selector, policy=self._policy_after(changes))

    def context(self, **more: Any) -> Context:
        """Return what a signal may use to get ready. `more` are further fields of `Context`."""
        return Context(self.source, **{"earlier": self.signals, **more})

    def adopt(self, selector: Selector | None) -> None:
        """Take on a selector, or none, and set the source up for its policy."""
        self.selector, self._task = selector, None
        if selector is not None:
            switch_word_scores(self.source, bool(self._safe_fields(selector.policy)))

    def drop_selector(self) -> None:
        """Drop the selector with a warning, since the model is no longer the one that it knew."""
        if self.selector is not None:
            self.selector, name = None, self.source.name
            warn(f"Training changed the model, so {name} drops its selector. Calibrate again.")

    def drop_outdated_selector(self) -> None:
        """Drop it if the weights have changed, which `select_pipes` can hide from the component."""
        header = self.selector.header if self.selector else None
        if header and self.source.changes_since(header, weights_only=True).retrained:
            self.drop_selector()

    def warn_of(self, changes: Sequence[str]) -> None:
        """Warn, once, of these changes to the source and of the certificates that have ended."""
        if self.selector is None:
            return
        name, now = self.source.name, self._policy_after(changes).certificates
        ended = {x.promise.title: 0 for x in self.selector.policy.certificates if x not in now}
        void = "".join(f" The certificate of its {title} is void." for title in ended)
        if changes:
            self.source.warn_once(
                f"{name} no longer runs as it was calibrated: {'; '.join(changes)}. Its "
                f"confidence may be off until you undo that or calibrate again.{void}"
            )
        elif void:
            self.source.warn_once(f"The config of {name} overrides the saved threshold.{void}")

    def _require_same_model(self, header: Header) -> None:
        if changes := self.source.changes_since(header).differences:
            raise SelectiveError(
                f"The model changed while it was scoring these rows: {'; '.join(changes)}. Figures "
                "from two models hold for neither. Run the command again once it stays the same."
            )

    def _changes_since(self, header: Header) -> Changes:
        retrained, differences = self.source.changes_since(header)
        return Changes(retrained, [*differences, *outdated_readings(header)])

    def _safe_fields(self, policy: Policy) -> tuple[str, ...]:
        return self.task.safe_fields(policy) if isinstance(self.task, HidesText) else ()

    def _wanted(self) -> tuple[Header | None, Collection[str]]:
        return (self.selector.header, self.selector.widths) if self.selector else (None, ())

    def _policy_after(self, changes: Sequence[str]) -> Policy:
        policy = self.selector.policy if self.selector else Policy()
        if self.source.settings.threshold is not None:
            policy = policy.with_cut(Cut(self.source.settings.threshold, "config"))
        return policy.voided("; ".join(changes)) if changes else policy
