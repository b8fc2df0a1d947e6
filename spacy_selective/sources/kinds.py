"""Every kind of source. To judge a model, `calibrate` takes the first that accepts it."""

from collections.abc import Callable, Sequence

from spacy.language import Language

from .abilities import DetectsTags
from .base import Source, Texts
from .cats import DocCats
from .classifier import SequenceClassifier
from .doc_spans import DocSpans
from .zero_shot import ZeroShot

SOURCES: tuple[type[Source], ...] = (DocSpans, ZeroShot, DocCats, SequenceClassifier)


def gives_tags(nlp: Language | None, model: str, rows: Callable[[], Sequence[Texts]]) -> bool:
    """Return True if any kind of source finds `model` multi-label. See `DetectsTags`."""
    kinds = (kind for kind in SOURCES if issubclass(kind, DetectsTags))
    return any(kind.gives_tags(nlp, model, rows) for kind in kinds)
