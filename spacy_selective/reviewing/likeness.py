"""Find, in a stream, the rows that are most like those of some files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from ..core.errors import SelectiveError, note
from ..core.identity import content_keys
from ..core.labels import label_key
from ..core.numeric import Array
from ..datasets.dataset import TextRow
from ..datasets.examples import examples_of, text_columns
from ..datasets.new_labels import describe, refuse_typos, typed_labels
from ..io.marks import place_of
from ..io.options import Data, ReadOptions
from ..io.rows import Reader
from ..judge.gold import teaching_line
from ..judge.judge import Judge
from ..sources.base import Texts
from .subjects import Lowest, embedder

_CHOICE = 2
"""The rows for new labels are spread over this many times as many of the nearest."""
_MOST_COMPARED = 1000
"""Of a longer file, a random sample of this many rows stands for it."""
_NEAREST_SHARE = 0.25
"""A row is compared with the nearest part of a file, since a file may hold several subjects."""


@dataclass
class _Subject:
    examples: Sequence[Texts]
    is_new_label: bool
    """If so, rows that the pipeline answers are drawn too, since it cannot be right on those."""
    nearest: Lowest[tuple[int, TextRow]]
    vectors: Array | None = None


class Likeness:
    """Keeps the rows of a stream that are nearest to each of some subjects.

    A subject is a file, or one new label in a file of answers to `review`.
    """

    def __init__(self, judge: Judge, count: int, audit: int) -> None:
        """Get ready to pick `count` rows, none of which is among `audit` others."""
        self._judge, self._count, self._kept = judge, count, _CHOICE * count + audit
        self._subjects: list[_Subject] = []
        self._asked = set[int]()
        self._embed: Callable[[Sequence[Texts]], Array] | None = None

    def read(self, file: Data, reader: Reader) -> None:
        """Take the subjects of `file`. Those of its rows that were tasks are not drawn again."""
        judge, given = self._judge, reader.options
        # Options on a table's layout are for the traffic alone.
        reader = Reader(ReadOptions(label_map=given.label_map), reader.output)
        with reader.open(file, plain_text=True) as found:
            found.require_some()
            if found.columns.has(given.text_a):
                found.columns = replace(found.columns, options=given)
            columns = text_columns(found, judge.inputs, labelled=False)[1]
            sample, asked = Lowest[Texts](_MOST_COMPARED), set[int]()
            for row in (x for x in examples_of(found, judge.inputs, columns) if x.scorable):
                key = int(content_keys([row.texts])[0])
                sample.add(key, key, row.texts)
                asked.update([key] if place_of(row.fields) else ())
        if not sample.items():
            raise SelectiveError(f"{found.name} has no text for --like. Give a file with rows.")
        self._asked |= asked
        new = self._new_labels(file, reader) if asked else []
        for examples in new or [sample.items()]:
            self._subjects.append(_Subject(examples, bool(new), Lowest(self._kept)))

    def _new_labels(self, file: Data, reader: Reader) -> list[list[Texts]]:
        """Return the texts of each label that reviewers added in the tasks `file`."""
        gold, source = self._judge.task.gold, self._judge.source
        if not gold.new_label_effect:
            return []
        try:
            data = gold.read(reader, file, source.request, None)
        except SelectiveError as error:
            note(f"All rows of the tasks count for --like, as no answers were read. {error}")
            return []
        if new := typed_labels(data, source.labels):
            refuse_typos([data], new, source.labels, reader.options.renames)
            note(
                f"{describe(data.name, new)} The tasks are rows like those. Once they are "
                f"answered, add their file to {teaching_line(self._judge, data.name)}"
            )
        texts = defaultdict[str, list[Texts]](list)
        for row in data.scorable().examples:
            for name in data.names_in(row):
                texts[label_key(name)].append(row.texts)
        return [texts[key][:_MOST_COMPARED] for key in map(label_key, new) if texts[key]]

    def see(self, rows: Sequence[tuple[int, TextRow, bool]]) -> None:
        """Take the next rows of the stream, each as (content key, row, whether it abstains)."""
        takes_any = any(subject.is_new_label for subject in self._subjects)
        if not (rows := [x for x in rows if x[0] not in self._asked and (x[2] or takes_any)]):
            return
        texts = [row.texts for _, row, _ in rows]
        if self._embed is None:  # Without an encoder, words are weighted on the first rows too.
            examples = chain.from_iterable(subject.examples for subject in self._subjects)
            self._embed = embedder(self._judge, [*examples, *texts])
        vectors = self._embed(texts)
        for subject in self._subjects:
            if subject.vectors is None:
                subject.vectors = self._embed(subject.examples)
            compared = max(round(_NEAREST_SHARE * len(subject.examples)), 1)
            cosines = np.sort(vectors @ subject.vectors.T, axis=1)[:, -compared:].mean(axis=1)
            for (key, row, abstains), cosine in zip(rows, cosines.tolist(), strict=True):
                if abstains or subject.is_new_label:
                    subject.nearest.add(key, -cosine, (key, row))

    def candidates(self, taken: Collection[int]) -> list[TextRow]:
        """Return the nearest rows whose keys are not `taken`, with the subjects taking turns.

        For new labels there are more than were asked for, to choose varied ones from: the nearest
        rows alone would show neither a label's other wordings nor where it ends.
        """
        count = self._count * (_CHOICE if any(x.is_new_label for x in self._subjects) else 1)
        queues = [[x for x in s.nearest.items() if x[0] not in taken] for s in self._subjects]
        return list(dict(filter(None, chain(*zip_longest(*queues)))).values())[:count]
