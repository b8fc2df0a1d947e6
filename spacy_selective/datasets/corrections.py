"""Apply the answers to `suspects` to the rows whose labels they correct."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import SelectiveError, listed, warn
from ..core.identity import digest
from ..core.labels import NO_LABEL_FITS, label_key
from ..core.numeric import Array
from ..core.table import Omissions
from ..io.columns import cell
from ..io.exports.majority import most_chosen
from ..io.marks import SAMPLE, UNCERTAIN, is_suspect, task_id_of
from .dataset import Dataset, TextRow, join_datasets
from .tag_examples import split_tags

_CORRECTED = "selective_corrected"
"""The field that marks a row whose label was changed. Such a row is never written to a sample."""
_KEEP = TextRow(0, {}, (), rejected="")
"""An answer that rules out no label, and so changes none."""


@dataclass(frozen=True)
class Corrected:
    """Labelled files, after the answers to `suspects` among them have been applied."""

    files: list[Dataset]
    """The files that are no answers, in their order, each with its corrected labels."""
    confirmed: frozenset[str]
    """The `text_name` of every text that a reviewer has answered for."""
    changed: int
    """The number of rows that have another label now."""


def text_name(texts: Sequence[str]) -> str:
    """Return the name by which an answer finds its rows, even if its own text was edited."""
    return f"{digest(text.strip() for text in texts):016x}"


def is_corrected(data: Dataset) -> Array:
    """Return a mask of the rows whose label an answer to `suspects` has changed."""
    return np.array([_CORRECTED in row.fields for row in data.examples], dtype=bool)


def apply_corrections(files: Sequence[Dataset], *, must_fit: bool = True) -> Corrected:
    """Give each row of `files` the label that a file of answers has for its text.

    An answer holds for all exact copies of the text, and that of a later file wins. With
    `must_fit`, warns of answers that are about no row, and raises SelectiveError if all are.
    """
    masks = [np.array([is_suspect(row.fields) for row in file.examples]) for file in files]
    answered = [file.take(mask) for file, mask in zip(files, masks, strict=True) if mask.any()]
    data = [file.take(~mask) for file, mask in zip(files, masks, strict=True) if not mask.all()]
    if not answered or not (data or must_fit):
        return Corrected(list(files), frozenset(), 0)
    answers: dict[str, TextRow] = {}
    columns = [f"input_{name}" for name in (*(file.used_columns[-1] for file in data), "label")]
    for file in answered:
        answers |= _answers_in(file, columns, answers)
    names = [[text_name(row.texts) for row in file.examples] for file in data]
    found = {name for file_names in names for name in file_names} & answers.keys()
    title = listed(file.name for file in answered)
    if must_fit and not found:
        raise SelectiveError(
            f"{title} has answers to `suspects`, and no other file has the rows that they correct. "
            "Give the file that `suspects` read too, with the same --text-a and --text-b."
        )
    if must_fit and (unmatched := len(answers) - len(found)):
        warn(f"{unmatched:,} answers in {title} are about texts in no other file, and not used.")
    labels = {label_key(label): label for file in data for label in sorted(file.label_names)}
    for number, (file, file_names) in enumerate(zip(data, names, strict=True)):
        rows = [
            _with_answer(file, row, answers[name], labels) if name in found else row
            for row, name in zip(file.examples, file_names, strict=True)
        ]
        data[number] = replace(file, examples=rows)
    return Corrected(data, frozenset(found), sum(int(is_corrected(file).sum()) for file in data))


def corrected_to_fit(files: Sequence[Dataset], split_by: str | None) -> Dataset:
    """Return the joined `files`, in which each corrected row has left the random sample.

    It is an uncertain row from then on, and counts as a mistake in any later certificate.
    """
    corrected = apply_corrections(files, must_fit=False)
    data = join_datasets(corrected.files, split_by)
    if not corrected.changed:
        return data
    is_changed = is_corrected(data)
    rows = [
        replace(row, fields=row.fields | {SAMPLE: UNCERTAIN}) if changed else row
        for row, changed in zip(data.examples, is_changed, strict=True)
    ]
    # Where an audit task leaves, its gap is counted too, which is on the safe side.
    lost = Omissions(int((is_changed & ~data.is_uncertain).sum()))
    return replace(data, examples=rows, omissions=data.omissions + lost)


def _answers_in(
    file: Dataset, columns: Sequence[str], earlier: Collection[str]
) -> dict[str, TextRow]:
    """Return the file's answer for each text. Copies with different answers go by the majority.

    One of `columns` has the label that a task showed. An answer that repeats it may be a mere
    click, so it gives no other copy that label, though it overrules an `earlier` answer.
    """
    copies = defaultdict(list)
    for row in file.examples:
        copies[task_id_of(row.fields) or text_name(row.texts)].append(row)
    for name, rows in copies.items():
        changes = [row for row in rows if not _repeats_its_task(file, row, columns)]
        copies[name] = changes or (rows if name in earlier else [_KEEP])
    chosen = {name: most_chosen(rows, file.gold_key) for name, rows in copies.items()}
    if tied := [copies[name][0].line for name, row in chosen.items() if row is None]:
        warn(
            f"{file.name}: copies of {len(tied):,} texts have different answers, so they keep "
            f"their labels. The first is in {file.unit} {tied[0]}."
        )
    return {name: row or _KEEP for name, row in chosen.items()}


def _repeats_its_task(file: Dataset, row: TextRow, columns: Sequence[str]) -> bool:
    shown = next((x for name in columns if (x := cell(row.fields, name)) is not None), None)
    if shown is None or row.rejected is not None:
        return False
    names = split_tags(str(shown)) if file.has_tags else [shown]
    return {*map(label_key, names)} == {*map(label_key, file.names_in(row) or [NO_LABEL_FITS])}


def _with_answer(file: Dataset, row: TextRow, answer: TextRow, labels: dict[str, str]) -> TextRow:
    """Return `row` with the gold of `answer`, spelled as in `labels`, and marked if that is new."""
    if answer.rejected is not None:
        if answer.gold.confirms(row.label) is None:
            return row
        label = answer.gold.among([*labels.values()]).label
        answer = replace(answer, label=label or NO_LABEL_FITS, rejected=None)
    if file.gold_key(row) == file.gold_key(answer):
        return row
    is_void = answer.fits_no_label and NO_LABEL_FITS not in labels
    fields = {name: value for name, value in row.fields.items() if name != file.used_columns[-1]}
    return replace(
        row,
        fields=fields | {_CORRECTED: True},
        label="" if is_void else labels.get(label_key(answer.label), answer.label),
        rejected="" if is_void else None,
        tags=tuple(labels.get(label_key(tag), tag) for tag in answer.tags),
        untagged=answer.untagged,
    )
