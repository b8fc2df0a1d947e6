"""Declare the options of `paper`, which say how large the experiments are."""

from dataclasses import dataclass

from ..core.options import option
from ..io.options import PathName


@dataclass(frozen=True)
class Scale:
    """The size of a reproduction: its training config, its number of seeds, and its rows.

    Zero rows means all of them, or for the held-out rows, the task's default.
    """

    config: PathName | None = option(
        "bert-base",
        "CFG",
        "Training settings: a .cfg file, or the built-in `quick` or `bert-base`.",
    )
    seeds: int = option(
        1, "N", "How many runs, each with its own random seed, to average.", least=1
    )
    train_rows: int = option(0, "N", "The most rows to train on. 0 takes all.", least=0)
    heldout_rows: int = option(
        0, "N", "How many rows to calibrate on. 0 takes 800, or 3,000 for nli.", least=0
    )
    test_rows: int = option(
        0, "N", "The most rows to take from each test set. 0 takes all.", least=0
    )
    stress_rows: int = option(
        0, "N", "The most rows to take from each stress test. 0 takes all.", least=0
    )
