"""`selective_token_classifier`: a Hugging Face token classifier as a component."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spacy.pipeline import Pipe
from spacy.tokens import Doc

from ..sources.token_classifier import Proposal, TokenClassifier
from .component import Plumbing


class SelectiveTokenClassifier(Plumbing, Pipe):
    """Adds the model's spans to `doc.ents` or to a span group. `selective_spans` judges them."""

    def __init__(self, annotator: TokenClassifier) -> None:
        self.annotator, self.model = annotator, annotator.thinc_model

    @property
    def name(self) -> str:
        return self.annotator.name

    @name.setter
    def name(self, name: str) -> None:
        self.annotator.name = name

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty until the model is loaded, since `spacy.load` asks before it gives the files."""
        return self.annotator.labels if self.annotator.is_loaded else ()

    def predict(self, docs: Iterable[Doc]) -> list[Proposal]:
        return self.annotator.propose(list(docs))

    def set_annotations(self, docs: Iterable[Doc], scores: list[Any]) -> None:
        for doc, proposal in zip(docs, scores, strict=True):
            self.annotator.write(doc, proposal)

    def _save(self, folder: Path) -> None:
        self.annotator.save(folder)

    def _load(self, folder: Path) -> None:
        self.annotator.load(folder)
