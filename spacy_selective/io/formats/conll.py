"""CoNLL and CoNLL-U files: a row for each sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from ...core.errors import SelectiveError, listed, warn
from ..marks import DOCUMENT
from .files import BadRow, File, Row, undecoded
from .tagging import CHUNKS, TAG, have_prefixes, prefixed, tagged_text

_COMMENT = re.compile(r"#(?:\s|$)")
_DOCSTART = "-DOCSTART-"
_MISC = 9
_MISC_TAG = re.compile(r"(?:^|\|)(?:name|ner?|entity|tag)=([^|]+)", re.IGNORECASE)
_HEAD_LINES = 2000


class _Layout(NamedTuple):
    token: int
    tags: list[int]
    """The columns that hold tags, the likeliest first."""
    width: int
    """The fewest cells that a line with a tag has."""
    is_conllu: bool = False
    numbers_sentences: bool = False
    """Whether the first column has the number of the sentence, and not that of the token."""
    has_entities: bool = True
    """Whether the first lines have both O and another tag, as no column of class labels does."""
    plain: Sequence[int] = ()
    """The columns whose tags only look as if they had a prefix, as E-MAIL does."""


def looks_like_conll(file: File, *, expects_spans: bool) -> bool:
    """Return True if the first lines of `file` have a column of tags like O and B-PER.

    Unless the command `expects_spans`, that must be beyond doubt. A TSV with a header is a table.
    """
    layout = _layout(file)
    return layout is not None and (expects_spans or layout.has_entities)


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t")] if "\t" in line.strip() else line.split()


def _is_comment(line: str) -> bool:
    """Return True for a comment line. A token can be `#` too, but its line ends in a tag."""
    cells = _cells(line)
    return bool(_COMMENT.match(line)) and (" = " in line or not TAG.fullmatch(cells[-1]))


def _layout(file: File) -> _Layout | None:
    lines = (text for _, text in file.lines() if text.strip() and not _is_comment(text))
    head = [text for text in islice(lines, _HEAD_LINES) if not text.startswith(_DOCSTART)]
    grid = [*map(_cells, head)]
    if all(len(cells) == _MISC + 1 for cells in grid) and any(map(_misc_tag, grid)):
        return _Layout(1, [_MISC], _MISC + 1, is_conllu=True)
    is_delimited = head and ("\t" in head[0].strip() or "," in head[0])
    if is_delimited and not any(map(TAG.fullmatch, grid[0][1:])):  # The header of a table.
        return None
    marked, plain = {}, []
    for column in range(1, min(max(map(len, grid), default=0), 20)):
        tags = [cells[column] for cells in grid if len(cells) > column]
        tags = [tag for tag in tags if TAG.fullmatch(tag)]
        if len(tags) >= 0.7 * len(grid):
            labels = [tag[2:] for tag in tags if tag != "O"]
            marked[column] = (CHUNKS.isdisjoint(labels), len(labels), column)
            plain += [column] * (have_prefixes(tags) is False)
    if not marked:
        return None
    # Entities come before syntactic chunks, and of nested ones the outer cover more words.
    columns = sorted(marked, key=marked.__getitem__, reverse=True)
    if sum(is_entities and count > 0 for is_entities, count, _ in marked.values()) < 2:
        columns = columns if file.options.label else columns[:1]
    numbered = min(marked) > 1 and sum(cells[0].isdigit() for cells in grid) >= 0.9 * len(grid)
    width = min(len(cells) for cells in grid if len(cells) > max(marked))
    repeats = numbered and 2 * sum(a[0] == b[0] for a, b in pairwise(grid)) >= len(grid)
    outside = sum(cells[columns[0] : columns[0] + 1] == ["O"] for cells in grid)
    has_entities = outside > 0 and marked[columns[0]][1] > 0
    return _Layout(int(numbered), columns, width, False, repeats, has_entities, plain)


def _misc_tag(cells: Sequence[str]) -> str | None:
    found = _MISC_TAG.search(cells[_MISC])
    return found[1] if found and TAG.fullmatch(found[1]) else None


def _tag_column(file: File, layout: _Layout) -> int:
    numbers, named = [str(column + 1) for column in layout.tags], file.options.label
    if named in numbers:
        return layout.tags[numbers.index(named)]
    if named not in (None, "", "spans"):
        raise SelectiveError(
            f"{file.name} has tags in column {listed(sorted(numbers))}, counted from 1, and no "
            f"column {named}. Pass --label {numbers[0]}, or leave it out."
        )
    if len(numbers) > 1 and not named:
        warn(
            f"{file.name} has several columns of tags. Column {numbers[0]} is read, which marks "
            f"the most words. For the other, pass --label {numbers[1]}."
        )
    return layout.tags[0]


def _token(line: str, layout: _Layout, column: int) -> tuple[str, str] | None:
    """Return the word and the tag on a line, or None if it lacks either."""
    cells = _cells(line)
    if len(cells) <= column or not cells[layout.token]:
        return None
    tag = cells[column]
    if layout.is_conllu:
        tag = _misc_tag(cells) or "O"
    elif "\t" not in line.strip() and column == layout.width - 1:
        tag = " ".join(cells[column:])  # Label Studio writes `B-Job Title` between spaces.
    return (cells[layout.token], tag) if TAG.fullmatch(tag) else None


def read_conll(file: File) -> Iterator[Row | BadRow]:
    """Yield a row with `text` and `spans` for each sentence, or a BadRow if a line of it is bad.

    The spans go under the name that `--label` gives, if it is set.
    """
    layout = _layout(file) or _Layout(0, [1], 2)
    column, document = _tag_column(file, layout), 0
    # Label Studio opens its whole export with one such line, and its texts are unrelated.
    starts = (line for _, line in file.lines() if line.startswith(_DOCSTART))
    has_documents = len(list(islice(starts, 2))) > 1

    def sentence_of(line: tuple[int, str]) -> list[str] | bool:
        return line[1].split()[:1] if layout.numbers_sentences else bool(line[1].strip())

    for is_sentence, block in groupby(file.lines(), key=sentence_of):
        if not is_sentence:
            continue
        lines, tokens, text = list(block), [], None
        fault: BadRow | None = None
        for number, line in lines:
            if line.startswith(("# newdoc", _DOCSTART)):
                document += has_documents or line.startswith("#")
            elif _is_comment(line):
                text = line.removeprefix("# text = ").strip() if "# text = " in line else text
            elif token := _token(line, layout, column):
                fault = fault or undecoded(number, line)
                tokens.append((*token, _cells(line)))
            else:
                problem = f"It has no token with a tag like O or B-PER in column {column + 1}."
                fault = fault or BadRow(number, line, problem)
        if fault:
            yield BadRow(fault.line, "".join(line for _, line in lines), fault.problem)
        elif tokens:
            if layout.is_conllu:
                tokens = _surface_words(tokens)
                text = (
                    text
                    or "".join(
                        word + " " * ("SpaceAfter=No" not in cells[_MISC])
                        for word, _, cells in tokens
                    ).rstrip()
                )
            words, tags, _ = zip(*tokens, strict=True)
            sentence = tagged_text(words, prefixed(tags, column not in layout.plain), text)
            sentence[file.options.label or "spans"] = sentence.pop("spans")
            yield Row(lines[0][0], {**({DOCUMENT: document} if document else {}), **sentence})


def _surface_words(
    tokens: Sequence[tuple[str, str, list[str]]],
) -> list[tuple[str, str, list[str]]]:
    """Return the (word, tag, cells) of each CoNLL-U word as the sentence's text spells it.

    CoNLL-U lists `zum` as 3-4 and then its parts, `zu` and `dem`, which the text may lack.
    """
    words, index = [], 0
    while index < len(tokens):
        word, tag, cells = tokens[index]
        index += 1
        if "." in cells[0]:  # An empty node.
            continue
        if not (numbers := re.fullmatch(r"(\d+)-(\d+)", cells[0])):
            words.append((word, tag, cells))
            continue
        pieces = list(tokens[index : index + max(int(numbers[2]) - int(numbers[1]) + 1, 0)])
        index += len(pieces)
        if "".join(piece[0] for piece in pieces) == word:
            glued = [*cells[:_MISC], "SpaceAfter=No"]
            words += [(*piece[:2], glued) for piece in pieces[:-1]] + [(*pieces[-1][:2], cells)]
        else:
            words.append(
                (word, next((piece[1] for piece in pieces if piece[1] != "O"), tag), cells)
            )
    return words
