"""`apply` with a mask lets no text out, and masks for several labels add up."""

from types import SimpleNamespace

import pytest
import spacy
from spacy.language import Language

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.sources.doc_spans import DocSpans

from .. import tiny

TEXT = "Acme and Apple met Ada and Bob on Monday"
GOLD = [row | {"spans": [row["spans"][0], row["spans"][2]]} for row in tiny.gold_spans(100)]


@Language.component("tests_fails_loudly")
def fails_loudly(doc):
    if "boom" in doc.text:
        raise ValueError(f"cannot read {doc.text}")
    return doc


@pytest.fixture(scope="module")
def masking(tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("secrecy"), tiny.ruler_pipeline()
    nlp.add_pipe("tests_fails_loudly")
    nlp.to_disk(folder / "rules")
    api.calibrate(folder / "rules", GOLD, folder / "out", spans="ents", min_recall=0.9)
    return folder / "out"


def everything_but(source, folder, result):
    files = (file for file in folder.rglob("*") if file.is_file() and file != source)
    return result.output + "".join(file.read_text() for file in files)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_only_the_id_and_the_masked_text_are_written(masking, suffix, cli, tmp_path):
    rows = [{"ID": n, "text": TEXT, "author": "Ada"} for n in range(5)]
    source = tiny.write_jsonl(tmp_path / "in.jsonl", rows)
    outputs = ("-o", tmp_path / f"a.{suffix}", "--abstained", tmp_path / f"b.{suffix}")
    assert "Ada" not in everything_but(source, tmp_path, cli("apply", masking, source, *outputs))
    api.apply(masking, source, tmp_path / "out.jsonl")
    assert list(tiny.read_jsonl(tmp_path / "out.jsonl")[0]) == ["ID", "redacted", "mask"]
    api.apply(masking, source, tmp_path / "out.jsonl", only=["text", "redacted"])
    assert tiny.read_jsonl(tmp_path / "out.jsonl")[0]["text"] == TEXT


@pytest.mark.parametrize(
    ("name", "content", "flags", "status"),
    [
        ("headless.csv", "1,Ada was here\n2,so was Bob\n", (), 1),
        ("title.csv", "Letters from Ada\n\nid,text\n1,hello\n", (), 0),
        ("keys.jsonl", '{"Ada": "was here today"}\n', (), 1),
        ("bad.jsonl", '{"text": "hi"}\n{"text": "Ada\n', (), 1),
        ("bad.jsonl", '{"text": "hi"}\n{"text": "Ada\n', ("--skip-bad-rows",), 0),
        ("bad.csv", "id,text\n1,hello\n2,hello,Ada\n3,hi\n", ("--skip-bad-rows",), 0),
        ("crash.txt", "Ada went boom\n", (), 1),
    ],
)
def test_no_message_or_side_file_quotes_the_input(
    masking, name, content, flags, status, cli, tmp_path
):
    (source := tmp_path / name).write_text(content)
    result = cli("apply", masking, source, "-o", tmp_path / "out.jsonl", *flags, status=status)
    assert "Ada" not in everything_but(source, tmp_path, result)


def test_it_neither_writes_over_its_input_nor_ignores_explain(masking, tmp_path):
    source = tiny.write_jsonl(tmp_path / "in.jsonl", [{"text": TEXT}])
    with pytest.raises(SelectiveError, match="would be lost"):
        api.apply(masking, source, source)
    with pytest.raises(SelectiveError, match="explain=True is about the spans"):
        api.apply(masking, source, tmp_path / "out.jsonl", explain=True)


def test_a_mask_for_a_second_label_adds_to_the_first(rules, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("span_ruler").add_patterns(tiny.PATTERNS)
    nlp.to_disk(tmp_path / "rules")
    out, options = tmp_path / "out", {"spans": "ruler", "min_recall": 0.9}
    api.calibrate(tmp_path / "rules", GOLD, out, for_labels=["PERSON"], **options)
    assert api.redact(spacy.load(out)(TEXT)) == "Acme and Apple met ███ and Bob on Monday"
    result = api.threshold(out, output=out, min_recall=0.95, for_labels=["ORG"])
    redacted = api.redact(spacy.load(out)(TEXT))
    assert not {"Acme", "Apple", "Ada"} & set(redacted.split())
    promises = {x.promise.label: x.promise.target for x in result.policy.certificates}
    assert promises == {"PERSON": 0.9, "ORG": 0.95}


def test_calibrating_again_does_not_drop_a_mask(masking, tmp_path):
    out, annotations = tmp_path / "out", tmp_path / "annotations.jsonl"
    failing = [*GOLD, {"text": "boom", "spans": []}]  # It shows that no model runs first.
    with pytest.raises(SelectiveError, match=r"pass min_recall=0\.9\. To start without one"):
        api.calibrate(masking, failing, out, spans="ents")
    with pytest.raises(SelectiveError, match=r"min_recall=0\.9 and leave out for_labels"):
        api.calibrate(masking, GOLD, out, spans="ents", min_recall=0.9, for_labels=["ORG"])
    api.annotate(masking, GOLD, annotations, spans="ents")
    with pytest.raises(SelectiveError, match="has a mask"):
        api.fit(masking, annotations, out)
    assert not out.exists()
    api.fit(masking, annotations, out, min_recall=0.9)
    assert "Ada" not in api.redact(spacy.load(out)(TEXT))


def test_the_refusal_names_options_that_keep_every_label_masked(masking, cli, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    gold = tiny.write_jsonl(tmp_path / "gold.jsonl", GOLD)
    options = {"spans": "ents", "min_recall": 0.9, "for_labels": ["PERSON"]}
    api.calibrate(masking.parent / "rules", GOLD, first, **options)
    api.threshold(first, output=first, min_recall=0.95, for_labels=["ORG"])
    advice = "--min-recall 0.95 --for-label PERSON --for-label ORG"
    command = ["calibrate", first, gold, "--spans", "ents", "-o", second]
    refused = cli(*command, "--min-recall", "0.9", "--for-label", "PERSON", status=1)
    assert advice in " ".join(refused.output.split())
    cli(*command, *advice.split())
    assert not {"Acme", "Ada"} & set(api.redact(spacy.load(second)(TEXT)).split())


def test_a_mask_is_kept_also_if_its_selector_no_longer_loads(masking, tmp_path, monkeypatch):
    def other_weights(*_, **__):
        return SimpleNamespace(retrained=["ner"])

    monkeypatch.setattr(DocSpans, "changes_since", other_weights)
    with (
        pytest.warns(SelectiveWarning, match="no longer loads"),
        pytest.raises(SelectiveError, match=r"pass min_recall=0\.9"),
    ):
        api.calibrate(masking, GOLD, tmp_path / "out", spans="ents")


def test_monitor_sounds_when_the_mask_misses(masking, tmp_path):
    fresh = [row | {"spans": row["spans"][:1]} for row in tiny.gold_spans(60, start=500)]
    for audit, is_missed in ((fresh, False), (tiny.gold_spans(60, start=500), True)):
        found = api.monitor(masking, audit, tmp_path / "monitor", reviewed=audit)
        (check,) = (check for check in found["risk"]["checks"] if check["promise"] == "mask")
        assert check["alarm"] == is_missed
