"""List every kind of signal in the order of their columns. Each may need only earlier ones."""

from .base import Signal
from .calib_t import CalibT
from .custom import CustomFeatures
from .familiarity import SubjectDistance, WordingDistance
from .neighbours import Neighbours
from .probes import ProbeLogits
from .second_opinion import MappedOpinion, SecondOpinion
from .span_features import SpanFeatures
from .span_opinion import SpanOpinion
from .sts import Sts
from .surroundings import Surroundings, SurroundingsDistance
from .tag_neighbours import TagNeighbours
from .token_scores import TokenScores
from .vocabulary import VocabularyDistance
from .words import WordFeatures

SIGNALS: tuple[type[Signal], ...] = (
    *(WordFeatures, SpanFeatures, TokenScores, ProbeLogits, Sts, Neighbours, TagNeighbours),
    *(SecondOpinion, MappedOpinion, SpanOpinion, CalibT),
    *(CustomFeatures, SubjectDistance, VocabularyDistance, WordingDistance),
    *(Surroundings, SurroundingsDistance),
)
