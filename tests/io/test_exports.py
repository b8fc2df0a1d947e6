"""Gold as annotation tools export it. The files in cases/ are model-written and model-labelled."""

import csv
import json
import shutil
from itertools import pairwise
from pathlib import Path

import datasets
import pandas as pd
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.datasets.tag_examples import read_tags
from spacy_selective.io.escaping import escape_row, unescape_row
from spacy_selective.io.exports.gold_spans import GoldSpan, given_spans, marked_up
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .. import tiny

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))


def labelled(data, **options):
    return read_labelled(Reader(ReadOptions(**options), "unused"), data)


def labels(data, **options):
    return [(*example.texts, example.label) for example in labelled(data, **options).examples]


def spanned(data, **options):
    return read_gold_spans(Reader(ReadOptions(**options), "unused"), data, "ents")


def spans(data, **options):
    rows = spanned(data, **options).examples
    return [[(row.texts[0][s.start : s.end], s.label) for s in row.spans] for row in rows]


@pytest.fixture
def file(tmp_path):
    def write(content, name="export.json"):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.endswith(".spacy")])
def test_each_case_gives_its_rows(name, line_end, tmp_path):
    (path := tmp_path / name).write_bytes((CASES / name).read_bytes().replace(b"\n", line_end))
    if "spans" in EXPECTED[name][0]:
        rows = spanned(path).examples
        found = [{"text": row.texts[0], "spans": [s._asdict() for s in row.spans]} for row in rows]
    elif "tags" in EXPECTED[name][0]:
        rows = read_tags(Reader(ReadOptions(), "unused"), path, None, None).examples
        found = [{"text": row.texts[0], "tags": list(row.tags)} for row in rows]
    else:
        rows = labelled(path).among(["billing", "shipping"]).examples
        found = [{"text": row.texts[0], "label": row.label} for row in rows]
    assert found == EXPECTED[name]


def test_the_small_cases():
    assert labels(CASES / "prodigy-choice.jsonl") == [("a", "same")]
    assert labels(CASES / "nested-rows.json") == [("a", "same")]
    assert labels(CASES / "pandas-columns.json") == [("yes a", "same"), ("no b", "different")]
    assert labels(CASES / "excel-return.xlsx") == [("yes\r\nw1", "same")]
    assert len(labels(CASES / "header-pandas-index.csv", text_a="body", label="kind")) == 3
    assert spans(CASES / "offsets-quoted-crlf.csv") == [[("Ada", "PERSON"), ("Acme", "ORG")]] * 20
    assert spans(CASES / "conll-nested.tsv", label="4")[:2] == [[("Lindau", "LOC")], []]
    assert len(set(spanned(CASES / "labelstudio-conll.conll").groups)) == 20
    with pytest.raises(SelectiveError, match="not UTF-8"):
        labels(CASES / "bad-byte.json")
    with pytest.raises(SelectiveError, match="another encoding"):
        labels(CASES / "bad-byte.json", encoding="utf-8")


@pytest.mark.parametrize("name", ["in-place-titles.csv", "in-place-one-row.csv"])
def test_files_that_would_change_in_place(name, entities, tmp_path):
    path = Path(shutil.copy(CASES / name, tmp_path))
    with pytest.raises(SelectiveError, match="would be lost"):
        api.apply(entities, path, path)
    assert path.read_bytes() == (CASES / name).read_bytes()


def test_plain_text_is_never_a_table(entities, file, tmp_path):
    assert api.apply(entities, CASES / "header-like-line.txt", tmp_path / "o.jsonl").rows == 3
    for lines in (
        ["quality, content, class", "hello", "I need help"],
        ["hi", "text, label", "a, b"],
    ):
        assert api.apply(entities, file("\n".join(lines), "a.txt"), tmp_path / "o.jsonl").rows == 3


def test_what_is_taken_for_a_title_or_a_doubtful_header_is_said(entities, file, tmp_path):
    with pytest.warns(SelectiveWarning, match=r"1 above it for titles \(May\)"):
        labels(file("May\ntext,label\na,b\n", "a.csv"))
    with pytest.warns(SelectiveWarning, match="line 1 .* is taken for the header"):
        api.apply(
            entities, file("where is my card?,question\nhi,greeting\n", "a.csv"), tmp_path / "o.csv"
        )


def test_our_csv_has_offsets_that_fit_and_is_read_back(entities, tmp_path):
    api.apply(entities, CASES / "bullets.txt", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open(newline="")))
    assert [row["text"][0] for row in rows] == ["'", "'"]
    for row in rows:
        assert row["text"][(span := json.loads(row["spans"])[0])["start"] : span["end"]] == "Ada"
    assert spanned(tmp_path / "out.csv").texts == [("- Ada met Acme",), ("@Bob saw Ada",)]
    assert spans(tmp_path / "out.csv") == [
        [("Ada", "PERSON"), ("Acme", "ORG")],
        [("Ada", "PERSON")],
    ]


@given(st.text("'=- a1.", max_size=6))
def test_any_cell_survives_escaping(text):
    cell = escape_row({"text": text})["text"]
    assert unescape_row({"text": cell}) == {"text": text}
    assert not cell.lstrip(" ").startswith("=")


@given(st.lists(st.text("ab[]| ", min_size=1, max_size=4), min_size=1, max_size=5), st.randoms())
def test_marked_up_spans_are_read_back_or_not_written(parts, rng):
    text, ends = "".join(parts), [len("".join(parts[:at])) for at in range(len(parts) + 1)]
    gold = [GoldSpan(a, b, "X") for a, b in pairwise(ends) if rng.random() < 0.5]
    marked = marked_up(text, gold)
    if marked is not None:
        assert [span[:3] for span in given_spans(marked, text, "ents")] == gold
    assert marked is not None or set(text) - set("ab")


def choice(label, name="topic", **more):
    return {
        "result": [{"from_name": name, "type": "choices", "value": {"choices": [label]}}],
        **more,
    }


def test_label_studio_takes_the_majority_of_finished_annotations(file):
    tasks = [
        [choice("a"), choice("b"), choice("A ")],
        [choice("a"), choice("b")],
        [choice("a", was_cancelled=True), choice("b"), {"result": []}],
        [],
    ]
    export = [
        {
            "data": {"body": f"text {at}", "label": "z"},
            "annotations": item,
            "predictions": [choice("z")],
        }
        for at, item in enumerate(tasks)
    ]
    with pytest.warns(SelectiveWarning, match="1 tasks whose annotations are tied"):
        assert labels(file(export)) == [("text 0", "a"), ("text 2", "b")]
    assert labelled(export).omissions.unsure == 2
    assert labels(export, text_a="data.body", label="data.label")[3] == ("text 3", "z")
    assert labels(file(export[2])) == [("text 2", "b")]
    export[0]["annotations"].append(choice("glad", "mood"))
    with pytest.raises(SelectiveError, match=r'answers for topic, mood. Choose with label="topic"'):
        labels(export)
    assert labels(export, label="mood") == [("text 0", "glad")]
    with pytest.raises(SelectiveError, match="none has a finished annotation"):
        labels(export[3:])
    with pytest.raises(SelectiveError, match="not of the kind"):
        spans(export)


def test_label_studio_spans_are_settled_one_by_one():
    ada = {"value": {"start": 0, "end": 3, "text": "Ada", "labels": ["PER"]}, "from_name": "ner"}
    oslo = {"value": {"start": 9, "end": 13, "labels": ["LOC"]}, "from_name": "ner"}
    relation = {"from_id": "a", "to_id": "b", "type": "relation"}
    tasks = [[[ada, oslo, relation], [ada], [oslo]], [[ada, oslo], [ada]], [[]], []]
    export = [
        {"data": {"text": "Ada left Oslo"}, "annotations": [{"result": result} for result in task]}
        for task in tasks
    ]
    assert spans(export) == [[("Ada", "PER"), ("Oslo", "LOC")], []]


def test_json_min_and_its_csv(file):
    votes = [(1, "first text here", "a"), (2, "second text here", "b"), (1, "first text here", "b")]
    rows = [
        {"body": text, "id": task, "mood": label, "annotator": at, "annotation_id": at}
        for at, (task, text, label) in enumerate([*votes, votes[2], (3, "third text", None)], 1)
    ]
    expected = [("first text here", "b"), ("second text here", "b")]
    assert labels(file(rows)) == expected
    assert (
        labels(file(pd.DataFrame(rows).sort_index(axis=1).to_csv(index=False), "a.csv")) == expected
    )
    stale = [row | {"label": "a"} for row in rows]
    with pytest.raises(SelectiveError, match="as with label="):
        labels(file(pd.DataFrame(stale).sort_index(axis=1).to_csv(index=False), "a.csv"))
    base, span = {"text": "Ada left", "id": 1}, {"start": 0, "end": 3, "labels": ["PER"]}
    rows = [
        base | {"ner": [span], "annotator": 1, "annotation_id": 1},
        base | {"id": 2, "annotator": 1, "annotation_id": 2},
        base | {"id": 3, "annotator": None, "annotation_id": None},
    ]
    assert spans(rows) == [[("Ada", "PER")], []]


ANSWERS = [("u", "a", "submitted"), ("v", "b", "draft"), ("w", "b", "discarded")]
LISTED = [dict(zip(("user_id", "value", "status"), answer, strict=True)) for answer in ANSWERS]
USERS, VALUES, STATUSES = map(list, zip(*ANSWERS, strict=True))
ARGILLA = {
    "to_json": {
        "fields": {"body": "one"},
        "responses": {"kind": [{"value": "a", "user_id": "u"}]},
        "suggestions": {"kind": {"value": "b"}},
        "status": "completed",
    },
    "server": {
        "fields": {"text": "one"},
        "responses": [
            answer | {"values": {"kind": {"value": answer["value"]}}} for answer in LISTED
        ],
    },
    "to_datasets": {
        "text": "one",
        "kind.responses": VALUES,
        "kind.responses.users": USERS,
        "kind.responses.status": STATUSES,
        "kind.suggestion": "b",
    },
    "feedback": {"text": "one", "label": LISTED, "label-suggestion": "b"},
    "version 1": {"text": "one", "annotation": "a", "annotation_agent": "u", "prediction": "b"},
}


@pytest.mark.parametrize("form", ARGILLA)
def test_argilla_gives_submitted_responses(form, file):
    pending = ARGILLA["to_json"] | {"status": "pending"}
    assert labels(file([ARGILLA[form]])) == [("one", "a")]
    assert labels([ARGILLA["to_json"], pending]) == [("one", "a")]


def test_prodigy_annotators_are_settled_by_task():
    def row(task, who, label):
        return {"text": f"t{task}", "accept": [label], "_task_hash": task, "_annotator_id": who}

    rows = [
        row(1, "u", "a"),
        row(2, "u", "a"),
        row(1, "v", "b"),
        row(2, "v", "b"),
        row(1, "w", "b"),
    ]
    assert labels(rows) == [("t1", "b")]


def test_class_names_of_data_sets_and_their_files(tmp_path):
    data = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, -1, 0]})
    data = data.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    data.to_parquet(tmp_path / "a.parquet")
    data.save_to_disk(tmp_path / "saved")
    for source in (tmp_path / "a.parquet", tmp_path / "saved"):
        assert labels(source) == [("a", "yes"), ("c", "no")]
        assert labels(source, label_map=["1=good"]) == [("a", "good"), ("c", "no")]
        assert labelled(source).for_labels(["LABEL_0", "LABEL_1"]).labels == ["1", "0"]
    words = datasets.Dataset.from_dict({"words": [["Ada", "Vey", "left"]], "ner": [[1, 2, 0]]})
    with pytest.raises(SelectiveError, match=r"not names like B-PER[^-]*$"):
        spans(words)
    names = datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER", "I-PER"]))
    words.cast_column("ner", names).to_parquet(tmp_path / "b.parquet")
    assert spans(tmp_path / "b.parquet") == [[("Ada Vey", "PER")]]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_form_of_pandas_json(orient, file):
    frame = pd.DataFrame({"text": ["a", "b"], "label": ["x", "y"]})
    assert labels(file(frame.to_json(orient=orient))) == [("a", "x"), ("b", "y")]


def test_other_layouts(file):
    assert labels(file("a b __label__x\r\n__label__y\tc\n", "a.txt")) == [("a b", "x"), ("c", "y")]
    assert labels([("a", {"cats": {"x": 1, "y": 0}})]) == [("a", "x")]
    assert labels(file("text,label\na,['x']\n", "a.csv")) == [("a", "x")]
    rows = [{"turns": [{"says": "a"}], "meta": {"gold": "x"}}] * 2
    assert labels(rows, text_a="turns.0.says", label="meta.gold") == [("a", "x")] * 2
    with pytest.raises(SelectiveError, match="rows under each of train, test"):
        labels(file({"train": rows, "test": rows}))
    with pytest.raises(SelectiveError, match="no label column"):  # Those are our own predictions.
        labels([{"text": "a", "cats": {"x": 1.0, "y": 0.0}, "abstain": False}] * 2)
    with pytest.raises(SelectiveError, match=r"has spans, not a label[^.]*\.[^.]*\.$"):
        labels(CASES / "doccano-ner.jsonl")
    token = "{}\t{}\t_\t_\t_\t_\t_\t_\t_\t{}\n".format
    lines = [("1-2", "zum", "_"), (1, "zu", "_"), (2, "dem", "_"), (3, "Zoo", "NER=S-LOC")]
    data = spanned(file("".join(token(*line) for line in lines), "a.conllu"))
    assert (data.texts, data.examples[0].spans) == ([("zum Zoo",)], ((4, 7, "LOC"),))


def test_minus_one_is_a_label_if_the_model_has_it(tmp_path):
    rows = [{"text": f"w{at}", "label": at % 2} for at in range(29)] + [{"text": "no", "label": -1}]
    for names, count in ((("-1", "0", "1"), 30), (("0", "1"), 29)):
        model = tiny.save_model(tmp_path / str(count), labels=names)
        assert api.annotate(model, rows, tmp_path / "rows.jsonl", sts_model="none").rows == count


def test_offsets_that_fit_no_reading_are_refused_and_cut_words_pointed_out():
    text = "🚚 Ada left Oslo"
    ada, oslo = {"start": 3, "end": 6, "label": "PER"}, {"start": 11, "end": 15, "label": "LOC"}
    with pytest.raises(SelectiveError, match="seem to count an emoji as two"):
        spans([{"text": text, "spans": [ada]}] * 3 + [{"text": text, "spans": [oslo]}])
    assert spans([{"text": text, "spans": [[2, 6, "PER"]]}]) == [[("Ada", "PER")]]
    with pytest.raises(SelectiveError, match="says that it is 'Bob', and the text has 'Ada'"):
        spans([{"text": "Ada", "spans": [{"start": 0, "end": 3, "label": "PER", "text": "Bob"}]}])
    with pytest.warns(SelectiveWarning, match="2 of 2 gold spans cut through a word"):
        spans([{"text": "Ada left Oslo", "spans": [[0, 2, "PER"], [9, 12, "LOC"]]}])


def test_rows_that_are_not_annotated():
    done, empty = {"text": "Ada", "label": [[0, 3, "PER"]]}, {"text": "Bob", "label": []}
    assert spans([done, empty, {"text": "Eve"}, {"text": "Eve", "label": None}]) == [
        [("Ada", "PER")],
        [],
    ]
    with pytest.warns(SelectiveWarning, match="last 9 rows"):
        spans([done] * 20 + [empty] * 9)


def test_spans_in_missing_tokens_are_not_judged(tmp_path):
    nlp = spacy.blank("en")
    names = {"Quillon Mills": "ORG", "Brindle Works": "ORG", "Tarnwick": "LOC", "Port Essel": "LOC"}
    patterns = [
        {"label": label, "pattern": name} for name, label in {**names, "blue": "ORG"}.items()
    ]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.to_disk(tmp_path / "rules")
    gold = CASES / "docbin-missing.spacy"
    result = api.annotate(tmp_path / "rules", gold, tmp_path / "rows.jsonl", spans="ents")
    assert (result.rows, result.accuracy) == (6, pytest.approx(5 / 6))


def test_a_yes_no_row_judges_only_its_span(entities, tmp_path):
    def rows(view):
        return [
            {
                "text": f"Acme and Apple {at}",
                "spans": [[start, end, "ORG"]],
                "answer": answer,
                **view,
            }
            for at in range(60)
            for start, end, answer in [(0, 4, "accept"), (9, 14, "reject")][: 1 + at % 2]
        ]

    for view in ({}, {"_view_id": "ner"}):
        pooled = api.evaluate(entities, rows(view), tmp_path / "report")["pooled"]
        assert (pooled["rows"], pooled["accuracy"]) == (90, pytest.approx(2 / 3))
    with pytest.raises(CertificationError, match="annotated only in part"):
        api.threshold(entities, rows({}), output=tmp_path / "out", max_risk=0.2)
    both = [row for row in rows({}) if int(row["text"].split()[-1]) % 2]
    assert api.threshold(entities, both, output=tmp_path / "out", max_risk=0.4).certified
