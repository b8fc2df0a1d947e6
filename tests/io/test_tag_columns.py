"""Tags in several columns. The rows are model-written and model-labelled."""

import pandas as pd
import pytest
import spacy
from spacy.tokens import DocBin

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.datasets.tag_examples import read_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .files import table, tagged, tags
from .test_exports import CASES, EXPECTED, labels


def test_jira_lists(file, entities, tmp_path):
    header = ["Summary", "Issue key", "Component/s", "Component/s", "Labels", "Labels"]
    header += ["Description", "Comment", "Comment"]
    rows = [
        ["a", "A-1", "web", "app", "x, y", "z", "more", "hi", "ho"],
        ["b", "A-2", "web", *[""] * 6],
    ]
    path = file(table(header, *rows))
    with pytest.warns(SelectiveWarning, match='Summary is taken for the text.*"Description"'):
        assert tags(path) == [["x, y", "z"], []]
    assert tags(path, label="Component/s") == [["web", "app"], ["web"]]
    assert tags(pd.read_csv(path)) == tags(path)
    api.apply(entities, path, tmp_path / "out.csv")
    assert tags(tmp_path / "out.csv") == tags(path)
    assert tags(file("text,tag,tag\na,x,y\nb,y,\n")) == [["x", "y"], ["y"]]


def test_two_annotators_columns_are_no_list(file):
    with pytest.raises(SelectiveError, match="2 columns named label, and they differ"):
        labels(file("text,label,label\na,x,x\nb,x,y\nc,y,\n"))
    assert labels(file("text,label,label\na,x,x\nb,y,y\n")) == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("shares", [("0.5", "0.51"), ("0,5", "0,75"), ("50%", "67 %"), (0.5, 1.0)])
def test_a_share_over_one_half_is_true(shares, file):
    rows = [["a", *shares, 0.9], ["b", 1, "-1.0", 0.4], ["c", 0, 0, 0]]
    path = file(table(["comment_text", "late", "lost", "confidence"], *rows, delimiter=";"))
    with pytest.warns(SelectiveWarning, match="shares of votes"):
        data = tagged(path)
    assert data.label_names == {"late", "lost"}
    assert data.targets(["late", "lost"]).tolist() == [[0, 1], [1, -1], [0, 0]]


def test_minus_one_is_no_where_there_is_no_zero_and_a_measure_is_no_tag(file):
    data = tagged(file("text,late,lost,sharpness\na,1,-1,0.9\nb,-1,1,0.7\n"))
    assert data.label_names == {"late", "lost"}
    assert data.targets(["late", "lost"]).tolist() == [[1, 0], [0, 1]]


def test_a_cell_that_keeps_a_column_from_being_a_tag_is_named(file):
    rows = "text,late,lost,paid\n" + "a,1,0,0\nb,0,1,1\n" * 2
    with pytest.warns(SelectiveWarning, match=r"paid are not read as tags.*line 6 has 1.5"):
        assert tagged(file(rows + "c,0,0,1.5")).label_names == {"late", "lost"}
    with pytest.raises(SelectiveError, match=r"late, lost, paid are not read as tags.* 6 has 200"):
        labels(file(rows + "Total,200,200,200"))


@pytest.mark.parametrize("name", [name for name, rows in EXPECTED.items() if "tags" in rows[0]])
def test_convert_writes_tags(name, tmp_path):
    result, rows = api.convert(CASES / name, tmp_path / "a.spacy"), EXPECTED[name]
    assert result.has_tags and {*result.labels} == {tag for row in rows for tag in row["tags"]}
    docs = DocBin().from_disk(tmp_path / "a.spacy").get_docs(spacy.blank("en").vocab)
    cats = [{tag: float(tag in row["tags"]) for tag in result.labels} for row in rows]
    assert [doc.cats for doc in docs] == cats
    assert tags(tmp_path / "a.spacy") == [sorted(row["tags"]) for row in rows]


def test_convert_leaves_unknown_tags_out(tmp_path):
    rows = iter([{"text": "a", "x": 1, "y": -1}, {"text": "b", "x": 0, "y": 1}])
    api.convert(rows, tmp_path / "a.spacy")
    assert tagged_truth(tmp_path / "a.spacy") == [[1, -1], [0, 1]]
    assert api.convert(
        [{"text": "a", "label": "x;y"}], tmp_path / "b.spacy", multi_label=True
    ).has_tags


def tagged_truth(path):
    return read_tags(Reader(ReadOptions(), ""), path, None, None).targets(["x", "y"]).tolist()


@pytest.mark.parametrize(
    "content",
    [
        "text,mood,neg,pos\na,glad,0,0.7\nb,sad,0.6,0\n",
        "text,mood,first,second\na,1,0.3,0.7\nb,0,0.6,0.4\n",
        "text,mood,model_score\na,1,0.7\nb,0,0\n",
        "text,mood,is_reply\na,1,0\nb,0,1\nc,-1,0\n",
    ],
)
def test_a_label_beside_scores_is_not_taken_for_tags(content, file, tmp_path):
    path, output = file(content), tmp_path / "out.spacy"
    with pytest.raises(SelectiveError, match=r"no label column.*are tags"):
        api.convert(path, output)
    assert not api.convert(path, output, label="mood").has_tags
    assert api.convert(path, output, multi_label=True).has_tags


@pytest.mark.parametrize(
    "votes",
    [
        [(0, 1, 1, 0), (3, 2, 0, 1), (2, 0, 0, 0), (3, 3, 1, 0)],
        [(0, 1, 1, 0), (3, 0, 0, 1), (2, 0, 0, 0), (3, 1, 1, 0)],
        [("", 1, 1, ""), (3, 2, "", 1), (2, "", "", "")],
        [(0, 1, 2, 0), (3, 2, 0, 3), (2, 0, 0, 0)],
    ],
)
def test_counts_of_votes_are_refused_with_a_fix_that_works(votes, file, tmp_path):
    header, output = ["text", "joy", "anger", "fear", "grief"], tmp_path / "out.spacy"
    path = file(table(header, *([f"row {n}", *row] for n, row in enumerate(votes))))
    for options in ({}, {"multi_label": True}):
        with pytest.raises(SelectiveError, match=r"counts of votes in joy.* 3 has 3.*Divide"):
            api.convert(path, output, **options)
    shares = ([f"row {n}", *((x or 0) / 3 for x in row)] for n, row in enumerate(votes))
    assert tags(file(table(header, *shares))) == [
        [tag for tag, count in zip(header[1:], row, strict=True) if count in (2, 3)]
        for row in votes
    ]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *[(name, (0, 3)) for name in ("_visits", "fold", "retweet_count", "Unnamed: 0")],
        ("visits", (0, 4000)),
        ("annotators", (3, 5)),
    ],
)
def test_other_whole_numbers_are_no_votes(name, cells, file):
    rows = [["text", "late", "lost", name], ["a", 1, 0, cells[0]], ["b", 0, 1, cells[1]]]
    assert tags(file(table(*rows))) == [["late"], ["lost"]]


def test_many_ones_and_no_two_are_no_votes(file):
    rows = [[f"row {n}", n % 2, 1 - n % 2, n % 4] for n in range(30)]
    path = file(table(["text", "late", "lost", "priority"], *rows))
    assert tags(path) == [["lost"], ["late"]] * 15
