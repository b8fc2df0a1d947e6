"""Scores and samples that are made up, with no model behind them."""

import numpy as np

from spacy_selective.core.identity import content_keys
from spacy_selective.core.table import Omissions, Provenance
from spacy_selective.promises.held_out import HeldOut, Scores
from spacy_selective.promises.operating_point import OperatingPoint, choose_policy
from spacy_selective.promises.policy import Policy
from spacy_selective.promises.sample import Sample

LABELS = ("a", "b")


def keys_of(numbers):
    return content_keys([str(number)] for number in numbers)


def scores(confidence, correct, predicted=None, groups=None):
    count = len(correct)
    predicted = np.zeros(count, int) if predicted is None else predicted
    groups = np.arange(count) if groups is None else groups
    yes, numbers = np.ones(count, bool), np.arange(count)
    groups = groups.astype(np.uint64)
    return Scores(confidence, correct, predicted, groups, yes, yes, numbers, yes, np.zeros(count))


def sample_of(rows, **more):
    provenance = Provenance(keys_of(rows.groups))
    return Sample.of(HeldOut(rows, rows.repeats(), provenance, Omissions(), **more))


def choose(rows, earlier=None, ledger=None, **point):
    sample = rows if isinstance(rows, Sample) else sample_of(rows)
    return choose_policy(earlier or Policy(), OperatingPoint(**point), sample, LABELS, 0, ledger)
