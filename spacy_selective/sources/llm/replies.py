"""Read the label in a reply, and turn its tokens' log-probabilities into one for each label."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ...core.labels import label_key
from ...core.numeric import Array
from ...io.exports.answers import structured
from ..annotator import Answer, position_of, words_in
from ..chosen import spread
from .server import Reply, Token

LEFT_OVER = "mass_outside_labels"
"""The signal with the log of the probability that went to anything but a label."""
_LEAD_IN = re.compile(r"^[\s*#-]*(?:(?:final )?answer|labels?|category|tags)[\s*]*:", re.IGNORECASE)
_IGNORED = re.compile(r"""[\s_"'`*.▁Ġ]|(?<=\w)-""")
_ENDS_A_WORD = re.compile(rb"$|[\n\r.,;:!\"'`*<}]")
_LEAST, _LEAST_LEFT, _TAG_DOUBT = 1e-10, 1e-7, 1e-3


def read_reply(
    reply: Reply, spellings: Mapping[str, int], count: int, *, tags: bool, logprobs: bool
) -> Answer | None:
    """Return the answer in `reply`, among `count` labels, or None if it has no usable one.

    `spellings` has the position of each word that names a label. With `logprobs`, a reply that
    lacks them has no answer, since its label alone would count as certain.
    """
    text = reply.text.rpartition("</think>")[2].strip().removeprefix("```json").strip("`").strip()
    if text.startswith("<think>") or not text:
        return None
    if tags:
        return None if reply.is_cut else _tags(text, spellings, count)
    words = [x for x in _candidates(text, reply.is_cut) if position_of(x, spellings) is not None]
    if len(positions := {position_of(word, spellings) for word in words}) != 1:
        return None
    (position,) = np.array([*positions])
    if not logprobs:
        probabilities, logits = spread(np.array([position]), np.ones(1), count)
        return Answer(probabilities[0], logits[0])
    tokens = _from_label_on(reply.tokens, text, str(words[0]))
    return _with_probabilities(tokens, position, spellings, count) if tokens else None


def _candidates(text: str, is_cut: bool) -> list[Any]:
    """Return where a reply may have its label: a JSON object's, or the first and the last line."""
    if isinstance(value := structured(text), dict):
        named = (
            v for k, v in value.items() if label_key(k) in ("label", "labels", "answer", "tags")
        )
        return [*named] or [*value.values()][: len(value) == 1]
    lines = text.splitlines()
    whole = lines[:-1] if is_cut else lines  # A label that is cut short can spell another.
    ends = [*whole[:1], *([] if is_cut else whole[-1:])]
    return [form.strip() for x in ends for form in (_LEAD_IN.sub("", x).removeprefix("- "), x)]


def _tags(text: str, spellings: Mapping[str, int], count: int) -> Answer | None:
    is_object = isinstance(structured(text), dict)
    lines = (_LEAD_IN.sub("", line).strip().removeprefix("- ") for line in text.splitlines())
    value = next(iter(_candidates(text, False)), None) if is_object else "\n".join(lines)
    words = words_in(value, spellings, are_tags=True)
    named = [x for x in (position_of(word, spellings) for word in words or ()) if x is not None]
    if words is None or (words and not named):
        return None
    return Answer.of_tags(
        np.where(np.isin(np.arange(count), named), 1 - _TAG_DOUBT, _TAG_DOUBT), {}
    )


def _bytes(token: Token) -> bytes:
    return bytes(x % 256 for x in token.utf8) if token.utf8 else token.token.encode()


def _probability(token: Token) -> float:
    is_known = token.logprob is not None and not math.isnan(token.logprob)
    return math.exp(min(token.logprob or 0, 0)) if is_known else 0.0


def _key(spelled: bytes) -> bytes:
    """Return a key for the start of a label. It is bytes, as a token can end inside a character."""
    text = _IGNORED.sub("", spelled.decode(errors="surrogateescape").casefold())
    return text.encode(errors="surrogateescape")


def _from_label_on(tokens: Sequence[Token], text: str, word: str) -> Sequence[Token]:
    """Return the tokens from the one in which the label `word` starts, in the reply `text`."""
    pieces, said = [*map(_bytes, tokens)], text.encode()
    name = word.strip("\"'`*. ").encode()
    is_first = name in said.partition(b"\n")[0] and not text.startswith("{")
    place = said.find(name) if is_first else said.rfind(name)
    if (start := b"".join(pieces).rfind(said)) < 0 or place < 0:
        return tokens if place <= 1 else ()
    ends = accumulate(map(len, pieces))
    return tokens[sum(end <= start + place for end in ends) :]


def _with_probabilities(
    tokens: Sequence[Token], position: int, spellings: Mapping[str, int], count: int
) -> Answer:
    masses = _masses(tokens, position, {_key(k.encode()): v for k, v in spellings.items()}, count)
    left_over, is_unseen = max(1 - masses.sum(), 0.0), masses == 0
    # A label outside the top tokens has at most the mass that is left, and that of the last one.
    least_shown = min(map(_probability, tokens[0].top_logprobs or tokens[:1]))
    masses[is_unseen] = min(left_over / max(is_unseen.sum(), 1), least_shown or 1)
    probabilities = np.maximum(masses, _LEAST) / np.maximum(masses, _LEAST).sum()
    logits = np.log(probabilities)
    # The answer stays the label that was written, also if sampling or spellings favour another.
    logits[position] = max(logits[position], np.delete(logits, position).max() + 1e-3)
    return Answer(probabilities, logits, {LEFT_OVER: math.log(max(left_over, _LEAST_LEFT))})


def _masses(tokens: Sequence[Token], position: int, keys: Mapping[bytes, int], count: int) -> Array:
    """Return the probability that the model would have written each label, in any spelling.

    Follow the tokens that it wrote until they leave only one label. At each step, another token
    takes its probability to the labels that it could start.
    """

    def begun_by(spelled: bytes) -> set[int]:
        key = _key(spelled)
        return {label for name, label in keys.items() if key and name.startswith(key)}

    written, reached, branches = b"", 1.0, []
    for token in tokens:
        for other in token.top_logprobs or ():
            if (piece := _bytes(other)) != _bytes(token):
                is_end = _key(written) in keys and _ENDS_A_WORD.match(piece)
                labels = {keys[_key(written)]} if is_end else begun_by(written + piece)
                branches.append((sorted(labels), reached * _probability(other)))
        written, reached = written + _bytes(token), reached * _probability(token)
        if _key(written) and len(begun_by(written)) < 2:
            break
    masses = np.zeros(count)
    masses[position] = reached
    # What a token leaves open among several labels is shared as the narrower branches share.
    for among, mass in sorted(branches, key=lambda branch: len(branch[0])):
        if among:
            shares = masses[among] + _LEAST
            masses[among] += mass * shares / shares.sum()
    return masses
