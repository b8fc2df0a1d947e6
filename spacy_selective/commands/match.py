"""`match`: the duplicates in a list. Each text is judged against its nearest others alone."""

import contextlib
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from ..core.atomic import atomic_file, beside
from ..core.errors import SelectiveError, warn
from ..core.identity import digest
from ..core.keywords import with_keywords
from ..core.numeric import Array
from ..core.outputs import file_identity
from ..core.progress import chunks_of, run_rows
from ..datasets.dataset import TextRow
from ..datasets.listing import Listing
from ..io.marks import COPY, FOUND_BY
from ..io.options import Data, PathName
from ..io.rows import Reader
from ..judge.merges import WEAKEST_LINK, cluster_scope
from ..matching.candidates import embedded_pairs
from ..matching.clusters import clusters
from ..matching.merged_pairs import link_strengths, sample_pairs, split_clusters, weakest_links
from ..matching.pairing import Pairing
from ..matching.vectors import VectorFile
from ..promises.base import Certificate
from ..promises.merges import MergeRisk
from ..serving.engines import Engine
from ..serving.journal import START_AGAIN, Journal, identity_of
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic
from ..tasks.view import Record
from .options import MatchOptions

_MOST_SAMPLED = 10_000


@dataclass(frozen=True)
class MatchResult:
    texts: int
    pairs: int
    """The rows that were written."""
    copies: int
    """Of those, pairs of the very same text."""
    accepted: int
    """Pairs that were answered with the label, copies among them."""
    unmerged: int
    """Accepted pairs that were too little to join their two clusters."""
    abstained: dict[str, int]
    """By reason."""
    clusters: int
    largest: int
    """The number of rows in the largest cluster."""
    certified_risk: float | None
    """That of the pipeline for the label, if it has one."""
    certified_with: float | None = None
    """The probability that it holds."""
    certificates: tuple[Certificate, ...] = ()
    """Those that count for this run: for the accepted pairs, and for the pairs in a cluster."""
    are_clusters_certified: bool = False
    truncated: int = 0
    """Pairs that were too long for the model to read in full."""


@with_keywords
def match(pipeline: PathName, texts: Data, output: PathName, options: MatchOptions) -> MatchResult:
    """Write a row for each candidate pair, with `apply`'s fields and its cluster.

    `as_label` is the label that means a match. With `against`, each of `texts` is paired with
    those texts, and not with its own list. `merged` gets a random sample of the pairs that share a
    cluster, from which `threshold` can certify the clusters. Returns the counts that are printed.
    """
    against, merged, candidates = options.against, options.merged, options.candidates
    reader, inputs = Reader(options.reading, output), (texts, against, pipeline, options.sts_model)
    if reader.options.label or reader.options.text_b:
        raise SelectiveError("match reads one text a row. Leave out --label and --text-b.")
    journal, numbers = Journal([output]), dict[str, int]()
    with journal.lock():
        journal.spare(*inputs, *imported_code)
        sampled = None if merged is None else Journal([merged])
        if sampled is not None:
            if file_identity(Path(str(merged))) == file_identity(Path(output)):
                raise SelectiveError("--output and --merged are the same file. Give two.")
            sampled.spare(*inputs, *imported_code)
        old = None if against is None else Listing.read(reader, against, numbers)
        known, new = len(numbers), Listing.read(reader, texts, numbers)
        judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
        pairing = Pairing(judge.source.nlp, judge, options.as_label, candidates, options.sts_model)
        distinct = (old.first_texts(0) if old else []) + new.first_texts(known)
        del numbers
        asking = None if old is None else np.unique(new.distinct[new.distinct >= 0])
        listed = digest(chain(distinct, map(str, () if asking is None else (known, *asking))))
        identity = identity_of(judge, reader, (listed, candidates, pairing.encoder))
        with _workplace(journal, identity, options.resume) as folder:
            vectors = _embedded(pairing, distinct, folder / "vectors")
            if not (stored := folder / "pairs").exists():
                with atomic_file(stored) as draft, draft.open("wb") as stream:
                    size = len(distinct) if old is None else known
                    np.save(stream, embedded_pairs(vectors, size, asking, candidates))
            pairs, judged = np.load(stored), folder / "judged.jsonl"
            if not judged.exists():
                _judge(pairing, options.engine, distinct, vectors, pairs, Journal([judged]))
            found = _Found(pairing, new, old, pairs, judged, len(distinct))
            _write(journal, found.rows())
            if sampled is not None:
                _write(sampled, found.merged_rows(distinct))
    return found.result()


def _write(journal: Journal, rows: Iterator[Record]) -> None:
    with journal.open("rows", resume=False, in_place=False):
        for chunk in chunks_of(rows, lambda row: (row["text_a"], row["text_b"])):
            journal.write((), chunk, [0] * len(chunk), {})


@contextlib.contextmanager
def _workplace(journal: Journal, identity: str, resume: bool) -> Iterator[Path]:
    """A hidden folder for each step's result. It stays after a failure, for `--resume`."""
    if (target := journal.resumable(resume)) is None:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
        return
    folder = beside(target, "matching")
    if not resume:
        shutil.rmtree(folder, ignore_errors=True)
    elif any(own.name != identity for own in folder.glob("*")):
        raise SelectiveError(
            f"The interrupted run had other texts, options or another pipeline. {START_AGAIN}"
        )
    (folder / identity).mkdir(parents=True, exist_ok=True)
    yield folder / identity
    shutil.rmtree(folder)


def _embedded(pairing: Pairing, texts: Sequence[str], path: Path) -> VectorFile:
    vectors, done = VectorFile(path), 0

    def embed(chunk: list[str]) -> None:
        nonlocal done
        if done + len(chunk) > len(vectors):
            vectors.write(done, pairing.embed(chunk))
        done += len(chunk)

    run_rows("Embedding", texts, embed, lambda text: [text])
    return vectors


def _judge(
    pairing: Pairing,
    engine: Engine,
    texts: Sequence[str],
    vectors: VectorFile,
    pairs: Array,
    journal: Journal,
) -> None:
    """Write a record for each pair."""
    rows = (TextRow(at, {}, (texts[a], texts[b])) for at, (a, b) in enumerate(_each(pairs)))

    def vectors_of(chunk: Sequence[TextRow]) -> Array:
        return vectors[pairs[[row.line for row in chunk]]]

    def locally(chunk: Sequence[TextRow]) -> list[Record]:
        return pairing.records([row.texts for row in chunk], vectors_of(chunk))

    def write(scored: Sequence[tuple[TextRow, Record]]) -> None:
        chunk, records = zip(*scored, strict=True)
        lines = list(map(pairing.written, records, vectors_of(chunk)))
        journal.write(chunk, lines, [0] * len(chunk), {})

    with journal.open("pairs", resume=True, in_place=False):
        journal.skip(rows)
        scored = engine.score(pairing.judge, rows, locally)
        run_rows("Judging", scored, write, lambda own: own[0].texts, journal.rows, len(pairs))


def _each(pairs: Array) -> Iterator[list[int]]:
    for start in range(0, len(pairs), 2**16):
        yield from pairs[start : start + 2**16].tolist()


class _Found:
    """Judged pairs of distinct texts, as clusters and as pairs of the user's rows."""

    def __init__(
        self,
        pairing: Pairing,
        new: Listing,
        old: Listing | None,
        pairs: Array,
        judged: Path,
        size: int,
    ) -> None:
        self._pairing, self._new, self._old, self._pairs = pairing, new, old, pairs
        self._judged, self._size = judged, size
        sureness = pairing.judge.task.review.sureness
        verdicts = (
            (sureness(own) if pairing.accepts(own) else 0 if own["abstain"] else -1)
            for own in self._records()
        )
        support = np.fromiter(verdicts, np.float64, len(pairs))
        is_link = support > 0
        self._lowest = clusters(size, pairs[is_link], support[is_link], pairs[support < 0])
        self._links, self._strengths = pairs[is_link], link_strengths(support[is_link])
        self._whole = self._lowest
        self._scope = cluster_scope(pairing.judge, pairing.scope, pairing.label)
        self._certificate = None
        if (cut := pairing.judge.policy.cuts_of(MergeRisk.rule).get(None)) and cut.certificate:
            if cut.certified and cut.certificate.scope == self._scope:
                self._certificate = cut.certificate
                self._lowest = split_clusters(self._whole, self._links, self._strengths > cut.value)
            else:
                warn(
                    f"The certificate for the clusters of {pairing.judge.title} was made with "
                    "another threshold, encoder or number of candidates, so it does not count."
                )
        self._tally, self._numbers = Counter[str](), dict[int, int]()
        self._is_merged = [np.zeros(len(own.texts), dtype=bool) for own in filter(None, (new, old))]

    def _records(self) -> Iterator[Record]:
        with self._judged.open("rb") as stream:
            yield from map(json.loads, stream)

    def _with_copies(self) -> Iterator[tuple[int, int, Record]]:
        """The judged pairs, and each text with itself before those in which it is the first."""
        copy, done = self._pairing.copy_record(), 0
        for (first, second), record in zip(_each(self._pairs), self._records(), strict=True):
            yield from ((own, own, copy) for own in range(done, first + 1))
            done = first + 1
            yield first, second, record
        yield from ((own, own, copy) for own in range(done, self._size))

    def rows(self) -> Iterator[Record]:
        other = self._old or self._new
        (order_a, starts_a), (order_b, starts_b) = (
            own.rows_by_text(self._size) for own in (self._new, other)
        )
        for first, second, record in self._with_copies():
            rows_a = order_a[starts_a[first] : starts_a[first + 1]]
            rows_b = order_b[starts_b[second] : starts_b[second + 1]]
            found_by = {FOUND_BY: COPY if first == second else self._pairing.scope}
            if self._old is not None:
                rows_b = rows_b[:1]
            else:  # The first row of a text stands for its copies.
                rows_a, rows_b = rows_a[:1], rows_b[1:] if first == second else rows_b[:1]
            for a in rows_a.tolist():
                for b in rows_b.tolist():
                    sides = self._new.fields(a, "a") | other.fields(b, "b")
                    cluster = self._note(a, b, first, second, record)
                    yield dict(sorted(sides.items())) | record | {"cluster": cluster} | found_by

    def merged_rows(self, texts: Sequence[str]) -> Iterator[Record]:
        """Yield a random sample of the pairs in a cluster, as it was before any certified cut."""
        pairs = sample_pairs(self._whole, _MOST_SAMPLED)
        links = weakest_links(self._whole, self._links, self._strengths, pairs)
        for (first, second), link in zip(pairs.tolist(), links.tolist(), strict=True):
            sides = {"text_a": texts[first], "text_b": texts[second]}
            yield sides | {WEAKEST_LINK: link, FOUND_BY: self._scope}

    def _note(self, a: int, b: int, first: int, second: int, record: Record) -> int | None:
        """Count a row, and give its cluster. Those are numbered as they turn up."""
        self._tally.update(pairs=1, copies=first == second, truncated=record["truncated"])
        if record["abstain"]:
            self._tally[f"abstained:{record['abstain_reason']}"] += 1
        if not self._pairing.accepts(record):
            return None
        is_merged = self._lowest[first] == self._lowest[second]
        self._tally.update(accepted=1, unmerged=not is_merged)
        if not is_merged:
            return None
        self._is_merged[0][a] = self._is_merged[-1][b] = True
        return self._numbers.setdefault(int(self._lowest[first]), len(self._numbers))

    def result(self) -> MatchResult:
        tally, listings = self._tally, filter(None, (self._new, self._old))
        merged = [own.distinct[rows] for own, rows in zip(listings, self._is_merged, strict=True)]
        certificate = self._pairing.certificate
        return MatchResult(
            len(self._new.texts),
            **{name: int(tally[name]) for name in ("pairs", "copies", "accepted", "unmerged")},
            abstained={key.partition(":")[2]: n for key, n in tally.items() if ":" in key},
            clusters=len(self._numbers),
            largest=int(np.bincount(self._lowest[np.concatenate(merged)], minlength=1).max()),
            certified_risk=certificate.promise.target if certificate else None,
            certified_with=1 - certificate.delta if certificate else None,
            certificates=tuple(filter(None, (certificate, self._certificate))),
            are_clusters_certified=self._certificate is not None,
            truncated=int(tally["truncated"]),
        )
