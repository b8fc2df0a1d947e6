"""Declare the options of `paper`, which say how large the experiments are."""

from dataclasses import dataclass

from ..core.options import option
from ..io.options import PathName


@dataclass(frozen=True)
class Scale:
    """The size of a reproduction: its training config, its number of seeds, and its rows.

    Zero rows means all of them, or for the held-out rows, the task's default.
    """

    config: PathName | None = option("bert-base", "CFG", "A file, `quick` or `bert-base`.")
    seeds: int = option(1, "N", "Runs to average.", least=1)
    train_rows: int = option(0, "N", "At most. 0 is all.", least=0)
    heldout_rows: int = option(0, "N", "0 is 800, or 3,000 for nli.", least=0)
    test_rows: int = option(0, "N", "At most, per set. 0 is all.", least=0)
    stress_rows: int = option(0, "N", "Likewise, per stress test.", least=0)
