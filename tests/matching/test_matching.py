from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from spacy_selective.calibration.geometry import unit
from spacy_selective.matching import index
from spacy_selective.matching.candidates import embedded_pairs
from spacy_selective.matching.clusters import clusters
from spacy_selective.matching.vectors import VectorFile


def grouped(size, links, refuted=(), confidence=None):
    links, refuted = (np.array(edges, dtype=np.int32).reshape(-1, 2) for edges in (links, refuted))
    confidence = np.full(len(links), 0.9) if confidence is None else np.array(confidence)
    return clusters(size, links, confidence, refuted).tolist()


def clique(start, end):
    return list(combinations(range(start, end), 2))


def test_a_bridge_joins_no_two_clusters_however_sure_it_is():
    links = [(0, 6), *clique(0, 6), *clique(6, 12)]
    assert grouped(12, links, confidence=[0.999] + [0.9] * 30) == [0] * 6 + [6] * 6


def test_nor_does_one_text_that_matches_all_of_both():
    found = grouped(13, [*clique(0, 6), *clique(6, 12), *((member, 12) for member in range(12))])
    assert found[:12] == [0] * 6 + [6] * 6
    assert found[12] in (0, 6)


def test_a_weak_link_between_two_stars_comes_last():
    stars = [(hub, hub + leaf) for hub in (0, 6) for leaf in range(1, 6)]
    assert grouped(12, [(5, 11), *stars], confidence=[0.8] + [0.9] * 10) == [0] * 6 + [6] * 6


def test_several_links_do_join_and_a_single_text_needs_one():
    links = [*clique(0, 6), *clique(6, 12), (0, 6), (1, 7), (2, 8), (11, 12)]
    assert grouped(14, links) == [0] * 13 + [13]


def test_a_text_stays_out_if_more_members_deny_it():
    assert grouped(4, [*clique(0, 3), (0, 3)], [(1, 3), (2, 3)]) == [0, 0, 0, 3]
    assert grouped(4, [*clique(0, 3), (0, 3)], [(1, 3)]) == [0] * 4
    assert grouped(3, []) == [0, 1, 2]


@given(st.dictionaries(st.sampled_from(clique(0, 12)), st.booleans()))
def test_each_cluster_hangs_together_by_its_own_links(verdicts):
    links, refuted = (
        [pair for pair, verdict in verdicts.items() if verdict == side] for side in (1, 0)
    )
    found = grouped(12, links, refuted)
    inside = np.zeros((12, 12))
    for a, b in links:
        inside[a, b] = found[a] == found[b]
    parts = sparse.csgraph.connected_components(inside)[1].tolist()
    assert found == [parts.index(part) for part in parts]
    assert bool(links) == (found != list(range(12)))


@pytest.fixture
def vectors():
    rng = np.random.default_rng(0)
    return unit(rng.normal(size=(60, 16)).repeat(10, 0) + 0.2 * rng.normal(size=(600, 16)))


@pytest.mark.parametrize(("most", "least"), [(600, 1), (250, 0.97)])
def test_the_index_finds_the_nearest_as_it_grows(vectors, monkeypatch, most, least):
    monkeypatch.setattr(index, "MOST_EXACT", most)
    built = index.Index()
    assert built.nearest(vectors[:2], 3).shape == (2, 0)
    for part in np.split(vectors, 6):
        built.add(part)
    found, true = built.nearest(vectors, 5), np.argsort(-vectors @ vectors.T)[:, :5]
    assert np.mean([np.isin(a, b).mean() for a, b in zip(found, true, strict=True)]) >= least
    assert built.nearest(vectors[7:8], 5).tolist() == found[7:8].tolist()
    assert (built._graph is None) == (most == 600)


def test_candidates_are_each_texts_nearest_others_once(vectors, tmp_path):
    VectorFile(tmp_path / "v").write(0, vectors[:400])
    with (tmp_path / "v").open("ab") as stream:
        stream.write(b"half a row")
    stored = VectorFile(tmp_path / "v")
    assert len(stored) == 400
    stored.write(400, vectors[400:])
    nearest = np.argsort(-vectors @ vectors.T)[:, 1:4].tolist()
    expected = {tuple(sorted((a, b))) for a, near in enumerate(nearest) for b in near}
    assert [*map(tuple, embedded_pairs(stored, 600, None, 3).tolist())] == sorted(expected)
    across = embedded_pairs(stored, 5, np.array([2, 7]), 100).tolist()
    assert across == [[a, b] for a in (2, 7) for b in range(5) if a != b]
