"""`monitor`: whether new traffic is still like the calibration, and the promise still stands."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError
from ..core.keywords import with_keywords
from ..core.options import flags_for
from ..core.outputs import check_output_folder, free_name
from ..core.progress import run_rows
from ..datasets.dataset import Dataset
from ..io.options import Data, PathName, ReadOptions, refuse_to_overwrite, several
from ..io.rows import Reader
from ..judge.gold import read_gold
from ..judge.judge import Judge
from ..judge.options import Component, Runtime
from ..reporting.monitoring import CLUSTERS, Monitoring
from ..reporting.pages import write_page
from ..reviewing.auditing import audit
from ..reviewing.clusters import spare_clusters
from ..reviewing.traffic import Traffic
from ..serving.hiding import guarding_text, hides_text, require_raw_text
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic, read_traffic, texts_in
from .json_result import JsonResult
from .options import MonitorOptions

_KIND = "monitor report"
_TASKS = 60
"""Three for each cluster, which is enough to learn whether it has a new label."""


@with_keywords
def monitor(
    pipeline: PathName, data: Data | Sequence[Data], output: PathName, options: MonitorOptions
) -> JsonResult[Monitoring]:
    """Check whether new traffic has shifted, and whether audits bear out the pipeline's promises.

    `data` is new traffic, raw or as `apply` wrote it. `reviewed` has answers to `review`'s tasks,
    the oldest file first. An audit of this traffic also gives each label's true share of it.

    Writes monitor.json and monitor.html into the folder `output`, with the
    clusters of rows that abstain in `clusters/`, and returns a dict of what the first holds. If the
    pipeline has a mask, `data` must have the raw text, and no file or message quotes any of it.
    """
    target, reader = Path(output), Reader(options.reading, output)
    given = options.reviewed
    files = (
        [] if given is None or (isinstance(given, list | tuple) and not given) else several(given)
    )
    if not files and (reader.options.label or options.unknown_labels != "refuse"):
        raise SelectiveError("--label and --unknown-labels are about a file given as --reviewed.")
    check_output_folder(target, _KIND)
    spare_clusters(target)
    refuse_to_overwrite(target, pipeline, data, files, *imported_code)
    judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
    is_workbook = any(
        isinstance(x, str | Path) and str(x).lower().endswith(".xlsx") for x in several(data)
    )
    with guarding_text(judge):
        answers = _read_reviewed(judge, reader, files, options.unknown_labels, is_workbook)
        traffic, names = Traffic(judge, answers, hides_text=hides_text(judge)), []
        clustering, abstentions = traffic.clustering, [0]
        for source in several(data):
            with read_traffic(reader, source, judge) as rows:
                require_raw_text(rows, judge)
                examples = texts_in(rows, judge.inputs)
                run_rows(f"Reading {rows.name}", examples, traffic.see, lambda row: row.texts)
                names.append(rows.name)
                abstentions.append(clustering.abstentions if clustering else 0)
        shift, risk = traffic.shift(names), audit(judge, answers, traffic.labels.keys)
        shares = traffic.labels.shares()
    # After `apply --abstained`, one file has all the rows that `review --like` can draw.
    richest = several(data)[int(np.diff(abstentions).argmax())]
    command = _review_command(pipeline, richest, target, options)
    with atomic_folder(target, _KIND) as draft:
        clusters = clustering.write(draft) if clustering else []
        about = judge.title, judge.task.words, judge.policy
        result = JsonResult(Monitoring(*about, shift, risk, shares, clusters, command))
        result.write(draft / "monitor.json")
        write_page(draft / "monitor.html", found=result.typed)
        spare_clusters(target)  # Someone may have saved one while the rows were being scored.
    return result


def _review_command(pipeline: PathName, data: Data, target: Path, options: MonitorOptions) -> str:
    """Return the command line that reads `data` as this run did, and writes to a free name."""
    is_file = isinstance(data, str | PathLike) and Path(data).exists()
    words = ["spacy-selective", "review", str(pipeline), str(data) if is_file else "TRAFFIC_FILE"]
    words += ["--like", str(target / CLUSTERS), "--uncertain", str(_TASKS), "--audit", "0"]
    words += flags_for(vars(options.reading) | {"label": None}, ReadOptions)
    words += flags_for(vars(options), Component, Runtime)
    words += [f"--code={file}" for file in imported_code]
    return shlex.join([*words, "--output", free_name("new_tasks", ".xlsx")])


def _read_reviewed(
    judge: Judge, reader: Reader, files: Sequence[Data], unknown_labels: str, is_sheet_taken: bool
) -> list[Dataset]:
    """Read reviewed files. Options on a table's layout are for the traffic, so they are dropped."""
    options, found = reader.options, []
    for file in files:
        encoding = None if str(file).lower().endswith((".json", ".jsonl")) else options.encoding
        sheet = None if is_sheet_taken else options.sheet
        reader.options = replace(
            options, delimiter=None, no_header=False, encoding=encoding, sheet=sheet
        )
        found.append(read_gold(judge, reader, file, None, unknown_labels, is_first=False))
    reader.options = options
    return found
