"""The one shape of every calibrator, and how its fitted state is stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from ..core.identity import group_folds
from ..core.numeric import Array, sigmoid
from ..core.table import SignalTable

_MARGIN = 1e-9
_KINDS: dict[str, type["Stored"]] = {}


@dataclass(frozen=True)
class Stored:
    """Fitted state: a dataclass of numbers, strings, arrays and other such dataclasses.

    A subclass registers itself under its `kind`. That and its fields' names are the saved form.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in cls.__dict__:
            _KINDS[cls.kind] = cls


def to_state(value: Any) -> Any:
    if isinstance(value, Stored):
        state = {field.name: to_state(getattr(value, field.name)) for field in fields(value)}
        return {"kind": value.kind, **state}
    return [to_state(item) for item in value] if isinstance(value, tuple) else value


def from_state(state: Any) -> Any:
    if isinstance(state, Mapping):
        values = {name: from_state(value) for name, value in state.items() if name != "kind"}
        return _KINDS[state["kind"]](**values)
    if isinstance(state, np.ndarray | float) and not np.isfinite(state).all():
        raise ValueError("it holds NaN or infinity")
    return tuple(from_state(item) for item in state) if isinstance(state, list) else state


@dataclass(frozen=True)
class Estimator(Stored):
    """From signals to the probability that a prediction is right. Predicting needs numpy alone."""

    @property
    def signals(self) -> tuple[str, ...]:
        """The columns that it reads."""
        raise NotImplementedError

    def log_odds(self, table: SignalTable) -> Array:
        raise NotImplementedError

    def confidence(self, table: SignalTable) -> Array:
        """(n,), and never 0 or 1."""
        if not len(table):
            return np.empty(0)
        return np.asarray(np.clip(sigmoid(self.log_odds(table)), _MARGIN, 1 - _MARGIN))


Fitter = Callable[[SignalTable], Estimator]


def out_of_fold(
    table: SignalTable,
    score: Callable[[SignalTable, SignalTable], Array],
    folds: int,
    seed: int,
) -> Array:
    """`score(fitting rows, other rows)` for every row, from a fit that never saw its group."""
    masks = group_folds(table.groups, folds, seed)
    if len(masks) < 2:  # One group: rows are the only thing left to hold out.
        masks = group_folds(np.arange(len(table)), folds, seed)
    if len(masks) < 2:
        return score(table, table)
    parts = [score(table.take(~mask), table.take(mask)) for mask in masks]
    order = np.concatenate([np.flatnonzero(mask) for mask in masks])
    return np.asarray(np.concatenate(parts)[np.argsort(order)])
