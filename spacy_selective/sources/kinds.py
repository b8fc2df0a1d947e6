"""Every kind of source. To judge a model, `calibrate` takes the first that accepts it."""

from .base import Source
from .cats import DocCats
from .classifier import SequenceClassifier
from .doc_spans import DocSpans
from .zero_shot import ZeroShot

SOURCES: tuple[type[Source], ...] = (DocSpans, ZeroShot, DocCats, SequenceClassifier)
