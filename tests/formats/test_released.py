"""What a release stored must open in every later one, and give the same confidences."""

import json
from pathlib import Path

import pytest
import spacy

import spacy_selective as api
from spacy_selective.core.table import FORMAT_VERSION

from .make import outputs, with_weights


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_pipelines_and_annotations_still_open(version, tmp_path):
    folder = with_weights(Path(__file__).parent / f"v{version}", tmp_path)
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        spacy.blank("en").tokenizer.to_disk(folder / name / "tokenizer")
        assert outputs(folder / name) == [pytest.approx(row, abs=1e-4) for row in expected]
    result = api.fit(folder / "forest", folder / "annotations.jsonl", tmp_path / "out")
    assert result.operating_point["overall"]["rows"] == 20
