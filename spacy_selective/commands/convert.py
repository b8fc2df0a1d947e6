"""`convert`: labelled rows as a DocBin, for `spacy train` and `spacy evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc, DocBin

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, warn
from ..core.keywords import with_keywords
from ..core.outputs import check_output_file
from ..datasets.dataset import Dataset, TextRow
from ..datasets.examples import read_labelled
from ..datasets.new_labels import describe, settled, train_line
from ..io.docs import SEPARATOR, blank, make_doc, make_pair, split_pair, was_shortened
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


@with_keywords
def convert(data: Data, output: PathName, options: ConvertOptions) -> ConvertResult:
    """Write the pairs or single texts of `data` to the DocBin `output`, with gold labels as `cats`.

    Returns the number of Docs, and their labels.
    """
    target = Path(output)
    check_output_file(target)
    refuse_to_overwrite(target, data)
    if target.suffix != ".spacy":
        raise SelectiveError(f"spaCy reads only files that end in .spacy. Rename {target}.")
    reader = Reader(options.reading, target)
    (rows,), new = settled([read_labelled(reader, data).scorable()], (), reader.options.renames)
    if new:
        warn(
            f"{describe(rows.name, new)} A model learns it only if it is trained anew, by `spacy "
            f"train` on these Docs and the earlier ones, or by {train_line(rows.name)}"
        )
    nlp, labels = blank(options.lang), tuple(sorted(rows.own_labels(reader.options.renames)))
    rows = rows.among(labels)
    docs = DocBin(store_user_data=True)
    for example in rows.examples:
        doc = _doc(nlp, rows, example)
        # To spaCy a label that is left out of the cats is unknown, as all but a rejected one are.
        verdicts = {label: example.gold.confirms(label) for label in labels}
        doc.cats = {label: float(holds) for label, holds in verdicts.items() if holds is not None}
        is_shown = not example.label or example.fits_no_label
        shown = {"label": example.label or example.rejected} if is_shown else {}
        fields = rows.other_fields(example) | shown
        fields.pop(UNLABELLED, None)
        if rows.omissions.unsure and not len(docs):  # A certificate on these Docs must count them.
            fields[UNLABELLED] = rows.omissions.unsure
        doc.user_data[FIELDS_KEY] = json_line(fields).decode()
        docs.add(doc)
    with atomic_file(target) as draft:
        docs.to_disk(draft)
    return ConvertResult(len(rows), labels)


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
