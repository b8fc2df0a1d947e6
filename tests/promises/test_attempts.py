"""A second try on the same rows weakens a certificate, and a fresh sample does not."""

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveWarning
from spacy_selective.promises.attempts import SampleId

from .. import tiny
from ..commands.test_certifying import sample, two  # noqa: F401
from .samples import keys_of

TRAFFIC = {
    "unique": lambda rng, size: rng.integers(10**12, size=size),
    "zipf": lambda rng, size: rng.zipf(1.2, size) % 3000,
    "few texts": lambda rng, size: rng.integers(300, size=size),
    "some texts": lambda rng, size: rng.integers(2000, size=size),
}


@pytest.mark.parametrize("traffic", TRAFFIC.values(), ids=TRAFFIC)
def test_fresh_samples_of_repeating_traffic_are_no_retries(traffic):
    rng = np.random.default_rng(0)
    weeks = [SampleId.of(keys_of(traffic(rng, rng.integers(300, 900)))) for _ in range(20)]
    mistaken = [new.reuses(old) for week, new in enumerate(weeks) for old in weeks[:week]]
    assert sum(mistaken) <= 1


@pytest.mark.parametrize("name", ["unique", "zipf", "some texts"])
@given(seed=st.integers(0, 999))
def test_the_same_rows_are_known_shuffled_cut_grown_or_copied(name, seed):
    rng = np.random.default_rng(seed)
    rows, more = (keys_of(TRAFFIC[name](rng, size)) for size in (600, 300))
    first = SampleId.of(rows)
    for again in (rng.permutation(rows), rows[:-60], np.r_[rows, more], np.tile(rows, 2)):
        assert SampleId.of(again).reuses(first)


def delta_of(result):
    (certificate,) = result.policy.certificates
    return certificate.delta


def test_ten_weeks_of_repeating_traffic_keep_their_certificates(two, tmp_path):  # noqa: F811
    texts, rng = sample(1500, wrong=lambda _: 0.01), np.random.default_rng(0)
    api.calibrate(two, sample(200, 1), out := tmp_path / "out", method="maxprob")
    for _ in range(10):
        week = [texts[number] for number in rng.integers(len(texts), size=500)]
        assert delta_of(api.threshold(out, week, output=out, max_risk=0.1)) == 0.1


@pytest.mark.parametrize("promise", [{"max_risk": 0.1}, {"shortlist": 0.9}])
def test_another_seed_into_another_folder_is_a_retry(two, promise, tmp_path):  # noqa: F811
    file = tiny.write_jsonl(tmp_path / "rows.jsonl", sample(900))
    options = {"method": "stacked", **promise}
    assert delta_of(api.calibrate(two, file, tmp_path / "a/out", **options)) == 0.1
    with pytest.warns(SelectiveWarning, match="2 attempts"):
        assert delta_of(api.calibrate(two, file, tmp_path / "b/out", seed=1, **options)) == 0.2


def test_a_second_mask_on_the_same_rows_is_a_retry(rules, tmp_path):
    rows = [row | {"spans": row["spans"][:1]} for row in tiny.gold_spans(60)]
    api.calibrate(rules, rows, out := tmp_path / "out", spans="ents", min_recall=0.9)
    assert delta_of(api.threshold(out, output=tmp_path / "far/out", min_recall=0.95)) == 0.2


def test_when_no_guarantee_is_left_nothing_is_saved(two, cli, tmp_path):  # noqa: F811
    api.calibrate(two, sample(600), out := tmp_path / "out", max_risk=0.05, delta=0.5)
    flags = ("--max-risk", 0.1, "--delta", 0.5)
    assert "Label fresh rows" in cli("threshold", out, "-o", out, *flags, status=3).stderr
    assert spacy.load(out).pipeline[-1][1].operating_point["overall"]["target"] == 0.05
    with pytest.raises(CertificationError, match="no guarantee would be left"):
        api.threshold(out, output=tmp_path / "elsewhere/out", max_risk=0.1, delta=0.5)
