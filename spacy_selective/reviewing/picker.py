"""Pick rows from a stream: a random audit, and the uncertain rows that teach most."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..core.identity import content_keys, digest
from ..datasets.dataset import TextRow
from ..datasets.gold import Decision, earlier_decisions
from ..io.marks import AUDIT, SAMPLE, TASK, UNCERTAIN, task_name
from ..judge.judge import Judge
from .frames import Frame
from .likeness import Likeness
from .subjects import DOUBTS, Lowest, doubts_of, subjects_of

_POOL = 5
"""The uncertain rows are spread over the subjects of this many times as many."""
_MOST_SUBJECTS = 200
_UNFAMILIAR_SHARE = 0.2
"""A few show what is new. More would teach little, as most fit no label."""


class Picker:
    """Draws `audit` random rows and `uncertain` hard ones, in memory bounded by those counts.

    The hard ones are the least confident, or with `like`, those nearest to its examples.
    """

    def __init__(
        self, judge: Judge, audit: int, uncertain: int, seed: int, like: Likeness | None = None
    ) -> None:
        self._like = like
        self._judge, self._uncertain, self._seed = judge, uncertain, seed
        self._random, self._seen = random.Random(seed), judge.seen
        self._audit = Lowest[TextRow](audit)
        self._unsure = Lowest[TextRow](_POOL * uncertain + audit)
        self._unfamiliar = Lowest[TextRow](_POOL * uncertain + audit)
        self._previous: Sequence[str] = ()
        self._frame = Frame()
        self.count, self.decisions = 0, Counter[Decision]()

    def see(self, chunk: Sequence[TextRow]) -> None:
        """Take the next rows of the stream. They are scored only if uncertain ones are wanted."""
        for row in chunk:
            self.count += 1
            self.decisions.update(earlier_decisions(row.fields))
            # A log that has grown gives much the same audit again, and those rows count once.
            name = digest([str(self.count), *self._previous, *row.texts]) % 2**40
            row = replace(row, task=(f"{name:010x}", ""))
            self._previous = row.texts
            if row.scorable:
                self._audit.add(self.count, self._random.random(), row)
        self._frame = self._frame.adding(content_keys(row.texts for row in chunk if row.scorable))
        if not self._uncertain:
            return
        texts, task = [row.texts for row in chunk], self._judge.task
        keys = content_keys(texts)
        records, is_new = self._judge.records(texts), ~self._seen.find(keys)
        found = zip(chunk, records, keys.tolist(), is_new, strict=True)
        if self._like:
            self._like.see([(k, row, bool(doubts_of(task, x))) for row, x, k, new in found if new])
            return
        for row, record, key, new in found:
            doubts = [
                (task.review.sureness(verdict) or 0, verdict["abstain_reason"])
                for verdict in task.view.verdicts_in(record)
                if verdict["abstain_reason"] in DOUBTS
            ]
            if doubts and new:
                confidence, reason = min(doubts)
                if reason == "unfamiliar":  # Its confidence means nothing, and its hash is random.
                    self._unfamiliar.add(key, key, row)
                else:
                    self._unsure.add(key, confidence, row)

    def picked(self) -> list[tuple[TextRow, dict[str, str]]]:
        """Return the rows with their marks, shuffled. The audit keeps the order of its draw."""
        audit = self._audit.items()
        taken = set(content_keys(row.texts for row in audit).tolist())
        if self._like:
            uncertain = self._spread(self._like.candidates(taken), self._uncertain)
        else:
            uncertain = self._hardest(taken)
        self._random.shuffle(uncertain)
        queues = {AUDIT: self._marked(audit, AUDIT), UNCERTAIN: self._marked(uncertain, UNCERTAIN)}
        kinds = [AUDIT] * len(audit) + [UNCERTAIN] * len(uncertain)
        self._random.shuffle(kinds)
        return [next(queues[kind]) for kind in kinds]

    def _hardest(self, taken: Collection[int]) -> list[TextRow]:
        unsure, unfamiliar = (
            [row for row in pool.items() if int(content_keys([row.texts])[0]) not in taken]
            for pool in (self._unsure, self._unfamiliar)
        )
        share = max(round(_UNFAMILIAR_SHARE * self._uncertain), self._uncertain - len(unsure))
        rows = self._spread(unfamiliar, share)
        return rows + self._spread(unsure, self._uncertain - len(rows))

    def _spread(self, pool: Sequence[TextRow], count: int) -> list[TextRow]:
        """Return `count` rows: the first of each subject, then the second of each, and so on."""
        pool = pool[: _POOL * count]
        if len(pool) <= count:
            return list(pool)
        texts, turns = [row.texts for row in pool], []
        earlier = Counter[int]()
        for subject in subjects_of(self._judge, texts, min(count, _MOST_SUBJECTS), self._seed):
            turns.append(earlier[subject])
            earlier[subject] += 1
        return [pool[index] for index in np.argsort(turns, kind="stable")[:count]]

    def _marked(
        self, rows: Sequence[TextRow], kind: str
    ) -> Iterator[tuple[TextRow, dict[str, str]]]:
        batch = digest(
            [kind, str((self._seed, self.count)), *(x for row in rows for x in row.texts)]
        )
        for place, row in enumerate(rows, start=1):
            name = row.task[0] if row.task and kind == AUDIT else ""
            task = task_name(batch, place, name)
            yield row, {SAMPLE: kind, TASK: self._frame.noted_in(task) if kind == AUDIT else task}
