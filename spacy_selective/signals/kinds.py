"""List the signals that suit each task, in the order of their columns.

A signal may need only earlier ones.
"""

from .base import Signal
from .calib_t import CalibT
from .custom import CustomFeatures
from .familiarity import SubjectDistance, WordingDistance
from .mask_scores import MaskScores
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
from .windows import Length, WindowScores
from .word_order import WordOrder
from .words import WordFeatures

Signals = tuple[type[Signal], ...]
_DISTANCES = (SubjectDistance, VocabularyDistance, WordingDistance, Length)

FOR_LABELS: Signals = (
    *(WordFeatures, ProbeLogits, Sts, Neighbours, SecondOpinion, MappedOpinion, CalibT),
    *(CustomFeatures, WindowScores, WordOrder, *_DISTANCES),
)
FOR_TAGS: Signals = (
    *(WordFeatures, Sts, TagNeighbours, SecondOpinion),
    *(CustomFeatures, WindowScores, *_DISTANCES),
)
FOR_SPANS: Signals = (
    *(SpanFeatures, TokenScores, SpanOpinion, CustomFeatures),
    *(Surroundings, SurroundingsDistance, MaskScores),
)
