"""The ceiling on the confidence of rows that seem to have a label that the model lacks."""

from dataclasses import replace

import numpy as np
import pytest

from spacy_selective.calibration.ceiling import Capped
from spacy_selective.calibration.contributions import contributions
from spacy_selective.calibration.fitting import fit_selector
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.calibration.selector import Selector
from spacy_selective.measures import metrics
from spacy_selective.tasks.label.task import LabelTask

from ..tiny import signal_table


def scored(count, labels=20, seed=0, unknown=0):
    """Some labels are clearer than others. The first `unknown` rows are only a bit like one."""
    table, rng = signal_table(count, labels, seed), np.random.default_rng(seed + 100)
    is_unknown = np.arange(count) < unknown
    strength = np.linspace(2.5, 8, labels)[table.gold] * np.where(is_unknown, 0.6, 1)
    logits, probe = strength[:, None] * np.eye(labels)[table.gold] + rng.normal(
        size=(2, count, labels)
    )
    gold, predicted = np.where(is_unknown, -1, table.gold), logits.argmax(axis=1)
    graded = {"gold": gold, "predicted": predicted, "correct": predicted == gold}
    return replace(table, logits=2 * logits, columns={"probe_2": probe}, **graded)


def fitted(table, method="stacked", unfamiliar=0.02, **options):
    settings = FitSettings(LabelTask.methods, method, unfamiliar=unfamiliar, **options)
    return fit_selector(table, settings)[0]


pytestmark = pytest.mark.filterwarnings("ignore:.*too few")


@pytest.mark.parametrize("options", [{}, {"method": "auto", "relabel": True}])
def test_it_stops_unknown_labels_and_keeps_the_confidence_honest(options, tmp_path):
    table, known, unknown = scored(1500), scored(5000, seed=1), scored(2000, seed=2, unknown=2000)
    plain = fitted(table, unfamiliar=0, **options)
    fitted(table, **options).save(tmp_path / "selector.json")
    capped = Selector.load(tmp_path / "selector.json")
    assert capped.estimator.relabels == plain.estimator.relabels
    known, unknown = (capped.estimator.labelled(rows) for rows in (known, unknown))
    before, after = (selector.decide(known) for selector in (plain, capped))
    assert after.answered.mean() / before.answered.mean() == pytest.approx(0.975, abs=0.015)
    assert metrics.ece(after.confidence, known.correct) < 0.025
    # A higher threshold that costs as many answers does much less.
    higher = np.quantile(before.confidence, 1 - after.answered.mean())
    by_threshold = (plain.decide(unknown).confidence > higher).mean()
    assert capped.decide(unknown).answered.mean() < 0.7 * by_threshold
    estimate = capped.policy.overall.figures["coverage"]
    assert estimate == pytest.approx(after.answered.mean(), abs=0.02)


def test_a_label_with_too_few_rows_gets_no_ceiling():
    table, rows = scored(1500), scored(3000, seed=1)
    capped = fitted(table.take(table.gold != 0)).estimator
    is_lowered = capped.confidence(rows) < capped.calibrator.confidence(rows)
    assert is_lowered.any()
    assert not is_lowered[rows.predicted == 0].any()


def test_rows_that_certify_do_not_shape_it():
    table = replace(scored(3000), unused=np.arange(3000) >= 1000)
    other = replace(table, logits=table.logits * np.where(table.unused, 0.5, 1)[:, None])
    first, second = (fitted(rows).estimator for rows in (table, other))
    assert isinstance(first, Capped)
    assert (first.confidence(table) == second.confidence(table)).all()


@pytest.mark.parametrize(
    ("table", "method"),
    [
        (scored(1500, labels=2), "stacked"),
        (scored(1500, labels=3), "stacked"),
        (scored(200), "stacked"),
        (scored(1500, unknown=100), "stacked"),
        (scored(1500), "maxprob"),
    ],
    ids=["two labels", "three labels", "few rows", "real examples", "the model's own score"],
)
def test_where_it_does_not_suit_the_confidence_is_unchanged(table, method):
    with_it, without = (fitted(table, method, share).decide(table) for share in (0.02, 0))
    assert (with_it.confidence == without.confidence).all()


def test_a_model_that_gives_only_a_label_keeps_its_confidence():
    table = scored(1500)
    table = replace(table, logits=9.0 * np.eye(20)[table.predicted], columns={})
    assert fitted(table).decide(table).confidence.mean() == pytest.approx(
        table.correct.mean(), abs=0.01
    )


def test_an_explanation_names_it_and_adds_up():
    selector, rows = fitted(scored(1500)), scored(200, seed=1, unknown=100)
    topics = {name: [name] for name in selector.typical}
    start, changes = contributions(selector.estimator, rows, selector.typical, topics)
    assert start + sum(changes.values()) == pytest.approx(selector.decide(rows).confidence)
    lowered = changes["signs of a label that the model lacks"]
    assert lowered[:100].mean() < -0.05 < -0.015 < lowered[100:].mean() <= 0
