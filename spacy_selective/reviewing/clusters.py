"""Group the rows that a pipeline abstains on, and write the groups that may be new subjects."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.geometry import unit
from ..core.errors import SelectiveError, shortened
from ..core.identity import content_keys
from ..core.numeric import Array
from ..datasets.dataset import TextRow
from ..io.columns import id_columns
from ..io.marks import SAMPLE, UNCERTAIN
from ..io.options import Data, several
from ..io.output.untouched import may_replace, note_written
from ..io.output.writing import write_csv
from ..judge.judge import Judge
from ..reporting.monitoring import CLUSTERS, Cluster
from ..sources.base import Texts
from ..tasks.view import Record
from .subjects import Lowest, doubts_of, embedder, typical_words

_SAMPLED, _LONGEST = 1500, 2000
_ROWS_PER_CLUSTER, _MOST_CLUSTERS, _SHOWN = 20, 20, 4
_PRIOR = 10
"""This many answered rows are added to each cluster, so that a small one has to be clearer."""
_FILE_NAME = re.compile(r"\d+\.csv")


@dataclass(frozen=True)
class _Kept:
    texts: Texts
    ids: Mapping[str, Any]
    is_unfamiliar: bool


class Clustering:
    """Keeps a bounded sample of the distinct texts that abstain, and one of those that do not."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._samples = {abstains: Lowest[_Kept](_SAMPLED) for abstains in (True, False)}
        self._counts = Counter[bool]()

    @property
    def abstentions(self) -> int:
        """The number of rows so far that were unfamiliar or had too low a confidence."""
        return self._counts[True]

    def see(self, row: TextRow, record: Record) -> None:
        """Take one row of the traffic, with what the pipeline made of it."""
        reasons = {verdict["abstain_reason"] for verdict in doubts_of(self._judge.task, record)}
        if not reasons and self._judge.task.review.is_needed(record):  # As when it is empty.
            return
        texts = tuple(shortened(text, _LONGEST) for text in row.texts)
        ids = {name: row.fields[name] for name in id_columns(row.fields)}
        key = int(content_keys([row.texts])[0])
        self._samples[bool(reasons)].add(key, key, _Kept(texts, ids, "unfamiliar" in reasons))
        self._counts[bool(reasons)] += 1

    def write(self, folder: Path) -> list[Cluster]:
        """Write the clusters most like a new subject into `folder`, and return them in that order.

        An old label's doubtful rows lie among rows that are answered, and a new subject's do not.
        So a cluster ranks by how alike its rows are, times the share of the traffic around its
        centre that abstains.
        """
        rows, answered = (self._samples[abstains].items() for abstains in (True, False))
        if not rows:
            return []
        texts = [row.texts for row in (*rows, *answered)]
        vectors, others = np.split(embedder(self._judge, texts)(texts), [len(rows)])
        member = _ward(vectors, -(-len(rows) // _ROWS_PER_CLUSTER))
        # The samples have the same size at most, whatever the shares of their rows in the traffic.
        weight = self._counts[False] / max(len(answered), 1) / (self._counts[True] / len(rows))
        groups = [np.flatnonzero(member == number) for number in np.unique(member)]
        found = [_Group.of(group, vectors, others, weight) for group in groups]
        found = sorted(found, key=lambda group: -group.rank)[:_MOST_CLUSTERS]
        words = typical_words(texts[: len(rows)], member, self._judge.source.nlp.lang or "")
        (folder / CLUSTERS).mkdir()
        clusters = []
        for number, group in enumerate(found, start=1):
            kept, file = [rows[row] for row in group.rows], f"{CLUSTERS}/{number}.csv"
            _write_rows(folder / file, kept)
            clusters.append(
                Cluster(
                    file=file,
                    rows=len(kept),
                    words=words[int(member[group.rows[0]])],
                    abstaining=group.inner / (group.inner + group.answered),
                    unfamiliar=sum(row.is_unfamiliar for row in kept) / len(kept),
                    examples=[[shortened(x, 300) for x in row.texts] for row in kept[:_SHOWN]],
                )
            )
        return clusters


@dataclass(frozen=True)
class _Group:
    rows: Array
    """Positions in the sample, the nearest to the centre first."""
    likeness: float
    """The mean cosine between two of the rows."""
    inner: float
    """The number of its rows in the inner half."""
    answered: float
    """The number of answered rows that are as near to the centre, at the same sampling rate."""

    @classmethod
    def of(cls, rows: Array, vectors: Array, answered: Array, weight: float) -> "_Group":
        total, size = vectors[rows].sum(axis=0, keepdims=True), len(rows)
        cosines = vectors[rows] @ unit(total)[0]
        near = int((answered @ unit(total)[0] > np.median(cosines)).sum())
        likeness = (float((total**2).sum()) - size) / max(size * (size - 1), 1)
        return cls(rows[np.argsort(-cosines, kind="stable")], likeness, size / 2, near * weight)

    @property
    def rank(self) -> float:
        return max(self.likeness, 0) * self.inner / (self.inner + self.answered + _PRIOR)


def _ward(vectors: Array, count: int) -> Array:
    from sklearn.cluster import AgglomerativeClustering

    if count < 2:
        return np.zeros(len(vectors), dtype=int)
    return np.asarray(AgglomerativeClustering(count).fit_predict(vectors))


def _write_rows(file: Path, rows: Sequence[_Kept]) -> None:
    names = ("text",) if len(rows[0].texts) == 1 else ("text_a", "text_b")
    # With these marks, no command takes the file for a random sample, even once it is labelled.
    marks = {"abstain": True, SAMPLE: UNCERTAIN}
    lines = [{**row.ids, **dict(zip(names, row.texts, strict=True)), **marks} for row in rows]
    write_csv(file, lambda: lines)
    note_written(file)


def files_in(given: Data | Sequence[Data]) -> list[Data]:
    """Return the files `given`, where a folder of CSV files, such as clusters, stands for those."""
    files: list[Data] = []
    for data in several(given):
        is_folder = isinstance(data, str | PathLike) and Path(data).is_dir()
        inside = _visible(Path(str(data))) if is_folder else []
        files += [file for file in inside if file.suffix == ".csv"] or [data]
    return files


def _visible(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if not file.name.startswith((".", "~$")))


def spare_clusters(report: Path) -> None:
    """Refuse to replace the clusters in the folder `report` if anyone has changed or added one."""
    for file in _visible(report / CLUSTERS) if (report / CLUSTERS).is_dir() else ():
        if not (_FILE_NAME.fullmatch(file.name) and file.is_file() and may_replace(file)):
            raise SelectiveError(
                f"{file} would be lost: each run of `monitor` replaces that folder, and this file "
                "is not as the last run left it. Move the file away, or give another output."
            )
