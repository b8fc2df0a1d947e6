"""Define the components that write `doc.cats` themselves, from a transformer or an annotator."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from spacy.language import Language
from spacy.pipeline import Pipe, TrainablePipe
from spacy.tokens import Doc
from spacy.training import Example
from thinc.api import Optimizer

from ..core.errors import SelectiveError, listed
from ..core.header import Request
from ..core.identity import content_keys
from ..core.labels import match_labels
from ..core.numeric import Array
from ..core.progress import chunks_of
from ..io.docs import Text, text_of
from ..model.classifier import Classifier
from ..sources.base import Batch, Texts
from ..sources.classifier import SequenceClassifier, TransformerSource
from ..sources.history import History
from ..sources.labelled import LabelSource
from ..tasks.cats import CatsReader
from ..tasks.documents import DocumentTask, Judgement
from ..tasks.kinds import task_for
from .component import Labelling


class Scoring(Labelling):
    """Run a model on a text or a pair, and set `doc.cats` and the `doc._` attributes."""

    def __init__(self, source: LabelSource, scorer: Callable[..., Any] | None) -> None:
        super().__init__(source, scorer)
        self._source = source

    def score_pairs(self, rows: Iterable[Sequence[Text] | Text]) -> list[Judgement]:
        """Return a judgement for each pair of strings or Spans, without making Docs.

        If the component's `inputs` is `text`, a row is a single text. Raises a SelectiveError for a
        row with the wrong number of texts.
        """
        inputs, judgements = self._source.settings.inputs, []
        sides = ([row] if isinstance(row, Text) else row for row in rows)
        for chunk in chunks_of([text_of(side) for side in row] for row in sides):
            if any(len(row) != (2 if inputs == "pair" else 1) for row in chunk):
                wanted = "two texts, like [(a, b), ...]" if inputs == "pair" else "one text"
                raise SelectiveError(f"score_pairs takes rows of {wanted}.")
            judgements += self.judge.results(Batch(inputs, bare=chunk))
        return judgements

    def set_annotations(self, docs: Iterable[Doc], scores: list[Judgement]) -> None:
        """Write the judgements from `predict` to `doc.cats` and the `doc._` attributes."""
        docs = list(docs)
        for doc, judgement in zip(docs, scores, strict=True):
            doc.cats.update(judgement.cats)
        super().set_annotations(docs, scores)


class SelectiveAnnotator(Scoring, Pipe):
    """Say how far to trust an annotator's label, as `selective_column` or `selective_llm`."""


class SelectiveCascade(Scoring, Pipe):
    """Hand each Doc from stage to stage until one is sure of it, as `selective_cascade`."""


class TransformerScoring(Scoring):
    """A `Scoring` component whose model is loaded on first use."""

    _source: TransformerSource

    @property
    def hide_labels(self) -> bool:
        """True until the model is loaded, so that spaCy does not fetch it to list its labels."""
        return self._source.loaded is None


class SelectiveZeroShot(TransformerScoring, Pipe):
    """Give single texts any labels with an NLI model, as the component `selective_zero_shot`."""


class SelectiveClassifier(TransformerScoring, TrainablePipe):
    """Label texts or pairs with a fine-tuned model, as the component `selective_classifier`.

    spaCy can train it. Any training drops its selector, which was fitted for the old weights.
    """

    def __init__(self, source: SequenceClassifier, scorer: Callable[..., Any] | None) -> None:
        super().__init__(source, scorer)
        self.vocab, self.model, self.cfg = source.nlp.vocab, source.thinc_model, dict[str, Any]()

    @property
    def label_data(self) -> list[str]:
        """The labels, in the form that `initialize` takes and `spacy init labels` writes."""
        return list(self.labels)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Iterable[str] | None = None,
    ) -> None:
        """Load the model for `labels`, or by default for the labels of the examples.

        A loaded model that has all of them is kept. Otherwise the model gets a new head, unless its
        head has exactly these labels. Raises a SelectiveError if that head would have one label.
        """
        names = list(labels or sorted({c for ex in get_examples() for c in ex.reference.cats}))
        source = self._source
        if not names or (source.loaded and None not in match_labels(names, self.labels).values()):
            source.adopt(source.classifier)
            return
        if len(names) < 2:
            raise SelectiveError(f"The examples have one label ({names[0]}). Training needs two.")
        self._forget_fitted(History())
        source.renames, settings = {}, source.settings
        # Not the source's own request, which may load the model with its old head.
        shares = _cats_reader(Request(tags=bool(settings.multi_label))).shares(len(names))
        source.adopt(
            Classifier.for_training(settings.location, names, settings.load_options, shares)
        )

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Learn from a batch of examples, and return `losses` with the batch's loss added.

        The weights change only if `sgd` is given. `drop` is for other components, since the
        transformer has its own dropout. Raises a SelectiveError for a label that the model lacks.
        """
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        rows, gold = self._training_rows(list(examples))
        if rows:
            history = self._source.history.without_dynamics()
            self._forget_fitted(history.trained_on(content_keys(rows)))
            losses[self.name] += self._source.classifier.backprop(rows, gold)
            if sgd:
                self.finish_update(sgd)
        return losses

    def finish_update(self, sgd: Optimizer) -> None:
        """Apply the gradients that `update` gathered, with the optimizer `sgd`."""
        self._source.classifier.thinc_model.finish_update(sgd)
        self._source.classifier.weights_changed()

    def _training_rows(self, examples: Sequence[Example]) -> tuple[list[Texts], Array]:
        source, labels, reader = self._source, self.labels, _cats_reader(self._source.request)
        if len(labels) != len(source.outputs):
            raise SelectiveError(f"{self.name} has joined labels. Train the original model.")
        batch = Batch(source.settings.inputs, [example.reference for example in examples])
        rows, gold = [], []
        for row, example in enumerate(examples):
            if source.fault(batch, row):
                source.warn_once(f"{self.name} skips training Docs that are empty or no pair.")
            elif (cats := reader.gold(example.reference.cats, labels)) is not None:
                rows.append(batch.texts[row])
                gold.append(cats)
        positions = match_labels((name for cats in gold for name in cats), labels)
        if unknown := sorted(name for name, position in positions.items() if position is None):
            raise SelectiveError(
                f"{self.name} has the labels {listed(labels)}, not {listed(unknown)}. Rename "
                "them in the data, or start a new model with `spacy-selective train`."
            )
        return rows, reader.targets(gold, cast(dict[str, int], positions), len(labels))

    def _forget_fitted(self, history: History) -> None:
        self.judge.drop_selector()
        self._source.history, self._source.learnt = history, {}


def _cats_reader(request: Request) -> CatsReader:
    return cast(type[DocumentTask], task_for(request)).cats
