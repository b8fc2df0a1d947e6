"""spaCy's DocBin files, or a folder of them, as rows."""

import json
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ...core import limits
from ...core.errors import SelectiveError, first_line
from ..docs import texts_of
from ..marks import UNANNOTATED
from .files import BadRow, File, Row, too_large

FIELDS_KEY = "selective_fields"
"""Where `convert` keeps a row's other columns in `Doc.user_data`, as JSON."""


def read_docbins(
    file: File, spans: str | None, recorded: Sequence[str] = ()
) -> Iterator[Row | BadRow]:
    """Yield a row for each Doc in a DocBin file, or in all .spacy files under a folder.

    `spans` names the gold spans to read: `ents` or a span group. With None, the gold is `doc.cats`.
    The keys `recorded` of a Doc's `user_data` become columns.
    """
    files = [file]
    if file.path.is_dir():
        paths = sorted(file.path.rglob("*.spacy"))
        files = [File(str(path), path, file.options) for path in paths if path.is_file()]
    docs = (doc for docbin in files for doc in _docs(docbin))
    for number, doc in enumerate(docs, start=1):
        fields = json.loads(doc.user_data.get(FIELDS_KEY, "{}"))
        fields |= {name: doc.user_data[name] for name in recorded if name in doc.user_data}
        if spans is not None:
            yield Row(number, {**fields, "text": doc.text, **_gold_spans(doc, spans)})
            continue
        pair = texts_of(doc, "pair")
        fields.update(zip(("text_a", "text_b"), pair, strict=True) if pair else {"text": doc.text})
        labels = [label for label, score in doc.cats.items() if score > 0.5]
        is_note = not labels and "label" in fields  # Of `convert`, on a row with no known label.
        yield Row(number, fields if is_note or not doc.cats else {**fields, "label": doc.cats})


def _gold_spans(doc: Doc, key: str) -> dict[str, Any]:
    is_group = key != "ents" and key in doc.spans
    spans = doc.spans[key] if is_group else doc.ents
    fields = {
        "spans": [{"start": s.start_char, "end": s.end_char, "label": s.label_} for s in spans]
    }
    runs = [] if is_group else groupby(doc, key=lambda token: token.ent_iob == 0)
    missing = [list(tokens) for is_missing, tokens in runs if is_missing]
    stretches = [[run[0].idx, run[-1].idx + len(run[-1])] for run in missing]
    return fields | ({UNANNOTATED: stretches} if stretches else {})


def _docs(file: File) -> Iterator[Doc]:
    content = file.whole()
    try:
        unpacker, size, rest = zlib.decompressobj(), 0, content
        while rest and not unpacker.eof:
            size += len(unpacker.decompress(rest, 2**24))
            rest = unpacker.unconsumed_tail
            if size > limits.WHOLE_FILE_BYTES:
                raise too_large(file.name, limits.WHOLE_FILE_BYTES)
        yield from DocBin(store_user_data=True).from_bytes(content).get_docs(Vocab())
    except SelectiveError:
        raise
    except Exception as error:
        raise SelectiveError(
            f"{file.name} is not a readable DocBin: {first_line(error)}. Write it again."
        ) from error
