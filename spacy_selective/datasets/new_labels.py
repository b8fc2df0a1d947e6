"""Labels that reviewers typed and a model lacks: tell them from typos, and say what to do."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import SelectiveError, clipped, listed
from ..core.labels import NO_LABEL_FITS, LabelMap, is_chain, label_key
from ..core.numeric import Array
from ..core.outputs import free_name
from ..core.seen import SeenRows
from ..core.table import Omissions
from ..io.columns import cell
from ..io.exports.answers import structured
from ..io.exports.typed import OFFERED
from ..io.marks import sample_of
from .dataset import MINUS_ONE, Dataset, with_paths_alike

_NO_NAMES = (NO_LABEL_FITS, MINUS_ONE, "")
_CODE = re.compile(r"\d+|\b\w\b")
_BETWEEN_LABELS = re.compile(r"[,;|/+&]| or | and ", re.IGNORECASE)
_SHORTEST, _LONG = 4, 9
"""A shorter name has no typos. A long one can have two."""


def typed_labels(data: Dataset, labels: Iterable[str]) -> Counter[str]:
    """Count the rows of each label that a reviewer gave, and that is not among `labels`."""
    known, spelling = {*map(label_key, labels), *_NO_NAMES}, dict[str, str]()
    return Counter(
        spelling.setdefault(key, name)
        for row in data.examples
        if sample_of(row.fields)
        for name in data.names_in(row)
        if (key := label_key(name)) not in known
    )


def offered_labels(data: Dataset, renames: LabelMap) -> list[str]:
    """Return the labels that the review tasks in `data` offered, as far as they still say."""
    cells = {json.dumps(structured(cell(row.fields, OFFERED))) for row in data.examples}
    lists = [names for names in map(json.loads, sorted(cells)) if isinstance(names, list)]
    return [renames.for_data(name) for names in lists for name in names]


def refuse_typos(
    files: Sequence[Dataset], new: Counter[str], labels: Collection[str], renames: LabelMap
) -> None:
    """Refuse any of the `new` labels that is nearly one of `labels`, or a more frequent new one.

    So too a name that lists several of `labels`. One that `renames` leads to is meant as written.
    """
    meant = {*map(label_key, renames.data.values())}
    earlier = {label_key(name): name for name in (*labels, NO_LABEL_FITS)}
    for name, _ in new.most_common():
        key, parts = label_key(name), _BETWEEN_LABELS.split(name)
        near = [usual for other, usual in earlier.items() if is_typo(key, other)]
        is_list = len(parts) > 1 and all(label_key(part) in earlier for part in parts)
        if (near or is_list) and key not in meant:
            where = next(
                f"{file.name}, {file.unit} {row.line}"
                for file in files
                for row in file.examples
                if sample_of(row.fields) and key in map(label_key, file.names_in(row))
            )
            keep = shlex.quote(clipped(f"{name}={name}", 130))
            if not near:
                advice = "Choose one, or for tags train with --multi-label."
                advice = "Put a comma between tags." if files[0].has_tags else advice
                raise SelectiveError(
                    f"{where}: '{clipped(name, 130)}' names several labels. {advice} If it is one "
                    f"new label, pass --label-map {keep}."
                )
            fix = shlex.quote(clipped(f"{name}={near[0]}", 130))
            raise SelectiveError(
                f"{where}: {listed([name])} looks like a typo of the label {listed(near[:1])}. "
                f"Correct it, or pass --label-map {fix}. If it is a new label, pass --label-map "
                f"{keep}."
            )
        earlier[key] = name


def is_typo(first: str, second: str) -> bool:
    """Return True if a slip or two of the hand lead from one `label_key` to the other.

    A slip adds, drops or changes a character, or swaps two. Names that differ in a number or a
    lone letter (`tier 2`, `plan b`), or by a prefix (`irrelevant`), are different labels.
    """
    codes = _CODE.findall(first), _CODE.findall(second)
    if all(codes) and codes[0] != codes[1]:
        return False
    short, long = sorted((first.replace(" ", ""), second.replace(" ", "")), key=len)
    slips = (len(long) >= _SHORTEST) + (len(long) >= _LONG and not long.endswith(short))
    return _within(short, long, slips)


def _within(first: str, second: str, slips: int) -> bool:
    if first == second or not slips or abs(len(first) - len(second)) > slips:
        return first == second
    pairs = enumerate(zip(first, second, strict=False))
    same = next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))
    a, b = first[same:], second[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *[(a[2:], b[2:])] * (a[:2] == b[1::-1])]
    return any(_within(*rest, slips - 1) for rest in rests)


def typed_rows(data: Dataset, labels: Collection[str]) -> Array:
    """Return a mask of the reviewed rows of `data` that have a label outside `labels`.

    It is all False if they are most of the random rows, and no task has offered `labels`: then the
    file just has other names for the model's labels.
    """
    keys = {*map(label_key, typed_labels(data, labels))}
    found = np.array(
        [
            bool(sample_of(row.fields)) and not keys.isdisjoint(map(label_key, data.names_in(row)))
            for row in data.examples
        ],
        dtype=bool,
    )
    random = found[~data.is_uncertain]
    offered = {*map(label_key, offered_labels(data, LabelMap.parse(None)))}
    is_ours = offered.issuperset(map(label_key, labels))
    return np.asarray(found & (is_ours or 2 * random.sum() <= len(random)))


def with_typed_tags_denied(
    rows: Dataset, files: Sequence[Dataset], new: Collection[str], renames: LabelMap
) -> Dataset:
    """Return the training `rows`, in which a tag that reviewers typed is false unless it is given.

    Columns of 0 and 1, `cats` and Prodigy's options leave such a tag unknown. With no row against
    it, the model would give it to every text. `new` has those that no task in `files` offered.
    """
    typed = {*new}
    for file in files:
        if offered := offered_labels(file, renames):
            typed |= {*typed_labels(file, offered)}
    plain = rows.take(rows.sampled == 0).examples
    judged = {label_key(tag) for row in plain for tag in (*row.tags, *(row.untagged or ()))}
    if not (tags := sorted(tag for tag in typed if label_key(tag) not in judged)):
        return rows
    examples = [
        row
        if row.untagged is None
        else replace(row, untagged=(*row.untagged, *(x for x in tags if x not in row.tags)))
        for row in rows.examples
    ]
    return replace(rows, examples=examples)


def added_by_reviewers(
    data: Sequence[Dataset], labels: Sequence[str], usual: Collection[str]
) -> tuple[str, ...]:
    """Return those of a model's `labels` that no row of `data` from outside a review has.

    The `usual` labels of its base model are not among them.
    """
    plain = (name for rows in data for name in rows.take(rows.sampled == 0).label_names)
    old = {*map(label_key, (*usual, *plain))}
    return tuple(label for label in labels if old and label_key(label) not in old)


def as_sample_after(data: Dataset, added: Collection[str], trained: SeenRows) -> Dataset:
    """Return `data` with `omissions` that say how it misses the labels that reviewers `added`.

    Rows from outside a review that have none of them are too old to certify. If the model was
    `trained` on most of an audit's rows of those labels, the rest of that audit says nothing of
    them, so those rows count as mistakes.
    """
    if not added:
        return data
    keys, plain = {*map(label_key, added)}, data.take(data.sampled == 0)
    if len(plain) and keys.isdisjoint(map(label_key, plain.label_names)):
        outdated = (
            f"{data.name} has rows from before reviewers added {listed(sorted(added))}, so it is "
            "no sample of traffic that has such rows. Calibrate without a promise, have `review` "
            "draw an audit from new traffic, and give the answers to `threshold`."
        )
        return replace(data, omissions=data.omissions + Omissions(outdated=outdated))
    audit = data.take((data.sampled > 0) & ~data.is_uncertain)
    is_new = [not keys.isdisjoint(map(label_key, audit.names_in(row))) for row in audit.examples]
    is_trained = trained.find(np.unique(audit.keys[np.array(is_new, dtype=bool)]))
    lost = int(is_trained.sum()) if 2 * is_trained.sum() > len(is_trained) else 0
    return replace(data, omissions=data.omissions + Omissions(lost))


def describe(name: str, new: Mapping[str, int]) -> str:
    """Return a sentence that names the `new` labels of the file `name`, with their row counts."""
    counts = (f"{label} ({n:,} row{'s' * (n > 1)})" for label, n in Counter(new).most_common())
    return f"{name} has {'new labels' if len(new) > 1 else 'a new label'}: {listed(counts, 8)}."


def train_line(name: str, base_model: str | None = None) -> str:
    """Return the command, in backticks, that also trains on the labelled file `name`.

    `name` may be that of several joined files, or of rows in memory.
    """
    files = [name] if os.path.exists(name) else name.split(", ")
    files = files if all(map(os.path.exists, files)) else ["ANSWERS"]
    base = ["--base-model", base_model] if base_model else []
    output = free_name("next_model")
    words = ["spacy-selective", "train", "TRAINING_FILE", *files, *base, "--output", output]
    return f"`{shlex.join(words)}`"


def settled(
    files: Sequence[Dataset], known: Sequence[str], renames: LabelMap
) -> tuple[list[Dataset], Counter[str]]:
    """Return `files` with one spelling of each label, and the rows of each label that is new.

    A label is new if only reviewers gave it, and neither their tasks nor `known` had it. The
    spelling in `known` wins, and then that of rows which are from no review. Raises
    SelectiveError for a typo.
    """
    files = with_paths_alike(files, known)
    plain = [name for file in files for name in sorted(file.take(file.sampled == 0).label_names)]
    offered = [name for file in files for name in offered_labels(file, renames)]
    if plain and offered and is_chain(renames.data):
        raise SelectiveError(
            "--label-map gives a label the old name of another, and would rename the answers too, "
            "which may have the new names already. Rename the labels in your own file instead."
        )
    spelling: dict[str, str] = {}
    for name in (*known, *plain, *offered):
        spelling.setdefault(label_key(name), name)
    old = list(spelling.values())
    counts = Counter(name for file in files for row in file.examples for name in file.names_in(row))
    for name, _ in counts.most_common():
        spelling.setdefault(label_key(name), name)
    files = [_respelled(file, spelling) for file in files]
    new = sum((typed_labels(file, old) for file in files if old), Counter[str]())
    refuse_typos(files, new, old, renames)
    return files, new


def _respelled(data: Dataset, spelling: Mapping[str, str]) -> Dataset:
    names = {name: spelling[label_key(name)] for name in data.label_names}
    if all(name == usual for name, usual in names.items()):
        return data
    rows = [
        replace(row, label=names.get(row.label, row.label), tags=tuple(names[x] for x in row.tags))
        for row in data.examples
    ]
    return replace(data, examples=rows)
