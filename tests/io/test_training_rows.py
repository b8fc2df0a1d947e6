"""The held-out file of `train` remains a sample to certify on."""

import pytest

from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.training_rows import training_rows
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader


def read(rows, tmp_path):
    return read_labelled(Reader(ReadOptions(), tmp_path / "out"), rows, None, None)


@pytest.mark.parametrize(("is_split", "expected"), [(True, 4), (False, 20)])
def test_rows_without_a_label_still_count(is_split, expected, tmp_path):
    rows = [{"text": f"row {n}", "label": "ab"[n % 2] if n < 100 else None} for n in range(120)]
    other = [{"text": f"other {n}", "label": "ab"[n % 2]} for n in range(40)]
    data = read(rows, tmp_path)
    given = (data, None) if is_split else (read(other, tmp_path), data)
    found = training_rows(*given, ReadOptions().renames, size=None, split_by=None, seed=0)
    assert read(found.heldout_lines, tmp_path).omissions.unsure == expected
