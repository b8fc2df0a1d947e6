"""What training starts from: a Hugging Face model, or the classifier in one of our pipelines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import SelectiveError, listed, note
from ..core.labels import LabelMap, is_chain, is_missing, match_labels
from ..datasets.dataset import Dataset
from ..datasets.training_rows import TrainingRows
from ..model.classifier import Classifier
from ..sources.classifier import SequenceClassifier
from ..sources.history import History, history_of
from ..training.finetune import Recipe, start_classifier
from ..training.objectives import Objective
from .opening import judges_in, load_despite_selectors


@dataclass(frozen=True)
class Base:
    """A Hugging Face model to start from. Its training rows are known only if we saved it."""

    name: str
    history: History
    lang: str = "en"

    @property
    def multi_label(self) -> bool:
        """Whether the base model is known to give tags."""
        return False

    @property
    def stamp(self) -> str:
        """Something that changes when the model under this name is trained again."""
        return ""

    def labels_kept(self, data: Sequence[Dataset]) -> tuple[str, ...]:
        """Return the base model's labels that a model for `data` has too, whatever its rows say."""
        return ()

    def fits_head(self, rows: Dataset) -> bool:
        """Return True if what the head reads can tell these rows' labels before any fine-tuning.

        An encoder embeds a text, but has yet to learn how to compare the two texts of a pair.
        """
        return rows.inputs == "text"

    def start(
        self, data: TrainingRows, objective: Objective, recipe: Recipe, trust: bool
    ) -> Classifier:
        """Return the classifier to train on `data`. `trust` allows a model's custom code."""
        shares = objective.shares(data.train.targets(data.labels))
        embeds = recipe.fit_head and self.fits_head(data.train)
        return start_classifier(recipe, data.labels, trust, shares, embeds=embeds)


@dataclass(frozen=True, kw_only=True)
class PipelineBase(Base):
    """The classifier of a saved pipeline. It keeps its labels, and what its head knows of them."""

    source: SequenceClassifier

    @property
    def multi_label(self) -> bool:
        return self.source.has_tags

    @property
    def stamp(self) -> str:
        return self.source.classifier.fingerprint

    def labels_kept(self, data: Sequence[Dataset]) -> tuple[str, ...]:
        """Return all its labels, unless `data` has none of them, and so is about another task."""
        inputs, labels = self.source.settings.inputs, self.source.labels
        if data[0].inputs != inputs:
            raise SelectiveError(
                f"{self.name} takes {inputs}s, and {data[0].name} holds {data[0].inputs}s. Name "
                "the right columns with --text-a, and for pairs --text-b, or another --base-model."
            )
        names = {name for rows in data for name in rows.label_names}
        return labels if {*match_labels(names, labels).values()} - {None} else ()

    def fits_head(self, rows: Dataset) -> bool:
        return True

    def start(
        self, data: TrainingRows, objective: Objective, recipe: Recipe, trust: bool
    ) -> Classifier:
        source, kept = self.source, self.labels_kept([data.train, data.heldout])
        positions = match_labels(data.labels, kept)
        labels = [*kept, *(name for name in data.labels if positions[name] is None)]
        if not kept:
            note(
                f"{data.train.name} has none of the labels of {self.name}, so the new model has "
                "only its own. To add labels to the old ones, give rows of those too."
            )
        elif absent := [name for n, name in enumerate(kept) if n not in positions.values()]:
            note(
                f"No training row has {listed(absent)}, which the model keeps from {self.name}. "
                "For the old labels to learn from the new rows, give the earlier training file "
                "too. To drop a label, train without --base-model."
            )
        # Of outputs that --label-map has joined, the label goes on from the first.
        origins = [source.output_labels.index(name) if name in kept else None for name in labels]
        options = source.settings.load_options
        options = replace(options, max_length=recipe.max_length or options.max_length)
        return source.classifier.with_outputs(
            labels, origins, options, multi_label=objective.multi_label
        )


def open_base(name: str, renames: LabelMap) -> Base:
    """Return the base model `name`, which is loaded now if it is a spaCy pipeline.

    `renames` applies to its labels. Raises SelectiveError for a pipeline that does not have exactly
    one classifier to train.
    """
    nlp = load_despite_selectors(name)
    if nlp is None:
        return Base(name, replace(history_of(name), base_model=name))
    sources = [judge.source for judge in judges_in(nlp).values()]
    classifiers = [source for source in sources if isinstance(source, SequenceClassifier)]
    if len(classifiers) != 1:
        raise SelectiveError(
            f"{name} is a spaCy pipeline with {len(classifiers) or 'no'} Hugging Face classifiers, "
            "and `train` goes on from one. Give as --base-model a pipeline that `train` made, "
            "calibrated or not, or a Hugging Face model."
        )
    (source,) = classifiers
    # A base model that was trained with this map has the new names, and a swap is not made twice.
    if not (is_chain(renames.model) and renames.model == renames.data):
        names = {old: new for old, new in renames.model.items() if not is_missing(new)}
        source.adopt_labels((), LabelMap(names, {}), name)
    history = replace(source.history.without_dynamics(), added=source.added_labels)
    return PipelineBase(name, history, nlp.lang or Base.lang, source=source)
