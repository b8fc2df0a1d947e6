"""The held-out file of `train` remains a sample to certify on."""

import numpy as np
import pytest

from spacy_selective import SelectiveError
from spacy_selective.core.seen import SeenRows
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.tag_examples import read_tags
from spacy_selective.datasets.training_rows import training_rows
from spacy_selective.io.marks import SAMPLE, TASK, task_name
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader


def read(rows, tmp_path):
    return read_labelled(Reader(ReadOptions(), tmp_path / "out"), rows, None, None)


@pytest.mark.parametrize(("is_split", "expected"), [(True, 4), (False, 20)])
def test_rows_without_a_label_still_count(is_split, expected, tmp_path):
    rows = [{"text": f"row {n}", "label": "ab"[n % 2] if n < 100 else None} for n in range(120)]
    other = [{"text": f"other {n}", "label": "ab"[n % 2]} for n in range(40)]
    data = read(rows, tmp_path)
    given = ([data], None) if is_split else ([read(other, tmp_path)], data)
    found = training_rows(*given, ReadOptions().renames, size=None, split_by=None, seed=0)
    assert read(found.heldout_lines, tmp_path).omissions.unsure == expected


def split(tmp_path, *files, heldout=None, **options):
    data = [read(rows, tmp_path) for rows in files]
    held = heldout and read(heldout, tmp_path)
    return training_rows(
        data, held, ReadOptions().renames, size=None, split_by=None, seed=0, **options
    )


def unsure(found, tmp_path):
    return read(found.heldout_lines, tmp_path).omissions.unsure


OLD = [{"text": f"old {n}", "label": "abcd"[n % 4]} for n in range(400)]


def audit(labels):
    marks = ({SAMPLE: "audit", TASK: task_name(1, n + 1, f"{n:x}")} for n in range(len(labels)))
    return [{"text": f"new {n}", "label": labels[n], **mark} for n, mark in enumerate(marks)]


def test_a_new_label_gets_its_audit_rows_and_a_certificate_counts_them(tmp_path):
    found = split(tmp_path, OLD, audit("abcdz" * 12))
    assert found.train.labels.count("z") == 12 and "z" not in found.heldout.labels
    assert np.count_nonzero(found.heldout.sampled) == 48
    assert unsure(found, tmp_path) == 12


def test_an_audit_stays_whole_if_other_rows_teach_the_new_label(tmp_path):
    hard = [{"text": f"hard {n}", "label": "z", SAMPLE: "uncertain"} for n in range(20)]
    found = split(tmp_path, OLD, audit("abcdz" * 12) + hard)
    assert found.heldout.labels.count("z") == 12
    assert unsure(found, tmp_path) == 0


@pytest.mark.parametrize("order", [1, -1])
def test_a_small_file_of_a_new_label_is_trained_on(order, tmp_path):
    new = [{"text": f"new {n}", "label": "z"} for n in range(20)]
    found = split(tmp_path, *[OLD, new][::order])
    assert found.train.labels.count("z") == 20
    assert unsure(found, tmp_path) == 4


def test_a_rare_label_that_is_not_new_keeps_its_share(tmp_path):
    found = split(tmp_path, OLD + [{"text": f"rare {n}", "label": "z"} for n in range(20)])
    assert found.heldout.labels.count("z") == 4
    assert unsure(found, tmp_path) == 0


def test_new_labels_take_turns_and_leave_half_of_the_held_out_rows(tmp_path):
    found = split(tmp_path, OLD, heldout=audit("y" * 10 + "z" * 10))
    assert [found.train.labels.count(label) for label in "yz"] == [5, 5]
    assert len(found.heldout) == unsure(found, tmp_path) == 10


def test_rows_that_the_base_model_learnt_from_are_not_held_out(tmp_path):
    first = split(tmp_path, OLD)
    more = [{"text": f"more {n}", "label": "abcd"[n % 4]} for n in range(100)]
    seen = SeenRows().adding(first.train.keys).for_saving()
    held = split(tmp_path, OLD, more, seen=seen, known="abcd").heldout
    assert not np.isin(held.keys, first.train.keys).any()
    assert sum(text.startswith("more") for (text,) in held.texts) == 20
    assert len(held) > 90
    with pytest.raises(SelectiveError, match="base model was trained on the rows"):
        split(tmp_path, [*map(first.train.plain_row, first.train.examples)], seen=seen)


def answers(rows, label=None):
    return [
        {"text": row["text"], "label": label or row["label"], SAMPLE: "suspect"} for row in rows
    ]


def test_a_correction_replaces_the_label_and_leaves_the_sample(tmp_path):
    wrong = OLD[0:200:4]
    found = split(tmp_path, OLD + wrong[:1] * 3, answers(wrong, "b") + answers(OLD[200:]))
    assert 0 < (lost := unsure(found, tmp_path)) == 81 - len(found.heldout)
    assert len(found.train) + len(found.heldout) == 403 - lost
    trained = dict(zip(found.train.texts, found.train.labels, strict=True))
    assert {trained.get((row["text"],)) for row in wrong} == {"b", None}
    assert found.train.labels.count("b") + found.heldout.labels.count("b") == 153 - lost


def test_corrections_still_count_when_the_model_is_trained_further(tmp_path):
    files = OLD, answers(OLD[0:200:4], "b")
    first = split(tmp_path, *files)
    later = split(tmp_path, *files, seen=SeenRows().adding(first.train.keys), known="abcd")
    assert unsure(later, tmp_path) == unsure(first, tmp_path) > 0


def test_a_label_that_only_corrections_have_is_trained_on(tmp_path):
    assert split(tmp_path, OLD, answers(OLD[:20], "z")).train.labels.count("z") == 20


def test_a_confirmed_label_changes_nothing(tmp_path):
    assert split(tmp_path, OLD, answers(OLD)).heldout_lines == split(tmp_path, OLD).heldout_lines


def test_a_correction_of_the_users_held_out_file_cannot_certify(tmp_path):
    found = split(tmp_path, OLD[:300], answers(OLD[300:320:4], "b"), heldout=OLD[300:])
    assert (len(found.train), len(found.heldout), unsure(found, tmp_path)) == (300, 95, 5)


def test_the_later_answer_holds_and_a_row_that_fits_no_label_is_dropped(tmp_path):
    later = answers(OLD[:1], "d") + answers(OLD[1:2], "none of these")
    found = split(tmp_path, OLD, answers(OLD[:2], "c"), later)
    assert found.train.labels[found.train.texts.index(("old 0",))] == "d"
    assert ("old 1",) not in found.train.texts + found.heldout.texts


def test_answers_need_the_rows_that_they_correct(tmp_path):
    for files in ([answers(OLD[:9])], [OLD[9:], answers(OLD[:9])]):
        with pytest.raises(SelectiveError, match="no other file has the rows"):
            split(tmp_path, *files)


def test_a_typed_tag_is_false_on_rows_that_leave_it_unknown(tmp_path):
    old = [{"text": f"old {n}", "cats": {"a": n % 2, "b": 1 - n % 2}} for n in range(50)]
    cells = ["z", "a, z", "None of these"]
    typed = [{"text": cell, "label": cell, SAMPLE: "uncertain"} for cell in cells]
    files = [read_tags(Reader(ReadOptions(), tmp_path), rows, None, None) for rows in (old, typed)]
    found = training_rows(files, None, ReadOptions().renames, size=None, split_by=None, seed=0)
    assert found.labels == ["a", "b", "z"]
    assert found.train.targets(["z"]).ravel().tolist() == [0] * 39 + [1, 1, 0]
