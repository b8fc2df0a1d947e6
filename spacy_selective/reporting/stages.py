"""The figures and sentences of a cascade: what each stage does, costs and saves."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..core.formatting import percent
from ..measures.tradeoffs import SAME_COVERAGE, Tradeoff, Tradeoffs
from ..promises.checking import Check
from .figures import Section, TaskFigures

_LEAST_KEPT = 0.05
STRICTER_THAN_ROUTED = (
    "The same rows reach each stage as before, so the cost stays. To hand on the rows that now "
    "abstain at an earlier stage, run `cascade` again with these options, or `distill` on a "
    "pipeline that has this threshold."
)


@dataclass(frozen=True)
class StageFigures:
    """What one stage does on a labelled file. `reached` and `answered` are shares of all rows."""

    name: str
    reached: float
    answered: float
    risk: float | None


@dataclass(frozen=True)
class CascadeFigures(TaskFigures):
    """What the stages of a cascade do on a labelled file, beside what was expected of them."""

    stages: Sequence[StageFigures]
    tradeoffs: Tradeoffs

    @property
    def _reached(self) -> tuple[float, ...]:
        return tuple(stage.reached for stage in self.stages)

    def sentences(self) -> list[str]:
        found = []
        for number, stage in enumerate(self.stages, start=1):
            wrongly = "" if stage.risk is None else f" Of those, {percent(stage.risk)} are wrong."
            found.append(
                f"stage {number} ({stage.name}) runs on {percent(stage.reached)} of the rows, and "
                f"answers {percent(stage.answered)} of all rows.{wrongly}"
            )
        if self.tradeoffs.costs:
            found.append(_against_the_last(self._reached, self.tradeoffs, "a thousand"))
        return found

    def section(self, file: str) -> Section:
        return tradeoff_section([stage.name for stage in self.stages], self.tradeoffs)

    def to_dict(self, checks: Sequence[Check]) -> dict[str, Any]:
        cost = self.tradeoffs.cost_of(self._reached)
        return {"stages": [*map(asdict, self.stages)], "cost": cost}


def tradeoff_section(titles: Sequence[str], tradeoffs: Tradeoffs) -> Section:
    """Return the table of coverage against cost, for stages with these `titles`."""
    named = [(f"{title} alone", x) for title, x in zip(titles, tradeoffs.alone, strict=True)]
    routings = sorted((*tradeoffs.others, tradeoffs.chosen), key=lambda x: x.reached[::-1])
    named += [("This cascade" if x is tradeoffs.chosen else "Another routing", x) for x in routings]
    costs = ["Cost of 1,000 rows"] * bool(tradeoffs.costs)

    def cells(x: Tradeoff) -> list[str]:
        cost = [_cost(x.reached, tradeoffs) for _ in costs]
        return [*map(percent, x.reached[1:]), *cost, percent(x.coverage)]

    return Section(
        "Coverage against cost",
        f"These are estimates from the {tradeoffs.rows:,} rows that chose the routing, all at the "
        "same error rate or threshold."
        + " `cascade --max-calls` picks another routing."
        * bool(tradeoffs.others),
        [
            ["", *(f"Rows for {title}" for title in titles[1:]), *costs, "Answered"],
            *([name, *cells(x)] for name, x in named),
        ],
    )


def remarks_on(titles: Sequence[str], tradeoffs: Tradeoffs) -> list[str]:
    """Return sentences on how far rows go, and on each stage that does not pay."""
    chosen, (*earlier, last) = tradeoffs.chosen, tradeoffs.alone
    remarks = [
        f"About {percent(chosen.reached[-1])} of the rows reach the last stage, {titles[-1]}."
    ]
    if tradeoffs.costs:
        remarks.append(_against_the_last(chosen.reached, tradeoffs, "A thousand"))
    kept = [now - then for now, then in zip(chosen.reached, chosen.reached[1:], strict=False)]
    best = max(range(len(earlier)), key=lambda number: earlier[number].coverage)
    if earlier[best].coverage >= chosen.coverage - SAME_COVERAGE:
        return [*remarks, f"{titles[-1]} does not pay: {titles[best]} alone answers as many rows."]
    if last.coverage < chosen.coverage - 2 * SAME_COVERAGE:
        return remarks  # Whatever the earlier stages keep, their labels improve the confidence.
    idle = [
        f"{title} does not pay: it keeps only {percent(share)} of the rows from the next stage."
        for title, share in zip(titles, kept, strict=False)
        if share < _LEAST_KEPT
    ]
    cost, alone = tradeoffs.cost_of(chosen.reached), tradeoffs.cost_of(last.reached)
    if not idle and cost is not None and alone is not None and cost >= alone:
        idle = [f"The cascade does not pay: {titles[-1]} alone answers as many rows, for less."]
    return [*remarks, *idle]


def _against_the_last(reached: tuple[float, ...], tradeoffs: Tradeoffs, count: str) -> str:
    alone = _cost(tradeoffs.alone[-1].reached, tradeoffs)
    verb = "take" if tradeoffs.in_seconds else "cost"
    ours = _cost(reached, tradeoffs)
    return f"{count} rows {verb} {ours}, against {alone} for the last stage alone."


def _cost(reached: tuple[float, ...], tradeoffs: Tradeoffs) -> str:
    """Format the cost of a thousand rows."""
    value = 1000 * (tradeoffs.cost_of(reached) or 0)
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + " s" * tradeoffs.in_seconds
