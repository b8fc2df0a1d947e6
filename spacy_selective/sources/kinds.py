"""Every kind of source. To judge a model, `calibrate` takes the first that accepts it."""

from collections.abc import Callable, Sequence

from spacy.language import Language

from .abilities import DetectsTags
from .annotator import Annotator
from .base import Source, Texts
from .cats import DocCats, has_llm_textcat
from .classifier import SequenceClassifier
from .column import RecordedLabels
from .doc_spans import DocSpans
from .llm.source import ChatModel
from .zero_shot import ZeroShot

SOURCES: tuple[type[Source], ...] = (
    RecordedLabels,
    ChatModel,
    DocSpans,
    ZeroShot,
    DocCats,
    SequenceClassifier,
)


def annotator_kind(model: str) -> type[Annotator] | None:
    """Return the kind of annotator that `model` names with its prefix, or None if it names none."""
    kinds = (kind for kind in SOURCES if issubclass(kind, Annotator))
    return next((kind for kind in kinds if kind.name_in(model) is not None), None)


def follows_gold(nlp: Language | None, model: str) -> bool:
    """Return True if `model` names labels in words, so only the gold shows if they are tags."""
    return bool(annotator_kind(model)) or has_llm_textcat(nlp)


def gives_tags(nlp: Language | None, model: str, rows: Callable[[], Sequence[Texts]]) -> bool:
    """Return True if any kind of source finds `model` multi-label. See `DetectsTags`."""
    kinds = (kind for kind in SOURCES if issubclass(kind, DetectsTags))
    return any(kind.gives_tags(nlp, model, rows) for kind in kinds)
