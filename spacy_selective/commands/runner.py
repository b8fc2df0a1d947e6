"""Rows through a pipeline: as far as one of our components, and then through its judge."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..calibration.selector import Selector
from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError
from ..core.header import Header
from ..core.labels import LabelMap
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.table import SignalTable
from ..core.words import Words
from ..data.dataset import Dataset
from ..data.docs import forgetting_words
from ..data.options import Data
from ..data.rows import Reader
from ..pipeline.component import Selective
from ..pipeline.judge import Judge
from ..signals.kinds import SIGNALS
from ..sources.base import Batch, Predictions, Source, Texts, Unscored
from ..tasks.base import Graded, Record, Task

PIPELINE = "pipeline"
"""The kind of output folder."""
_PACKAGE = "spacy-selective"
_TRIAL_ROWS = 8


@dataclass(frozen=True)
class Runner:
    nlp: Language
    name: str
    """Of our component."""
    title: str
    """What the user called the pipeline, for messages."""

    @property
    def judge(self) -> Judge:
        return cast(Selective, self.nlp.get_pipe(self.name)).judge

    @property
    def source(self) -> Source:
        return self.judge.source

    @property
    def task(self) -> Task:
        return self.judge.task

    @property
    def inputs(self) -> str:
        return self.source.settings.inputs

    @property
    def selector(self) -> Selector:
        if self.judge.selector is None:
            raise SelectiveError(f"{self.title} has no calibrator yet. Run `calibrate` on it.")
        return self.judge.selector

    @property
    def seen_keys(self) -> Array:
        """Of the rows that the model was trained on, or the selector fitted on."""
        trained, selector = self.source.history.trained, self.judge.selector
        return np.union1d(trained, selector.fitted_keys) if selector else trained

    def batch(self, rows: Sequence[Texts]) -> Batch:
        return self.source.batch(self.nlp, rows)

    @contextlib.contextmanager
    def trial(self, data: Dataset) -> Iterator[Batch]:
        """A few rows, to see what the pipeline makes of them."""
        rows = [example.texts for example in data.examples if example.scorable]
        with forgetting_words(self.nlp):
            yield self.batch(rows[:_TRIAL_ROWS] or data.texts[:1])

    def find_labels(self, data: Dataset) -> None:
        """Some components show their labels only on a Doc."""
        with self.trial(data) as batch:
            self.source.predict(batch, None, None)

    def predict(
        self,
        rows: Sequence[Texts],
        header: Header | None = None,
        wanted: Collection[str] = (),
        title: str = "Scoring",
        *,
        serving: bool = False,
    ) -> Predictions:
        """The table of all rows, and which have no prediction. No Doc is kept, nor any word."""
        done, unscored, words = 0, list[Unscored](), list[Words]()

        def observe(chunk: list[Texts]) -> SignalTable:
            nonlocal done
            with forgetting_words(self.nlp):
                found = self.judge.observe(self.batch(chunk), header, wanted, serving=serving)
            unscored.extend(
                own._replace(row=own.row + done, subject=None) for own in found.unscored
            )
            words.extend(found.words)
            table, done = replace(found.table, rows=found.table.rows + done), done + len(chunk)
            return table

        return Predictions(SignalTable.join(run_rows(title, rows, observe)), unscored, words=words)

    def grade(
        self,
        data: Dataset,
        header: Header | None = None,
        wanted: Collection[str] = (),
        *,
        serving: bool = False,
    ) -> Graded:
        """With these columns of the header's signals: by default, those of the selector.

        `serving` is for measuring the thresholds in force, and not for choosing new ones.
        """
        if header is None and self.judge.selector is not None:
            header, wanted = self.selector.header, self.selector.widths
        found = self.predict(data.texts, header, wanted, f"Scoring {data.name}", serving=serving)
        return self.task.grade(found, data, self.title)

    def records(
        self,
        rows: Sequence[Texts],
        explain: bool = False,
        embedded: Mapping[str, Array] | None = None,
    ) -> list[Record]:
        """For one chunk. Nothing is kept from it, so a resumed run gives the very same digits.

        `embedded` has the vectors that the sentence encoder gave some of the texts.
        """
        with forgetting_words(self.nlp):
            for signal in self.judge.signals:
                signal.forget()
                signal.remember(embedded or {})
            batch = self.batch(rows)
            if not explain:
                return self.task.records(batch, self.judge.results(batch))
            records, explanations = self.judge.explained(batch)
        for record, found in zip(records, explanations, strict=True):
            for verdict, explanation in zip(self.task.verdicts_in(record), found, strict=True):
                verdict["explanation"] = str(explanation)
        return records

    def rerun(self, texts: Texts) -> tuple[Doc, Any]:
        batch = self.batch([texts])
        return batch.docs[0], self.judge.results(batch)[0]

    def read_gold(
        self,
        reader: Reader,
        file: Data,
        split_by: str | None,
        unknown_labels: str,
        *,
        is_first: bool = True,
    ) -> Dataset:
        """`--label-map` is applied to the model along with the first file."""
        data = self.task.read_gold(reader, file, self.source.request, split_by)
        data = self.task.with_unknown_labels(data, unknown_labels)
        if is_first:
            return self.adopt_labels(data, reader.options.renames)
        return self.task.check_gold(data, self.predict)

    def adopt_labels(self, data: Dataset, renames: LabelMap) -> Dataset:
        if self.source.needs_docs and not self.source.labels:
            self.find_labels(data)
        self.judge.adopt_labels(data.label_names, renames, self.title)
        return self.task.check_gold(data, self.predict)

    def learn_from_training_rows(self, data: Dataset, seed: int) -> None:
        """Note the rows, so that none is ever taken for held-out, and let signals learn."""
        source, history = self.source, self.source.history
        source.history = replace(history, trained=np.union1d(history.trained, data.keys))
        known = data.take((data.positions(source.labels) >= 0) & (not data.has_tags))
        for kind in SIGNALS if len(known) else ():
            kind.learn(source, known.texts, known.positions(source.labels), seed)

    def write(self, folder: Path) -> None:
        # Left to itself, `spacy package` would rule out the later releases that can open this.
        others = [r for r in self.nlp.meta.get("requirements", []) if not r.startswith(_PACKAGE)]
        self.nlp.meta["requirements"] = [*others, f"{_PACKAGE}>={version(_PACKAGE)}"]
        self.nlp.to_disk(folder)

    def save(self, output: Path) -> None:
        with atomic_folder(output, PIPELINE) as folder:
            self.write(folder)
