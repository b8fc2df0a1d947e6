"""`train`: fine-tune a classifier, and record how it learns the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.atomic import atomic_folder, beside, locked
from ..core.errors import SelectiveError, note
from ..core.keywords import with_keywords
from ..core.outputs import check_output_folder
from ..datasets.neighbour_rows import NEIGHBOURS, neighbour_lines
from ..datasets.peeking import holds_tags
from ..datasets.training_rows import training_rows
from ..io.docs import blank
from ..io.options import (
    Data,
    PathName,
    refuse_to_overwrite,
    same_file,
)
from ..io.output.in_place import require_all_kept
from ..io.output.writing import write_jsonl
from ..io.rows import Reader
from ..judge.base_model import open_base
from ..judge.finetuning import add_finetuned
from ..judge.requests import readable_twice
from ..judge.saving import PIPELINE, write_pipeline
from ..training.config import read_config
from ..training.finetune import Recipe
from ..training.objectives import objective_for
from .options import TrainOptions

_HELDOUT, _DYNAMICS = "heldout.jsonl", "dynamics.jsonl"


@dataclass(frozen=True)
class TrainResult:
    """What `train` saved, and how the training went."""

    output: Path
    labels: tuple[str, ...]
    train_rows: int
    heldout_rows: int
    losses: list[float]
    heldout_accuracies: list[float]
    """The accuracy on the held-out rows at each of the `stages`. The last is the saved model's."""
    review: dict[str, dict[str, int]] = field(default_factory=dict)
    """Where the audit rows and the uncertain ones went, if there were any."""
    has_tags: bool = False
    truncated: int = 0
    """Training and held-out rows that are too long for the model to read in full."""
    kept_epoch: int | None = None
    """The epoch whose encoder was saved, if `train` chose it. 0 is the base model's encoder."""

    @property
    def stages(self) -> list[str]:
        """What each of `losses` and `heldout_accuracies` is about: an epoch, or the saved model."""
        if self.kept_epoch is None:
            return [str(epoch + 1) for epoch in range(len(self.losses))]
        return [*map(str, range(len(self.losses) - 1)), "saved"]


@with_keywords
def train(data: Data | Sequence[Data], output: PathName, options: TrainOptions) -> TrainResult:
    """Fine-tune a classifier on the labelled `data`, and save it as the spaCy pipeline `output`.

    The output also holds the held-out rows, as `heldout.jsonl`, and their gold probability after
    each epoch, as `dynamics.jsonl`. Called again after an interruption, it goes on from the last
    finished epoch. Unless `multi_label` says, the data show whether their labels are tags.
    `base_model` can be a pipeline that `train` or `calibrate` saved, which then learns further.
    Returns the labels, the row counts, and each epoch's loss and held-out accuracy.
    """
    target, heldout, config = Path(output), options.heldout, options.config
    check_output_folder(target, PIPELINE)
    files = readable_twice(data)
    # As project.yml has it, unless it is given a held-out file.
    if any(same_file(file, heldout) for file in files):
        if options.heldout_size is None:
            note(f"{heldout} is the training file, so the held-out rows are split off from it.")
        heldout = None
    if heldout is not None and options.heldout_size:
        raise SelectiveError("Give --heldout or --heldout-size, not both.")
    base_model = options.base_model and str(options.base_model)
    overrides = {"base_model": base_model, "epochs": options.epochs, "seed": options.seed}
    recipe = Recipe(**read_config(config, "training", **overrides))
    refuse_to_overwrite(target, data, heldout, config, recipe.base_model)
    refuse_to_overwrite(target / _HELDOUT, data, config)
    refuse_to_overwrite(target / _DYNAMICS, data, heldout, config)
    refuse_to_overwrite(target / NEIGHBOURS, data, heldout, config)
    base, split_by = open_base(recipe.base_model, options.reading.renames), options.split_by
    lang = base.lang if options.lang == TrainOptions.lang else options.lang
    nlp, reader = blank(lang), Reader(options.reading, target)
    has_tags = options.multi_label
    if has_tags is None:
        has_tags = base.multi_label or holds_tags(files, reader.options)
    objective = objective_for(has_tags)
    datasets = [objective.read(reader, file, None, split_by) for file in files]
    inputs = datasets[0].inputs
    held = None if heldout is None else objective.read(reader, heldout, inputs, split_by)
    rows = training_rows(
        datasets,
        held,
        reader.options.renames,
        size=options.heldout_size or None,
        split_by=split_by,
        seed=recipe.seed,
        seen=base.history.trained,
        known=base.labels_kept(datasets),
    )
    if same_file(heldout, target / _HELDOUT):  # As when a model is trained again on more rows.
        require_all_kept(target / _HELDOUT, rows.heldout_lines, reader.options)
    checkpoint = beside(target, "checkpoint")
    with locked(target):  # Two runs would share the checkpoint.
        model = add_finetuned(
            nlp,
            rows,
            objective,
            base,
            recipe,
            checkpoint,
            options.trust_remote_code,
            options.long_texts,
        )
        with atomic_folder(target, PIPELINE) as folder:
            write_pipeline(nlp, folder)
            write_jsonl(folder / _HELDOUT, rows.heldout_lines)
            write_jsonl(folder / _DYNAMICS, model.dynamics())
            neighbours = neighbour_lines(rows.train, rows.heldout)
            if neighbours or (target / NEIGHBOURS).exists():  # An earlier run's must not stay.
                write_jsonl(folder / NEIGHBOURS, neighbours)
        checkpoint.unlink(missing_ok=True)
    return TrainResult(
        target,
        model.source.labels,
        len(rows.train),
        len(rows.heldout),
        [epoch.loss for epoch in model.run.epochs],
        model.accuracies(),
        rows.review,
        has_tags,
        model.source.count_truncated([*rows.train.texts, *rows.heldout.texts]),
        model.run.kept,
    )
