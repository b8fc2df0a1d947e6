"""What a release stored must open in every later one, and give the same answers."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core.bundle import read_bundle, write_bundle
from spacy_selective.core.versions import FORMAT_VERSION

from .make import REFITS, answers, outputs, refitted, with_weights

HERE = Path(__file__).parent
STORED = [
    pytest.param(version, name, expected, id=f"v{version}-{name}")
    for version in range(1, FORMAT_VERSION + 1)
    for name, expected in json.loads((HERE / f"v{version}/answers.json").read_text()).items()
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        version: with_weights(HERE / f"v{version}", tmp_path_factory.mktemp("format"))
        for version in range(1, FORMAT_VERSION + 1)
    }


def close_to(rows):
    return [pytest.approx(row, abs=1e-4) for row in rows]


@pytest.mark.filterwarnings("error:.*no longer runs as it was calibrated")
@pytest.mark.parametrize(("version", "name", "expected"), STORED)
def test_what_was_stored_gives_the_same_answers(folders, version, name, expected, tmp_path):
    folder = folders[version]
    has_tagger, out = (version, name) == (2, "mask"), tmp_path / "out"
    with pytest.warns(SelectiveWarning, match="word boundaries") if has_tagger else nullcontext():
        found = refitted(folder, name, out) if name in REFITS else answers(folder / name)
    assert found["outputs"] == close_to(expected["outputs"])
    now, then = found["operating_point"], expected["operating_point"]
    assert now["by_label"].keys() == then["by_label"].keys()
    for label, cut in {None: then["overall"], **then["by_label"]}.items():
        kept = now["by_label"].get(label, now["overall"])
        assert {key: kept[key] for key in cut} == pytest.approx(cut, abs=1e-4)


def test_the_confidences_that_version_1_recorded(folders):
    for name, expected in json.loads((folders[1] / "expected.json").read_text()).items():
        assert outputs(folders[1] / name) == close_to(expected)


def test_a_false_certificate_of_version_1_is_void(folders, tmp_path):
    """That release counted a text once, however often it came and was wrong."""
    folder = shutil.copytree(folders[1] / "certified", tmp_path / "false")
    file = folder / "selective_cats/selector.json"
    state = read_bundle(file, dict)
    scores = state["scores"]
    mistake = np.flatnonzero(scores["unused"] & ~scores["correct"] & (scores["confidence"] > 0.4))[
        0
    ]
    rows = np.r_[np.arange(len(scores["correct"])), [mistake] * 40]
    write_bundle(file, state | {"scores": {name: array[rows] for name, array in scores.items()}})
    with pytest.warns(SelectiveWarning, match="no longer certified .* stored scores fail"):
        nlp = spacy.load(folder)
    nlp.to_disk(tmp_path / "again")
    for pipeline in (folder, tmp_path / "again"):
        assert not answers(pipeline)["operating_point"]["overall"]["certified"]


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("certified", {"max_risk": 0.15}),
        ("shortlist", {"shortlist": 0.7}),
        ("tags", {"max_risk": 0.3}),
    ],
)
def test_the_stored_scores_of_version_2_still_certify(folders, name, point, tmp_path):
    result = api.threshold(folders[2] / name, output=tmp_path / "out", **point)
    assert result.certified
    assert (result.policy.certificates[-1].attempts > 1) == ("max_risk" in point)


def test_scores_from_the_word_boundaries_of_version_2_certify_nothing(folders, tmp_path):
    with pytest.raises(SelectiveError, match="word boundaries"):
        api.threshold(folders[2] / "mask", output=tmp_path / "out", min_recall=0.1)
