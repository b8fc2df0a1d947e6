"""What `auto` measured by cross-validation, to choose a method and its signals."""

from dataclasses import dataclass

from ..measures.intervals import Interval


@dataclass(frozen=True)
class MethodScore:
    """How one method did out of fold. A selector stores it as a dict with these names."""

    method: str
    aurc: float
    gain: float | None
    """Over the baseline: see `metrics.gain`."""
    gain_interval: Interval | None
    brier: float


@dataclass(frozen=True)
class SignalTrial:
    """What one optional or costly signal added to the calibrator, out of fold."""

    kept: bool
    """True if its gain exceeds the standard error. The sentence encoder may stay even if not."""
    gain: float | None = None
    gain_interval: Interval | None = None
    fewer_errors: float = 0.0
    """The share by which it lowers the AURC."""
    signal: str = ""
    """The signal's kind."""
    cost: str | None = None
    """The model that it runs, if any, as messages name it."""
