"""What later rows are said to show of a certificate."""

import numpy as np
import pytest

from spacy_selective.promises.alarm import first_alarm, power
from spacy_selective.promises.base import Certificate
from spacy_selective.promises.checking import Trials, check
from spacy_selective.promises.mask import Mask
from spacy_selective.promises.risk import Risk
from spacy_selective.promises.watching import watch

from .samples import keys_of

MASK, RISK = Certificate(Mask(0.95), 0.1, "document"), Certificate(Risk(0.05), 0.1, "row")


def trials(failed, rows=None):
    rows = np.arange(len(failed)) if rows is None else rows
    return Trials(np.array(failed), np.full(len(rows), None), rows, keys_of(rows), keys_of(rows))


def test_a_few_lists_of_missed_names_contradict_a_mask():
    rows = np.r_[np.repeat(np.arange(297), 2), np.repeat([297, 298, 299], 100)]
    found = check(MASK, trials(rows >= 297, rows), "test", same_rows=False)
    assert (found.status, found.wrong, found.answered) == ("contradicted", 300, 894)
    assert "counting each once, it is 1.0%" in found.message
    assert watch(MASK, trials(rows >= 297, rows), 0, 0.1).in_doubt


def test_many_short_documents_with_misses_contradict_it_too():
    rows = np.r_[np.arange(200), np.repeat(200, 5000)]
    assert check(MASK, trials(rows < 40, rows), "test", same_rows=False).status == "contradicted"


def test_documents_that_are_missed_whole_contradict_it_no_more_often_than_chance():
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(100), 8)
    draws = (trials((rng.random(100) < 0.05)[rows], rows) for _ in range(200))
    statuses = [check(MASK, found, "test", same_rows=False).status for found in draws]
    assert statuses.count("contradicted") <= 15


def test_a_mask_says_that_it_is_about_the_average_document():
    assert "on average, at least 95% of a document's gold spans" in MASK.describe()
    assert "Each document weighs the same" in MASK.describe()


def test_skipped_tasks_are_no_reassurance():
    audited = trials(np.zeros(70, bool))
    assert "That is within the certified 5%" in watch(RISK, audited, 0, 0.1).finding
    skipped = watch(RISK, audited, 230, 0.1)
    assert skipped.in_doubt
    assert "230 tasks were passed over" in skipped.finding
    assert "That is within" not in skipped.finding


@pytest.mark.parametrize("size", [80, 400])
def test_the_stated_power_of_an_audit_is_its_real_one(size):
    rng, (chance, needed) = np.random.default_rng(0), power(size, 0.05)
    alarms = [first_alarm(rng.random(size) < 0.1, 0.05) is not None for _ in range(1000)]
    assert np.mean(alarms) == pytest.approx(chance, abs=0.04)
    assert power(needed - 1, 0.05)[0] < 0.8 <= power(needed, 0.05)[0]
