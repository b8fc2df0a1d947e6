"""Work is counted, never timed."""

import pytest

import spacy_selective as api
from spacy_selective.calibration.forest import Forest, ForestSettings, Trees
from spacy_selective.sources.base import Source

from .. import tiny


@pytest.mark.parametrize("score", ["as3", None])
def test_ten_times_the_rows_cost_a_forest_under_ten_times_the_work(monkeypatch, score):
    work, of = [], Trees.of

    def counted(trees, values):
        work[-1] += sum(tree.n_node_samples.sum() for tree in trees)  # Each split sorts its rows.
        return of(trees, values)

    monkeypatch.setattr(Trees, "of", counted)
    for rows in (5_000, 50_000):
        work.append(0)
        Forest.fit(tiny.signal_table(rows), score, ForestSettings(trees=2), seed=0)
    assert work[1] < 10 * work[0]


def test_evaluate_does_not_run_a_text_again_for_each_mistake(entities, tmp_path, monkeypatch):
    docs, run = Source.batch, []

    def counted(source, nlp, rows):
        run.extend(text for (text,) in rows)
        return docs(source, nlp, rows)

    monkeypatch.setattr(Source, "batch", counted)
    text = "Ada" + "".join(f" saw Acme{' w' * 25} room{n}" for n in range(30))
    row = {"text": text, "spans": [{"start": 0, "end": 3, "label": "PERSON"}]}
    api.evaluate(entities, [row], tmp_path / "report")
    assert run.count(text) <= 2
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert sum(f"room{n} " in page for n in range(30)) >= 14
