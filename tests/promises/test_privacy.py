"""A saved pipeline confirms no guessed text, and still knows a file of rows that it has used."""

import json

import numpy as np
import pytest
import safetensors.numpy
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core.identity import content_keys, exact_keys
from spacy_selective.core.seen import SeenRows
from spacy_selective.promises.blurring import rounded_up, spread_evenly

from .. import tiny
from .samples import keys_of

ROWS, TRAINING = tiny.texts(300, seed=5), tiny.texts(100, seed=6)


@pytest.fixture(scope="module", params=["maxprob", "stacked", "forest"])
def saved(request, config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    api.train(TRAINING, folder / "model", heldout=ROWS, config=config, epochs=2)
    options = {"method": request.param, "config": config, "shortlist": 0.8, "sts_model": "none"}
    api.calibrate(folder / "model", ROWS, folder / "out", coverage=0.6, **options)
    return folder / "out"


def numbers_in(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(inner)
    elif isinstance(value, float):
        yield value


def test_no_hash_of_a_row_is_in_the_folder(saved):
    content = b"".join(file.read_bytes() for file in saved.rglob("*") if file.is_file())
    texts = [[row["text"]] for row in (*ROWS, *TRAINING)]
    for key in (*content_keys(texts).tolist(), *exact_keys(texts).tolist()):
        for form in (key.to_bytes(8, "little"), f"{key:016x}".encode(), str(key).encode()):
            assert form not in content


def test_its_own_rows_match_saved_numbers_no_more_often_than_others(saved):
    numbers = []
    for name in ("selector", "component"):
        file = next(saved.glob(f"*/{name}.json"))
        numbers += numbers_in(json.loads(file.read_text()))
        arrays = safetensors.numpy.load_file(file.with_suffix(".safetensors")).values()
        numbers += [x for array in arrays if array.dtype.kind == "f" for x in array.ravel()]

    def matched(rows):
        records = api.score(spacy.load(saved), [row["text"] for row in rows])
        scores = np.array([[x["calibrated_conf"], x["maxprob"]] for x in records])
        return (np.abs(scores[..., None] - np.unique(numbers)) < 3e-7).any(axis=(1, 2)).mean()

    assert matched(ROWS) <= matched(tiny.texts(300, seed=7)) + 0.1 < 0.9


def test_used_rows_are_still_kept_out_of_a_certificate(saved, tmp_path):
    with pytest.raises(SelectiveError, match="on every row"):
        api.threshold(saved, TRAINING, output=tmp_path / "out", max_risk=0.5)
    fresh = tiny.texts(400, seed=8)
    assert api.threshold(saved, fresh, output=tmp_path / "a/out", max_risk=0.7).rows == 400
    with pytest.warns(SelectiveWarning, match="trained or fitted on up to"):
        mixed = api.threshold(saved, fresh + TRAINING, output=tmp_path / "b/out", max_risk=0.7)
    assert 350 < mixed.rows <= 400


@given(st.integers(0, 10**6), st.sampled_from([30, 1000]))
def test_the_filter_cannot_single_out_a_text(start, count):
    (saved,) = SeenRows().adding(keys_of(range(start, start + count))).for_saving().filters
    assert saved.hits(keys_of(range(start, start + count))).all()
    assert 0.03 < saved.hits(keys_of(range(-3000, 0))).mean() < 0.085


def test_the_filter_finds_overlaps_and_leaves_fresh_files_whole():
    seen, rng = SeenRows().adding(keys_of(range(1000))).for_saving(), np.random.default_rng(0)
    files = [keys_of(range(start, start + 500)) for start in range(1000, 101_000, 500)]
    assert sum(seen.find(fresh).any() for fresh in files) <= 2
    for fresh in files[:20]:
        assert seen.find(np.r_[fresh, keys_of(range(6))])[500:].all()
        mixed = rng.permutation(np.r_[fresh, keys_of(range(40))])
        assert seen.find(mixed)[np.isin(mixed, keys_of(range(40)))].all()


@given(st.lists(st.floats(1e-9, 1 - 1e-9), min_size=1, max_size=80))
def test_a_threshold_at_a_band_splits_rows_as_their_true_confidences_do(values):
    confidence, groups = np.array(values), np.arange(len(values))
    banded = rounded_up(confidence, groups)
    for edge in np.unique(banded):
        assert ((banded > edge) == (confidence > edge)).all()
        assert (spread_evenly(confidence, groups) > edge).sum() == (confidence > edge).sum()
    assert np.unique(banded, return_counts=True)[1].min() >= min(5, len(values))
