"""Run a Hugging Face token classifier as the component `selective_token_classifier`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spacy.pipeline import Pipe
from spacy.tokens import Doc

from ..sources.token_classifier import Proposal, TokenClassifier
from .component import Plumbing


class SelectiveTokenClassifier(Plumbing, Pipe):
    """Add a model's spans to `doc.ents` or to a span group, for `selective_spans` to judge."""

    def __init__(self, annotator: TokenClassifier) -> None:
        self.annotator, self.model = annotator, annotator.thinc_model

    @property
    def name(self) -> str:
        """The component's name in the pipeline, which it shares with its annotator."""
        return self.annotator.name

    @name.setter
    def name(self, name: str) -> None:
        self.annotator.name = name

    @property
    def labels(self) -> tuple[str, ...]:
        """The span labels, or none until the model is loaded, since `spacy.load` asks earlier."""
        return self.annotator.labels if self.annotator.is_loaded else ()

    def predict(self, docs: Iterable[Doc]) -> list[Proposal]:
        """Run the model, and return the spans that it proposes for each Doc."""
        return self.annotator.propose(list(docs))

    def set_annotations(self, docs: Iterable[Doc], scores: list[Any]) -> None:
        """Write `scores`, the proposals from `predict`, to their Docs."""
        for doc, proposal in zip(docs, scores, strict=True):
            self.annotator.write(doc, proposal)

    def _save(self, folder: Path) -> None:
        self.annotator.save(folder)

    def _load(self, folder: Path) -> None:
        self.annotator.load(folder)
