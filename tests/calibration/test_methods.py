import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.calibration.contributions import LOGITS
from spacy_selective.calibration.fitting import fit_selector
from spacy_selective.calibration.forest import ForestSettings, Trees
from spacy_selective.calibration.influence import influence
from spacy_selective.calibration.linear import Linear, Sigmoid
from spacy_selective.calibration.mapped import Mapped
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.calibration.selector import Selector
from spacy_selective.calibration.spans import AnnotatorPrecision, Logistic
from spacy_selective.calibration.targets import annotation_score, difficulty
from spacy_selective.core.bundle import read_bundle, write_bundle
from spacy_selective.core.table import SignalTable
from spacy_selective.measures import metrics
from spacy_selective.tasks.label.task import LabelTask

from ..tiny import signal_table

pytestmark = pytest.mark.usefixtures("in_full")
METHODS = ["auto", "forest", "stacked", "calib-c", "maxprob"]


def fitted_with_choice(table, method):
    settings = FitSettings(LabelTask.methods, method, forest=ForestSettings(trees=20))
    return fit_selector(table, settings)


def fitted(table, method):
    return fitted_with_choice(table, method)[0]


def test_annotation_scores():
    history = np.array([[0.2, 0.5, 0.8], [0.3, 0.2, 0.1]])
    arguments = np.array([0.8, 0.9]), history, np.array([True, False])
    scores = [annotation_score(name, *arguments) for name in ("as1", "as2", "as3")]
    np.testing.assert_allclose(np.transpose(scores), [[0.9, 0.75, 0.9], [0.05, 0.4, 0.4]])
    np.testing.assert_allclose(difficulty(history), [0.5, 0.8])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("labels", [2, 30])
def test_confidence_is_a_probability_and_survives_saving(method, labels, tmp_path):
    selector, test = fitted(signal_table(2100, labels), method), signal_table(4000, labels, seed=1)
    confidence = selector.estimator.confidence(test)
    assert metrics.ece(confidence, test.correct) < 0.06 < metrics.ece(test.maxprob, test.correct)
    if method == "maxprob":
        assert metrics.aurc(confidence, test.correct) == pytest.approx(
            metrics.aurc(test.maxprob, test.correct)
        )
    elif labels == 2 or method in ("auto", "stacked"):
        assert metrics.aurc(confidence, test.correct) < metrics.aurc(test.maxprob, test.correct)
    selector.save(tmp_path / "selector.json")
    blind = SignalTable(
        test.header, test.predicted, {k: test.columns[k] for k in selector.widths}, test.logits
    )
    assert (
        Selector.load(tmp_path / "selector.json").estimator.confidence(blind) == confidence
    ).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", ["all right", "all wrong", "twenty", "one"])
def test_too_little_to_learn_from_gives_a_smoothed_maxprob(method, case):
    table = signal_table(400)
    rows = {
        "all right": table.correct,
        "all wrong": ~table.correct,
        "twenty": np.arange(20),
        "one": [0],
    }
    with pytest.warns(SelectiveWarning, match="too few to learn from"):
        selector = fitted(table.take(rows[case]), method)
    confidence = selector.estimator.confidence(table)
    assert selector.method == "maxprob"
    assert 0.001 < confidence.min() <= confidence.max() < 0.9999


def test_auto_keeps_maxprob_where_the_signals_are_noise():
    table, rng = signal_table(200), np.random.default_rng(0)
    noise = {f"noise_{n}": rng.normal(size=200) for n in range(40)}
    selector, choice = fitted_with_choice(replace(table, columns=noise), "auto")
    assert (selector.method, selector.widths) == ("maxprob", {})
    assert [entry.method for entry in choice.comparison] == [
        "maxprob",
        "forest",
        "calib-c",
        "stacked",
        "blend",
    ]


def test_a_label_that_the_rows_lack_falls_back_to_maxprob():
    table = signal_table(900, labels=3)
    with pytest.warns(SelectiveWarning, match="No held-out row has the label label2"):
        estimator = fitted(table.take(table.gold != 2), "stacked").estimator
    lacking = table.take(table.predicted == 2)
    assert (estimator.confidence(lacking) == estimator.fallback.confidence(lacking)).all()


def test_stored_trees_equal_scikit_learns():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 4))
    model = RandomForestRegressor(10, random_state=0).fit(features, rng.random(300))
    trees = Trees.of([tree.tree_ for tree in model], [tree.tree_.value[:, 0, 0] for tree in model])
    edges = np.repeat(trees.threshold[:600, None], 4, axis=1)
    np.testing.assert_allclose(trees(edges), model.predict(edges), atol=1e-12)


def span_table(annotators, position=()):
    columns = {"annotator": np.array(annotators), "own_label": np.array(["ORG"] * len(annotators))}
    header = replace(signal_table(1).header, labels=("ORG",))
    return SignalTable(
        header, np.zeros(len(annotators), int), columns | {"position": np.array(position)}
    )


def test_the_two_feature_regression():
    precision = AnnotatorPrecision((("ner", "ORG", 0, 75 * 10**8, 10**10),))
    weights, intercepts = np.array([[0, 4.06], [0, 2.57]]), np.array([0, -3.46])
    model = Logistic(
        precision, ("position",), Linear(weights, intercepts, np.arange(2), np.zeros(2), np.ones(2))
    )
    confidence = model.confidence(span_table(["ner", "ner"], [0.95, 0.5]))
    assert confidence == pytest.approx([0.883551, 0.704746], abs=1e-6)
    assert model.coefficients() == {
        "intercept": -3.46,
        "precision": 4.06,
        "position": 2.57,
    }


def test_two_of_two_is_not_certain():
    table = replace(span_table(["rare"] * 2 + ["ner"] * 20), correct=np.arange(22) < 12)
    rare, new = AnnotatorPrecision.fit(table).estimate(span_table(["rare", "new"]))
    assert new == pytest.approx(12 / 22, abs=0.01)
    assert new < rare < 0.8


@pytest.fixture
def saved(tmp_path):
    fitted(signal_table(200), "forest").save(tmp_path / "selector.json")
    return tmp_path / "selector.json"


@pytest.mark.parametrize("suffix", [".json", ".safetensors"])
def test_a_truncated_selector_is_refused(saved, suffix):
    file = saved.with_suffix(suffix)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(SelectiveError, match="is damaged"):
        Selector.load(saved)


@pytest.mark.parametrize(
    ("key", "value", "reason"), [("method", "x", "edited"), ("format_version", 99, "Upgrade")]
)
def test_an_edited_or_newer_selector_is_refused(saved, key, value, reason):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {key: value}))
    with pytest.raises(SelectiveError, match=reason):
        Selector.load(saved)


@pytest.mark.parametrize(
    ("array", "value"),
    [("children", 0), ("children", 10**6), ("roots", -1), ("feature", 99), ("value", np.nan)],
)
def test_a_crafted_selector_with_a_valid_checksum_is_refused(saved, array, value):
    state = read_bundle(saved, dict)
    trees = state["selector"]["estimator"]["trees"]
    trees[array] = np.full_like(trees[array], value)
    write_bundle(saved, state)
    with pytest.raises(SelectiveError, match="is damaged"):
        Selector.load(saved)


def test_influence_is_the_mean_change_when_a_signal_is_shuffled():
    table, rng = signal_table(2000), np.random.default_rng(5)
    table = table.with_columns({"coin": rng.choice([-1.0, 1.0], 2000), "flat": np.ones(2000)})
    sigmoid = Sigmoid(np.log(3), 0.0)  # A confidence of 0.25 or 0.75, which half the shuffles swap.
    topics = {"luck": ["coin", "flat"], "the rest": ["flat", LOGITS]}
    expected = {"luck": pytest.approx(0.25, abs=0.02), "the rest": 0}
    assert influence(Mapped("coin", sigmoid), table, topics) == expected
    assert influence(Mapped("flat", sigmoid), table, topics)["luck"] == 0


def test_a_column_that_no_one_has_listed_is_read():
    table = signal_table(600)
    table = table.with_columns({"new": (table.gold == 0) + np.linspace(0, 0.1, 600)})
    selector = fitted(table, "stacked")
    assert {"new", "jaccard", "sts", "probe_2"} == set(selector.widths)
    assert metrics.auroc(selector.estimator.confidence(table), table.correct) > 0.99
    assert set(fitted(table, "forest").widths) == {"length_a", "sts"}
