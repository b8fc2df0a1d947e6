"""Paying only for what helps: which signals fit into a time, and which a cheaper one replaces."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ..core.header import Header, Role, SignalStamp
from ..core.table import SignalTable


@dataclass(frozen=True)
class Budget:
    """Times are in multiples of the bare model's."""

    spare: float
    seconds: float
    """The bare model's, for a row."""
    times: Mapping[tuple[str, ...], float]
    """Of each signal, by the names of its columns."""

    def spent(self, header: Header, columns: Collection[str]) -> float:
        return sum(self.times[tuple(own.roles)] for own in header.giving(columns).signals)


def resting_on(table: SignalTable, signal: SignalStamp) -> set[str]:
    """The columns that go if this signal does."""
    return {own for own in table.columns if table.header.needed_for([own]) & signal.roles.keys()}


def is_read(table: SignalTable, columns: Collection[str]) -> set[str]:
    """Those of them that a calibrator may read."""
    return {*columns} & {*table.names(Role.GENERAL, Role.PUBLISHED, Role.FOREST)}


def affordable(
    table: SignalTable, budget: Budget, gain: Callable[[SignalTable, set[str]], float]
) -> SignalTable:
    """Less each signal that is too slow alone, and then those that give least for their time."""
    header = table.header
    for signal in header.signals:
        if budget.spent(header, signal.roles) > budget.spare:
            table = table.without(resting_on(table, signal))
    while (spent := budget.spent(header, _in_use(table))) > budget.spare:
        worth = []
        for signal in header.giving(_in_use(table)).signals:
            columns = resting_on(table, signal)
            saved = spent - budget.spent(header, _in_use(table.without(columns)))
            read = is_read(table, columns)
            # A check for unfamiliar rows shows no gain on familiar ones, and goes last.
            worth.append(
                (not read, gain(table, read) / max(saved, 1e-9) if read else -saved, columns)
            )
        table = table.without(min(worth, key=lambda own: own[:2])[2])
    return table


def _in_use(table: SignalTable) -> set[str]:
    return {*table.names(Role.GENERAL, Role.PUBLISHED, Role.FOREST), *distances(table, None)}


def distances(table: SignalTable, read: Collection[str] | None) -> list[str]:
    """Return the names of the table's distances that the check for unfamiliar rows should use.

    A stand-in takes the place of a distance that is missing. To save time, pass the columns that
    the calibrator reads as `read`: a stand-in that does as well then also replaces a distance
    whose model would run for the check alone.
    """
    names, header = list(table.names(Role.DISTANCE)), table.header
    for signal in header.signals:
        if signal.stands_in_for in names and (own := [k for k in signal.roles if k in names]):
            paid = header.giving(table.columns if read is None else read).signals
            needed = header.giving([signal.stands_in_for]).signals
            is_paid = all(any(a is b for b in paid) for a in needed if a.cost)
            names.remove(signal.stands_in_for if signal.does_as_well and not is_paid else own[0])
    return names
