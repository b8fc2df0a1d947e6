"""WebAnno TSV 3, which INCEpTION exports: a row for each sentence, with the spans of each layer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from ...core.errors import warn
from ..columns import column_key
from ..marks import DOCUMENT, UNANNOTATED
from .files import BadRow, File, Row, undecoded

_FORMAT, _TEXT = "#FORMAT=WebAnno TSV 3", "#Text="
_LAYER = re.compile(r"#T_(SP|CH|RL)=(.*)")
_UNIT = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,12})-(\d{1,12})\t")
_STACKED = re.compile(r"(?:\\.?|[^|\\])+")
_NUMBERED = re.compile(r"(.*?)(?:\[(\d+)\])?")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}
_LABEL_FEATURES = ("value", "label", "type", "tag")
_ENTITIES = "entities"
"""The name of the question that the built-in layer for named entities answers."""


class _Column(NamedTuple):
    """One feature of a span layer."""

    position: int
    layer: str
    feature: str
    """Empty for a layer without features, whose name is then the label."""
    question: str
    """The name under which `--label` chooses its spans."""


class _Mark(NamedTuple):
    """The part of an annotation that lies on one token or sub-token."""

    annotation: tuple[str, str]
    """Its layer, and a number that all its parts share."""
    question: str
    label: str
    start: int
    end: int


@dataclass
class _Sentence:
    """The lines of one sentence, with the columns that its document's header declares."""

    document: int
    columns: Sequence[_Column]
    lines: list[tuple[int, str]] = field(default_factory=list)


def looks_like_webanno(file: File) -> bool:
    """Return True if `file` opens with the header of WebAnno TSV 3."""
    return file.opening.startswith(_FORMAT)


def read_webanno(file: File) -> Iterator[Row | BadRow]:
    """Yield a row with a `text` for each sentence, and its spans by layer as the row's answers.

    Sentences that share a span are one row. Relations and chains are not read. If several exports
    were joined into `file`, each is a document.
    """
    headers = (line for _, line in file.lines() if line.startswith(_FORMAT))
    has_documents, unlabelled = len(list(islice(headers, 2))) > 1, 0
    for record in _rows(_sentences(file), has_documents):
        unlabelled += len(record.fields.get(UNANNOTATED, ())) if isinstance(record, Row) else 0
        yield record
    if unlabelled:
        warn(
            f"{file.name}: {unlabelled} spans have no label (`*`), so predictions there are not "
            "judged. Give each a value, and export again."
        )


def _sentences(file: File) -> Iterator[_Sentence]:
    layers: list[tuple[str, str]] = []
    sentence, document, after_text = None, 0, False
    for number, line in file.lines():
        line = line.rstrip("\n")
        if line.startswith(_FORMAT):
            layers, document = [], document + 1
        elif layer := _LAYER.match(line):
            layers.append((layer[1], layer[2].strip()))
        elif line.startswith(_TEXT) or (line.strip() and not line.startswith("#")):
            if sentence is None or (line.startswith(_TEXT) and not after_text):
                yield from filter(None, [sentence])
                is_same = sentence is not None and sentence.document == document
                columns = sentence.columns if sentence and is_same else _columns(layers, file)
                sentence = _Sentence(document, columns)
            sentence.lines.append((number, line))
        after_text = line.startswith(_TEXT)
    yield from filter(None, [sentence])


def _columns(layers: Iterable[tuple[str, str]], file: File) -> list[_Column]:
    """Return the columns that `--label` names, or else all that may hold the labels of entities."""
    named, likely, position, wanted = [], [], 3, column_key(file.options.label or "")
    for kind, declared in layers:
        path, *features = declared.split("|")
        layer, features = path.rpartition(".")[2], features or [""]
        # A link feature is two columns: ROLE_..., and the type of its target.
        plain = [x for x in features if kind == "SP" and "." not in x and x[:5] != "ROLE_"]
        labels = [x for x in plain if x.casefold() in _LABEL_FEATURES][:1] or plain
        for feature in plain:
            column = _Column(position + features.index(feature), layer, feature, "")
            names = [f"{layer}.{feature}", feature, *[layer] * (feature in labels)]
            if wanted and wanted in map(column_key, names):
                named.append(column._replace(question=str(file.options.label)))
            elif layer == "NamedEntity" and feature in labels and feature != "identifier":
                likely.append(column._replace(question=_ENTITIES))
            elif feature in labels and "dkpro" not in path:  # Not parts of speech, lemmas or pages.
                likely.append(column._replace(question=names[0] if feature else "layers"))
        position += len(features)
    if len(named) > 1:  # The user has yet to choose among them.
        return [x._replace(question=f"{x.layer}.{x.feature}") for x in named]
    return named or likely


def _rows(sentences: Iterable[_Sentence], has_documents: bool) -> Iterator[Row | BadRow]:
    first, text, marks = None, "", list[_Mark]()
    for sentence in sentences:
        if isinstance(parsed := _parse(sentence), BadRow):
            yield parsed
            continue
        goes_on = first is not None and first.document == sentence.document
        if goes_on and {x.annotation for x in marks} & {x.annotation for x in parsed[1]}:
            shift, text = len(text) + 1, f"{text} {parsed[0]}"
            marks += [x._replace(start=x.start + shift, end=x.end + shift) for x in parsed[1]]
            continue
        if first:
            yield _row(first, text, marks, has_documents)
        first, (text, marks) = sentence, parsed
    if first:
        yield _row(first, text, marks, has_documents)


def _row(first: _Sentence, text: str, marks: Sequence[_Mark], has_documents: bool) -> Row:
    spans: dict[tuple[str, tuple[str, str]], _Mark] = {}
    for mark in marks:
        opening = spans.setdefault((mark.question, mark.annotation), mark)
        spans[mark.question, mark.annotation] = opening._replace(end=max(opening.end, mark.end))
    answer: dict[str, list[dict[str, Any]]] = {}
    filled = [span for span in spans.values() if text[span.start : span.end].strip()]
    for _, question, label, start, end in filled:
        if label and label not in ("true", "false"):
            answer.setdefault(question, []).append({"start": start, "end": end, "label": label})
    labelled = {span.annotation for span in filled if span.label}
    has_entities = any(column.question == _ENTITIES for column in first.columns)
    unlabelled = {
        (span.start, span.end)
        for span in filled
        if span.annotation not in labelled and (span.question == _ENTITIES or not has_entities)
    }
    given = {**({DOCUMENT: first.document} if has_documents else {}), "text": text}
    notes = {UNANNOTATED: [*map(list, sorted(unlabelled))]} if unlabelled else {}
    return Row(first.lines[0][0], given | notes, original=given, answers=(answer,))


def _parse(sentence: _Sentence) -> tuple[str, list[_Mark]] | BadRow:
    """Return the text of a sentence and the marks on it, or a BadRow for its first bad line."""
    texts = [line[len(_TEXT) :].rstrip("\t") for _, line in sentence.lines if line[0] == "#"]
    units, written = sentence.lines[len(texts) :], "\n".join(texts).strip()
    width = max((column.position + 1 for column in sentence.columns), default=3)
    raw = "\n".join(line for _, line in sentence.lines)
    if fault := undecoded(sentence.lines[0][0], raw):
        return fault
    if written and not units:
        return BadRow(
            sentence.lines[0][0], raw, "Its sentence has no tokens. Export the file again."
        )
    for number, line in units:
        if not _UNIT.match(line) or line.count("\t") + 1 < width:
            problem = (
                f"It is no token line of WebAnno TSV, which here has at least {width} cells, such "
                "as 1-1, 0-4 and the token. Export the file again."
            )
            return BadRow(number, raw, problem)
    # Other programs that write this format often leave a backslash as it is.
    for text in (_unescaped(written), written):
        if len(places := _places([line for _, line in units], text)) == len(units):
            marks = (
                mark
                for (number, line), place in zip(units, places, strict=True)
                for mark in _marks(number, line.split("\t"), sentence.columns, place)
            )
            return text, list(marks)
    problem = "Its token is not in the #Text line above it. Export the file again."
    return BadRow(units[len(places)][0], raw, problem)


def _places(lines: Iterable[str], text: str) -> list[tuple[int, int]]:
    """Return where each token and sub-token is in `text`, up to the first that is not there.

    The file counts UTF-16 units from the start of the document, so only differences are used.
    """
    places: list[tuple[int, int]] = []
    word, start, token_begin, token_end = "", 0, 0, None
    for line in lines:
        name, offsets, token = line.split("\t")[:3]
        begin, end = map(int, offsets.split("-"))
        if "." in name:
            first, last = (_length(word, offset - token_begin) for offset in (begin, end))
            places.append((start + first, start + last))
            continue
        done = start + len(word)
        word = token if len(_utf16(token)) == 2 * (end - begin) else _unescaped(token)
        start = done + max(begin - (begin if token_end is None else token_end), 0)
        if not text.startswith(word, start) and (start := text.find(word, done)) < 0:
            break
        token_begin, token_end = begin, end
        places.append((start, start + len(word)))
    return places


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def _length(word: str, units: int) -> int:
    """Return how many characters of `word` lie in its first `units` of UTF-16."""
    return len(_utf16(word)[: 2 * max(units, 0)].decode("utf-16-le", "ignore"))


def _marks(
    line: int, cells: Sequence[str], columns: Iterable[_Column], place: tuple[int, int]
) -> Iterator[_Mark]:
    for position, layer, feature, question in columns:
        for index, entry in enumerate(_STACKED.findall(cells[position].strip())):
            value, number = _NUMBERED.fullmatch(entry).groups()  # type: ignore[union-attr]
            if value != "_":
                label = layer if not feature else "" if value == "*" else _unescaped(value)
                yield _Mark((layer, number or f"{line}.{index}"), question, label, *place)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([^\w\s]|[_tnrfb])", lambda found: _ESCAPES.get(found[1], found[1]), text)
