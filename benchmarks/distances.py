"""Can the rarity of a row's words tell another subject as well as the sentence encoder does?

    python benchmarks/distances.py DATA

Each distance is fitted on 1,000 rows of one set, and cut so that it turns away 1% of 500 more.
"""

import random
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from classifiers import banking_rows
from common import public_rows, show

from spacy_selective.calibration.geometry import Clusters, cluster_means, unit
from spacy_selective.core.formatting import percent
from spacy_selective.model.inference import Backend
from spacy_selective.model.similarity import DEFAULT_STS_MODEL, Similarity
from spacy_selective.signals.vocabulary import VocabularyDistance, hashed

Rows = list[tuple[str, ...]]
FITTED, FRESH = 1000, 500


def turned_away(sets: list, fit: Callable) -> list[float]:
    """The share of each set, by the distance of each other one."""
    shares = []
    for one_set in sets:
        distance = fit(one_set[:FITTED])
        limit = np.quantile(distance(one_set[FITTED:]), 0.99)
        shares += [
            (distance(other[FITTED:]) > limit).mean() for other in sets if other is not one_set
        ]
    return shares


def compare(sets: list[Rows], encoder: Similarity) -> list[str]:
    sets = [random.Random(0).sample(one_set, FITTED + FRESH) for one_set in sets]
    is_pair = len(sets[0][0]) == 2
    vectors = [
        np.mean(
            [encoder.embed(list(side), Backend()) for side in zip(*one_set, strict=True)], axis=0
        )
        for one_set in sets
    ]
    by_encoder = turned_away(
        vectors,
        lambda embeddings: Clusters(
            cluster_means(unit(embeddings), FITTED, np.random.default_rng(0))
        ),
    )
    by_words = turned_away(
        [[*map(hashed, one_set)] for one_set in sets],
        lambda words: VocabularyDistance(is_pair).learnt(words, FITTED).distances,
    )
    return [
        f"{percent(np.mean(shares))} ({percent(min(shares))} to {percent(max(shares))})"
        for shares in (by_encoder, by_words)
    ]


def main(data: Path) -> None:
    encoder = Similarity.from_name(DEFAULT_STS_MODEL)
    pairs = [
        [(row["text_a"], row["text_b"]) for row in public_rows(name, data)]
        for name in ("MRPC", "QQP", "SNLI", "MNLI matched")
    ]
    texts = [[row[:1] for row in pair_set] for pair_set in pairs]
    texts.append([(row["text"],) for row in banking_rows(data / "banking77")[1]])
    rows = [
        [name, *compare(group, encoder)] for name, group in (("pairs", pairs), ("texts", texts))
    ]
    show(["Turned away: mean and range", "Sentence encoder", "Rarity of words"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
