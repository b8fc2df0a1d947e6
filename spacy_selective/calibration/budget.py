"""Choose the signals that fit into a time budget, and the distances that cheaper ones replace."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ..core.header import Header, Role, SignalStamp
from ..core.table import SignalTable


@dataclass(frozen=True)
class Budget:
    """The time that `--max-slowdown` allows for signals, and the time that each of them takes."""

    spare: float
    """The time that all signals together may take, as a multiple of the bare model's time."""
    seconds: float
    """The seconds that the bare model takes for one row."""
    times: Mapping[tuple[str, ...], float]
    """Each signal's time as a multiple of the bare model's, keyed by the names of its columns."""

    def spent(self, header: Header, columns: Collection[str]) -> float:
        """Return the time that the named columns take, as a multiple of the bare model's."""
        return sum(self.times[tuple(signal.roles)] for signal in header.giving(columns).signals)


def resting_on(table: SignalTable, signal: SignalStamp) -> set[str]:
    """Return the names of the table's columns that `signal` gives or that are derived from it."""
    return {name for name in table.columns if table.header.needed_for([name]) & signal.roles.keys()}


def readable(table: SignalTable, columns: Collection[str]) -> set[str]:
    """Return those of the named columns that a calibrator may read, going by their roles."""
    return {*columns} & {*table.names(Role.GENERAL, Role.PUBLISHED, Role.FOREST)}


def affordable(
    table: SignalTable, budget: Budget, gain: Callable[[SignalTable, set[str]], float]
) -> SignalTable:
    """Return `table` without the columns of the signals that do not fit into `budget`.

    Signals that are too slow on their own are dropped first, and then those with the least gain for
    their time. `gain(table, columns)` measures how much those columns improve the calibrator.
    """
    header = table.header
    for signal in header.signals:
        if budget.spent(header, signal.roles) > budget.spare:
            table = table.without(resting_on(table, signal))
    while (spent := budget.spent(header, _in_use(table))) > budget.spare:
        worth = []
        for signal in header.giving(_in_use(table)).signals:
            columns = resting_on(table, signal)
            saved = spent - budget.spent(header, _in_use(table.without(columns)))
            read = readable(table, columns)
            # A check for unfamiliar rows shows no gain on familiar ones, and goes last.
            worth.append(
                (not read, gain(table, read) / max(saved, 1e-9) if read else -saved, columns)
            )
        table = table.without(min(worth, key=lambda candidate: candidate[:2])[2])
    return table


def _in_use(table: SignalTable) -> set[str]:
    return {*readable(table, table.columns), *distances(table, None)}


def distances(table: SignalTable, read: Collection[str] | None) -> list[str]:
    """Return the names of the table's distances that the check for unfamiliar rows should use.

    A stand-in takes the place of a distance that is missing. To save time, pass the columns that
    the calibrator reads as `read`: a stand-in that does as well then also replaces a distance
    whose model would run for the check alone.
    """
    names, header = list(table.names(Role.DISTANCE)), table.header
    for signal in header.signals:
        if signal.stands_in_for in names and (stand_ins := [k for k in signal.roles if k in names]):
            paid = header.giving(table.columns if read is None else read).signals
            needed = header.giving([signal.stands_in_for]).signals
            is_paid = all(any(a is b for b in paid) for a in needed if a.cost)
            replaces = signal.does_as_well and not is_paid
            names.remove(signal.stands_in_for if replaces else stand_ins[0])
    return names
