"""Rows through a pipeline: as far as one of our components, and then through its judge."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy.tokens import Doc

from ..calibration.selector import Selector
from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError
from ..core.header import Header
from ..core.labels import LabelMap
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.table import SignalTable
from ..data.docs import make_doc, make_pair
from ..data.examples import Dataset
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
        """As Docs that the components before ours have seen, if the source needs those."""
        if not self.source.needs_docs:
            return Batch(self.inputs, bare=rows)
        nlp, names = self.nlp, self.nlp.pipe_names
        docs = (
            make_pair(nlp, *row) if len(row) == 2 else make_doc(nlp, "".join(row)) for row in rows
        )
        return Batch(self.inputs, list(nlp.pipe(docs, disable=names[names.index(self.name) :])))

    def trial(self, data: Dataset) -> Batch:
        """A few rows, to see what the pipeline makes of them."""
        rows = [example.texts for example in data.examples if example.scorable]
        return self.batch(rows[:_TRIAL_ROWS] or data.texts[:1])

    def predict(
        self,
        rows: Sequence[Texts],
        header: Header | None = None,
        wanted: Collection[str] = (),
        title: str = "Scoring",
    ) -> Predictions:
        """The table of all rows, and which have no prediction. No Doc is kept."""
        done, unscored = 0, list[Unscored]()

        def observe(chunk: list[Texts]) -> SignalTable:
            nonlocal done
            found = self.judge.observe(self.batch(chunk), header, wanted)
            unscored.extend(
                own._replace(row=own.row + done, subject=None) for own in found.unscored
            )
            table, done = replace(found.table, rows=found.table.rows + done), done + len(chunk)
            return table

        return Predictions(SignalTable.join(run_rows(title, rows, observe)), unscored)

    def grade(
        self, data: Dataset, header: Header | None = None, wanted: Collection[str] = ()
    ) -> Graded:
        """With these columns of the header's signals: by default, those of the selector."""
        if header is None and self.judge.selector is not None:
            header, wanted = self.selector.header, self.selector.widths
        found = self.predict(data.texts, header, wanted, f"Scoring {data.name}")
        return self.task.grade(found, data, self.title)

    def records(self, rows: Sequence[Texts]) -> list[Record]:
        """For one chunk. Nothing is kept from it, so a resumed run gives the very same digits."""
        for signal in self.judge.signals:
            signal.forget()
        with _forgetting_words(self.nlp) if self.source.needs_docs else contextlib.nullcontext():
            batch = self.batch(rows)
            return self.task.records(batch, self.judge.results(batch))

    def rerun(self, texts: Texts) -> tuple[Doc, Any]:
        batch = self.batch([texts])
        return batch.docs[0], self.judge.results(batch)[0]

    def read_gold(
        self, reader: Reader, file: Data, split_by: str | None, *, is_first: bool = True
    ) -> Dataset:
        """`--label-map` is applied to the model along with the first file."""
        data = self.task.read_gold(reader, file, self.source.request, split_by)
        if is_first:
            self.adopt_labels(data, reader.options.renames)
        else:
            self.task.check_gold(data, self.predict)
        return data

    def adopt_labels(self, data: Dataset, renames: LabelMap) -> None:
        if not self.source.labels:  # Some components show their labels only on a Doc.
            self.source.predict(self.trial(data), None, None)
        self.judge.adopt_labels(data.label_names, renames, self.title)
        self.task.check_gold(data, self.predict)

    def learn_from_training_rows(self, data: Dataset, seed: int) -> None:
        """Note the rows, so that none is ever taken for held-out, and let signals learn."""
        source, history = self.source, self.source.history
        source.history = replace(history, trained=np.union1d(history.trained, data.keys))
        for kind in SIGNALS:
            kind.learn(source, data.texts, data.positions(source.labels), seed)

    def write(self, folder: Path) -> None:
        # Left to itself, `spacy package` would rule out the later releases that can open this.
        others = [r for r in self.nlp.meta.get("requirements", []) if not r.startswith(_PACKAGE)]
        self.nlp.meta["requirements"] = [*others, f"{_PACKAGE}>={version(_PACKAGE)}"]
        self.nlp.to_disk(folder)

    def save(self, output: Path) -> None:
        with atomic_folder(output, PIPELINE) as folder:
            self.write(folder)


@contextlib.contextmanager
def _forgetting_words(nlp: Language) -> Iterator[None]:
    """A memory zone that spares the labels which an `ner` takes on from earlier components."""
    labels: list[str] = []
    try:
        with nlp.memory_zone():
            try:
                yield
            finally:
                parts = [part for _, part in nlp.pipeline if isinstance(part, EntityRecognizer)]
                labels = [label for part in parts for label in part.labels]
    finally:
        for label in labels:
            nlp.vocab.strings.add(label)
