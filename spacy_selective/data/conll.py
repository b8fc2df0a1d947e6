"""CoNLL files with IOB1, IOB2, BILUO or BIOES tags: a row for each sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

from .files import BadRow, File, Row, undecoded

DOCUMENT = "document"
"""The field that says which document a sentence is from, where the file marks them."""

_TAG = re.compile(r"O|[BILUES][-_]\S+")
_COMMENT = re.compile(r"#(?: |$)")


def looks_like_conll(file: File) -> bool:
    return _tag_column(file) is not None


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip("\n").split("\t")] if "\t" in line else line.split()


def _is_comment(line: str) -> bool:
    """A token can be `#` too, but then a tag ends its line."""
    return bool(_COMMENT.match(line)) and (" = " in line or not _TAG.fullmatch(line.split()[-1]))


def _tag_column(file: File) -> tuple[int, int] | None:
    """The positions of the token and of the tag: the last column that holds tags."""
    lines = (text for _, text in file.lines() if text.strip() and not _is_comment(text))
    grid = [_cells(text) for text in islice(lines, 500) if not text.startswith("-DOCSTART-")]
    for column in range(min(max(map(len, grid), default=0), 20) - 1, 0, -1):
        tags = sum(len(cells) > column and bool(_TAG.fullmatch(cells[column])) for cells in grid)
        if tags >= 0.7 * len(grid):
            numbered = column > 1 and sum(cells[0].isdigit() for cells in grid) >= 0.9 * len(grid)
            return int(numbered), column
    return None


def read_conll(file: File) -> Iterator[Row | BadRow]:
    token_at, tag_at = _tag_column(file) or (0, 1)
    document = 0
    for blank, block in groupby(file.lines(), key=lambda line: not line[1].strip()):
        if blank:
            continue
        lines, tokens, tags, text = list(block), [], [], None
        fault: BadRow | None = None
        for number, line in lines:
            cells = _cells(line)
            if line.startswith(("# newdoc", "-DOCSTART-")):
                document += 1
            elif _is_comment(line):
                text = line.removeprefix("# text = ").strip() if "# text = " in line else text
            elif len(cells) > tag_at and cells[token_at] and _TAG.fullmatch(cells[tag_at]):
                fault = fault or undecoded(number, line)
                tokens.append(cells[token_at])
                tags.append(cells[tag_at])
            else:
                problem = f"It has no token with a tag like O or B-PER in column {tag_at + 1}."
                fault = fault or BadRow(number, line, problem)
        if fault:
            yield BadRow(fault.line, "".join(line for _, line in lines), fault.problem)
        elif tokens:
            origin = {DOCUMENT: document} if document else {}
            yield Row(lines[0][0], {**origin, **_sentence(tokens, tags, text)})


def _sentence(tokens: Sequence[str], tags: Sequence[str], text: str | None) -> dict[str, Any]:
    if text is None or "".join(text.split()) != "".join(tokens):
        text = " ".join(tokens)
    spans: list[dict[str, Any]] = []
    end, open_label = 0, None
    for token, tag in zip(tokens, tags, strict=True):
        start = text.find(token, end)
        if start < 0:  # The comment has a space inside this token.
            return _sentence(tokens, tags, None)
        end, role, label = start + len(token), tag[0], tag[2:]
        if role in "ILE" and label == open_label:
            spans[-1]["end"] = end
        elif role != "O":
            spans.append({"start": start, "end": end, "label": label})
        open_label = label if role in "BI" else None
    return {"text": text, "spans": spans}
