"""Bring labelled rows and a judge's labels into agreement."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from ..core.errors import SelectiveError, warn
from ..core.labels import LabelMap
from ..datasets.dataset import Dataset
from ..datasets.new_labels import describe, refuse_typos, train_line, typed_labels
from ..io.docs import forgetting_words
from ..io.options import Data
from ..io.rows import Reader
from ..sources.base import Batch, Source
from ..sources.classifier import SequenceClassifier
from ..tasks.kinds import task_for
from .annotators import columns_read
from .judge import Judge

_TRIAL_ROWS = 8


def read_gold(
    judge: Judge,
    reader: Reader,
    file: Data,
    split_by: str | None,
    unknown_labels: str,
    *,
    is_first: bool = True,
) -> Dataset:
    """Read one labelled file for this judge. With the first, the model's labels are renamed too."""
    reader.recorded = columns_read(judge.source, judge.signals)
    data = judge.task.gold.read(reader, file, judge.source.request, split_by)
    data = judge.task.rules.with_unknown_labels(data, unknown_labels)
    if is_first:
        return match_gold(judge, data, reader.options.renames)
    return _checked(judge, data, reader.options.renames)


def match_gold(judge: Judge, data: Dataset, renames: LabelMap) -> Dataset:
    """Settle the judge's labels, and return the rows as those labels have them read."""
    if judge.source.needs_docs and not judge.source.labels:
        find_labels(judge.source, data)
    rename_labels(judge, data.label_names, renames, judge.title)
    return _checked(judge, data, renames)


def _checked(judge: Judge, data: Dataset, renames: LabelMap) -> Dataset:
    """Return the rows as the judge's labels have them read, and warn of reviewers' new labels."""
    gold, labels = judge.task.gold, judge.source.labels
    data = gold.check(data, labels, judge.predict)
    if gold.new_label_effect and (new := typed_labels(data, labels)):
        if not data.unknown_is_wrong:
            refuse_typos([data], new, labels, renames)
        line = teaching_line(judge, data.name)
        warn(f"{describe(data.name, new)} {gold.new_label_effect} To teach it, run {line}")
    return data


def teaching_line(judge: Judge, name: str) -> str:
    """Return the `train` command that teaches the judge's model the labelled file `name`."""
    is_trainable = isinstance(judge.source, SequenceClassifier) and Path(judge.title).is_dir()
    return train_line(name, judge.title if is_trainable else None)


def rename_labels(judge: Judge, gold: Collection[str], renames: LabelMap, title: str) -> None:
    """Apply `renames` to the source and its selector. `gold` has the labels of the data."""
    judge.source.adopt_labels(gold, renames, title)
    if judge.selector is None:
        return
    if len(judge.source.labels) != len(judge.selector.header.labels):
        raise SelectiveError(
            "--label-map joins labels that this pipeline was calibrated to tell apart. "
            "Run calibrate with that --label-map first."
        )
    judge.selector = judge.selector.relabelled(judge.source.labels)


@contextlib.contextmanager
def trial_batch(source: Source, data: Dataset) -> Iterator[Batch]:
    """Yield a batch of a few rows, to see what the pipeline makes of them."""
    rows = [example.texts for example in data.examples if example.scorable]
    with forgetting_words(source.nlp):
        yield source.batch(source.nlp, rows[:_TRIAL_ROWS] or data.texts[:1])


def find_labels(source: Source, data: Dataset) -> None:
    """Run a few rows, since some components show their labels only on a Doc."""
    with trial_batch(source, data) as batch:
        source.predict(batch, None, None)


def learn_from_training_rows(source: Source, data: Dataset, seed: int) -> None:
    """Note the model's training rows, so that none is taken for held-out, and let signals learn."""
    source.history = source.history.trained_on(data.keys)
    known = data.take(data.positions(source.labels) >= 0)
    for kind in task_for(source.request).signals if len(known) else ():
        kind.learn(source, known.texts, known.positions(source.labels), seed)
