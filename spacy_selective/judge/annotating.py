"""Run a source once on labelled rows, and keep everything that a calibrator could use."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.header import Role
from ..core.labels import LabelMap
from ..core.numeric import Array
from ..core.table import Omissions, SignalTable
from ..datasets.audits import without_uncertain
from ..datasets.dataset import Dataset
from ..datasets.new_labels import as_sample_after
from ..signals.base import Context, Signal
from ..signals.kinds import Signals
from ..signals.mask_scores import ALONE
from ..sources.abilities import AdaptsToRows, require_backend, switch_word_scores
from .annotators import instruct
from .checkpoints import find_checkpoints, watch_checkpoints
from .gold import learn_from_training_rows, match_gold, trial_batch
from .judge import Judge
from .opening import open_opinion
from .options import AnnotateOptions
from .precision_check import PrecisionCheck, check_precision, with_margin
from .timing import slowdowns

if TYPE_CHECKING:
    from .fitting import FitJob

_UNREAD = (Role.INPUT, Role.WORDS)


@dataclass(frozen=True)
class AnnotateResult:
    """What the pass over the labelled rows found."""

    rows: int
    accuracy: float
    """For spans, the precision."""
    epochs: int | None = None
    unjudged: dict[str, int] = field(default_factory=dict)
    precision_check: PrecisionCheck | None = None
    slowdowns: dict[str, float] = field(default_factory=dict, compare=False)
    """The time that each signal with a model of its own takes, as a multiple of the pipeline's."""
    uncertain: int = 0
    """Further rows, which `review` picked for being hard."""
    truncated: int = 0
    """Rows that are too long for the model to read in full."""
    answers_truncated: bool = False
    """Whether such rows are scored. Otherwise they abstain, and are not among `rows`."""


@dataclass(frozen=True)
class Annotated:
    """Graded predictions with their signals, as an annotation file holds them."""

    table: SignalTable
    rows: Sequence[dict[str, Any]]
    """Each prediction as that file shows it to people."""
    result: AnnotateResult | None = None
    """None if they were read from a file."""


def annotate(
    judge: Judge,
    data: Dataset,
    options: AnnotateOptions,
    renames: LabelMap | None = None,
    training: Dataset | None = None,
    job: "FitJob | None" = None,
) -> Annotated:
    """Predict a labelled sample, and compute the signals of each prediction.

    `training` has the model's own training rows, if they are known. With the `job` that will
    follow, only its signals are computed, and what it cannot certify is refused before the long
    work. Any selector of the judge is dropped.
    """
    source, earlier, task = judge.source, judge.signals, judge.task
    roles = job.settings.roles if job else tuple(Role)
    checkpoints = find_checkpoints(options.checkpoints) if options.checkpoints else []
    if judge.inputs != data.inputs:
        raise SelectiveError(
            f"{judge.title} takes {judge.inputs}s, and {data.name} holds {data.inputs}s. Name the "
            "right columns with --text-a, and for pairs --text-b."
        )
    judge.selector = None
    switch_word_scores(source, False)
    instruct(source, options, data)
    data = match_gold(judge, data, renames or LabelMap.parse(None))
    data = as_sample_after(data, source.added_labels, source.history.trained)
    require_backend(source)
    if isinstance(source, AdaptsToRows):
        source.adapt_to(data.texts)
    opinions = {
        name: open_opinion(judge, name, data, options, renames) for name in options.opinions
    }
    data = _without_training_rows(judge, data, training, job)
    if training:
        known = training.among(source.labels).known()
        training = replace(known, unknown_is_wrong=data.unknown_is_wrong)
        training = task.gold.check(training, source.labels, judge.predict)
    context = judge.context(earlier=earlier, roles=roles, opinions=opinions, training=training)
    context = replace(context, labelled=data, point=job.point if job else None)
    switch_word_scores(source, options.beam)
    with trial_batch(source, data) as trial:
        signals = _offered(task.signals, replace(context, trial=trial))
    if training:  # Only now, since a wrong name of a signal's model should fail before long work.
        learn_from_training_rows(source, training, seed=0)
        signals = _offered(task.signals, context, keeping=signals)
    for name in {x.cost for x in earlier if x.is_asked_for} - {signal.cost for signal in signals}:
        warn(f"{judge.title} was calibrated with {name}. To keep that, name it again.")
    if checkpoints:
        watch_checkpoints(source, data, checkpoints)
    header = with_margin(judge, replace(source.header(), signals=signals), data)
    wanted = [k for k, role in header.roles.items() if role in roles and role not in _UNREAD]
    wanted += [name for signal in signals for name in signal.needs]
    found = judge.predict(data.texts, header, [*wanted, ALONE], f"Scoring {data.name}")
    switch_word_scores(source, False)
    graded = task.grade(found, data, judge.title)
    table, rows = task.measures.annotation_rows(graded.table, data)
    if not len(sampled := table.take(~table.is_uncertain)):
        raise SelectiveError(f"The audit rows of {data.name} gave no prediction. Audit more rows.")
    result = AnnotateResult(
        len(sampled),
        float(sampled.correct.mean()),
        table.gold_probs.shape[1] if len(table.gold_probs) else None,
        dict(graded.unjudged.most_common()),
        check_precision(source, sampled, data, options.force),
        slowdowns(source, data.texts, header),
        int(table.is_uncertain.sum()),
        table.omissions.truncated,
        table.omissions.answers_truncated,
    )
    return Annotated(replace(table, rows=np.arange(len(table))), rows, result)


def repeated_mistakes(keys: Array, correct: Array) -> Omissions:
    """Count, among rows that a model learnt from, the further copies of each that it gets wrong.

    Traffic that repeats a text also repeats its mistake, so a certificate has to count those.
    """
    wrong, right = (int(rows.sum()) - len(np.unique(keys[rows])) for rows in (~correct, correct))
    return Omissions(unsure=wrong, spared=right)


def _without_training_rows(
    judge: Judge, data: Dataset, training: Dataset | None, job: "FitJob | None"
) -> Dataset:
    history, labels = judge.source.history, judge.source.labels
    trained = (history.trained_on(training.keys) if training else history).trained
    sample = without_uncertain(data, certifying=bool(job and job.point.certifies))
    is_trained = trained.find(sample.keys)
    lost = _repeated_training_mistakes(judge, sample.take(is_trained))
    sample = replace(sample.without(is_trained, "trained"), omissions=data.omissions + lost)
    if job:
        job.check_rows(sample, labels)
    judge.task.gold.check_to_fit(sample, labels, job.point.positions(labels) if job else ())
    # An uncertain row with the text of a sampled one would be that row's neighbour.
    is_kept = np.isin(data.keys, sample.keys) != data.is_uncertain
    return replace(data.take(is_kept), omissions=sample.omissions)


def _offered(
    kinds: Signals, context: Context, keeping: Sequence[Signal] = ()
) -> tuple[Signal, ...]:
    """Ask each kind of signal. With `keeping`, only those that learn from training rows."""
    signals: list[Signal] = []
    for kind in kinds:
        if keeping and not kind.learns_from_training:
            signals += [signal for signal in keeping if type(signal) is kind]
        else:
            signals += kind.offer(replace(context, offered=tuple(signals)))
    return tuple(signals)


def _repeated_training_mistakes(judge: Judge, trained: Dataset) -> Omissions:
    keys, counts = np.unique(trained.keys, return_counts=True)
    repeated = trained.take(np.isin(trained.keys, keys[counts > 1]))
    if not len(repeated):
        return Omissions()
    table = judge.predict(repeated.texts).table
    is_right = repeated.agrees_with(table)
    return repeated_mistakes(repeated.keys[table.rows], is_right)
