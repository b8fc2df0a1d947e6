"""How a Doc holds two texts, and how any string at all becomes a Doc."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator

import spacy
from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError, first_line

Text = str | Span | Doc
SEPARATOR = " ||| "
_OFFSETS = "selective_pair"
_SHORTENED = "selective_shortened"
_SURROGATE = re.compile("[\ud800-\udfff]")
# spaCy's tokenizer takes quadratic time on an unbroken run of punctuation or emoji.
_LONG_RUN = re.compile(r"(?<!\S)\S{1000,}")
_PIECE = 50
_locks: dict[tuple[int, int], threading.RLock] = {}


def blank(lang: str) -> Language:
    try:
        return spacy.blank(lang)
    except ImportError as error:
        raise SelectiveError(
            f"spaCy cannot set up --lang {lang}: {first_line(error)}. Use xx for any language."
        ) from error


def make_pair(nlp: Language, a: str | Span | Doc, b: str | Span | Doc) -> Doc:
    """Build the Doc that stands for the pair (a, b), ready for `nlp(...)` or `nlp.pipe`.

    Either side may hold any text, the separator too. Sides that together exceed
    `nlp.max_length` are shortened, and the result is then marked `truncated`.
    """
    first, second = text_of(a), text_of(b)
    room = nlp.max_length - len(SEPARATOR)
    shortened = len(first) + len(second) > room
    if shortened:
        first = first[: max(room // 2, room - len(second))]
        second = second[: room - len(first)]
    doc = make_doc(nlp, first + SEPARATOR + second)
    start = len(first) + len(SEPARATOR)
    doc.user_data[_OFFSETS] = (0, len(first), start, start + len(second))
    if shortened:
        doc.user_data[_SHORTENED] = True
    opening = doc.char_span(start, start + 1, alignment_mode="expand") if second else None
    if opening:
        opening[0].is_sent_start = True
    return doc


def make_doc(nlp: Language, text: str) -> Doc:
    """Like `nlp.make_doc`, for text that it would refuse or stall on. Offsets are kept."""
    kept = text_of(text)[: nlp.max_length]
    if isinstance(nlp.tokenizer, Tokenizer) and len(kept) >= 1000 and _LONG_RUN.search(kept):
        words, spaces = [], []
        for piece in _pieces(kept):
            for token in nlp.tokenizer(piece):
                words.append(token.text)
                spaces.append(bool(token.whitespace_))
        doc = Doc(nlp.vocab, words=words, spaces=spaces)
    else:
        doc = nlp.make_doc(kept)
    if len(kept) < len(text):
        doc.user_data[_SHORTENED] = len(text)
    return doc


def _pieces(text: str) -> Iterator[str]:
    done = 0
    for run in _LONG_RUN.finditer(text):
        # The run's last piece stays with what follows, which may start with its space.
        for cut in range(run.start() + _PIECE, run.end(), _PIECE):
            yield text[done:cut]
            done = cut
    yield text[done:]


def text_of(value: str | Span | Doc) -> str:
    """The text, with U+FFFD for each lone surrogate, which no tokenizer accepts."""
    if isinstance(value, Span | Doc):
        return value.text
    if not isinstance(value, str):
        raise SelectiveError(
            f"A text must be a str, Span or Doc, not {type(value).__name__}. "
            'Pass "" for a missing text: it abstains with the reason `empty`.'
        )
    return value if value.isascii() else _SURROGATE.sub("\ufffd", value)


def split_pair(text: str) -> tuple[str, str] | None:
    """The two sides of a text that holds the separator exactly once."""
    at = text.find(SEPARATOR)
    if at < 0 or text.find(SEPARATOR, at + 1) >= 0:
        return None
    return text[:at], text[at + len(SEPARATOR) :]


def texts_of(doc: Doc, inputs: str) -> tuple[str, ...] | None:
    """What a model with these `inputs` reads from a Doc, or None where a pair is missing."""
    text = doc.text
    if inputs == "text":
        return (text,)
    offsets = doc.user_data.get(_OFFSETS)
    if offsets is not None and offsets[3] == len(text):
        return text[offsets[0] : offsets[1]], text[offsets[2] : offsets[3]]
    return split_pair(text)


def was_shortened(doc: Doc) -> bool:
    return _SHORTENED in doc.user_data


def whole_length(doc: Doc) -> int:
    """Of the text that `make_doc` was given."""
    return max(int(doc.user_data.get(_SHORTENED, 0)), len(doc.text))


@contextlib.contextmanager
def forgetting_words(nlp: Language) -> Iterator[None]:
    """A memory zone that spares the labels which an `ner` takes on from earlier components.

    Threads take turns, since the end of a zone frees its new words for all of them.
    """
    labels: list[str] = []
    with _locks.setdefault((os.getpid(), id(nlp.vocab)), threading.RLock()):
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
