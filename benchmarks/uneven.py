"""Promises whose items come in lumps: the names of one document, and the pairs of one cluster.

guarantee.py runs these. Everything in them is simulated, so the true rates are known.
"""

from collections.abc import Sequence

import numpy as np
from common import show
from samples import Documents, certified, fresh_rows, with_gold_spans
from scipy.special import expit

from spacy_selective import CertificationError
from spacy_selective.core.formatting import percent
from spacy_selective.core.numeric import Array
from spacy_selective.core.words import Findable
from spacy_selective.matching.clusters import clusters
from spacy_selective.matching.merged_pairs import (
    link_strengths,
    sample_pairs,
    split_clusters,
    weakest_links,
)
from spacy_selective.promises.certifying import certify
from spacy_selective.promises.checking import Trials, check
from spacy_selective.promises.mask import Mask
from spacy_selective.promises.merges import MergeRisk
from spacy_selective.promises.operating_point import OperatingPoint
from spacy_selective.promises.policy import DEFAULT_THRESHOLD, Policy
from spacy_selective.promises.sample import Sample

DOCUMENTS, NAMES_IN_A_LIST = 20_000, 100
FAMILIES, LARGEST_ENTITY, SAMPLES_A_LIST = 600, 12, 10


def documents_with_lists(share: float) -> Documents:
    """Return documents with three names on average, of which a `share` are lists of hard names."""
    rng = np.random.default_rng(0)
    is_list = np.arange(DOCUMENTS) < share * DOCUMENTS
    sizes = np.where(is_list, NAMES_IN_A_LIST, 1 + rng.poisson(2, DOCUMENTS))
    groups = np.repeat(np.arange(DOCUMENTS, dtype=np.uint64), sizes)
    scores = rng.random(len(groups)) * np.where(is_list[groups], 0.01, 1)
    words = np.r_[rng.choice(scores, 100), np.zeros(900)]
    columns = [np.c_[values, values].astype(np.float32) for values in (scores, words)]
    return Documents(Findable(np.zeros(len(groups), dtype=np.int64), groups, *columns))


def _mask_trial(
    documents: Documents, count: int, point: OperatingPoint, seed: int
) -> Sequence[float] | None:
    """Return a mask's two true recalls, and whether a second file of that size contradicts it."""
    rng = np.random.default_rng([count, seed])
    policy = certified(with_gold_spans(documents.draw(rng, count), seed), point)
    if policy is None:
        return None
    cut, later = policy.cuts_of(Mask.rule)[None], documents.draw(rng, count)
    keys = later.groups + np.uint64(seed * count)
    trials = Trials(later.scores[:, 1] < cut.value, later.labels, later.groups, keys, later.groups)
    status = check(cut.certificate, trials, "the second file", same_rows=False).status
    return *documents.recalls(cut.value), status == "contradicted"


def lists_of_names(recall: float, delta: float, samples: int) -> None:
    """Print how often a mask's promise breaks, and how often `evaluate` calls it contradicted."""
    table, point = [], OperatingPoint(min_recall=recall, delta=delta)
    for share in (0, 0.01):
        documents = documents_with_lists(share)
        for count in (150, 600):
            trials = (_mask_trial(documents, count, point, seed) for seed in range(samples))
            by_document, pooled, contradicted = np.array([*filter(None, trials)]).T
            broken = (by_document < recall).sum()
            figures = percent(pooled.mean()), (pooled < recall).sum(), int(contradicted.sum())
            table.append([f"{share:.0%}", count, len(pooled), broken, *figures])
    pooled_titles = ["Mean recall of all names", f"That is under {recall:.0%}", "Contradicted"]
    show(["Lists", "Documents", f"Certified of {samples}", "Broken", *pooled_titles], table)


class MatchedList:
    """A list of texts as `match` clusters it, where the judge errs for whole groups at once.

    Each family has two entities that look alike, by a degree of its own, and all of its texts are
    candidates for each other.
    """

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        sizes = rng.zipf(2, 2 * FAMILIES).clip(max=LARGEST_ENTITY)
        self.entity = np.repeat(np.arange(2 * FAMILIES), sizes)
        family = self.entity // 2
        pairs = sample_pairs(np.searchsorted(family, family), len(family) ** 2)
        likeness = rng.normal(-2, 2, FAMILIES)[family[pairs[:, 0]]]
        confidence = expit(
            np.where(self.is_match(pairs), 3, likeness) + rng.normal(size=len(pairs))
        )
        is_link, is_refuted = confidence > DEFAULT_THRESHOLD, confidence < 1 - DEFAULT_THRESHOLD
        self.links, self.strengths = pairs[is_link], link_strengths(confidence[is_link])
        self.lowest = clusters(len(family), self.links, confidence[is_link], pairs[is_refuted])
        merged = sample_pairs(self.lowest, len(family) ** 2)
        self.correct = self.is_match(merged)
        self.weakest = weakest_links(self.lowest, self.links, self.strengths, merged)

    def is_match(self, pairs: Array) -> Array:
        """Return whether the two texts of each of these (n, 2) pairs are of one entity."""
        return np.equal(*self.entity[pairs].T)

    def after(self, cut: float) -> tuple[float, float]:
        """Return the share of the merged pairs that a cut leaves together, and their risk."""
        lowest = split_clusters(self.lowest, self.links, self.strengths > cut)
        together, right = (
            (sizes * (sizes - 1)).sum() / 2
            for sizes in map(np.bincount, (lowest, 2 * lowest + self.entity % 2))
        )
        return together / len(self.correct), 1 - right / together if together else 0.0

    def certified_cut(self, count: int, risk: float, delta: float, seed: int) -> float | None:
        """Return the cut that `count` of its merged pairs certify, or None."""
        drawn = np.random.default_rng([count, seed]).choice(len(self.correct), count, replace=False)
        sample = Sample.of(fresh_rows(self.weakest[drawn], self.correct[drawn], unit="pair"))
        try:
            policy = certify(Policy(), [MergeRisk(risk)], sample, ["any"], delta=delta)
        except CertificationError:
            return None
        return policy.cuts_of(MergeRisk.rule)[None].value


def merged_pairs(risk: float, delta: float, samples: int) -> None:
    """Print how often the clusters' certificate breaks, on its own list and on others like it."""
    lists = [*map(MatchedList, range(max(samples // SAMPLES_A_LIST, 2)))]
    weakest = np.concatenate([matched.weakest for matched in lists])
    table, wrong = [], weakest[~np.concatenate([matched.correct for matched in lists])]
    for count in (300, 1000):
        found = []
        for seed in range(samples):
            sampled, other = (lists[(seed + step) % len(lists)] for step in (0, 1))
            if (cut := sampled.certified_cut(count, risk, delta, seed)) is not None:
                pooled = (wrong > cut).sum() / max((weakest > cut).sum(), 1)
                found.append([*sampled.after(cut), other.after(cut)[1], pooled])
        kept, *risks = np.reshape(found, (-1, 4)).T
        broken = ((values > risk).sum() for values in risks)
        table.append([f"{count:,}", len(kept), f"{kept.sum() / samples:.2f}", *broken])
    sizes = np.mean([(len(x.entity), len(x.correct), 1 - x.correct.mean()) for x in lists], axis=0)
    print("A list has {:,.0f} texts and {:,.0f} merged pairs, {:.1%} wrong.".format(*sizes))
    titles = ["Share of the pairs kept", "Broken on that list", "On another", "On all together"]
    show(["Labelled pairs", f"Certified of {samples}", *titles], table)
