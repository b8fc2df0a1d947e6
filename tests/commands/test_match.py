import json
import os
import random
import warnings
from collections import Counter, defaultdict
from itertools import combinations

import pandas as pd
import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core import limits, progress
from spacy_selective.judge.judge import Judge
from spacy_selective.matching import floor
from spacy_selective.matching.pairing import Pairing
from spacy_selective.model.similarity import Similarity

from .. import tiny

TEXTS = list(dict.fromkeys(text for pair in tiny.sides(tiny.pairs(40, seed=5)) for text in pair))
ROWS = [{"text": text} for text in TEXTS]


@pytest.fixture(scope="module")
def merging(home, trained, annotations):
    api.fit(trained, annotations, home / "merging", method="stacked", unfamiliar=0, threshold=0.6)
    return home / "merging"


def matched(pipeline, rows, folder, **options):
    result = api.match(pipeline, rows, folder / "pairs.jsonl", **{"as_label": "same", **options})
    return result, tiny.read_jsonl(folder / "pairs.jsonl")


def is_accepted(row):
    return row["predicted"] == "same" and not row["abstain"]


def test_rows_have_applys_fields_and_each_text_is_embedded_once(merging, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 32)
    embedded, embed = Counter(), Similarity._embed
    with monkeypatch.context() as patch:
        patch.setattr(
            Similarity,
            "_embed",
            lambda self, texts, *more: embedded.update(texts) or embed(self, texts, *more),
        )
        result, rows = matched(merging, ROWS, tmp_path, candidates=3)
    assert embedded == Counter(TEXTS)
    ends = [(row["index_a"], row["index_b"]) for row in rows]
    assert ends == sorted({(a, b) for a, b in ends if a < b})
    assert min(Counter(end for pair in ends for end in pair).values()) == 3
    assert tiny.sides(rows) == [(TEXTS[a], TEXTS[b]) for a, b in ends]
    for row, record in zip(rows, api.score(spacy.load(merging), tiny.sides(rows)), strict=True):
        assert row["cats"] == pytest.approx(record.pop("cats"), abs=1e-5)
        assert {name: row[name] for name in record} == pytest.approx(record, abs=1e-5)
    merged = [row for row in rows if row["cluster"] is not None]
    assert all(map(is_accepted, merged))
    homes = {(row[side], row["cluster"]) for row in merged for side in ("index_a", "index_b")}
    assert len(homes) == len(dict(homes)) > 5
    sizes = Counter(dict(homes).values())
    assert (result.clusters, result.largest) == (len(sizes), max(sizes.values()))
    assert result.accepted == sum(map(is_accepted, rows)) == len(merged) + result.unmerged
    assert os.listdir(tmp_path) == ["pairs.jsonl"]


def test_copies_cost_no_model_call_and_empty_texts_keep_their_place(merging, tmp_path, monkeypatch):
    monkeypatch.delattr(Judge, "records")
    texts = ["", "=yes", "=yes ", None, "=yes"]
    given = [{"ID": f"t{n}", "text": text} for n, text in enumerate(texts)]
    result, rows = matched(merging, given, tmp_path)
    assert [(row["index_a"], row["index_b"], row["id_b"], row["text_b"]) for row in rows] == [
        (1, 2, "t2", "=yes "),
        (1, 4, "t4", "=yes"),
    ]
    assert {(row["cluster"], row["abstain"], row["maxprob"]) for row in rows} == {(0, False, None)}
    assert (result.copies, result.clusters, result.largest) == (2, 1, 3)
    api.match(merging, given, tmp_path / "pairs.csv", as_label="SAME")
    assert pd.read_csv(tmp_path / "pairs.csv")["text_a"].tolist() == ["'=yes"] * 2
    assert matched(merging, ROWS[:1], tmp_path)[1] == []


def test_against_pairs_new_with_old_as_the_matcher_does(merging, tmp_path):
    old, new = [*TEXTS[:30], "", TEXTS[3], TEXTS[31]], [TEXTS[40], TEXTS[3], TEXTS[41], TEXTS[40]]
    lists = [[{"text": text} for text in part] for part in (new, old)]
    rows = matched(merging, lists[0], tmp_path, against=lists[1], candidates=4)[1]
    assert Counter(row["index_a"] for row in rows) == {0: 4, 1: 5, 2: 4, 3: 4}
    matcher = api.Matcher(spacy.load(merging), old[:10], as_label="same", candidates=4)
    matcher.add(old[10:])
    assert len(matcher) == len(old)
    for at, text in enumerate(new):
        found = matcher.find(text)
        by_partner = {row["index_b"]: row for row in rows if row["index_a"] == at}
        assert {row["index"]: (row["text"], row["matches"]) for row in found} == {
            b: (old[b], is_accepted(row)) for b, row in by_partner.items()
        }
        for name in ("calibrated_conf", "similarity"):
            expected = [by_partner[row["index"]][name] for row in found]
            assert [row[name] for row in found] == pytest.approx(expected, abs=1e-5)
    assert matcher.find(TEXTS[3])[0]["index"] == 3
    assert matcher.find(" ") == api.Matcher(spacy.load(merging), as_label="same").find("a") == []


@pytest.mark.parametrize("step", [(Similarity, "_embed"), (Judge, "records")])
def test_it_resumes_without_doing_work_again(merging, tmp_path, monkeypatch, step):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 16)
    calls, real = [], getattr(*step)

    def counted(*given, **more):
        calls.append(None)
        if len(calls) == whole + 3:
            raise KeyboardInterrupt
        return real(*given, **more)

    monkeypatch.setattr(*step, counted)
    whole = 1000
    expected = matched(merging, ROWS, tmp_path)
    whole = len(calls)
    with pytest.raises(KeyboardInterrupt):
        matched(merging, ROWS, tmp_path)
    assert tiny.read_jsonl(tmp_path / "pairs.jsonl") == expected[1]
    for rows, options in ((ROWS[1:], {}), (ROWS, {"candidates": 2}), (ROWS, {"against": ROWS})):
        with pytest.raises(SelectiveError, match="interrupted run had other"):
            matched(merging, rows, tmp_path, resume=True, **options)
    assert matched(merging, ROWS, tmp_path, resume=True) == expected
    assert (len(calls), os.listdir(tmp_path)) == (2 * whole + 1, ["pairs.jsonl"])


def test_the_loop_through_review_gives_the_label_its_certificate(cli, merging, tmp_path):
    texts = [text for pair in tiny.sides(tiny.pairs(150, seed=6)) for text in pair]
    (data := tmp_path / "texts.txt").write_text("\n".join(texts))
    pairs, tasks, out = (tmp_path / name for name in ("pairs.csv", "tasks.jsonl", "certified"))
    said = cli("match", merging, data, "-o", pairs, "--as", "same")
    assert "no certificate for same" in " ".join(said.output.split())
    api.review(merging, pairs, tasks, audit=600, uncertain=0)
    answers = [task | {"answer": "accept"} for task in tiny.read_jsonl(tasks)]
    api.threshold(merging, answers, output=out, max_risk=0.2, for_labels=["same"])
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        assert matched(out, data, tmp_path)[0].certified_risk == 0.2
    with pytest.warns(SelectiveWarning, match="no certificate for different"):
        assert matched(out, data, tmp_path, as_label="different")[0].certified_risk is None


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "has no rows"),
        ([{"text": " "}], {}, "Every text in text .* is empty"),
        (ROWS, {"against": []}, "has no rows"),
        (tiny.pairs(3), {}, "holds pairs"),
        (ROWS, {"as_label": "duplicate"}, "Give the one of .*same"),
        (ROWS, {"candidates": 0}, "from 1 to 100"),
        (ROWS, {"label": "text"}, "Leave out `label`"),
        (ROWS, {"sts_model": "none"}, "with an encoder"),
        (ROWS * 2, {}, "over 100 rows"),
    ],
)
def test_refusals(merging, tmp_path, monkeypatch, rows, options, message):
    monkeypatch.setattr(limits, "LISTED_TEXTS", 100)
    with pytest.raises(SelectiveError, match=message):
        matched(merging, rows, tmp_path, **options)
    assert not os.listdir(tmp_path)


def test_only_a_pair_pipeline_matches_and_no_input_is_lost(nli, entities, merging, tmp_path):
    tiny.blank_with(nli, inputs="text").to_disk(tmp_path / "single")
    for pipeline in (tmp_path / "single", entities):
        with pytest.raises(SelectiveError, match="Calibrate a pair classifier"):
            matched(pipeline, ROWS, tmp_path)
    old = tiny.write_jsonl(tmp_path / "pairs.jsonl", ROWS)
    with pytest.raises(SelectiveError, match="would be lost"):
        matched(merging, ROWS, tmp_path, against=old)


def test_a_pipeline_without_an_encoder_is_lent_one(trained, encoder, tmp_path):
    api.calibrate(
        trained, tiny.pairs(80, 3), out := tmp_path / "out", method="maxprob", unfamiliar=0
    )
    with pytest.raises(SelectiveError, match="sts_model names another"):
        matched(out, ROWS, tmp_path)
    assert matched(out, ROWS, tmp_path, sts_model=encoder)[0].pairs > len(ROWS)


@spacy.Language.component("tests_first_is_longer")
def first_is_longer(doc):
    first, second = map(len, doc.text.split(" ||| "))
    drawn = (first + random.Random(doc.text).random()) / (first + second + 1)
    doc.cats = {"same": drawn, "different": 1 - drawn}
    return doc


@pytest.mark.parametrize("kind", ["classifier", "cats"])
def test_symmetric_gives_both_orders_one_answer(trained, encoder, tmp_path, kind):
    model, rows = trained, tiny.sides(tiny.pairs(60, seed=9))
    if kind == "cats":
        nlp = spacy.blank("en")
        nlp.add_pipe("tests_first_is_longer")
        nlp.to_disk(model := tmp_path / "model")
    notes, out = tmp_path / "notes.jsonl", tmp_path / "out"
    api.annotate(model, tiny.pairs(300, 8), notes, symmetric=True, sts_model=encoder)
    api.fit(model, notes, out, method="stacked")
    nlp = spacy.load(out)
    assert "order_disagreement" in nlp.pipeline[-1][1].judge.selector.widths
    docs = nlp.pipe(api.make_pair(nlp, b, a) for a, b in rows)
    for one, doc in zip(api.score(nlp, rows), docs, strict=True):
        assert (one["predicted"], one["abstain"]) == (doc._.predicted, doc._.abstain)
        assert one["calibrated_conf"] == pytest.approx(doc._.calibrated_conf, abs=1e-5)
    assert api.explain(nlp, doc).calibrated_conf == pytest.approx(doc._.calibrated_conf, abs=1e-5)
    with pytest.raises(SelectiveError, match="another `symmetric`"):
        spacy.load(out, config={f"components.selective_{kind}.symmetric": False})
    for asked in (None, False):
        options = {"symmetric": asked, "method": "maxprob", "sts_model": "none"}
        api.calibrate(out, tiny.pairs(80, 8), tmp_path / "again", **options)
        config = spacy.load(tmp_path / "again").config["components"][f"selective_{kind}"]
        assert config["symmetric"] == (asked is None)


def test_the_texts_that_are_judged_are_those_that_are_written(encoder, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_first_is_longer")
    nlp.to_disk(model := tmp_path / "model")
    api.calibrate(model, tiny.pairs(80, 8), out := tmp_path / "out", sts_model="none")
    spaced = [{"text": f" {text}\n"} for text in TEXTS[:12]]
    for options in ({}, {"against": ROWS[12:24]}):
        found = matched(out, spaced, tmp_path, sts_model=encoder, **options)[1]
        scored = api.score(spacy.load(out), tiny.sides(found))
        assert [record["maxprob"] for record in found] == [record["maxprob"] for record in scored]


@pytest.mark.parametrize("bad", [[1], [*range(150), 152]])
def test_rows_keep_their_index_and_id_after_bad_ones(merging, tmp_path, bad):
    given = [{"text": f"w1 w{at % 30} w{at // 30}"} for at in range(160)]
    given[-1]["id"] = "last"
    lines = ("{oops}" if at in bad else json.dumps(row) for at, row in enumerate(given))
    (data := tmp_path / "texts.jsonl").write_text("\n".join(lines))
    found = matched(merging, data, tmp_path, skip_bad_rows=True, candidates=1)[1]
    seen = {(row[f"index_{x}"], row[f"text_{x}"], row[f"id_{x}"]) for row in found for x in "ab"}
    assert seen == {
        (at, row["text"], row.get("id")) for at, row in enumerate(given) if at not in bad
    }


def test_symmetric_is_for_pairs(nli, tmp_path):
    with pytest.raises(SelectiveError, match="symmetric=True is for pairs"):
        api.calibrate(nli, tiny.texts(60), tmp_path / "out", symmetric=True)


LONG_LIST = [{"text": x} for pair in tiny.sides(tiny.pairs(150, seed=6)) for x in pair]


def test_a_certificate_counts_only_for_pairs_that_were_found_in_the_same_way(merging, tmp_path):
    options = {"output": tmp_path / "out", "max_risk": 0.3, "for_labels": ["same"]}
    assert api.threshold(merging, tiny.pairs(600, seed=7), **options).certified
    with pytest.warns(SelectiveWarning, match="was made on other pairs"):
        result, pairs = matched(tmp_path / "out", LONG_LIST, tmp_path, candidates=3)
    assert result.certified_risk is None
    api.threshold(merging, [row | {"label": row["predicted"]} for row in pairs], **options)
    assert matched(tmp_path / "out", LONG_LIST, tmp_path, candidates=3)[0].certified_risk == 0.3
    other = tiny.save_model(tmp_path / "encoder", labels=None, seed=3)
    for change in ({"candidates": 4}, {"sts_model": other}, {"against": LONG_LIST[:20]}):
        changed = {"candidates": 3} | change
        with pytest.warns(SelectiveWarning, match="was made on pairs from match with 3 candidates"):
            assert not matched(tmp_path / "out", LONG_LIST, tmp_path, **changed)[0].certificates


def test_an_audit_of_merged_pairs_certifies_the_clusters(merging, tmp_path, monkeypatch):
    """Here two texts match if their cluster needs no link under the median confidence."""
    # The truth is read from the sample, so that has to hold every merged pair.
    monkeypatch.setattr("spacy_selective.matching.found._MOST_SAMPLED", len(LONG_LIST) ** 2)
    merged, tasks, out = (tmp_path / name for name in ("merged.csv", "tasks.csv", "out"))
    before = matched(merging, LONG_LIST, tmp_path, merged=merged)[0]
    pairs = pd.read_csv(merged)
    limit = pairs["weakest_link"].median()
    matches = {frozenset(row[:2]) for row in pairs[pairs["weakest_link"] >= limit].to_numpy()}
    api.review(merging, merged, tasks, audit=500, uncertain=0)
    answers = pd.read_csv(tasks)
    answers["label"] = ["same" if x >= limit else "different" for x in answers["weakest_link"]]
    assert (answers["label"] == "different").mean() > 0.2
    result = api.threshold(merging, answers, output=out, max_risk=0.1)
    assert result.certified
    assert result.threshold == 0.6
    after, rows = matched(out, LONG_LIST, tmp_path)
    assert after.are_clusters_certified
    assert not before.are_clusters_certified
    clusters = defaultdict(set)
    for row in rows:
        clusters[row["cluster"]] |= {row["text_a"], row["text_b"]}
    del clusters[None]
    inside = [frozenset(pair) for texts in clusters.values() for pair in combinations(texts, 2)]
    assert len(inside) >= len(matches)
    assert sum(pair not in matches for pair in inside) <= 0.1 * len(inside)
    with pytest.warns(SelectiveWarning, match="certified on another list"):
        assert not matched(out, LONG_LIST[1:], tmp_path)[0].are_clusters_certified
    (check,) = api.evaluate(out, answers, tmp_path / "report")["certificates"]
    assert (check["promise"], check["status"]) == ("merge_risk", "same_rows")
    api.threshold(out, output=out, threshold=0.5)
    with pytest.warns(SelectiveWarning, match="certificate for the clusters .* does not count"):
        assert not matched(out, LONG_LIST, tmp_path)[0].are_clusters_certified
    with pytest.raises(SelectiveError, match="made by another pipeline or threshold"):
        api.threshold(out, answers, output=out, max_risk=0.1)


def test_a_sample_sets_the_floor_and_a_certificate_keeps_it(merging, tmp_path, monkeypatch):
    """Here a pair matches only if it is among the nearer ones."""
    monkeypatch.setattr(floor, "_LEAST_PAIRS", 100)
    monkeypatch.setattr(floor, "_MOST_SAMPLED", 0.6)
    monkeypatch.setattr(floor, "_LEAST_MATCHES", 70)
    every = matched(merging, LONG_LIST, tmp_path, min_similarity=0)[1]
    cosines = {(row["text_a"], row["text_b"]): row["similarity"] for row in every}
    middle, records = sorted(cosines.values())[len(every) // 2], Pairing.records

    def near_ones_only(self, pairs, vectors):
        found = zip(
            records(self, pairs, vectors), (vectors[:, 0] * vectors[:, 1]).sum(1), strict=True
        )
        return [x | {"abstain": x["abstain"] or bool(cosine < middle)} for x, cosine in found]

    monkeypatch.setattr(Pairing, "records", near_ones_only)
    result, rows = matched(merging, LONG_LIST, tmp_path)
    assert middle - 0.011 < result.min_similarity <= min(row["similarity"] for row in rows) + 1e-6
    assert result.distant == len(every) - len(rows) > 0
    wanted = [row for row in every if is_accepted(row) and row["similarity"] >= middle]
    assert sum(map(is_accepted, rows)) >= 0.97 * len(wanted)

    options = {"output": tmp_path / "out", "max_risk": 0.3, "for_labels": ["same"]}
    api.threshold(merging, [row | {"label": row["predicted"]} for row in rows], **options)
    again = matched(tmp_path / "out", LONG_LIST[:30], tmp_path)[0]
    assert (again.certified_risk, again.min_similarity) == (0.3, result.min_similarity)
    with pytest.warns(SelectiveWarning, match="down to a similarity of"):
        assert not matched(tmp_path / "out", LONG_LIST, tmp_path, min_similarity=0)[0].certificates
