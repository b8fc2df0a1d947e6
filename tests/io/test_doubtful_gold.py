"""What an export cannot show to be gold is left out or refused, and the advice works."""

import json

import datasets
import pandas as pd
import pytest

from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.datasets.tag_examples import has_several_labels, read_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .test_exports import CASES, choice, labelled, labels, spans


def tags(data, **options):
    found = read_tags(Reader(ReadOptions(**options), "unused"), data, None, None)
    return [sorted(row.tags) for row in found.examples]


def record(text, **responses):
    """As Argilla's `to_json` writes it. Each list has one value a user, or None."""
    return {
        "fields": {"text": text},
        "status": "completed",
        "responses": {
            name: [{"value": v, "user_id": f"u{n}"} for n, v in enumerate(values) if v is not None]
            for name, values in responses.items()
        },
    }


ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}


@pytest.mark.parametrize(
    ("read", "values"),
    [(labels, ["a", "b", "b"]), (tags, [["a"], ["b"], ["b"]]), (spans, [[ADA], [OSLO], [OSLO]])],
)
def test_argilla_responses_without_a_status_do_not_outvote(read, values):
    with pytest.raises(SelectiveError, match=r"row 1: .* drafts or discarded.*to_datasets"):
        read([record("Ada left Oslo", label=values)] * 2)


def test_argilla_responses_that_agree_are_gold():
    assert tags([record("t", label=[["a", "b"], ["b", "a"]])] * 2) == [["a", "b"]] * 2
    export = [record("t", label=["a", "a"], mood=["x", "y"], note=[None, "n"])] * 2
    assert labels(export, label="label") == [("t", "a")] * 2
    with pytest.raises(SelectiveError, match="`note` disagree"):  # Only a draft may have it.
        labels(export, label="note")


def test_both_ways_past_an_unsettled_argilla_record(tmp_path):
    export = [record("one", label=["a"]), record("two", label=["a", "b", "b"])]
    reader = Reader(ReadOptions(skip_bad_rows=True), tmp_path / "out")
    assert read_tags(reader, export, None, None).omissions.unsure == 1
    flat = {
        "text": ["two"] * 2,
        "status": ["completed"] * 2,
        "label.responses": [["a", "b", "b"]] * 2,
        "label.responses.users": [["u", "v", "w"]] * 2,
        "label.responses.status": [["submitted", "draft", "discarded"]] * 2,
    }
    datasets.Dataset.from_dict(flat).to_json(tmp_path / "gold.jsonl")
    datasets.Dataset.from_dict(flat).to_csv(tmp_path / "gold.csv")
    assert labels(tmp_path / "gold.jsonl") == labels(tmp_path / "gold.csv") == [("two", "a")] * 2


NO, YES = ({"id": n, "accepted": bool(n % 2), "created_at": f"2026-03-0{n}"} for n in (2, 3))


@pytest.mark.parametrize(
    ("first", "others"),
    [
        ({"ground_truth": True}, {}),
        ({"ground_truth": True}, {"last_action": "accepted"}),
        ({}, {"last_action": "rejected"}),
        ({}, {"last_action": "prediction"}),
        ({}, {"reviews": [NO]}),
        ({"last_action": "fixed_and_accepted"}, {}),
        ({"reviews": [YES, NO]}, {}),
        ({"reviews": [NO], "last_action": "updated"}, {"reviews": [NO]}),
    ],
)
def test_label_studio_goes_by_ground_truth_and_reviews(first, others):
    annotations = [choice("b", **others), choice("a", **first), choice("b", **others)]
    assert labels([{"data": {"text": "t"}, "annotations": annotations}]) == [("t", "a")]


def test_a_task_whose_annotations_were_all_rejected_counts_as_unlabelled():
    tasks = [[choice("a")], [choice("b", last_action="rejected")]]
    data = labelled([{"data": {"text": "t"}, "annotations": task} for task in tasks])
    assert (data.labels, data.omissions.unsure) == (["a"], 1)


def flat(task, annotation, imported, answers):
    ids = {"annotator": annotation and 1, "annotation_id": annotation}
    return {"text": f"t{task}", **imported, "id": task, **answers, **ids}


@pytest.fixture
def as_csv(tmp_path):
    def write(rows):
        table = pd.DataFrame(rows, dtype=object).sort_index(axis=1)
        table.to_csv(tmp_path / "export.csv", index=False)
        return tmp_path / "export.csv"

    return write


def test_an_imported_label_is_not_the_answer(as_csv):
    rows = [flat(n, n, {"label": "old"}, {"mood": "glad"}) for n in (1, 2)]
    gold = [("t1", "glad"), ("t2", "glad")]
    for export in (as_csv(rows), [{"id": row["id"]} | row for row in rows]):
        with pytest.raises(SelectiveError, match="whether label, mood came from the annotators"):
            labels(export)
        assert labels(export, label="mood") == gold
    assert labels(rows) == gold
    assert labels(as_csv([*rows, flat(3, None, {"label": "old"}, {})])) == gold


def test_annotations_that_differ_show_a_control(as_csv):
    def export(name):
        answers = [{"label": "a", "note": "n"} | {name: value} for value in "xxy"]
        return as_csv([flat(1, n, {}, answer) for n, answer in enumerate(answers, 1)])

    assert labels(export("label")) == [("t1", "x")]
    with pytest.raises(SelectiveError, match="whether label, note came"):
        labels(export("note"))


def test_a_control_with_the_name_of_an_imported_column(as_csv):
    rows = [flat(1, 1, {"label": "new"}, {}), flat(2, None, {"label": "old"}, {})]
    with pytest.raises(SelectiveError, match="export as JSON"):
        labels(rows)
    assert labels(rows, label="label") == [("t1", "new")]
    renamed = [flat(1, 1, {"_data_label": "old", "source": "mail"}, {"label": "new"})]
    assert labels(as_csv(renamed)) == [("t1", "new")]


def test_links_are_no_answers_and_a_label_beside_spans_may_be_imported(as_csv):
    rows = [flat(n, n, {"link": f"page/{n}"}, {"mood": "glad"}) for n in range(1, 21)]
    assert labelled(as_csv(rows)).labels == ["glad"] * 20
    marked = json.dumps([{"start": 0, "end": 2, "labels": ["ID"]}])
    export = as_csv([flat(1, 1, {"label": "old"}, {"ner": marked})])
    with pytest.raises(SelectiveError, match="with the import"):
        labels(export)
    assert spans(export) == [[("t1", "ID")]]


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_taxonomy_paths_with_one_last_step_stay_apart(suffix):
    found = labelled(CASES / f"labelstudio-taxonomy.{suffix}").labels
    assert found == ["Billing/Refund", "Delivery/Late", "Billing/Other", "Delivery/Other"]
    tasks = json.loads((CASES / "labelstudio-taxonomy.json").read_text())
    assert labelled(tasks[:3]).labels == ["Refund", "Late", "Other"]


def test_a_choice_with_a_comma_is_one_tag(as_csv):
    assert ["Damage, loss"] in tags(CASES / "labelstudio-choice-with-comma.csv")
    rows = [flat(n, n, {}, {"topic": one}) for n, one in enumerate(["a", "b", "a, b"], 1)]
    assert not has_several_labels(Reader(ReadOptions(), "unused"), as_csv(rows))


def doccano(*rows, **more):
    return [{"id": n, "text": t, "label": gold, **more} for n, (t, gold) in enumerate(rows, 1)]


def test_doccano_rows_without_tags_need_vouching_for(tmp_path):
    export = doccano(("a", ["x", "y"]), ("b", []), ("c", ["x"]), Comments=[])
    (table := tmp_path / "all.csv").write_text("id,text,label,Comments\n1,a,x#y,\n2,b,,\n3,c,x,\n")
    for data in (export, table):
        with pytest.raises(SelectiveError, match=r'1 of 3 rows, such as id 2.*label="label"'):
            tags(data)
        assert tags(data, label="label") == [["x", "y"], [], ["x"]]
    assert tags(export[::2]) == [["x", "y"], ["x"]]
    assert tags(doccano(("a", ["x", "y"]), ("b", []))) == [["x", "y"], []]
    with pytest.raises(SelectiveError, match="nobody has opened"):
        tags(doccano(*[("a", ["x", "y"])] * 20, *[("b", [])] * 9))


def test_rows_that_were_vouched_for_are_written_as_settled():
    export = doccano(("a", ["x", "y"]), ("b", []), Comments=[])
    data = read_tags(Reader(ReadOptions(label="label"), "unused"), export, None, None)
    heldout = [data.plain_row(row) | data.other_fields(row) for row in data.examples]
    assert tags(heldout) == [["x", "y"], []]


def test_the_order_of_a_tables_columns_proves_nothing(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "text,mood,id,label,annotator,annotation_id\nt,glad,1,old,1,1\n"
    )
    with pytest.raises(SelectiveError, match="whether mood, label came"):
        labels(path)


def test_the_hint_names_the_column_that_looks_like_labels():
    rows = [{"text": "t", "mood": "ab"[n % 2], "day": f"May {n}", "by": "Ada"} for n in range(4)]
    with pytest.raises(SelectiveError, match='label="mood"'):
        labels(rows)


def test_doccano_rows_without_spans_after_the_last_annotated_one():
    done, empty = ("Ada", [[0, 3, "PER"]]), ("Bob", [])
    assert spans(doccano(done, empty, done, Comments=[]))[1] == []
    for rows in ([done, done, empty], [empty, empty, empty, done]):
        with pytest.raises(SelectiveError, match="nobody has opened"):
            spans(doccano(*rows, Comments=[])[::-1])
        assert len(spans(doccano(*rows, Comments=[]), label="label")) == len(rows)


def test_relations_alone_do_not_make_a_file_doccanos():
    def rows(entity):
        found = enumerate([[entity], [entity], []])
        return [{"id": n, "text": "Ada", "entities": x, "relations": []} for n, x in found]

    for entity in ([0, 3, "PER"], {"start": 0, "end": 3, "label": "PER"}):
        assert spans(rows(entity)) == [[("Ada", "PER")], [("Ada", "PER")], []]
    with pytest.raises(SelectiveError, match="nobody has opened"):
        spans(rows({"id": 1, "start_offset": 0, "end_offset": 3, "label": "PER"}))


UTF16 = ("🚚王小明去了北京出差", [[2, 5, "PER"], [7, 9, "LOC"]])
CHARACTERS = (UTF16[0], [[1, 4, "PER"], [6, 8, "LOC"]])
STEADY = ("王小明在北京", [[0, 3, "PER"], [4, 6, "LOC"]])
NAMES = [("王小明", "PER"), ("北京", "LOC")]


def test_doccano_offsets_in_chinese_and_japanese():
    with pytest.warns(SelectiveWarning, match="UTF-16.*read as '王小明'"):
        assert spans(doccano(UTF16, Comments=[])) == [NAMES]
    entity = {"id": 1, "label": "LOC", "start_offset": 4, "end_offset": 6}
    export = [{"id": 1, "text": "𠮷田は東京に行く", "entities": [entity], "relations": []}]
    assert spans(export) == [[("東京", "LOC")]]


@pytest.mark.parametrize("row", [UTF16, CHARACTERS])
def test_names_that_recur_settle_the_units(row):
    plain = [{"text": text, "spans": gold} for text, gold in (row, STEADY)]
    for export in (doccano(row, STEADY, Comments=[]), doccano(row, STEADY), plain):
        assert spans(export) == [NAMES] * 2


def test_offsets_that_either_count_fits_are_refused():
    with pytest.raises(SelectiveError, match=r"'王小明' in that way, and '小明去' in characters"):
        spans(doccano(UTF16))
    assert spans([{"id": 1, "text": CHARACTERS[0], "spans": CHARACTERS[1]}]) == [NAMES]


def test_doccano_comments_are_no_part_of_a_fasttext_line(tmp_path):
    (path := tmp_path / "all.txt").write_text("__label__x my card __comment__surely x\n")
    assert labels(path) == [("my card", "x")]
