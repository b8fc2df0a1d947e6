import csv
import json
import pickle

import numpy as np
import pytest
import spacy
from spacy.language import Language
from spacy.tokens import Doc, DocBin, Span, SpanGroup
from spacy.training import Example

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning, accepted, render_spans
from spacy_selective.sources.origins import origins

from .. import tiny

TEXT = tiny.gold_spans(1)[0]["text"]


def load(folder, **settings):
    return spacy.load(folder, config={"components": {"selective_spans": settings}})


def test_each_pattern_is_an_annotator(entities):
    doc = load(entities)(TEXT)
    acme, apple, ada, monday = doc.ents
    assert [ent._.annotator for ent in doc.ents[:3]] == [
        "entity_ruler:good",
        "entity_ruler:poor",
        "entity_ruler",
    ]
    assert [ent._.calibrated_conf for ent in (acme, apple)] == pytest.approx([0.9, 0.1], abs=0.06)
    assert 0.9 < ada._.calibrated_conf < 1
    assert (monday._.calibrated_conf, monday._.abstain, monday._.abstain_reason) == (
        None,
        True,
        "unjudged",
    )
    assert (list(accepted(doc.ents)), list(accepted(doc.ents, label="ORG"))) == (
        [acme, ada],
        [acme],
    )


def test_a_new_pattern_backs_off_to_its_label(rules, tmp_path):
    api.calibrate(rules, tiny.gold_spans(100), tmp_path / "out", spans="ents", method="precision")
    nlp = load(tmp_path / "out")
    nlp.get_pipe("entity_ruler").add_patterns([{"label": "ORG", "pattern": "Zed", "id": "new"}])
    assert nlp("Zed").ents[0]._.calibrated_conf == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("change", ["has other patterns", "no selective_trace"])
def test_new_patterns_or_a_missing_trace_void_the_certificate(entities, tmp_path, change):
    api.threshold(entities, tiny.gold_spans(200, start=100), output=tmp_path / "out", max_risk=0.2)
    nlp = load(tmp_path / "out")
    nlp(TEXT)
    assert nlp.get_pipe("selective_spans").operating_point["overall"]["certified"]
    if "patterns" in change:
        nlp.get_pipe("entity_ruler").add_patterns([{"label": "PERSON", "pattern": "and"}])
    else:
        nlp.disable_pipe("selective_trace_entity_ruler")
    with pytest.warns(SelectiveWarning, match=f"{change}.*void"):
        nlp(TEXT)
    assert not nlp.get_pipe("selective_spans").operating_point["overall"]["certified"]


@pytest.mark.parametrize("coverage", [0.4, 0.5, 0.8])
def test_precision_serves_the_coverage_that_it_prints(rules, tmp_path, coverage):
    gold, out = tiny.gold_spans(100), tmp_path / "out"
    result = api.calibrate(rules, gold, out, spans="ents", method="precision", coverage=coverage)
    assert coverage <= result.coverage == len(list(accepted(load(out)(TEXT).ents))) / 3


def test_removal_and_keeping_unjudged(entities):
    doc = load(entities, remove_abstained=True, unjudged="keep")(TEXT)
    assert [ent.text for ent in doc.ents] == ["Acme", "Ada", "Monday"]


def test_values_survive_docbin_json_processes_and_merging(entities):
    nlp = load(entities)
    doc = nlp(TEXT)
    restored = [
        next(
            DocBin()
            .from_bytes(DocBin(store_user_data=True, docs=[doc]).to_bytes())
            .get_docs(nlp.vocab)
        ),
        Doc(nlp.vocab).from_json(json.loads(json.dumps(doc.to_json(["calibrated_conf"])))),
        *nlp.pipe([TEXT] * 2, n_process=2, batch_size=1),
    ]
    restored.append(pickle.loads(pickle.dumps(nlp))(TEXT))  # As a spawned worker gets it.
    nlp.add_pipe("merge_entities")
    for other in (*restored, nlp(TEXT)):
        assert [e._.calibrated_conf for e in other.ents] == [e._.calibrated_conf for e in doc.ents]


@Language.component("tests_scored_spans")
def scored_spans(doc):
    """Writes its group as spancat does."""
    spans = [Span(doc, 0, 1, "ORG"), Span(doc, 0, 1, "PERSON"), Span(doc, 2, 3, "ORG")]
    doc.spans["sc"] = SpanGroup(doc, spans=spans, attrs={"scores": np.array([0.9, 0.6, 0.7])})
    return doc


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("group"), spacy.blank("en")
    nlp.add_pipe("tests_scored_spans")
    nlp.to_disk(folder / "plain")
    api.calibrate(folder / "plain", tiny.gold_spans(100), folder / "out", spans="sc")
    return folder / "out"


def test_two_labels_on_the_same_tokens_keep_their_own(grouped):
    doc = load(grouped)(TEXT)
    as_org, as_person, _ = doc.spans["sc"]
    assert as_org._.calibrated_conf > 0.8 > 0.2 > as_person._.calibrated_conf
    assert as_org._.annotator == "tests_scored_spans"
    assert [origin.score for origin in origins(doc, "sc").values()] == [0.9, 0.6, 0.7]
    assert f"PERSON {as_person._.calibrated_conf:.2f}" in render_spans(doc, "sc")


@pytest.mark.parametrize(("threshold", "scores"), [(0.5, [0.9]), (1.0, [])])
def test_filtering_a_group_keeps_its_scores_aligned(grouped, threshold, scores):
    group = load(grouped, remove_abstained=True, threshold=threshold)(TEXT).spans["sc"]
    assert (len(group), group.attrs["scores"].tolist()) == (len(scores), scores)


@pytest.fixture(scope="module")
def statistical(tmp_path_factory):
    """A ruler, and then a half-trained ner that listens to a tok2vec."""
    spacy.util.fix_random_seed(0)
    folder, nlp = tmp_path_factory.mktemp("ner"), spacy.blank("en")
    encoder = {
        "@architectures": "spacy.HashEmbedCNN.v2",
        "width": 32,
        "depth": 1,
        "embed_size": 200,
    }
    nlp.add_pipe("tok2vec", config={"model": encoder})
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 32}
    nlp.add_pipe("ner", config={"model": {"tok2vec": listener}})
    gold = [(r["text"], [tuple(s.values()) for s in r["spans"]]) for r in tiny.gold_spans(20)]
    examples = [Example.from_dict(nlp.make_doc(text), {"entities": spans}) for text, spans in gold]
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.01
    for _ in range(25):
        nlp.update(examples, sgd=optimizer)
    nlp.add_pipe("entity_ruler", before="ner").add_patterns(tiny.PATTERNS[1:2])
    nlp.to_disk(folder / "plain")
    return folder / "plain"


def test_scoring_an_ner_changes_no_entity_and_gets_real_beam_scores(statistical, tmp_path):
    api.annotate(statistical, tiny.gold_spans(60, start=20), tmp_path / "a.jsonl", spans="ents")
    rows = tiny.read_jsonl(tmp_path / "a.jsonl")[1:]
    scores = {
        name: [r["features"]["score"] for r in rows if r["annotator"] == name]
        for name in ("ner", "entity_ruler:poor")
    }
    assert set(scores["entity_ruler:poor"]) == {-1}
    assert 0.5 < min(scores["ner"]) < 0.9999
    assert len(rows[0]["features"]["vector"]) == 32
    api.fit(statistical, tmp_path / "a.jsonl", tmp_path / "out")
    text = " ".join([TEXT] * 30)
    before, after = spacy.load(statistical)(text), load(tmp_path / "out")(text)
    assert [(e.start, e.end, e.label_) for e in after.ents] == [
        (e.start, e.end, e.label_) for e in before.ents
    ]
    assert all(0 < ent._.calibrated_conf < 1 for ent in after.ents)


def test_no_beam_runs_none(statistical, tmp_path):
    api.calibrate(statistical, tiny.gold_spans(60), tmp_path / "out", spans="ents", beam=False)
    assert {origin.score for origin in origins(load(tmp_path / "out")(TEXT), "ents").values()} == {
        None
    }


def test_rendering_greys_abstained_spans_and_escapes_text(entities):
    doc = load(entities)("<script> Acme or Apple")
    html = render_spans(doc)
    assert "<script>" not in html
    assert html.count("#dddddd") == 1
    assert f"ORG {doc.ents[0]._.calibrated_conf:.2f}" in html


@spacy.registry.misc("tests.room_ends_in_zero")
def room_ends_in_zero(span):
    return span.doc.text.endswith("0") == (span.text == "Apple")


def test_the_commands_for_spans(cli, rules, tmp_path):
    renamed = json.loads(json.dumps(tiny.gold_spans(400)).replace("PERSON", "PER"))
    dev, test = (
        tiny.write_jsonl(tmp_path / f"{n}.jsonl", renamed[n * 200 : n * 200 + 200]) for n in (0, 1)
    )
    out, table = tmp_path / "out", tmp_path / "features.csv"
    options = [
        "--label-map",
        "PERSON=PER",
        "--feature",
        "tests.room_ends_in_zero",
        "--features-csv",
        table,
        "--verbose",
    ]
    printed = cli(
        "calibrate", rules, dev, "--spans", "ents", "--method", "logistic", "-o", out, *options
    ).stdout
    assert all(word in printed for word in ("entity_ruler:poor", "10.0%", "position", "DATE (200)"))
    with table.open() as stream:
        rows = list(csv.DictReader(stream))
    assert (len(rows), sum(int(row["correct"]) for row in rows)) == (600, 400)

    assert "Certified" in cli("threshold", out, test, "--max-risk", 0.1, "-o", out).stdout
    assert load(out).get_pipe("selective_spans").operating_point["overall"]["rows"] == 200
    metrics = api.evaluate(out, test, tmp_path / "report")
    assert metrics["pooled"]["recall_without_abstaining"] == pytest.approx(2 / 3)
    assert metrics["labels"]["PER"]["recall"] == 0.5
    assert metrics["annotators"]["entity_ruler:poor"]["accuracy"] == pytest.approx(0.1)
    assert (metrics["unjudged"], metrics["pooled"]["calibrator"]["auroc"]) == ({"DATE": 200}, 1)
    assert '<mark class="entity"' in (tmp_path / "report/report.html").read_text()

    (tmp_path / "plain.txt").write_text("Ada, hello\n\nNothing here\n")
    cli("apply", out, tmp_path / "plain.txt", "-o", tmp_path / "spans.jsonl")
    first, second = tiny.read_jsonl(tmp_path / "spans.jsonl")
    assert second == {"text": "Nothing here", "spans": []}
    assert [(s["start"], s["end"], s["label"], s["text"]) for s in first["spans"]] == [
        (0, 3, "PERSON", "Ada")
    ]


def test_calibrating_again_replaces_the_components(entities, tmp_path):
    api.calibrate(entities, tiny.gold_spans(50), tmp_path / "again", spans="ents")
    assert load(tmp_path / "again").pipe_names == load(entities).pipe_names


@pytest.mark.parametrize(
    ("text", "spans", "message"),
    [
        ("Acme Inc", [[0, 8, "ORG"], [5, 8, "ORG"]], "line 1: .* overlap"),
        ("Acme", [[0, 9, "ORG"]], "line 1: .* outside its text"),
        ("Acme", [], "no gold spans"),
        ("Bob", [[0, 3, "PERSON"]], "proposes no spans"),
        ("Ada", [[0, 3, "PER"]], "label_map="),
    ],
)
def test_bad_gold(rules, tmp_path, text, spans, message):
    gold = tiny.write_jsonl(tmp_path / "gold.jsonl", [{"text": text, "spans": spans}])
    with pytest.raises(SelectiveError, match=message):
        api.calibrate(rules, gold, tmp_path / "out", spans="ents")
