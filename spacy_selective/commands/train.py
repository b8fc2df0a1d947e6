"""`train`: fine-tune a classifier, and record how it learns the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.atomic import atomic_folder, beside, locked
from ..core.errors import SelectiveError, note
from ..core.keywords import with_keywords
from ..core.outputs import check_output_folder
from ..datasets.dataset import join_datasets
from ..datasets.examples import read_labelled
from ..datasets.tag_examples import read_tags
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
from ..judge.finetuning import add_finetuned
from ..judge.requests import holds_tags, readable_twice
from ..judge.saving import PIPELINE, write_pipeline
from ..training.config import read_config
from ..training.finetune import Recipe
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
    """The accuracy on the held-out rows after each epoch."""
    review: dict[str, dict[str, int]] = field(default_factory=dict)
    """Where the audit rows and the uncertain ones went, if there were any."""
    has_tags: bool = False
    truncated: int = 0
    """Training and held-out rows that are too long for the model to read in full."""


@with_keywords
def train(data: Data | Sequence[Data], output: PathName, options: TrainOptions) -> TrainResult:
    """Fine-tune a classifier on the labelled `data`, and save it as the spaCy pipeline `output`.

    The output also holds the held-out rows, as `heldout.jsonl`, and their gold probability after
    each epoch, as `dynamics.jsonl`. Called again after an interruption, it goes on from the last
    finished epoch. Unless `multi_label` says, the data show whether their labels are tags.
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
    overrides = {"base_model": options.base_model, "epochs": options.epochs, "seed": options.seed}
    recipe = Recipe(**read_config(config, "training", **overrides))
    refuse_to_overwrite(target, data, heldout, config, recipe.base_model)
    refuse_to_overwrite(target / _HELDOUT, data, config)
    refuse_to_overwrite(target / _DYNAMICS, data, heldout, config)
    nlp, reader = blank(options.lang), Reader(options.reading, target)
    has_tags, split_by = options.multi_label, options.split_by
    has_tags = holds_tags(files, reader.options) if has_tags is None else has_tags
    read = read_tags if has_tags else read_labelled
    whole = join_datasets([read(reader, file, None, split_by) for file in files], split_by)
    held = None if heldout is None else read(reader, heldout, whole.inputs, split_by)
    size, renames = options.heldout_size or None, reader.options.renames
    rows = training_rows(whole, held, renames, size=size, split_by=split_by, seed=recipe.seed)
    if same_file(heldout, target / _HELDOUT):  # As when a model is trained again on more rows.
        require_all_kept(target / _HELDOUT, rows.heldout_lines, reader.options)
    checkpoint = beside(target, "checkpoint")
    with locked(target):  # Two runs would share the checkpoint.
        model = add_finetuned(nlp, rows, recipe, checkpoint, options.trust_remote_code)
        with atomic_folder(target, PIPELINE) as folder:
            write_pipeline(nlp, folder)
            write_jsonl(folder / _HELDOUT, rows.heldout_lines)
            write_jsonl(folder / _DYNAMICS, model.dynamics())
        checkpoint.unlink()
    return TrainResult(
        target,
        model.source.labels,
        len(rows.train),
        len(rows.heldout),
        model.losses,
        model.accuracies(),
        rows.review,
        has_tags,
        model.source.count_truncated([*rows.train.texts, *rows.heldout.texts]),
    )
