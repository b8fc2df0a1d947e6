"""Free the words that scored texts add to a vocabulary, also while calls overlap."""

import contextlib
import os
import threading
import time

from spacy.language import Language
from spacy.pipeline import EntityRecognizer

from ..core.turns import Turns, stepping_aside

_MOST_STRINGS = 5_000
_SECONDS_A_STRING = 1e-5


class Zone:
    """One spaCy memory zone for all calls that overlap, since its end frees the words of all.

    It ends with the last of them. Only the thread that has the turn touches it.
    """

    def __init__(self) -> None:
        self.turns, self._calls, self._stack = Turns(), 0, contextlib.ExitStack()
        self._ended, self._labels = threading.Event(), set[str]()
        self._start, self._limit, self._deadline = 0, _MOST_STRINGS, 0.0

    def join(self, nlp: Language) -> None:
        """Add a call, and begin a zone if it is the only one."""
        if self._calls and (added := len(nlp.vocab.strings) - self._start) > self._limit:
            self._await_end(added)
        if not self._calls:
            self._stack.enter_context(nlp.memory_zone())
            self._start, self._limit, self._deadline = len(nlp.vocab.strings), _MOST_STRINGS, 0.0
            self._ended = threading.Event()
        self._calls += 1

    def _await_end(self, added: int) -> None:
        """Hold a new call back, so that a zone ends even if calls never stop overlapping.

        One slow call must not stop all others. So they wait only briefly, and try again for twice
        as long once the zone has doubled. Its size is thus bounded by the time of the slowest call.
        """
        ended, limit = self._ended, self._limit
        deadline = self._deadline = self._deadline or time.monotonic() + added * _SECONDS_A_STRING
        with stepping_aside():
            ended.wait(deadline - time.monotonic())
        if not ended.is_set() and limit == self._limit:
            self._limit, self._deadline = 2 * added, 0.0

    def leave(self, nlp: Language) -> None:
        """Take a call away, and end the zone if it was the last."""
        ners = (pipe for _, pipe in nlp.pipeline if isinstance(pipe, EntityRecognizer))
        self._labels.update(label for ner in ners for label in ner.labels)
        self._calls -= 1
        if not self._calls:
            self._stack.close()
            while self._labels:
                nlp.vocab.strings.add(self._labels.pop())
            self._ended.set()


_zones: dict[tuple[int, int], Zone] = {}


def zone_of(nlp: Language) -> Zone:
    """Return the zone of the pipeline's vocabulary in this process."""
    key = os.getpid(), id(nlp.vocab)
    return _zones.get(key) or _zones.setdefault(key, Zone())
