"""Mechanical Turk's batches. The rows are model-written and model-labelled."""

import json

import pandas as pd
import pytest

import spacy_selective as api
from spacy_selective import SelectiveError

from .files import batch, in_taxonomy, tags
from .test_exports import labelled, labels, spans


def test_mturk_counts_work_that_was_not_rejected(file):
    columns = ["Input.tweet", "Answer.mood.label", "Answer.comments"]
    rows = [
        ("H1", "Submitted", "two\nlines", "glad"),
        ("H2", "Approved", "tied", "glad", "{}"),
        ("H1", "Submitted", "two\nlines", "sad", "a fine task", "", "spam"),
        ("H1", "Rejected", "two\nlines", "sad", ""),
        ("H2", "Approved", "tied", "sad", ""),
        ("H3", "Rejected", "pardoned", "sad", "", "x", ""),
        ("H4", "Rejected", "lost", "sad", ""),
    ]
    path, gold = file(batch(columns, *rows)), [("two\nlines", "glad"), ("pardoned", "sad")]
    assert labels(path) == gold and labelled(path).omissions.unsure == 2
    for name in ("mood", "Answer.mood", "Answer.mood.label"):
        assert labels(path, text_a="Input.tweet", label=name) == gold
    assert labels(pd.read_csv(path)) == gold


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        (["Answer.topic"], ["late|lost"]),
        (["Answer.late", "Answer.lost.lost", "Answer.paid"], ["true", "true", "false"]),
        (["Answer.topic.labels"], ['["late","lost"]']),
        (
            ["Answer.topic.late", "Answer.topic.lost", "Answer.topic.paid"],
            ["true", "TRUE", "false"],
        ),
        (["Answer.late.on", "Answer.lost.on", "Answer.paid.on"], ["true", "true", "false"]),
        (["Answer.taskAnswers"], ['[{"topic":{"labels":["late","lost"]}}]']),
        (["Answer.taskAnswers"], ['[{"topic":{"late":true,"lost":true,"paid":false}}]']),
    ],
)
def test_mturk_forms_of_an_answer(columns, cells, file):
    path = file(batch(["Input.text", *columns], ("H1", "Approved", "a", *cells)))
    assert tags(path) == [["late", "lost"]]


def test_mturk_lone_boxes_entities_pairs_and_several_texts_a_hit(file):
    rows = [("H1", "Approved", "a", value) for value in ("true", "false", "false")]
    assert labels(file(batch(["Input.text", "Answer.toxic.on"], *rows))) == [("a", "0")]
    marked = json.dumps([{"endOffset": 3, "label": "PER", "startOffset": 0}])
    path = file(batch(["Input.text", "Answer.ner.entities"], ("H1", "Approved", "Ada ran", marked)))
    assert spans(path) == [[("Ada", "PER")]]
    columns = ["Input.premise", "Input.hypothesis", "Answer.Q1Answer"]
    assert labels(file(batch(columns, ("H1", "Approved", "a", "b", "yes")))) == [("a", "b", "yes")]
    columns = [f"{name}{n}" for name in ("Input.text", "Answer.q") for n in (1, 2, 3)]
    rows = [("H1", "Approved", *"abc", *answers) for answers in ("xyz", "xyy", "yxz")]
    assert labels(file(batch(columns, *rows))) == [("a", "x"), ("b", "y"), ("c", "z")]


@pytest.mark.parametrize(
    ("column", "label"),
    [
        ("Answer.spam", "Answer.spam"),
        ("Answer.spam.on", "spam"),
        ("Answer.spam.on", "Answer.spam.on"),
    ],
)
def test_mturk_counts_no_rejected_work_for_a_named_box(column, label, file):
    rows = [
        ("H1", "Approved", "a", "false", "true"),
        *[("H1", "Rejected", "a", "true", "true")] * 2,
    ]
    path = file(batch(["Input.text", column, "Answer.rude"], *rows))
    assert labels(path, label=label) == [("a", "0")]


def test_a_batch_is_known_by_its_answers(file):
    assert labels(file("HITId,Input.text,label\nH1,late,x\n")) == [("late", "x")]
    rows = [("H1", "Approved", "a", "x"), *[("H1", "Rejected", "a", "y")] * 2]
    assert labels(file(batch(["text", "Answer.topic"], *rows))) == [("a", "x")]


def test_several_texts_of_a_hit_are_no_pair_beside_another_question(file):
    columns = [f"{name}{n}" for name in ("Input.text", "Answer.q") for n in (1, 2, 3)]
    path = file(batch([*columns, "Answer.age"], ("H1", "Approved", *"abcxyz", 31)))
    with pytest.raises(SelectiveError, match='Choose with label="q"'):
        labels(path)
    assert labels(path, label="q") == [("a", "x"), ("b", "y"), ("c", "z")]
    assert labels(path, text_a="text3", label="age") == [("c", "31")]


def test_apply_counts_the_gold_as_evaluate_does(file, tmp_path):
    names = ["Billing/Other", "Delivery/Other"]
    rows = [
        {"text": f"row {n}", "guess": names[n % 2], "label": names[(n + (n % 9 == 0)) % 2]}
        for n in range(90)
    ]
    pipeline, output = tmp_path / "pipeline", tmp_path / "out.jsonl"
    api.calibrate("column:guess", rows, pipeline, unfamiliar=0, threshold=0.01)
    votes = [("H1", 0), ("H2", 1), ("H1", 1), ("H1", 0), ("H3", 0), ("H3", 1)]
    work = [(hit, "Approved", hit, names[0], names[n]) for hit, n in [*votes, ("H1", 0)]]
    path = file(batch(["Input.text", "Input.guess", "Answer.topic"], *work))
    result = api.apply(pipeline, path, output, label="topic")
    assert (result.rows, result.risk) == (7, 0.5)
    tasks = [in_taxonomy(text, "Billing", "Other") for text in "ab"]
    for task, name in zip(tasks, names, strict=True):
        task["data"]["guess"] = name
    assert api.apply(pipeline, tasks, tmp_path / "other.jsonl", label="topic").risk == 0.5


@pytest.mark.parametrize(
    ("sides", "question", "items", "named"),
    [
        (("s{}_a", "s{}_b"), "q{}", 3, ("s_a", "s_b")),
        (("s{}_a", "s{}_b"), "q{}_same.label", 2, ("s_a", "s_b")),
        (("s{}_1", "s{}_2"), "Q{}Answer", 3, ("s_1", "s_2")),
        (("sentence1_{}", "sentence2_{}"), "label_{}", 11, None),
        (("{}_premise", "{}_hypothesis"), "{}_label", 2, None),
    ],
)
def test_an_item_has_its_number_anywhere_in_a_name(sides, question, items, named, file):
    numbers = range(1, items + 1)
    gold = [(f"left {n}", f"right {n}", "xy"[n % 2]) for n in numbers]
    columns = [f"Input.{side.format(n)}" for n in numbers for side in sides]
    columns += [f"Answer.{question.format(n)}" for n in numbers]
    cells = [text for row in gold for text in row[:2]] + [row[2] for row in gold]
    path = file(batch(columns, ("H1", "Approved", *cells)))
    options = dict(zip(("text_a", "text_b"), named, strict=True)) if named else {}
    if named:
        with pytest.raises(SelectiveError, match='text_a="{}".* text_b="{}"'.format(*named)):
            labels(path)
    assert labels(path, **options) == gold


def test_the_column_of_all_answers_can_be_named(file):
    def answers(*forms):
        statuses = ["Approved", "Rejected", "Rejected"]
        work = (("H1", x, "a", json.dumps([form])) for x, form in zip(statuses, forms, strict=True))
        return file(batch(["Input.text", "Answer.taskAnswers"], *work))

    path = answers(*({"topic": {"label": label}} for label in "xyy"))
    for name in ("Answer.taskAnswers", "taskAnswers", "Answer.taskAnswers.0.topic.label"):
        assert labels(path, label=name) == [("a", "x")]
    path = answers(*[{"topic": "x", "mood": "y"}] * 3)
    with pytest.raises(SelectiveError, match='Choose with label="topic"'):
        labels(path, label="Answer.taskAnswers")
