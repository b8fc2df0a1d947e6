"""The backend for Label Studio. `make test-label-studio` tries it with the real program."""

import pytest

from .. import topics
from ..served import served

TEXTS = topics.texts(topics.rows(70, 6))
FORM = """<View><Text name="note" value="$note"/><Text name="body" value="$ticket.body"/>
<Choices name="urgent" toName="body"><Choice value="yes"/><Choice value="a"/></Choices>
<Choices name="team" toName="body"><Choice value="A"/><Choice value="Billing" alias="b"/>
<Choice value="Cards" predicted_values="x,c"/></Choices></View>"""


@pytest.fixture(scope="module")
def server(router):
    with served(router) as client:
        yield client


def test_a_prediction_fits_the_form_of_the_project(server):
    tasks = [{"data": {"ticket": {"body": x}, "text": "w1", "note": "boom"}} for x in TEXTS]
    bad = [{"data": {"ticket": {"body": x}}} for x in ("boom", "", ["w1"])] + [None]
    found = server.call("/predict", {"tasks": bad + tasks, "label_config": FORM}).json["results"]
    version = server.call("/setup", {"schema": FORM}).json["model_version"]
    assert {x["model_version"] for x in found} == {version}
    assert [(x["result"], x["score"]) for x in found[:4]] == [([], None)] * 4
    records = server.score(*TEXTS)
    assert {x["predicted"] for x in records} == set("abcd")
    for prediction, record in zip(found[4:], records, strict=True):
        if record["predicted"] == "d":
            assert (prediction["result"], prediction["score"]) == ([], None)
            continue
        (result,), choice = prediction["result"], {"a": "A", "b": "b", "c": "Cards"}
        assert (result["from_name"], result["to_name"]) == ("team", "body")
        assert result["value"] == {"choices": [choice[record["predicted"]]]}
        assert prediction["score"] == pytest.approx(record["calibrated_conf"])
    assert server.metric("rows_total") == len(TEXTS)


@pytest.mark.parametrize(
    "form",
    [
        "<View",
        FORM.replace("Choices", "Labels"),
        FORM.replace('"$ticket.body"', '"$url" valueType="url"'),
        '<View><Text name="t" value="$t"/><Choices toName="t"><Choice value="z"/></Choices></View>',
    ],
)
def test_a_form_that_cannot_be_filled_in_is_refused(server, form):
    assert server.call("/setup", {"schema": form}).status == 422


def test_it_claims_no_training(server):
    assert server.call("/webhook", {"action": "ANNOTATION_CREATED"}).status == 200
    assert server.call("/webhook", {"action": "START_TRAINING"}).status == 422


def test_spans_have_their_own_scores_and_the_task_the_lowest(entities):
    form = """<View><Labels name="kind" toName="t"><Label value="Org"/></Labels>
    <Text name="t" value="$text"/></View>"""
    row = {"text": "Acme and Apple met Ada"}
    with served(entities) as server:
        (found,) = server.call("/predict", {"tasks": [{"data": row}], "label_config": form}).json[
            "results"
        ]
        scores = [
            x["calibrated_conf"] for x in server.score(row)[0]["spans"] if x["label"] == "ORG"
        ]
    assert [x["value"] for x in found["result"]] == [
        {"start": 0, "end": 4, "text": "Acme", "labels": ["Org"]},
        {"start": 9, "end": 14, "text": "Apple", "labels": ["Org"]},
    ]
    assert [x["score"] for x in found["result"]] == scores and found["score"] == min(scores)
