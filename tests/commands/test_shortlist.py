"""Lists of labels that hold the right one."""

import json
from pathlib import Path

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import spacy_selective as api
from spacy_selective import CertificationError
from spacy_selective.promises.held_out import NEVER
from spacy_selective.promises.order_statistic import order_statistic

from .. import tiny
from ..formats.make import with_weights
from ..topics import rows, texts


@given(st.integers(1, 300), st.sampled_from([0.8, 0.95, 0.98]), st.sampled_from([0.05, 0.1]))
def test_the_cut_is_the_highest_that_keeps_the_promise(count, target, delta):
    misses = [m for m in range(count) if binom.cdf(m, count, 1 - target) <= delta]
    assert order_statistic(np.arange(count)[::-1], target, delta) == max(misses, default=NEVER)


@pytest.fixture(scope="module")
def listing(model, words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("listing") / "out"
    return api.calibrate(model, rows(600), folder, shortlist=0.95, sts_model=words)


def test_the_list_holds_the_label_and_neighbours_shorten_it(listing, model, tmp_path):
    some, sizes = rows(600, 1), []
    plain = api.calibrate(model, rows(600), tmp_path / "plain", shortlist=0.95, sts_model="none")
    for result in (listing, plain):
        docs = list(spacy.load(result.output).pipe(texts(some)))
        holds = [row["label"] in doc._.shortlist for row, doc in zip(some, docs, strict=True)]
        assert all(doc._.predicted in doc._.shortlist for doc in docs)
        found = api.evaluate(result.output, some, tmp_path / "report")["pooled"]["shortlist"]
        assert found["holds"] == np.mean(holds) > 0.94
        assert found["size"] == pytest.approx(result.operating_point["shortlist"]["size"], abs=0.2)
        sizes.append(found["size"])
    assert sizes[0] < 1.4 < 2.5 < sizes[1]
    assert spacy.load(listing.output)(" ")._.shortlist == []


def test_threshold_moves_one_and_keeps_the_other(listing, routed, tmp_path):
    moved = api.threshold(listing.output, output=tmp_path / "a", coverage=0.5)
    assert moved.operating_point["shortlist"] == listing.operating_point["shortlist"]
    again = api.threshold(tmp_path / "a", output=tmp_path / "b", shortlist=0.8)
    assert (again.threshold, again.operating_point["shortlist"]["target"]) == (moved.threshold, 0.8)
    assert spacy.load(routed.output)("w1")._.shortlist is None
    with pytest.raises(CertificationError, match="was fitted on"):
        api.threshold(routed.output, output=tmp_path / "c", shortlist=0.9)
    api.threshold(routed.output, rows(100, 4), output=tmp_path / "c", shortlist=0.9)
    assert spacy.load(tmp_path / "c")("w1 w2 w3")._.shortlist[0] == "a"
    old = with_weights(Path(__file__).parents[1] / "formats/v1", tmp_path) / "per-label"
    labels = spacy.load(old).pipeline[-1][1].labels
    fresh = [row | {"label": labels[at % 2]} for at, row in enumerate(tiny.pairs(60, seed=77))]
    assert api.threshold(old, fresh, output=tmp_path / "d", shortlist=0.9).operating_point[
        "shortlist"
    ]


def test_what_it_cannot_promise(routed, tmp_path):
    out, strange = tmp_path / "out", [row | {"label": "other"} for row in rows(30, 5)]
    with pytest.raises(CertificationError, match="needs 45 independent rows"):
        api.threshold(routed.output, rows(40, 4) * 5, output=out, shortlist=0.95)
    with pytest.raises(CertificationError, match="no list holds theirs"):
        api.threshold(
            routed.output,
            rows(300, 4) + strange,
            output=out,
            shortlist=0.95,
            unknown_labels="wrong",
        )


def test_a_frequent_text_counts_as_often_as_it_comes(routed, tmp_path):
    heavy = {"text": "w0 w1 w2 w3 w4 w0", "label": "d"}
    api.threshold(
        routed.output, rows(300, 4) + [heavy] * 40, output=tmp_path / "out", shortlist=0.95
    )
    assert "d" in spacy.load(tmp_path / "out")(heavy["text"])._.shortlist


def test_review_puts_it_first(listing, tmp_path):
    for name in ("tasks.json", "tasks.jsonl"):
        api.review(listing.output, rows(30, 6), tmp_path / name)
    nlp = spacy.load(listing.output)
    studio = [item["data"] for item in json.loads((tmp_path / "tasks.json").read_text())]
    for data, task in zip(studio, tiny.read_jsonl(tmp_path / "tasks.jsonl"), strict=True):
        shortlist, options = (
            nlp(task["text"])._.shortlist,
            [option["id"] for option in task["options"]],
        )
        assert options[: len(shortlist)] == shortlist
        assert [option["value"] for option in data["selective_options"]] == options
    assert 'value="$selective_options"' in (tmp_path / "tasks.xml").read_text()


def test_evaluate_says_when_the_promise_is_broken(listing, tmp_path):
    some = rows(300, 3)
    found = api.evaluate(listing.output, some, tmp_path / "report")
    assert found["certificates"][0]["status"] == "consistent"
    shifted = [a | {"label": b["label"]} for a, b in zip(some, some[::-1], strict=True)]
    with pytest.warns(api.SelectiveWarning, match="missed by the shortlist .* contradict"):
        api.evaluate(listing.output, shifted, tmp_path / "report")
