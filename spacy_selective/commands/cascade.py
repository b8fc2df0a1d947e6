"""`cascade`: join calibrated pipelines, so that a costly one runs only where a cheap one doubts."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..core.connection import refuse_idle_connection
from ..core.errors import SelectiveError, listed
from ..core.keywords import with_keywords
from ..core.outputs import check_output_folder
from ..datasets.audits import as_sample
from ..io.options import Data, PathName, refuse_to_overwrite
from ..io.rows import Reader
from ..judge.cascade.building import MOST_STAGES, fit_cascade, joined, stages_of
from ..judge.fitting import FitJob
from ..judge.gold import read_gold
from ..judge.judge import Judge
from ..judge.opening import judge_of, judges_in, load_pipeline
from ..judge.options import FitOptions
from ..judge.saving import PIPELINE
from ..promises.operating_point import OperatingPoint
from ..serving.setup import imported_code
from .fit_result import FitResult, ledger_for, save_result
from .options import CascadeOptions


@with_keywords
def cascade(
    pipelines: Sequence[PathName], labelled: Data, output: PathName, options: CascadeOptions
) -> FitResult:
    """Join two or three calibrated `pipelines`, the cheapest first, and save them as `output`.

    `labelled` has rows that no stage was trained or calibrated on. Returns what was saved, and what
    it gives on them. Raises CertificationError if they do not support a promise that was requested.
    """
    if isinstance(pipelines, str | PathLike) or not 2 <= len(pipelines) <= MOST_STAGES:
        raise SelectiveError(
            "A cascade joins two or three pipelines. Give them, the cheapest first."
        )
    if (costs := options.costs) and len(costs) != len(pipelines):
        raise SelectiveError(
            f"--cost needs one price for each of the {len(pipelines)} stages, in their order, and "
            f"has {len(costs)}."
        )
    point = OperatingPoint(**vars(options.point), renames=options.reading.renames)
    check_output_folder(Path(output), PIPELINE, None)
    refuse_to_overwrite(output, *pipelines, labelled, *imported_code)
    judge = joined(stages_of([*map(_only_judge, pipelines)], "cascade"))
    refuse_idle_connection()
    fitting = FitOptions(seed=options.seed, method=judge.task.methods[0])
    ledger = ledger_for(output, labelled)
    job = FitJob.of(judge.source.request, fitting, point, has_opinions=False, ledger=ledger)
    reader = Reader(options.reading, output)
    data = read_gold(judge, reader, labelled, options.split_by, options.unknown_labels)
    data = as_sample(data, certifying=point.certifies).scorable()
    summary = fit_cascade(judge, data, job, options.max_calls, costs)
    return save_result(judge, point, Path(output), summary, summary.review)


def _only_judge(pipeline: PathName) -> Judge:
    nlp = load_pipeline(pipeline)
    if len(names := judges_in(nlp)) > 1:
        raise SelectiveError(
            f"{pipeline} has the selective components {listed(names)}, and a stage takes one. In a "
            "copy of it, list the others under `disabled` in config.cfg."
        )
    return judge_of(nlp, None, str(pipeline))
