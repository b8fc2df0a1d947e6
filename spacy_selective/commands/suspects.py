"""`suspects`: rank labelled rows by the probability that their label is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import SelectiveError
from ..core.keywords import with_keywords
from ..datasets.dataset import Dataset
from ..datasets.peeking import holds_tags
from ..io.docs import blank
from ..io.options import Data, PathName
from ..io.rows import Reader
from ..judge.requests import readable_twice
from ..mislabels.kinds import kind_of
from ..mislabels.scoring import Scorer
from ..mislabels.search import check_size, search
from ..mislabels.sheet import Sheet
from ..reviewing.files import TaskFiles, noting_bad_rows, spare_work
from ..sources.history import history_of
from .options import SuspectsOptions
from .suspects_tasks import tasks_for

_WORTH_A_LOOK = 0.2


@dataclass(frozen=True)
class SuspectsResult:
    """What `suspects` found, and what it wrote."""

    files: tuple[Path, ...]
    """The tasks, and for Label Studio the labelling XML."""
    to: str
    rows: int
    """The number of labelled rows that were ranked."""
    written: int
    wrong: float
    """The estimated number of wrong labels, which is the sum of all rows' suspicion."""
    wrong_interval: tuple[float, float]
    """The likely range of that number."""
    to_check: int
    """The number of written rows, from the top, that have a suspicion of 0.2 or more."""
    wrong_to_check: float
    """The estimated number of wrong labels among those."""


@with_keywords
def suspects(
    data: Data | Sequence[Data], output: PathName, options: SuspectsOptions
) -> SuspectsResult:
    """Write the labelled rows of `data` as tasks, with the one most likely to be wrong first.

    Each has the user's columns, the label that the other rows suggest as `suggested`, and the
    probability that its own label is wrong as `suspicion`. `train` takes the answers after `data`,
    and so does this function, for a second round. Returns the files and the estimated number of
    wrong labels. A file is replaced only if nobody has changed it since it was written.
    """
    if options.seed < 0 or (options.top is not None and options.top < 1):
        raise SelectiveError("--top must be 1 or more, and --seed cannot be negative.")
    files, reader = readable_twice(data), Reader(options.reading, output)
    written = TaskFiles(Path(output), options.to, files, options.base_model)
    if reader.options.skip_bad_rows:
        spare_work(reader.side_file)
    lang, has_tags = blank(options.lang).lang, options.multi_label
    has_tags = holds_tags(files, reader.options) if has_tags is None else has_tags
    kind = kind_of(has_tags=has_tags)
    with noting_bad_rows(reader):
        given = [kind.objective.read(reader, file, None, options.split_by) for file in files]
    sheet = Sheet.of(given, reader.options.renames, options.split_by)
    check_size(sheet.rows, sheet.data.name)
    _require_unseen(options.base_model, sheet.data)
    scorer = Scorer(kind, options.base_model, str(lang), options.trust_remote_code, options.seed)
    found = search(kind, sheet.rows, scorer.score, options.seed, (sheet.is_checked, sheet.before))
    order = np.argsort(-found.wrong, kind="stable")[: options.top]
    tasks = tasks_for(kind, sheet, found, order.tolist(), reader)
    written.write(tasks, tasks[0].question.options)
    likely = found.wrong[order][found.wrong[order] >= _WORTH_A_LOOK]
    return SuspectsResult(
        written.files,
        written.to,
        len(found.wrong),
        len(tasks),
        float(found.wrong.sum()),
        found.interval,
        len(likely),
        float(likely.sum()),
    )


def _require_unseen(base_model: str | None, data: Dataset) -> None:
    """Refuse a model of ours that may have learnt the wrong labels, and would vouch for them."""
    if base_model and (
        Path(base_model, "config.cfg").is_file()
        or history_of(str(base_model)).trained.find(data.keys).any()
    ):
        raise SelectiveError(
            f"`suspects` cannot use {base_model}. It takes a Hugging Face model that was not "
            f"trained on the rows of {data.name}, since one that was has learnt their wrong "
            "labels. Leave out --base-model."
        )
