"""What every source and task must do. A kind that is registered has to appear in `KINDS`."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import spacy
from spacy.tokens import DocBin

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError
from spacy_selective.core.header import Request
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.judge.gold import read_gold
from spacy_selective.judge.options import FitOptions
from spacy_selective.promises.operating_point import OperatingPoint
from spacy_selective.sources.kinds import SOURCES
from spacy_selective.tasks.kinds import TASKS, task_for
from spacy_selective.tasks.label.staged import StagedTask

from . import llm_server, tiny
from .kinds import KINDS
from .served import nearly, served

SUBJECTS = [
    name
    for source in SOURCES
    for name in [name for name, kind in KINDS.items() if kind.source is source] or [source.__name__]
]


@pytest.fixture(scope="module", autouse=True)
def llm(tmp_path_factory):
    with llm_server.serving(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture(scope="module", params=SUBJECTS)
def case(request, tmp_path_factory, encoder):
    assert request.param in KINDS, "Give the new source an entry in tests/kinds.py."
    kind, folder = KINDS[request.param], tmp_path_factory.mktemp("contract")
    model = kind.save_model(folder / "model", 0) or folder / "model"
    options = {name: value or encoder for name, value in kind.options.items()}
    held, test = (kind.rows(folder / "model", count, seed) for count, seed in ((160, 1), (60, 2)))
    api.annotate(model, held, folder / "rows.jsonl", **options)
    method = task_for(request_of(options)).methods[-1]
    result = api.calibrate(model, held, folder / "out", method=method, coverage=0.6, **options)
    texts = [" ||| ".join(row[k] for k in row if k.startswith("text")) for row in test]
    traffic = [
        {"text": text} | {k: row[k] for k in row if k in ("gpt", "sure")}
        for text, row in zip(texts, test, strict=True)
    ]
    return SimpleNamespace(**locals(), nlp=spacy.load(folder / "out"), out=folder / "out")


def request_of(options):
    return Request(spans=options.get("spans"), tags=bool(options.get("multi_label")))


def judge_of(nlp):
    return nlp.pipeline[-1][1].judge


def inputs(case):
    """The texts, or new Docs where the rows have more than a text."""
    for row in case.traffic:
        doc = case.nlp.make_doc(row["text"])
        doc.user_data.update(row)
        yield doc if len(row) > 1 else row["text"]


def flat(rows):
    return [value for row in rows for pair in sorted(row) for value in pair]


def in_order(things):
    """A tag is answered if it is yes."""
    for thing in things:
        for tag in (thing.get("tags") or {}).values():
            yield tag["calibrated_conf"], tag["decision"] != "yes"
        if not thing.get("tags"):
            yield thing["calibrated_conf"] or 0, thing["abstain"]


def verdicts(docs):
    """Confidence and decision of every judged thing on these Docs, in a fixed order."""
    found = []
    for doc in docs:
        spans = [*doc.ents, *(span for group in doc.spans.values() for span in group)]
        things = [
            {name: span._.get(name) for name in ("calibrated_conf", "abstain")} for span in spans
        ]
        found.append(in_order(doc._.selective.values() if doc._.selective else things))
    return flat(found)


def recorded(case, records):
    return flat(in_order(judge_of(case.nlp).task.view.verdicts_in(record)) for record in records)


def test_every_task_has_a_source_in_the_suite():
    tasks = set(TASKS) - {StagedTask}  # No single model asks for it: see test_cascade.py.
    assert {task_for(request_of(kind.options)) for kind in KINDS.values()} == tasks


def test_every_way_to_run_it_gives_the_same_answers(case, tmp_path):
    assert isinstance(judge_of(case.nlp).source, case.kind.source)
    piped = verdicts(case.nlp.pipe(inputs(case), batch_size=7))
    assert {True, False} == set(piped[1::2])
    assert len(set(piped[::2])) > 20
    same = pytest.approx(piped, abs=1e-4)
    assert verdicts(map(case.nlp, inputs(case))) == same
    assert recorded(case, api.score(case.nlp, inputs(case))) == same
    assert recorded(case, api.score(case.nlp, case.traffic)) == same
    api.apply(case.out, case.traffic, tmp_path / "out.jsonl")
    assert recorded(case, tiny.read_jsonl(tmp_path / "out.jsonl")) == same


def test_the_server_gives_what_apply_gives(case, tmp_path):
    rows = [{k: row[k] for k in row if k not in ("label", "spans")} for row in case.test[:12]]
    rows.append(dict.fromkeys(rows[0], ""))
    api.apply(case.out, rows, tmp_path / "out.jsonl")
    tasks, form = api.review(case.out, rows[:-1], tmp_path / "t.json", audit=12, uncertain=0).files
    tasks = json.loads(tasks.read_text("utf-8"))
    with served(case.out, log=tmp_path / "log.jsonl") as server:
        found = server.score(*rows)
        assert server.fits("Request", {"rows": rows}) and not server.fits("Request", {"rows": [{}]})
        assert server.fits("Response", {"results": found}) and not server.fits("Result", {})
        asked = server.call("/predict", {"tasks": tasks, "label_config": form.read_text("utf-8")})
    assert found == nearly(tiny.read_jsonl(tmp_path / "out.jsonl"))
    assert tiny.read_jsonl(tmp_path / "log.jsonl") == found
    for task, ours in zip(tasks, asked.json["results"], strict=True):
        (theirs,) = task["predictions"]
        values = [x["value"] for x in theirs["result"] if x["value"] != {"choices": []}]
        assert [x["value"] for x in ours["result"]] == values
        assert ours["score"] == nearly(theirs.get("score"))


def test_annotate_and_fit_equal_calibrate(case, tmp_path):
    model, rows = case.model, case.folder / "rows.jsonl"
    result = api.fit(model, rows, tmp_path / "out", method=case.method, coverage=0.6)
    assert result.method == case.result.method == case.method
    assert result.threshold == pytest.approx(case.result.threshold, abs=1e-4)
    expected = pytest.approx(verdicts(case.nlp.pipe(inputs(case))), abs=1e-4)
    assert verdicts(spacy.load(tmp_path / "out").pipe(inputs(case))) == expected


def test_every_method_of_its_task_fits_and_serves(case, config, tmp_path):
    for method in case.kind.methods or ("auto", *judge_of(case.nlp).task.methods):
        out = tmp_path / method
        result = api.fit(case.model, case.folder / "rows.jsonl", out, method=method, config=config)
        assert result.method == method or method == "auto"
        confidence = np.array(verdicts(spacy.load(out).pipe(inputs(case)))[::2])
        right = case.result.details.annotated.accuracy
        if "multi_label" in case.options:  # Each confidence is the chance that one tag applies.
            right = np.mean(
                [row["tags"] for row in tiny.read_jsonl(case.folder / "rows.jsonl")[1:]]
            )
        assert confidence[confidence > 0].mean() == pytest.approx(right, abs=0.12)


def test_it_survives_saving_and_its_docs_a_docbin(case, tmp_path):
    docs = list(case.nlp.pipe(inputs(case)))
    case.nlp.to_disk(tmp_path)
    assert verdicts(spacy.load(tmp_path).pipe(inputs(case))) == verdicts(docs)
    stored = DocBin(store_user_data=True).from_bytes(
        DocBin(docs=docs, store_user_data=True).to_bytes()
    )
    assert verdicts(stored.get_docs(spacy.blank("en").vocab)) == verdicts(docs)


def test_threshold_moves_the_decisions_and_evaluate_counts_them(case, tmp_path):
    result = api.threshold(case.out, case.test, output=tmp_path / "out", coverage=0.3)
    pooled = api.evaluate(tmp_path / "out", case.test, tmp_path / "report")["pooled"]
    before, after = (
        verdicts(spacy.load(f).pipe(inputs(case))) for f in (case.out, tmp_path / "out")
    )
    assert after[::2] == before[::2]
    api.apply(
        tmp_path / "out", case.traffic, tmp_path / "yes.jsonl", abstained=tmp_path / "no.jsonl"
    )
    assert pooled["left_for_people"]["rows"] == len(tiny.read_jsonl(tmp_path / "no.jsonl"))
    abstains, is_below = np.array(after[1::2]), np.array(after[::2]) <= result.threshold
    assert (abstains >= is_below).all()
    assert np.mean(abstains != is_below) <= (result.unfamiliar or 0)
    candidates = (
        np.array(after[::2]) > max(judge_of(case.nlp).task.rules.least_threshold, 0)
    ).sum()
    assert result.coverage == (~abstains).sum() / candidates == pytest.approx(0.3, abs=0.03)
    assert pooled["coverage"] * pooled["rows"] == pytest.approx((~abstains).sum())
    assert pooled["risk"] == result.risk


def test_its_stored_scores_move_the_threshold_as_the_exact_ones_do(case, tmp_path):
    stored = api.threshold(case.out, output=tmp_path / "out", coverage=0.6)
    assert stored.coverage == pytest.approx(case.result.coverage, abs=0.02)
    assert stored.risk == pytest.approx(case.result.risk, abs=0.05)


def test_a_judge_fits_and_moves_its_threshold_in_memory(case, tmp_path, monkeypatch):
    judge = judge_of(spacy.load(case.out))
    held, test = (
        read_gold(judge, Reader(ReadOptions(), "-"), rows, None, "refuse")
        for rows in (case.held, case.test)
    )
    monkeypatch.chdir(tmp_path)
    judge.fit(held, FitOptions(case.method), OperatingPoint(coverage=0.6))
    assert judge.policy.overall.value == pytest.approx(case.result.threshold, abs=1e-3)
    with pytest.raises(CertificationError, match="It needs 2302 independent rows"):
        judge.certify(OperatingPoint(max_risk=0.001), test)
    judge.certify(OperatingPoint(coverage=0.3), test)
    assert judge.policy.overall.figures["coverage"] == pytest.approx(0.3, abs=0.03)
    assert not list(tmp_path.iterdir())


def test_it_is_explained_reviewed_and_monitored(case, tmp_path):
    traffic = case.traffic
    assert api.review(case.out, traffic, tmp_path / "tasks.jsonl", audit=20).uncertain
    assert all(task["meta"]["explanation"] for task in tiny.read_jsonl(tmp_path / "tasks.jsonl"))
    found = api.monitor(case.out, traffic, tmp_path / "monitor", reviewed=case.test)
    assert found["shift"]["predictions"] >= len(traffic)
    assert found["risk"]["checks"][0]["answered"]
    assert found["shares_basis"]["audit"] == len(traffic)  # So every share is known exactly.
    assert all(
        x["interval"] == pytest.approx([x["estimate"]] * 2) for x in found["shares"].values()
    )


def test_other_weights_are_noticed(case, tmp_path):
    other = case.kind.save_model(tmp_path / "other", 1) or tmp_path / "other"
    with pytest.raises(SelectiveError, match="made by another model"):
        api.fit(other, case.folder / "rows.jsonl", tmp_path / "refit")
    out = shutil.copytree(case.out, tmp_path / "out")
    if case.kind.weights:
        shutil.copy(tmp_path / "other" / case.kind.own_weights, out / case.kind.weights)
        with pytest.raises(SelectiveError, match="fitted for other weights"):
            spacy.load(out)
    method = (*case.kind.methods, "auto")[0]
    api.calibrate(out, case.held, out, method=method, **case.options)
    assert any(verdicts(spacy.load(out).pipe(inputs(case)))[::2])
