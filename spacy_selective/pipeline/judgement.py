"""The record of one classified row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, eq=False)
class Judgement(Mapping[str, Any]):
    """What `score_pairs` returns: the Doc attributes and `cats`, as attributes or as keys.

    A row that could not be scored has None for its label and scores, and empty `cats`.
    """

    predicted: str | None
    cats: dict[str, float]
    maxprob: float | None
    calibrated_conf: float | None
    abstain: bool
    abstain_reason: str | None
    truncated: bool

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(fields(self))
