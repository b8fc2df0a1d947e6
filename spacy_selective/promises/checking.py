"""Test a certificate against labelled rows that came later, for `evaluate` and `monitor`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from ..core.formatting import percent, stated
from ..core.identity import digest, ranks_within
from ..core.numeric import Array
from .base import Certificate, Promise

_LEVEL = 0.05
Status = Literal["consistent", "above", "contradicted", "same_rows", "untested"]


@dataclass(frozen=True)
class Trials:
    """The items that a promise is about, such as answers or gold spans, as (n,) arrays."""

    failed: Array
    labels: Array
    """By name."""
    rows: Array
    """The position of the text that each item is in."""
    keys: Array
    groups: Array
    """These two are those of that text."""

    def __len__(self) -> int:
        return len(self.failed)

    @classmethod
    def join(cls, files: Sequence["Trials"]) -> "Trials":
        """Stack the trials of several files."""
        names = [entry.name for entry in fields(cls)]
        joined = cls(*(np.concatenate([getattr(file, name) for file in files]) for name in names))
        origin = np.repeat(np.arange(len(files)), [len(file) for file in files])
        return replace(joined, rows=joined.rows * len(files) + origin)

    def take(self, items: Array) -> "Trials":
        """Return the items at these positions, or under this mask."""
        return Trials(*(getattr(self, entry.name)[items] for entry in fields(self)))

    def under(self, promise: Promise) -> "Trials":
        """Return the items of the label that this promise is about."""
        return self if promise.label is None else self.take(self.labels == promise.label)

    def independent(self, units: Array, promise: Promise) -> Array:
        """Return whether it failed, for one item of each unit, in the units' order.

        The item is picked by its content, so that every look at the same rows picks the same one.
        """
        ranks = ranks_within(units, np.arange(len(self)))
        lots = np.array([digest(map(str, pair)) for pair in zip(self.keys, ranks, strict=True)])
        order = np.lexsort((lots.astype(np.uint64), units))
        picked = order[np.unique(units[order], return_index=True)[1]]
        if most := promise.items_per_draw:  # Every item gets the same chance to be picked.
            _, text, sizes = np.unique(self.rows, return_inverse=True, return_counts=True)
            picked = picked[self.keys[picked] % np.uint64(most) < sizes[text[picked]]]
        return np.asarray(self.failed[picked])


@dataclass(frozen=True)
class Check:
    """What one file says of one certificate. It is an entry of `certificates` in metrics.json."""

    promise: str
    label: str | None
    file: str
    max_risk: float
    """The share of failures that was certified."""
    answered: int
    wrong: int
    """The numbers of items, and of those that failed."""
    status: Status
    message: str


def check(certificate: Certificate, trials: Trials, file: str, *, same_rows: bool) -> Check:
    """Test a certificate on one item of each group, and on all items together.

    `same_rows` says that its cut was chosen on these rows, which then cannot confirm it.
    """
    promise, trials = certificate.promise, trials.under(certificate.promise)
    drawn = trials.independent(trials.groups, promise)
    groups, rate = len(np.unique(trials.groups)), trials.failed.sum() / max(len(trials), 1)
    distrust = "so do not rely on it for rows like them. Calibrate on a random sample of such rows."
    status: Status = "contradicted"
    if not len(trials):
        status, remark = "untested", "So they say nothing of it."
    elif _is_too_many(drawn.sum(), len(drawn), promise.bound):
        remark = f"These rows contradict the certificate, {distrust}"
        if rate <= promise.bound:
            remark = (
                f"Counting each {certificate.unit} once, it is {percent(drawn.mean())}. {remark}"
            )
    elif _is_too_many(round(rate * groups), groups, promise.bound):  # As if each group were alike.
        remark = (
            f"Most of those are in a few large documents or groups: counting each once, it is "
            f"{percent(drawn.mean() if len(drawn) else None)}. Taken together, these rows "
            f"contradict the certificate, {distrust}"
        )
    elif same_rows:
        status = "same_rows"
        remark = f"The {promise.title} was chosen on these rows, so they cannot confirm it."
    elif rate > promise.bound:
        status = "above"
        remark = "That is above it, by no more than chance can explain. More rows would tell."
    else:
        status, remark = "consistent", "That agrees with it."
    failures = int(trials.failed.sum())
    found = f"{failures:,} of {len(trials):,} {promise.items} are {promise.failure}"
    found = f"{found} ({rate:.1%})" if len(trials) else f"there are no {promise.items}"
    message = f"In {file}, {found}, and at most {stated(promise.bound)} was certified. {remark}"
    return Check(
        promise.kind, promise.label, file, promise.bound, len(trials), failures, status, message
    )


def _is_too_many(failures: int, count: int, bound: float) -> bool:
    from scipy.special import bdtrc  # Serving needs no scipy.

    return bool(failures > bound * count and bdtrc(failures - 1, count, bound) < _LEVEL)
