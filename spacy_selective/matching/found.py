"""What `match` has found: clusters, the rows to write, and their counts."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import warn
from ..core.numeric import Array
from ..datasets.listing import Listing
from ..io.marks import COPY, FOUND_BY
from ..judge.merges import WEAKEST_LINK, cluster_scope, have_same_settings
from ..promises.base import Certificate
from ..promises.merges import MergeRisk
from ..tasks.view import Record
from .clusters import clusters
from .merged_pairs import link_strengths, sample_pairs, split_clusters, weakest_links
from .pairing import Pairing

_MOST_SAMPLED = 10_000


@dataclass(frozen=True)
class MatchResult:
    """What `match` wrote, and which certificates count for it."""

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
    """The number of pairs that abstained, by reason."""
    clusters: int
    largest: int
    """The number of rows in the largest cluster."""
    certified_risk: float | None
    """The pipeline's certified risk for the label, if it has one."""
    certified_with: float | None = None
    """The probability that the certified risk holds."""
    certificates: tuple[Certificate, ...] = ()
    """Those that count for this run: for the accepted pairs, and for the pairs in a cluster."""
    are_clusters_certified: bool = False
    truncated: int = 0
    """Pairs that were too long for the model to read in full."""
    min_similarity: float = 0.0
    distant: int = 0
    """Candidate pairs under that similarity, which were neither judged nor written."""


def each_pair(pairs: Array) -> Iterator[list[int]]:
    """Yield the rows of an (n, 2) array as lists, without holding all of those at once."""
    for start in range(0, len(pairs), 2**16):
        yield from pairs[start : start + 2**16].tolist()


class Found:
    """Judged pairs of distinct texts, as clusters and as pairs of the user's rows.

    `pairs` is (n, 2), with positions among the `size` distinct texts of the lists `new` and `old`.
    The JSON Lines file `judged` has a record for each pair, and `listed` is a hash of the lists.
    The `distant` pairs were under the floor. They were not judged, and count as no match.
    """

    def __init__(
        self,
        pairing: Pairing,
        new: Listing,
        old: Listing | None,
        pairs: Array,
        distant: Array,
        judged: Path,
        size: int,
        listed: int,
    ) -> None:
        self._pairing, self._new, self._old, self._pairs = pairing, new, old, pairs
        self._judged, self._size = judged, size
        sureness = pairing.judge.task.review.sureness
        verdicts = (
            (sureness(record) if pairing.accepts(record) else 0 if record["abstain"] else -1)
            for record in self._records()
        )
        support = np.fromiter(verdicts, np.float64, len(pairs))
        is_link = support > 0
        refuted, self._distant = np.r_[pairs[support < 0], distant], len(distant)
        self._lowest = clusters(size, pairs[is_link], support[is_link], refuted)
        self._links, self._strengths = pairs[is_link], link_strengths(support[is_link])
        self._whole = self._lowest
        self._scope = cluster_scope(pairing.judge, pairing.scope, pairing.label, listed)
        self._certificate = None
        if (cut := pairing.judge.policy.cuts_of(MergeRisk.rule).get(None)) and cut.certificate:
            if cut.certified and have_same_settings(cut.certificate.scope or "", self._scope):
                self._lowest = split_clusters(self._whole, self._links, self._strengths > cut.value)
                if cut.certificate.scope == self._scope:
                    self._certificate = cut.certificate
                else:
                    warn(
                        "The clusters were certified on another list. These are split at the same "
                        "cut, but are not certified: audit a sample of them, from --merged."
                    )
            else:
                warn(
                    f"The certificate for the clusters of {pairing.judge.title} was made with "
                    "another threshold, encoder or choice of candidates, so it does not count."
                )
        self._tally, self._numbers = Counter[str](), dict[int, int]()
        self._is_merged = [
            np.zeros(len(side.texts), dtype=bool) for side in filter(None, (new, old))
        ]

    def _records(self) -> Iterator[Record]:
        with self._judged.open("rb") as stream:
            yield from map(json.loads, stream)

    def _with_copies(self) -> Iterator[tuple[int, int, Record]]:
        """Yield the judged pairs, and each text with itself before the pairs that it opens."""
        copy, done = self._pairing.copy_record(), 0
        for (first, second), record in zip(each_pair(self._pairs), self._records(), strict=True):
            yield from ((text, text, copy) for text in range(done, first + 1))
            done = first + 1
            yield first, second, record
        yield from ((text, text, copy) for text in range(done, self._size))

    def rows(self) -> Iterator[Record]:
        """Yield a record for each pair of the user's rows, with its cluster, and count them."""
        other = self._old or self._new
        (order_a, starts_a), (order_b, starts_b) = (
            side.rows_by_text(self._size) for side in (self._new, other)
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
        """Count a row, and return its cluster. Clusters are numbered as they turn up."""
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
        """Return the counts, which are complete once `rows` has been read to its end."""
        tally, listings = self._tally, filter(None, (self._new, self._old))
        merged = [side.distinct[rows] for side, rows in zip(listings, self._is_merged, strict=True)]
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
            min_similarity=self._pairing.floor or 0.0,
            distant=self._distant,
        )
