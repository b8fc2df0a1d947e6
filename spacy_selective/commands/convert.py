"""`convert`: labelled rows as a DocBin, for `spacy train` and `spacy evaluate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc, DocBin

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, listed, warn
from ..core.keywords import with_keywords
from ..core.outputs import check_output_file
from ..datasets.dataset import Dataset, TextRow
from ..datasets.examples import read_labelled
from ..datasets.new_labels import describe, settled, train_line
from ..datasets.peeking import holds_tags
from ..datasets.tag_examples import read_tags
from ..io.docs import SEPARATOR, blank, make_doc, make_pair, split_pair, was_shortened
from ..io.exports.answers import holds_spans
from ..io.formats.docbin import FIELDS_KEY
from ..io.marks import UNLABELLED
from ..io.options import Data, PathName, refuse_to_overwrite
from ..io.output.writing import json_line
from ..io.rows import Reader
from .options import ConvertOptions


@dataclass(frozen=True)
class ConvertResult:
    """What `convert` wrote."""

    rows: int
    labels: tuple[str, ...]
    has_tags: bool = False
    """Whether the labels are tags, for spaCy's `textcat_multilabel`."""


@with_keywords
def convert(data: Data, output: PathName, options: ConvertOptions) -> ConvertResult:
    """Write the pairs or single texts of `data` to the DocBin `output`, with the gold as `cats`.

    Unless `multi_label` says, the data show whether their labels are tags. A label or tag that is
    unknown for a row is left out of its `cats`. Returns the number of Docs, and their labels.
    """
    target = Path(output)
    check_output_file(target)
    refuse_to_overwrite(target, data)
    if target.suffix != ".spacy":
        raise SelectiveError(f"spaCy reads only files that end in .spacy. Rename {target}.")
    reader, has_tags = Reader(options.reading, target), options.multi_label
    data = list(data) if isinstance(data, Iterator) else data
    has_tags = holds_tags([data], reader.options) if has_tags is None else has_tags
    rows = (read_tags if has_tags else read_labelled)(reader, data, None, None)
    (rows,), new = settled([rows.scorable()], (), reader.options.renames)
    if new:
        warn(
            f"{describe(rows.name, new)} A model learns it only if it is trained anew, by `spacy "
            f"train` on these Docs and the earlier ones, or by {train_line(rows.name)}"
        )
    nlp, labels = blank(options.lang), tuple(sorted(rows.own_labels(reader.options.renames)))
    rows = rows.among(labels)
    _warn_of_spans(rows)
    docs = DocBin(store_user_data=True)
    for example, (cats, shown) in zip(rows.examples, rows.as_cats(labels), strict=True):
        doc = _doc(nlp, rows, example)
        doc.cats, fields = cats, rows.other_fields(example) | shown
        fields.pop(UNLABELLED, None)
        if rows.omissions.unsure and not len(docs):  # A certificate on these Docs must count them.
            fields[UNLABELLED] = rows.omissions.unsure
        doc.user_data[FIELDS_KEY] = json_line(fields).decode()
        docs.add(doc)
    with atomic_file(target) as draft:
        docs.to_disk(draft)
    return ConvertResult(len(rows), labels, has_tags)


def _warn_of_spans(rows: Dataset) -> None:
    cells = (cell for example in rows.examples for cell in rows.other_fields(example).items())
    if found := next((name for name, value in cells if holds_spans(value)), None):
        warn(
            f"{rows.name} also has spans, in `{listed([found])}`. `convert` writes only labels, so "
            f"the Docs have no entities. `calibrate --spans ents` reads {rows.name} as it is."
        )


def _doc(nlp: Language, rows: Dataset, example: TextRow) -> Doc:
    texts, where = example.texts, f"{rows.name}, {rows.unit} {example.line}"
    if len(texts) == 2 and split_pair(SEPARATOR.join(texts)) != texts:
        raise SelectiveError(
            f"{where}: a text holds the separator '{SEPARATOR}', and spaCy's commands rebuild "
            "each Doc from its text. Edit it, or use `spacy-selective train`, which takes any text."
        )
    doc = make_pair(nlp, *texts) if len(texts) == 2 else make_doc(nlp, texts[0])
    if was_shortened(doc):
        raise SelectiveError(f"{where}: it is over spaCy's {nlp.max_length:,} characters. Cut it.")
    return doc
