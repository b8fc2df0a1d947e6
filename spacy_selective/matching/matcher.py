"""Match one new text at a time against known texts, as a server needs to."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from spacy.language import Language

from ..core.errors import SelectiveError
from ..core.limits import DEFAULT_CANDIDATES
from ..core.numeric import Array
from ..core.progress import chunks_of
from ..io.docs import Text, text_of
from ..io.options import PathName
from ..judge.opening import judge_of
from .index import Index
from .pairing import Pairing


class Matcher:
    """A searchable set of known texts, which are numbered from 0 as they are added.

    `nlp` is a loaded pipeline for pairs, `texts` are the first known texts, and `as_label` is the
    label that means a match. `find` judges the nearest `candidates` texts by the sentence encoder
    `sts_model`, which defaults to the pipeline's. `component` chooses among several selective
    components. Threads may share a matcher, on the same terms as they may share `score`.
    """

    def __init__(
        self,
        nlp: Language,
        texts: Iterable[Text] = (),
        *,
        as_label: str,
        candidates: int = DEFAULT_CANDIDATES,
        sts_model: PathName | None = None,
        component: str | None = None,
    ) -> None:
        if not isinstance(nlp, Language):
            raise SelectiveError("Matcher takes a loaded pipeline. Pass it spacy.load(FOLDER).")
        judge = judge_of(nlp, component, "This pipeline")
        self._pairing = Pairing(nlp, judge, as_label, candidates, sts_model, against=True)
        self._index, self._lock, self._count = Index(), threading.Lock(), 0
        self._known: list[tuple[int, str, Array]] = []
        self._places: dict[str, int] = {}
        self.add(texts)

    def __len__(self) -> int:
        return self._count

    def add(self, texts: Iterable[Text]) -> None:
        """Embed `texts` and add them to the known texts, under the next numbers.

        An empty text, or a copy of a known one, uses up a number but is never returned by `find`.
        Raises SelectiveError if `texts` is a single text or a whole table.
        """
        if isinstance(texts, Text) or not isinstance(texts, Iterable) or hasattr(texts, "columns"):
            raise SelectiveError("Matcher takes a list of texts: [text], or one column of a table.")
        given = [*map(text_of, texts)]
        with self._lock:
            for chunk in chunks_of(given, lambda text: [text]):
                new: dict[str, tuple[int, str]] = {}
                for number, text in enumerate(chunk, start=self._count):
                    if text.strip() and text.strip() not in self._places:
                        new.setdefault(text.strip(), (number, text))
                if new:
                    self._index.add(vectors := self._pairing.embed(list(new)))
                    for (key, row), vector in zip(new.items(), vectors, strict=True):
                        self._places[key] = len(self._known)
                        self._known.append((*row, vector))
                self._count += len(chunk)

    def find(self, text: Text) -> list[dict[str, Any]]:
        """Judge `text` against its nearest known texts, and return a record for each of them.

        A record has the known text's `index` and `text`, the fields of the pair's prediction, its
        `similarity`, and `matches`, which is True if `as_label` was answered. Matches come first,
        from the most confident down. An empty text gives an empty list.
        """
        text, pairing = text_of(text), self._pairing
        if not text.strip():
            return []
        with self._lock:
            copy = self._places.get(text.strip())
            vector = pairing.embed([text])[0] if copy is None else self._known[copy][2]
            nearest = self._index.nearest(vector[None], pairing.candidates + 1)[0].tolist()
            others = [self._known[place] for place in nearest if place not in (-1, copy)]
            found = [] if copy is None else [(self._known[copy], pairing.copy_record())]
        if others := [x for x in others[: pairing.candidates] if pairing.is_near(x[2] @ vector)]:
            vectors = np.array([(vector, other[2]) for other in others])
            records = pairing.records([(text, other[1]) for other in others], vectors)
            found += zip(others, map(pairing.written, records, vectors), strict=True)
        rows = [
            {"index": number, "text": known, **record, "matches": pairing.accepts(record)}
            for (number, known, _), record in found
        ]
        sureness = pairing.judge.task.review.sureness
        return sorted(rows, key=lambda row: -(sureness(row) or 0) if row["matches"] else 1)
