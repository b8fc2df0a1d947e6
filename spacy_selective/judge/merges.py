"""Tie certificates to the way in which `match` found its pairs, and certify its clusters."""

import json
import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..calibration.selector import Selector
from ..core.errors import SelectiveError
from ..core.identity import digest
from ..core.numeric import Array
from ..core.stored import array_state, to_state
from ..datasets.dataset import Dataset
from ..io.columns import cell
from ..promises.attempts import Ledger
from ..promises.certifying import certify
from ..promises.checking import Trials
from ..promises.held_out import HeldOut, Scores
from ..promises.merges import MergeRisk
from ..promises.operating_point import OperatingPoint
from ..promises.policy import Policy
from ..promises.sample import Sample

if TYPE_CHECKING:
    from .judge import Judge

WEAKEST_LINK = "weakest_link"
"""The column with the confidence above which two texts no longer share a cluster."""
_CLUSTERS, _FLOOR = "the clusters of ", " down to a similarity of "


def pair_scope(candidates: int, encoder_weights: str, against: bool) -> str:
    """Return the words for pairs that `match` retrieved, within a list or `against` another."""
    command = "match against a second list" if against else "match"
    return f"{command} with {candidates} candidates and the encoder {encoder_weights[:8]}"


def with_floor(scope: str, floor: float) -> str:
    """Return the words for those pairs of `scope` whose similarity is at least `floor`."""
    return f"{scope}{_FLOOR}{floor:g}" if floor else scope


def certified_floor(policy: Policy, scope: str) -> float | None:
    """Return the floor under which a certificate was made on pairs of `scope`, if there is one."""
    pattern = re.compile(rf"{re.escape(scope)}(?:{_FLOOR}([\d.]+))?")
    found = next(filter(None, (pattern.search(x.scope or "") for x in policy.certificates)), None)
    return None if found is None else float(found[1] or 0)


def cluster_scope(judge: "Judge", pairs: str, label: str, texts: int) -> str:
    """Return the words for the clusters that this judge forms from pairs of the scope `pairs`.

    `texts` is a hash of the list. Wrong pairs come in lumps, a whole bad merge at a time, so a
    sample of one list's clusters does not bound the error rate of the next list's.
    """
    return f"{_CLUSTERS}the list {texts % 2**32:08x}, from {pairs}, {_rule_of(judge, label)}"


def have_same_settings(scope: str, other: str) -> bool:
    """Return True if two cluster scopes differ in nothing but the list."""
    return scope.partition(",")[2] == other.partition(",")[2]


def is_about_clusters(data: Dataset) -> bool:
    """Return True if the rows are a sample of the pairs that share a cluster."""
    return (data.provenance.scope or "").startswith(_CLUSTERS)


def certify_merges(
    judge: "Judge", point: OperatingPoint, data: Dataset, seed: int, ledger: Ledger
) -> Selector:
    """Return the selector with a certified cut for clusters, from a labelled sample of their pairs.

    No model runs, and the threshold stays: each row says which link its two texts hang on.
    """
    if point.max_risk is None or point.shortlist is not None:
        raise SelectiveError(
            f"{data.name} has pairs from the clusters of `match`. They can only certify those "
            "clusters, with --max-risk."
        )
    if (outcomes := _outcomes(judge, data)) is None:
        raise SelectiveError(
            f"The clusters in {data.name} were made by another pipeline or threshold than that of "
            f"{judge.title}. Give the one that made them, or run `match` and `review` again."
        )
    selector, (links, correct) = judge.calibrated, outcomes
    every, numbers = np.ones(len(data), dtype=bool), np.arange(len(data))
    scores = Scores(links, correct, 0 * numbers, data.groups, every, every, numbers, every, links)
    held = HeldOut(scores, scores.take(~every), data.provenance, data.omissions, "pair", seed)
    ledger = ledger.including(selector.attempts)
    sample, promises = Sample.of(held, ledger.known()), [MergeRisk(point.max_risk)]
    labels, delta = selector.header.labels, point.chance
    policy = certify(selector.policy, promises, sample, labels, delta=delta, ledger=ledger)
    sample = selector.sample.followed_by(sample, {MergeRisk.rule})
    return replace(selector, policy=policy, sample=sample, attempts=tuple(ledger.known()))


def merge_trials(judge: "Judge", data: Dataset) -> Trials | None:
    """Return the sampled pairs that still share a cluster, if this judge's clusters gave them."""
    cut = judge.policy.cuts_of(MergeRisk.rule).get(None)
    if cut is None or not is_about_clusters(data) or (outcomes := _outcomes(judge, data)) is None:
        return None
    links, correct = outcomes
    trials = Trials(
        ~correct, np.full(len(data), None), np.arange(len(data)), data.keys, data.groups
    )
    return trials.take(links > cut.value)


def _rule_of(judge: "Judge", label: str) -> str:
    """Name all that decides which pairs link: the label, the weights, calibrator and thresholds."""
    policy, labels = judge.policy, judge.source.labels
    estimator = to_state(judge.selector.estimator) if judge.selector else None
    parts = [judge.source.header().fingerprint, json.dumps(estimator, default=array_state)]
    parts += [str((labels.index(label), policy.thresholds(labels).tolist(), policy.limits))]
    return f"by the rule {digest(parts) % 2**32:08x}"


def _outcomes(judge: "Judge", data: Dataset) -> tuple[Array, Array] | None:
    """Return each row's weakest link and whether it is a match, or None for foreign clusters."""
    scope, labels = data.provenance.scope or "", judge.source.labels
    label = next((name for name in labels if scope.endswith(_rule_of(judge, name))), None)
    if label is None:
        return None
    links = []
    for row in data.examples:
        try:
            links.append(float(str(cell(row.fields, WEAKEST_LINK)).replace(",", ".")))
        except ValueError:
            raise SelectiveError(
                f"{data.name}, {data.unit} {row.line}: it has no number in {WEAKEST_LINK}. Keep "
                "that column as `match` wrote it."
            ) from None
    return np.array(links), data.positions(labels) == labels.index(label)
