"""Other tools' own files. The rows are model-written and model-labelled."""

import json

import pytest

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.datasets.dataset import with_paths_alike

from .files import folder_of, in_taxonomy
from .test_exports import CASES, EXPECTED, labelled, labels, spanned, spans


def test_a_taxonomy_is_spelled_alike_in_all_files():
    tasks = json.loads((CASES / "labelstudio-taxonomy.json").read_text())
    first, second = labelled(tasks[:3]), labelled(tasks[3:])
    assert first.for_labels(["Refund", "Late", "Other"]).labels == ["Refund", "Late", "Other"]
    assert second.for_labels(labelled(tasks).labels).labels == ["Delivery/Other"]
    both = [label for data in with_paths_alike([first, second], ()) for label in data.labels]
    assert both == labelled(tasks).labels


def test_spans_with_both_offsets_under_one_key():
    forms = [
        [{"name": "Ada", "span": [4, 7], "type": "PER"}],
        [{"name": "Ada Lovelace", "offset": [4, 7], "label": "PER"}],
        [{"span": {"start": 4, "end": 7}, "label": "PER"}],
        {"name": ["Ada"], "span": [[4, 7]], "type": ["PER"]},
        [[[4, 7], "PER"]],
    ]
    assert spans([{"text": "Ask Ada", "entities": x} for x in forms]) == [[("Ada", "PER")]] * 5
    with pytest.raises(SelectiveError, match="the end is exclusive"):
        spans([{"text": "Ask Ada", "entities": [{"name": "Ada", "span": [4, 6], "type": "PER"}]}])


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("mturk-batch.csv", 9),
        ("jira-repeated-labels.csv", 8),
        ("rasa-nlu.yml", 4),
        ("webanno.tsv", 4),
    ],
)
def test_apply_takes_the_texts(name, rows, entities, tmp_path):
    api.apply(entities, CASES / name, tmp_path / "out.jsonl")
    texts = [json.loads(line)["text"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert len(texts) == rows and [*dict.fromkeys(texts)] == [row["text"] for row in EXPECTED[name]]


def test_convert_says_that_it_writes_no_entities(tmp_path):
    with pytest.warns(SelectiveWarning, match="spans, in `entities`.* the Docs have no entities"):
        assert api.convert(CASES / "rasa-nlu.yml", tmp_path / "a.spacy").rows == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cell", [[["a", 0.9]], [[1, 2], [3, 4]], [{"start": "9:00", "end": "5"}]])
def test_convert_takes_no_other_list_for_entities(cell, tmp_path):
    rows = [{"text": name, "label": name, "more": cell} for name in "ab"]
    assert api.convert(rows, tmp_path / "a.spacy").rows == 2


def test_spans_in_a_column_of_another_name_are_pointed_to():
    rows = [{"text": "Ada ran", "mentions": [{"span": [0, 3], "type": "PER"}]}]
    with pytest.raises(SelectiveError, match='pass label="mentions"'):
        spans(rows)
    assert spans(rows, label="mentions") == [[("Ada", "PER")]]


def test_paths_whose_ends_differ_only_in_case_stay_apart():
    tasks = [in_taxonomy("a", "Billing", "Other"), in_taxonomy("b", "Delivery", "other")]
    assert labelled(tasks).labels == ["Billing/Other", "Delivery/other"]


def test_bigbio_spans_and_passages():
    def marked(label, *pieces):
        return {"type": label, "text": [text[a:b] for a, b in pieces], "offsets": [*pieces]}

    text = "Ada left. New York waits."
    entities = [marked("PER", [0, 3]), marked("LOC", [10, 13], [14, 18])]
    passages = [marked("title", [0, 9]), marked("abstract", [10, 25])]
    document = {"document_id": "1", "passages": passages, "entities": entities, "relations": []}
    for row in ({"text": text, "entities": entities}, document):
        assert spans([row]) == [[("Ada", "PER"), ("New York", "LOC")]]
        assert spanned([row]).texts == [(text,)]
    for row, problem in [
        ({"text": text, "entities": [marked("PER", [0, 3], [10, 13])]}, "in separate pieces"),
        ({"text": f"So {text}", "entities": entities[:1]}, "says that it is 'Ada'"),
        (document | {"passages": passages * 2}, "must follow one another"),
    ]:
        with pytest.raises(SelectiveError, match=problem):
            spans([row])


def test_a_folder_of_tables_points_to_a_file(tmp_path):
    with pytest.raises(SelectiveError, match=r"Name a file, such as .*a\.tsv\.$"):
        labels(folder_of({"a.tsv": "text\tlabel\na\tx\n"}, tmp_path))
