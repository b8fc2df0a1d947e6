"""How a Doc holds two texts, and how any string at all becomes a Doc."""

import contextlib
import re
from collections.abc import Iterator

import spacy
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError, first_line
from .zones import zone_of

Text = str | Span | Doc
SEPARATOR = " ||| "
_OFFSETS = "selective_pair"
_SHORTENED = "selective_shortened"
_SURROGATE = re.compile("[\ud800-\udfff]")
# spaCy's tokenizer takes quadratic time on an unbroken run of punctuation or emoji.
_LONG_RUN = re.compile(r"(?<!\S)\S{1000,}")
_PIECE = 50


def blank(lang: str) -> Language:
    """Return a blank spaCy pipeline for `lang`, or raise SelectiveError if spaCy cannot make it."""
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
    """Tokenize `text` into a Doc, also where `nlp.make_doc` would refuse it or stall.

    Character offsets are kept. A text over `nlp.max_length` is cut short, as `was_shortened` then
    reports.
    """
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
    """Return the text of `value`, with U+FFFD for each lone surrogate, which no tokenizer accepts.

    Raises SelectiveError for any other type.
    """
    if isinstance(value, Span | Doc):
        return value.text
    if not isinstance(value, str):
        raise SelectiveError(
            f"A text must be a str, Span or Doc, not {type(value).__name__}. "
            'Pass "" for a missing text: it abstains with the reason `empty`.'
        )
    return value if value.isascii() else _SURROGATE.sub("\ufffd", value)


def split_pair(text: str) -> tuple[str, str] | None:
    """Return the two sides of `text`, or None unless it holds the separator exactly once."""
    start = text.find(SEPARATOR)
    if start < 0 or text.find(SEPARATOR, start + 1) >= 0:
        return None
    return text[:start], text[start + len(SEPARATOR) :]


def texts_of(doc: Doc, inputs: str) -> tuple[str, ...] | None:
    """Return the texts that a model reads from `doc`: one if `inputs` is `text`, and otherwise two.

    Returns None if a pair is needed and the Doc holds none.
    """
    text = doc.text
    if inputs == "text":
        return (text,)
    offsets = doc.user_data.get(_OFFSETS)
    if offsets is not None and offsets[3] == len(text):
        return text[offsets[0] : offsets[1]], text[offsets[2] : offsets[3]]
    return split_pair(text)


def was_shortened(doc: Doc) -> bool:
    """Return True if `make_doc` or `make_pair` cut the text of `doc` to fit `nlp.max_length`."""
    return _SHORTENED in doc.user_data


def whole_length(doc: Doc) -> int:
    """Return the number of characters in the text of `doc` before `make_doc` cut it short."""
    return max(int(doc.user_data.get(_SHORTENED, 0)), len(doc.text))


def _keeps_docs(nlp: Language) -> bool:
    """Return True if a component has spacy-llm's cache, whose Docs would outlive their words."""
    caches = (nlp.get_pipe_config(name).get("cache") for name in nlp.pipe_names)
    return any(isinstance(cache, dict) and cache.get("path") for cache in caches)


@contextlib.contextmanager
def forgetting_words(nlp: Language) -> Iterator[None]:
    """Run the block in this thread's turn at `nlp`, and then free the words that it has added.

    Labels that an `ner` takes on from earlier components are kept. So are all words if a component
    keeps Docs. The block's own Docs stay valid while it steps aside for other threads.
    """
    zone = zone_of(nlp)
    with contextlib.ExitStack() as stack:
        if not zone.turns.is_mine:
            stack.enter_context(zone.turns.taken())
            if not _keeps_docs(nlp):
                zone.join(nlp)
                stack.callback(zone.leave, nlp)
        yield
