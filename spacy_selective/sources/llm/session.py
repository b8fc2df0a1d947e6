"""Ask a live model about many rows at once, and pay for none of them twice."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import astuple, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...core.connection import DEFAULT_CONCURRENCY, Connection
from ...core.errors import SelectiveError, Unavailable, listed
from ...core.progress import finish_row
from ...core.stored import from_state, to_state
from ...core.turns import stepping_aside
from ..annotator import Answer
from ..base import Texts
from .cache import Cache, key_of
from .prompt import Wording
from .replies import read_reply
from .server import Failure, Reply, Server
from .styles import STYLES, Style
from .witness import NO_LABEL, STORED_RUNS, Run, Witness, answers_differ, output_of, trial_rows

Item = TypeVar("Item")
Result = TypeVar("Result")
_TRIES, _MOST_WITNESSES, _MOST_REMEMBERED, _TRUSTED_SECONDS = 3, 4, 100_000, 3600
_MOST_UNCHECKED = 256
"""Outside a command, the model is recognised again once this many rows have been paid for."""


class Session:
    """One model at one address, asked in one wording, for as long as it is taken to be the same.

    A thread gives up its turn at the pipeline whenever it waits for the server.
    """

    def __init__(
        self, connection: Connection, model: str, wording: Wording, spellings: Mapping[str, int]
    ) -> None:
        if (address := connection.address) is None:
            raise SelectiveError(
                f"llm:{model} needs the address of its server, which a pipeline never holds. Pass "
                "--base-url URL, or set OPENAI_BASE_URL. Your texts and OPENAI_API_KEY go there."
            )
        wording.check()
        self._connection, self._wording, self._spellings = connection, wording, spellings
        self._server, self._cache = Server(address, model), Cache()
        self._setting = address, model, astuple(wording), sorted(spellings.items())
        self._began, self._process, self._lock = time.monotonic(), os.getpid(), threading.Lock()
        self._places = threading.Semaphore(connection.concurrency or DEFAULT_CONCURRENCY)
        self._recognising = threading.Lock()
        self._runs: dict[Style, list[Run]] = {}
        self._names: set[str] = set()
        self._verdicts: dict[Witness, bool] = {}
        self._met: Witness | None = None
        self._asked: set[bytes] = set()
        """The latest requests, so that a row which is scored twice counts as no saving."""
        self._gives_logprobs = False
        self._unchecked = 0
        self.stray = ""
        """The latest reply to a row, or failure, in which no label was found."""

    def serves(self, model: str, wording: Wording, spellings: Mapping[str, int]) -> bool:
        """Return True if it asks in this way, and has recognised the model recently enough."""
        setting = self._connection.address, model, astuple(wording), sorted(spellings.items())
        is_fresh = time.monotonic() - self._began < _TRUSTED_SECONDS
        return is_fresh and setting == self._setting and os.getpid() == self._process

    def difference(self, witness: Witness) -> str | None:
        """Return a clause on how the live model differs from that of `witness`, or None."""
        self._live_runs(witness.style, 1)
        if others := sorted(self._names - set(witness.names)):
            return f"the server calls the model {listed(others)}, not {listed(witness.names)}"
        if witness not in self._verdicts:
            self._verdicts[witness] = answers_differ(
                witness.runs, lambda count: self._live_runs(witness.style, count)
            )
            if self._verdicts[witness]:
                self._disown(witness)
        return "another model answers under its name" if self._verdicts[witness] else None

    def meet(self, style: Style | None = None) -> Witness:
        """Return a witness of the live model: the cache's if it has met that model, or a new one.

        Without a `style`, the best one that the server takes is found by trying.
        """
        if self._met and style in (None, self._met.style) and not self.difference(self._met):
            return self._met
        plain = style.unforced if style else self._best_style()
        stored = self._cache.get(key := key_of(self._setting, to_state(plain))) or []
        known = (x for x in map(from_state, stored) if style in (None, x.style))
        usable = (x for x in known if x.style == plain or self._takes(x.style))
        self._met = next((x for x in usable if not self.difference(x)), None)
        if self._met is None:
            style = style or self._forced_if_better(plain)
            runs = tuple(self._live_runs(style, STORED_RUNS))
            self._met = Witness(style, tuple(sorted(self._names)), runs)
            self._verdicts[self._met] = False
            self._cache.put(key, [to_state(self._met), *stored][:_MOST_WITNESSES])
        return self._met

    def answers(
        self, rows: Sequence[Texts], calibrated: Witness | None, *, is_trial: bool = False
    ) -> list[Answer | None]:
        """Return the answer for each of `rows`, asked as the `calibrated` model was, if any.

        The cache is filed by witness, so it never gives one model's answers for another's.
        Afterwards, `difference` tells if the model was replaced meanwhile. That check can wait
        outside a command, and for a trial, which more rows follow.
        """
        witness = calibrated
        if witness is None or self.difference(witness):
            witness = self.meet(calibrated.style if calibrated else None)
        if witness.style.top_logprobs and not self._gives_logprobs:
            raise Unavailable(
                f"{self._server.shown} gives no log-probabilities, and the confidence was "
                "calibrated on them. Use a server that gives them, or calibrate again."
            )
        shelf = self._shelf(witness)
        keys = [key_of(shelf, list(row)) for row in rows]
        found = {key: self._cache.get(key) for key in keys}
        wanted = {key: row for key, row in zip(keys, rows, strict=True) if found[key] is None}
        self._connection.spent["cached"] += len(found.keys() - wanted.keys() - self._asked)
        if len(self._asked) > _MOST_REMEMBERED:
            self._asked.clear()
        self._asked.update(keys)
        found |= self._fetch(wanted, witness)
        self._unchecked += len(wanted)
        may_be_last = self._connection.is_command and not is_trial
        is_due = self._unchecked >= (1 if may_be_last else _MOST_UNCHECKED)
        if is_due and not self.difference(witness):
            self._check_again(witness)
        return [_unpacked(found[key]) for key in keys]

    def _shelf(self, witness: Witness) -> str:
        return key_of(self._setting, to_state(witness)).hex()

    def _check_again(self, witness: Witness) -> None:
        """Keep the answers since the last check if the model is still that of `witness`."""
        waiting, self._unchecked = self._cache.unchecked(self._shelf(witness)), 0
        # A long job makes thousands of checks, so noise has to fail two in a row to end it.
        checks = (partial(self._filled, [], witness.style) for _ in range(2))
        if all(answers_differ(witness.runs, runs) for runs in checks):
            self._disown(witness)
            self._start_over(set())
            self._verdicts[witness] = True
        elif self._names <= set(witness.names):
            self._cache.settle(waiting, keep=True)
        else:
            self._start_over(self._names - set(witness.names))

    def _disown(self, witness: Witness) -> None:
        """Delete the answers that no check followed: the new model may have given any of them."""
        self._cache.settle(self._cache.unchecked(self._shelf(witness)), keep=False)

    def _start_over(self, names: set[str]) -> None:
        """Forget what a replaced model answered. `names` are those seen of the new one."""
        self._names, self._runs, self._gives_logprobs = names, {}, False
        self._verdicts = {witness: True for witness, differs in self._verdicts.items() if differs}

    def _fetch(self, rows: Mapping[bytes, Texts], witness: Witness) -> dict[bytes, list[Any]]:
        names, failures, shelf = set[str](), list[Failure](), self._shelf(witness)

        def fetch(key: bytes) -> list[Any]:
            reply = self._ask(rows[key], witness.style)
            packed = _packed(self._read(reply, witness.style))
            if isinstance(reply, Failure):
                failures.append(reply)
            elif reply.model in witness.names:
                self._cache.put(key, packed, shelf)
            else:
                names.add(reply.model)
            if not packed:
                self.stray = reply.cause if isinstance(reply, Failure) else reply.text
            return packed

        fetched = dict(zip(rows, self._each(fetch, [*rows], finish_row), strict=True))
        # A server may reject one text as too long, and every text once the credit is used up.
        if any(x.is_rejected for x in failures) and isinstance(
            reply := self._first_reply(witness.style), Failure
        ):
            raise self._useless(reply)
        if names:  # The model was replaced just now.
            self._start_over(names)
        return fetched

    def _best_style(self) -> Style:
        lacks_logprobs = False
        for style in STYLES:
            if style.top_logprobs and (lacks_logprobs or self._wording.tags):
                continue
            reply = self._first_reply(style)
            # A model that reasons first can use up the limit before it writes anything.
            if isinstance(reply, Reply) and _has_spoken(reply):
                if not style.top_logprobs or reply.tokens:
                    return style
                lacks_logprobs = True
        if isinstance(reply, Failure):
            raise self._useless(reply)
        return style

    def _forced_if_better(self, plain: Style) -> Style:
        """Return `plain`, unless the model often names no label so, and does when it is forced."""
        forced, (run,) = replace(plain, forces_label=True), self._live_runs(plain, 1)
        has_own_words = len(self._spellings) > len(self._wording.labels)
        if 4 * run.count(NO_LABEL) <= len(run) or self._wording.tags or has_own_words:
            return plain
        is_taken = self._takes(forced)
        is_better = is_taken and self._live_runs(forced, 1)[0].count(NO_LABEL) < run.count(NO_LABEL)
        return forced if is_better else plain

    def _takes(self, style: Style) -> bool:
        reply = self._first_reply(style)
        return isinstance(reply, Reply) and (bool(reply.tokens) or not style.top_logprobs)

    def _first_reply(self, style: Style) -> Reply | Failure:
        """Return the reply to a trial row, and try a few where the first is refused or garbled."""
        for row in trial_rows(self._wording)[:_TRIES]:
            with stepping_aside():
                reply = self._ask(row, style, is_check=True)
            if reply.is_rejected if isinstance(reply, Failure) else reply.text or reply.is_cut:
                break
        return reply

    def _live_runs(self, style: Style, count: int) -> Sequence[Run]:
        if len(runs := self._runs.setdefault(style, [])) < count:
            with stepping_aside(), self._recognising:  # One thread pays, and all get the runs.
                self._filled(runs, style, count)
        return runs[:count]

    def _filled(self, runs: list[Run], style: Style, count: int) -> Sequence[Run]:
        """Add runs of the live model to `runs` until it has `count`, and return that many."""
        rows = trial_rows(self._wording)
        while len(runs) < count:
            found = self._each(lambda row: self._ask(row, style, is_check=True), rows)
            if not (replies := [reply for reply in found if isinstance(reply, Reply)]):
                raise self._useless(next(x for x in found if isinstance(x, Failure)))
            self._names.update(reply.model for reply in replies)
            self._gives_logprobs |= any(reply.tokens for reply in replies)
            runs.append(tuple(output_of(self._read(reply, style)) for reply in found))
        return runs[:count]

    def _useless(self, failure: Failure) -> SelectiveError:
        return Unavailable(
            f"{self._server.shown} takes no request for {self._setting[1]} ({failure.cause}). "
            "Check the model's name and --base-url. Any answers so far are cached."
        )

    def _ask(self, row: Texts, style: Style, *, is_check: bool = False) -> Reply | Failure:
        with self._places:
            reply = self._server.ask(self._wording.messages(row), style.parameters(self._wording))
        with self._lock:
            self._connection.spent.update(calls=1, checks=int(is_check))
            if isinstance(reply, Reply):
                self._connection.spent.update(input=reply.input_tokens, output=reply.output_tokens)
        return reply

    def _read(self, reply: Reply | Failure, style: Style) -> Answer | None:
        if isinstance(reply, Failure):
            return None
        count, tags, top = len(self._wording.labels), self._wording.tags, style.top_logprobs
        return read_reply(reply, self._spellings, count, tags=tags, logprobs=top > 0)

    def _each(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        finish: Callable[[], None] = lambda: None,
    ) -> list[Result]:
        """Return `work(item)` for each item, in order. After an error no further one is begun."""
        pool = ThreadPoolExecutor(self._connection.concurrency or DEFAULT_CONCURRENCY)
        with stepping_aside():
            try:
                futures = [pool.submit(work, item) for item in items]
                for future in as_completed(futures):
                    future.result()
                    finish()
                return [future.result() for future in futures]
            finally:  # Those under way are paid for, so they get cached.
                pool.shutdown(cancel_futures=True)


def _has_spoken(reply: Reply) -> bool:
    text = reply.text.rpartition("</think>")[2].strip()
    return bool(text) and not text.startswith("<think>")


def _packed(answer: Answer | None) -> list[Any]:
    if answer is None:
        return []
    return [answer.probabilities.tolist(), answer.logits.tolist(), dict(answer.features)]


def _unpacked(packed: Sequence[Any]) -> Answer | None:
    return Answer(np.array(packed[0]), np.array(packed[1]), packed[2]) if packed else None
