"""Every kind of signal, in the order of their columns."""

from .base import Signal
from .calib_t import CalibT
from .custom import CustomFeatures
from .probes import ProbeLogits
from .span_features import SpanFeatures
from .sts import Sts
from .words import Words

SIGNALS: tuple[type[Signal], ...] = (Words, SpanFeatures, ProbeLogits, Sts, CalibT, CustomFeatures)
