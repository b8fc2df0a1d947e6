import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_selective import SelectiveError
from spacy_selective.core import atomic, identity, outputs
from spacy_selective.core.labels import LabelMap, label_key, match_labels
from spacy_selective.core.numeric import label_log_odds, softmax
from spacy_selective.core.stored import Stored, array_state, from_state, to_state

GROUPS = st.lists(st.integers(0, 15), min_size=2, max_size=60).filter(lambda g: len(set(g)) > 1)


@pytest.mark.parametrize(
    "spellings",
    [
        (1, 1.0, "1", " 1.0", "TRUE", True, "LABEL_1"),
        ("Not Duplicate", "not_duplicate ", "NOT-DUPLICATE", "ｎｏｔ duplicate"),
    ],
)
def test_spellings_of_one_label_match(spellings):
    assert len({label_key(label) for label in spellings}) == 1


def test_different_labels_stay_apart():
    labels = ["1", "-1", "01", "1.5", "A", "A-", "A+", "C", "C++"]
    assert len({label_key(label) for label in labels}) == len(labels)
    assert match_labels(["us", "US", "0"], ["US", "us"]) == {"US": 0, "us": 1, "0": None}


def test_a_label_map_can_be_for_one_side():
    renames = LabelMap.parse(["1=yes,model:a=b", "", "a, b=c"])
    assert (renames.for_model("LABEL_1"), renames.for_data(1.0)) == ("yes", "yes")
    assert (renames.for_model("A"), renames.for_data("A")) == ("b", "A")
    assert renames.for_data("A, B") == "c"
    with pytest.raises(SelectiveError, match="FROM=TO"):
        LabelMap.parse(["yes"])


def test_log_odds_keep_ranking_where_softmax_is_one():
    logits = np.array([[50.0, 0], [60.0, 0]])
    assert softmax(logits)[:, 0].tolist() == [1, 1]
    assert label_log_odds(logits, np.zeros(2, int)).tolist() == [50, 60]


def test_copied_swapped_and_chained_rows_are_one_group():
    keys = identity.content_keys([("a", "b"), ("B ", "a"), ("c", "d"), ("e", "f")])
    groups = identity.join_groups(keys, [None, "x", "x", None])
    assert groups[0] == groups[1] == groups[2] != groups[3]


@given(GROUPS, st.integers(1, 60), st.integers(0, 9))
def test_splits_and_folds_keep_groups_whole(groups, size, seed):
    groups = np.array(groups)
    folds = identity.group_folds(groups, 5, seed)
    assert (np.sum(folds, axis=0) == 1).all()
    for mask in [identity.take_groups(groups, size, seed), *folds]:
        assert 0 < mask.sum() < len(groups)
        assert not set(groups[mask]) & set(groups[~mask])
    assert sorted(groups[identity.one_per_group(groups, seed)]) == sorted(set(groups))


def test_a_split_is_stratified():
    strata = np.repeat([0, 1, 2], [700, 250, 50])
    mask = identity.take_groups(np.arange(1000), 200, 0, strata)
    assert np.bincount(strata[mask]).tolist() == [140, 50, 10]


def write_folder(target, text, fault=None):
    with atomic.atomic_folder(target, "report") as draft:
        (draft / "a").write_text(text)
        if fault:
            raise fault


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_fault_leaves_the_earlier_folder_and_success_keeps_users_files(
    tmp_path, monkeypatch, platform
):
    monkeypatch.setattr(atomic.sys, "platform", platform)
    target = tmp_path / "out"
    write_folder(target, "old")
    (target / "notes.txt").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        write_folder(target, "half", KeyboardInterrupt())
    assert (target / "a").read_text() == "old"
    write_folder(target, "new")
    assert [(target / name).read_text() for name in ("a", "notes.txt")] == ["new", "mine"]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    with pytest.raises(SelectiveError, match="holds something else"):
        outputs.check_output_folder(target, "pipeline")


@dataclass(frozen=True)
class Example(Stored):
    kind = "tests_example"
    weights: np.ndarray
    by_label: dict


def test_a_record_survives_plain_json_and_needs_its_own_kind():
    record = Example(np.float32([[1, 2]]), {"kind": ("a", 1)})
    back = from_state(json.loads(json.dumps(to_state(record), default=array_state)))
    assert (back.weights.tolist(), back.weights.dtype) == ([[1, 2]], np.float32)
    assert back.by_label == record.by_label
    with pytest.raises(TypeError, match="needs a kind of its own"):
        to_state(type("Child", (Example,), {})(*vars(record).values()))
    with pytest.raises(TypeError, match="two classes"):
        type("Twin", (Stored,), {"kind": "tests_example"})
