"""Every kind of signal, in the order of their columns. One may need only those before it."""

from .base import Signal
from .calib_t import CalibT
from .custom import CustomFeatures
from .familiarity import SubjectDistance, WordingDistance
from .neighbours import Neighbours
from .probes import ProbeLogits
from .second_opinion import MappedOpinion, SecondOpinion
from .span_features import SpanFeatures
from .sts import Sts
from .tag_neighbours import TagNeighbours
from .words import Words

SIGNALS: tuple[type[Signal], ...] = (
    *(Words, SpanFeatures, ProbeLogits, Sts, Neighbours, TagNeighbours),
    *(SecondOpinion, MappedOpinion, CalibT, CustomFeatures, SubjectDistance, WordingDistance),
)
