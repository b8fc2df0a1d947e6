"""Every command guards a pipeline with a mask, and none redacts with a void one."""

import json
import re

import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError

from .. import tiny, topics
from .test_mask_secrecy import GOLD, TEXT, everything_but

VOID = r"could leave names readable.*sentencizer.*--spans ents --min-recall 0\.9 --for-label PERSON"
OPTIONS = {"spans": "ents", "method": "precision", "min_recall": 0.9, "for_labels": ["PERSON"]}
STRANGE = [{"text": f"Zoltan Quist schrieb über Ada, Kennung {n} :-)"} for n in range(40)]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A classifier and a mask in one pipeline."""
    folder, nlp = tmp_path_factory.mktemp("hiding"), tiny.ruler_pipeline()
    nlp.add_pipe("tests_topic_cats")
    nlp.to_disk(folder / "plain")
    api.calibrate(folder / "plain", topics.rows(300, 1), folder / "cats", method="maxprob")
    api.calibrate(folder / "cats", GOLD, folder / "both", **OPTIONS)
    return folder / "both"


@pytest.fixture(scope="module")
def void(tmp_path_factory):
    folder = tmp_path_factory.mktemp("void")
    tiny.ruler_pipeline().to_disk(folder / "rules")
    api.calibrate(folder / "rules", GOLD, folder / "mask", **OPTIONS)
    nlp = spacy.load(folder / "mask")
    nlp.add_pipe("sentencizer", first=True)
    nlp.to_disk(folder / "void")
    return folder / "void"


@pytest.mark.parametrize("component", ["selective_cats", "selective_spans"])
def test_monitor_shows_no_word_of_the_traffic(both, component, cli, tmp_path):
    source = tiny.write_jsonl(tmp_path / "in.jsonl", STRANGE)
    with source.open("a") as stream:
        stream.write('{"text": "Zoltan\n')
    flags = ("--component", component, "--skip-bad-rows", "-o", tmp_path / "out")
    shown = everything_but(source, tmp_path, cli("monitor", both, source, *flags, status=4))
    assert not re.search("zoltan|quist|kennung|█", shown, re.IGNORECASE)
    assert "none of their text is shown" in shown
    shift = json.loads((tmp_path / "out/monitor.json").read_text())["shift"]
    assert [check["now"] for check in shift["checks"] if check["name"] == "unfamiliar"] == [1]
    assert shift["texts_withheld"]
    assert not (tmp_path / "out/clusters").exists()


@pytest.mark.parametrize("command", [api.monitor, api.review])
@pytest.mark.parametrize("text_a", [None, "redacted"])
def test_redacted_rows_are_no_traffic(both, command, text_a, tmp_path):
    api.apply(both, GOLD, tmp_path / "clean.jsonl", component="selective_spans")
    with pytest.raises(SelectiveError, match="Give the raw rows"):
        command(
            *(both, tmp_path / "clean.jsonl", tmp_path / "out.csv"),
            component="selective_spans",
            text_a=text_a,
        )


def test_rows_with_the_raw_text_beside_the_redacted_are_monitored(both, tmp_path):
    file, only = tmp_path / "all.jsonl", ["text", "spans", "redacted"]
    api.apply(both, GOLD, file, component="selective_spans", only=only)
    shift = api.monitor(both, file, tmp_path / "out", component="selective_spans")["shift"]
    assert (shift["rows"], shift["rows_scored_now"]) == (100, 0)


def test_ray_does_not_pass_the_mask_by_either(both):
    with pytest.raises(SelectiveError, match="would not apply them all"):
        api.score_dataset(None, both, component="selective_cats")


def test_nothing_redacts_with_a_void_mask(void, tmp_path):
    nlp, out = spacy.load(void), tmp_path / "out.jsonl"
    for redacting in (
        lambda: api.apply(void, [{"text": TEXT}], out),
        lambda: api.apply(void, [{"text": TEXT}], out, only=["mask"]),
        lambda: api.redact(nlp(TEXT)),
        lambda: api.score(nlp, [TEXT]),
        lambda: api.score_dataset(None, void),
    ):
        with pytest.raises(SelectiveError, match=VOID):
            redacting()
    assert not list(tmp_path.iterdir())
    assert api.apply(void, [{"text": TEXT}], out, only=["spans"]).rows == 1


def test_a_void_mask_redacts_once_it_is_certified_again(void, tmp_path):
    api.calibrate(void, GOLD, tmp_path / "new", **OPTIONS)
    api.apply(tmp_path / "new", [{"text": TEXT}], tmp_path / "out.jsonl")
    (row,) = tiny.read_jsonl(tmp_path / "out.jsonl")
    assert row["redacted"] == TEXT.replace("Ada", "███")
    assert api.redact(spacy.load(tmp_path / "new")(TEXT)) == row["redacted"]


def test_our_own_words_are_not_withheld(both, cli, tmp_path):
    source = tiny.write_jsonl(tmp_path / "in.jsonl", [{"text": TEXT, "mask": 1, "Ada": 2}])
    command = ("apply", both, source, "--component", "selective_spans", "-o", tmp_path / "o.jsonl")
    printed = cli(*command).output
    assert "Scoring" in printed
    assert not re.search("withheld|input_mask", printed)
    printed = " ".join(cli(*command, "--only", "nope", status=1).output.split())
    withheld = "(withheld because of the mask)"
    assert f"none of: spans, mask, redacted, nor of the input's columns: {withheld}." in printed
    cli(*command, "--only", "input_mask")
    assert tiny.read_jsonl(tmp_path / "o.jsonl") == [{"input_mask": 1}]
    tiny.write_jsonl(source, [{"Ada": TEXT}])
    assert "--text-a NAME" in " ".join(cli(*command, status=1).output.split())
