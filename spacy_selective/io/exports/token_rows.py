"""A table with a token on each row, joined into a row for each sentence."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby, islice, pairwise
from typing import Any, NamedTuple

from ...core.errors import SelectiveError, warn
from ..columns import LABEL_KEYS, column_key
from ..formats.files import BadRow, Row
from ..formats.tagging import CHUNKS, TAG, UNSPACED, have_prefixes, prefixed, tagged_text
from ..marks import DOCUMENT
from ..options import ReadOptions

_WORDS = ("word", "words", "token", "tokens", "form")
_TAGS = re.compile("(ner?|entity|bio|iob2?)?(tags?|labels?)|ner?|entity|bio|iob2?")
_NUMBER = "(id|idx|index|no|nr|num|number)"
_SENTENCE = re.compile(f"(sent|sentence|utterance){_NUMBER}?|sid")
_DOCUMENT = re.compile(f"(doc|document|file|filename|article){_NUMBER}?")
_ANNOTATOR = re.compile(f"(annotator|worker|rater|coder)({_NUMBER}|name)?")
_HEAD_ROWS = 1000
Cells = Mapping[str, Sequence[str]]


class _Scheme(NamedTuple):
    """How one column writes its tags."""

    blank: str
    """What an empty cell stands for: O, or nothing."""
    has_prefixes: bool | None
    """Whether they are like B-PER, or plain. None if the first rows mark no token."""


class _Layout(NamedTuple):
    word: str
    tags: Mapping[str, _Scheme]
    numbers: Sequence[str]
    """The columns whose value changes with the sentence. Later tokens may leave them empty."""
    position: str | None
    """A column that counts the tokens of each sentence."""
    has_gaps: bool
    """Whether an empty row ends a sentence."""


def _text(row: Row, name: str) -> str:
    return "" if (value := row.fields.get(name)) is None else str(value).strip()


def _cells(rows: Sequence[Row]) -> Cells:
    flat = (k for k, v in rows[0].fields.items() if not isinstance(v, dict | list))
    return {name: [_text(row, name) for row in rows] for name in flat}


def holds_tokens(head: Sequence[Row], options: ReadOptions, for_spans: bool) -> bool:
    """Return True if the first rows `head` are single words, with tags or a sentence's number.

    Unless they are read `for_spans`, words that have labels for a classifier stay apart.
    """
    cells = _cells(head)
    word = _word_column(cells, options)
    if word is None or sum(len(x.split()) > 1 for x in cells[word]) > 0.1 * len(head):
        return False
    prose = [values for values in cells.values() if any(map(_is_prose, values))]
    if any(len(set(values)) > 0.7 * len(head) for values in prose):  # Each row has its own text.
        return False
    is_numbered = any(_SENTENCE.fullmatch(column_key(name)) for name in cells) and not prose
    if tags := _tag_columns(cells, word):
        return for_spans or not prose or any(_are_bio(cells[name]) for name in tags)
    labels = {*LABEL_KEYS, column_key(options.label or "")} - {""}
    has_labels = not for_spans and not labels.isdisjoint(map(column_key, cells))
    return is_numbered and column_key(word) in _WORDS and not has_labels


def _is_prose(cell: str) -> bool:
    return len(cell.split()) > 2 or len(UNSPACED.findall(cell)) > 8


def _word_column(cells: Cells, options: ReadOptions) -> str | None:
    for key in [column_key(options.text_a)] if options.text_a else _WORDS:
        if found := next((name for name in cells if column_key(name) == key), None):
            return found
    words = {k: {x for x in v if x.isalpha()} for k, v in cells.items() if not _are_bio(v)}
    is_named = "text" in words and any(_SENTENCE.fullmatch(column_key(name)) for name in cells)
    is_tagged = any("O" in cells[name] or is_named for name in cells if name not in words)
    is_clear = is_tagged and any(words.values()) and not options.text_a
    return max(words, key=lambda name: len(words[name])) if is_clear else None


def _are_bio(values: Sequence[str]) -> bool:
    """Return True for tags like O and B-PER. A few may be malformed."""
    tags = [value for value in values if TAG.fullmatch(value)]
    is_mixed = ("O" in tags or "" in values) and any(tag[0] in "BIUS" for tag in tags)
    return is_mixed and len(tags) >= 0.9 * sum(map(bool, values))


def _tag_columns(cells: Cells, word: str) -> list[str]:
    def are_tags(name: str, values: Sequence[str]) -> bool:
        if column_key(word) not in _WORDS or not _TAGS.fullmatch(column_key(name)):
            return _are_bio(values)
        is_plain = values.count("O") >= 0.3 * len(values)  # PER and O, without B- and I-.
        return is_plain or _are_bio(values) or all(map(TAG.fullmatch, values))

    return [name for name, values in cells.items() if name != word and are_tags(name, values)]


def sentences(
    records: Iterator[Row | BadRow], name: str, options: ReadOptions
) -> Iterator[Row | BadRow]:
    """Yield a row with a `text` for each sentence in `records`, with its spans as its answers.

    A sentence with a malformed row is one BadRow. Raises SelectiveError if the file `name` does not
    show where its sentences end.
    """
    first = list(islice(records, _HEAD_ROWS))
    layout = _layout([row for row in first if isinstance(row, Row)], name, options)
    blocks = list(_blocks(iter(first), layout))
    if len(first) == _HEAD_ROWS and len(blocks) == 1 and not layout.numbers:
        raise SelectiveError(
            f"{name} has a token a row, and nothing shows where a sentence ends. Add a column "
            "sentence_id, or an empty row after each sentence."
        )
    if len(blocks) > max(0.7 * len(first), 20):
        raise SelectiveError(
            f"{name} has a token a row, and nearly every row starts another sentence. Sort the "
            "rows by sentence and position, with no empty rows inside a sentence."
        )
    for block in _blocks(chain(first, records), layout):
        yield from filter(None, [_sentence(block, layout, options)])


def _layout(rows: Sequence[Row], name: str, options: ReadOptions) -> _Layout:
    cells = _cells(rows)
    word = _word_column(cells, options) or next(iter(cells))
    found = _tag_columns(cells, word)
    if any(map(TAG.fullmatch, found)):
        raise SelectiveError(f"{name} has a token a row, and no header. Pass --no-header.")
    others = {k: v for k, v in cells.items() if k != word and k not in found}
    if not found and (unread := [k for k in others if _TAGS.fullmatch(column_key(k))]):
        warn(
            f"{name} has a token a row, but its column {unread[0]} is not read, since it does not "
            "hold tags like O and B-PER. If they are numbered, write their names."
        )
    tags = {
        column: _Scheme("O" * ("O" not in cells[column]), have_prefixes(cells[column]))
        for column in found
        if column_key(column) == column_key(options.label or "")
        or CHUNKS.isdisjoint(tag[2:] for tag in cells[column])
    }
    numbers = [k for k in others if _SENTENCE.fullmatch(column_key(k))]
    documents = [k for k in others if _DOCUMENT.fullmatch(column_key(k))]
    has_gaps = not numbers and any(_has_gap(*pair) for pair in pairwise(rows))
    people = [k for k, v in others.items() if _ANNOTATOR.fullmatch(column_key(k)) and all(v)]
    if numbers or has_gaps:
        if numbers and not documents and not _is_in_runs(others[numbers[0]]):
            # The sentences are numbered anew in each note or review.
            documents = [k for k, v in others.items() if k not in numbers and _is_an_id(k, v)]
        return _Layout(word, tags, documents + numbers + people, None, has_gaps)
    numbers = [k for k, v in others.items() if k in documents + people or _is_in_runs(v)]
    position = next((k for k, values in others.items() if _starts_again(values)), None)
    return _Layout(word, tags, numbers, position, True)


def _is_in_runs(values: Sequence[str]) -> bool:
    """Return True if each value stands on neighbouring rows only, as a sentence's number does."""
    runs = [value for value, _ in groupby(filter(None, values))]
    return bool(values[0]) and 1 < len(runs) == len(set(runs)) < 0.7 * len(values)


def _is_an_id(name: str, values: Sequence[str]) -> bool:
    """Return True for the id of something that spans many tokens, which a word's id does not."""
    is_coarse = all(values) and len(set(values)) <= len(values) / 4
    return column_key(name).endswith("id") and is_coarse and _is_in_runs(values)


def _starts_again(values: Sequence[str]) -> bool:
    """Return True if the values count up from 0 or 1, and start again more than once."""
    if values[0] not in ("0", "1") or not all(x.isdecimal() and len(x) < 9 for x in values):
        return False
    steps = [b == values[0] or int(b) == int(a) + 1 for a, b in pairwise(values)]
    return all(steps) and 1 < values.count(values[0]) <= len(values) / 2


def _has_gap(before: Row, row: Row) -> bool:
    """Return True if an empty row stands between the two, or `before` is one, as in a DataFrame."""
    cells = [str(value) for value in before.fields.values() if value is not None]
    return row.line > before.line + 1 + "".join(cells).count("\n") or not any(cells)


def _blocks(records: Iterator[Row | BadRow], layout: _Layout) -> Iterator[list[Row | BadRow]]:
    """Yield the records of each sentence. A BadRow between two sentences may belong to either."""
    block: list[Row | BadRow] = []
    numbers, before = dict[str, str](), None
    for row in records:
        if isinstance(row, Row):
            given = {name: value for name in layout.numbers if (value := _text(row, name))}
            if before and (numbers | given != numbers or _ends_between(before, row, layout)):
                yield block
                block = block[-1:] if isinstance(block[-1], BadRow) else []
            numbers, before = numbers | given, row
            row = row if block else Row(row.line, row.fields | numbers)
        block.append(row)
    yield block


def _ends_between(before: Row, row: Row, layout: _Layout) -> bool:
    if layout.position and _text(row, layout.position) in ("0", "1"):
        return (_text(before, layout.position), _text(row, layout.position)) != ("0", "1")
    return layout.has_gaps and _has_gap(before, row)


def _sentence(
    block: Sequence[Row | BadRow], layout: _Layout, options: ReadOptions
) -> Row | BadRow | None:
    rows = [row for row in block if isinstance(row, Row) and _text(row, layout.word)]
    words = [_text(row, layout.word) for row in rows]
    if fault := next((row for row in block if isinstance(row, BadRow)), None):
        return BadRow(fault.line, f"{fault.raw}{' '.join(words)}", fault.problem)
    if not rows:
        return None
    fields = {name: rows[0].fields.get(name) for name in layout.numbers}
    # A column may repeat the whole sentence, with its own spacing.
    given = next((x for x in map(str, fields.values()) if x.startswith(words[0] + " ")), None)
    answer: dict[str, Any] = {}
    for column, scheme in layout.tags.items():
        tags = prefixed([_text(row, column) or scheme.blank for row in rows], scheme.has_prefixes)
        for row, tag in zip(rows, tags, strict=True):
            if not TAG.fullmatch(tag):
                problem = f"Its token has no tag like O or B-PER in the column {column}."
                return BadRow(row.line, " ".join(words), problem)
        answer[column] = tagged_text(words, tags, given)["spans"]
    document = [fields[name] for name in fields if _DOCUMENT.fullmatch(column_key(name))]
    fields[options.text_a or "text"] = tagged_text(words, "O" * len(words), given)["text"]
    whole = fields | ({DOCUMENT: document[0]} if document else {})
    person = next((name for name in fields if _ANNOTATOR.fullmatch(column_key(name))), None)
    task = str([value for name, value in fields.items() if name != person])
    return Row(
        rows[0].line,
        whole,
        original=fields,
        answers=(answer,) if answer else None,
        task=(task, str(fields[person])) if person else None,
    )
