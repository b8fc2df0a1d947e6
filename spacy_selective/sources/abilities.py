"""What only some sources can do. A source inherits those of these interfaces that it supports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from spacy.language import Language

from ..calibration.closeness import Boundary
from ..core.header import Header, Request
from ..core.numeric import Array
from ..model.inference import Backend
from .base import Source, States, Texts


class Reusable(ABC):
    """A component that `calibrate` can take over as it is. Others are installed anew."""

    @abstractmethod
    def serves(self, request: Request) -> bool:
        """Return True if the component already gives the predictions that `request` asks for."""


class DetectsTags(ABC):
    """A kind of source that can tell from a model whether its labels are independent."""

    @classmethod
    @abstractmethod
    def gives_tags(
        cls, nlp: Language | None, model: str, rows: Callable[[], Sequence[Texts]]
    ) -> bool:
        """Return True if `model` is of this kind and is multi-label.

        `nlp` is the pipeline that `model` names, if any. `rows` returns a few texts to try it on.
        """


class TakesDescriptions(ABC):
    """A source that is told in words what each label means."""

    @abstractmethod
    def describe(
        self, descriptions: Mapping[str, str], gold: Collection[str], *, only: bool = False
    ) -> None:
        """Take on the user's `descriptions` by label. `gold` has the labels of the data.

        With `only`, a label without a description is left out.
        """


class AdaptsToRows(ABC):
    """A source with settings that depend on the labelled rows."""

    @abstractmethod
    def adapt_to(self, rows: Sequence[Texts]) -> None:
        """Settle those settings from the texts of `rows`, before it is calibrated on them."""


class ReadsWindows(AdaptsToRows):
    """A source that may read a long text in windows."""

    cut_rows = 0
    """How many of the rows that it was last adapted to are read so."""

    @abstractmethod
    def deciding_passage(self, row: Texts, label: int, *, against: bool) -> str | None:
        """Return the passage that speaks most for the label at this position, or `against` it.

        Returns None if `row` is read in one piece.
        """


class Trimmable(ABC):
    """A source that does optional work for some signals."""

    @abstractmethod
    def trim(self, fitted: Header, columns: Collection[str]) -> Header:
        """Switch off work that none of these `columns` needs, and return `fitted` updated."""


class HasBackend(ABC):
    """A source that runs transformers, in a run time and a precision that the user can choose."""

    @property
    @abstractmethod
    def backend(self) -> Backend:
        """Return the run time and precision in force, which the signals' models share."""

    @abstractmethod
    def require_backend(self) -> None:
        """Raise SelectiveError if this machine lacks the configured one. Serving falls back."""


class HasExactLogits(HasBackend):
    """A source whose logits can be compared with float32's, so that close calls run again."""

    @property
    @abstractmethod
    def boundary(self) -> Boundary:
        """Return the rule that says at which logits a prediction flips."""

    @abstractmethod
    def runtime_for(self, precision: str) -> str:
        """Return the run time to calibrate in with this `precision`, if the user names none."""

    @abstractmethod
    def exact_logits(self, rows: Sequence[Texts]) -> Array:
        """Return the (rows, labels) logits of these texts in float32."""


class HasExactAgreement(HasBackend):
    """A source without logits, whose predictions themselves are compared with float32's."""

    @abstractmethod
    def exact_agreement(self, rows: Sequence[Texts]) -> tuple[int, int]:
        """Return how many predictions on `rows` both precisions make, and how many either makes."""


class HasHiddenStates(ABC):
    """A source whose `predict` can also return hidden states."""

    @abstractmethod
    def probed_states(self) -> States | None:
        """Return the layers and the token that probes should read, or None if there are none."""


class HasCheckpoints(ABC):
    """A source whose model may have checkpoints from its training."""

    @abstractmethod
    def checkpoint_logits(self, checkpoint: Path, rows: Sequence[Texts]) -> Array:
        """Return the (rows, outputs) logits that the model in the folder `checkpoint` gives."""


class ScoresWords(ABC):
    """A source that can score every word of a text, for masks and for signals."""

    scores_words = False

    @abstractmethod
    def score_words(self, is_on: bool) -> None:
        """Set `scores_words`, and have the annotators leave notes on every word while it is on."""


class PicksOpinions(ABC):
    """A source whose second opinions are something else than classifiers of the same rows."""

    @abstractmethod
    def opinion_request(self, other: Language | None) -> Request:
        """Return what to ask of a second opinion. `other` is that model, if it is a pipeline."""

    @abstractmethod
    def labels_as_opinion(self, judged: Collection[str]) -> Collection[str]:
        """Return the labels to adopt as a second opinion on a source with the labels `judged`."""


def backend_of(source: Source) -> Backend:
    """Return the source's run time and precision, or the default if it runs no transformer."""
    return source.backend if isinstance(source, HasBackend) else Backend()


def require_backend(source: Source) -> None:
    """Raise SelectiveError if the source is set to a run time that this machine lacks."""
    if isinstance(source, HasBackend):
        source.require_backend()


def switch_word_scores(source: Source, is_on: bool) -> None:
    """Call the source's `score_words` with `is_on`, if it has word scores."""
    if isinstance(source, ScoresWords):
        source.score_words(is_on)
