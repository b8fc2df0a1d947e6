"""Run a pipeline on Ray Data, sending its saved folder through the object store."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import SelectiveError, first_line
from ..datasets.dataset import TextRow
from ..datasets.examples import texts_from
from ..io.columns import Columns, free_names, id_columns
from ..io.options import PathName, ReadOptions
from ..io.recorded import (
    find_recorded,
    recorded_with,
    refuse_double_use,
    require_recorded,
    with_recorded,
)
from ..judge.annotators import columns_read, sources_among
from ..judge.cascade.source import needs_recorded
from ..judge.judge import Judge
from ..judge.opening import open_pipeline
from ..judge.saving import write_pipeline
from ..model.hardware import spacy_device, use_gpu
from .hiding import safe_fields
from .setup import imported_code, set_up


def score_dataset(
    dataset: Any,
    pipeline: PathName,
    *,
    workers: int | None = None,
    text_a: str | None = None,
    text_b: str | None = None,
    component: str | None = None,
    only: Sequence[str] | None = None,
    **map_options: Any,
) -> Any:
    """Return the `ray.data.Dataset` `dataset` with the columns that `apply` adds.

    `pipeline` is a saved pipeline, which each worker loads once. `text_a` and `text_b` name the
    text columns, and `component` chooses among several selective components. `only` names the
    columns to keep. With a mask they are `id`, `redacted` and `mask` by default, as for `apply`.

    A worker starts on each CPU but one, and a cluster that can grow gets more, up to `workers`.
    `map_options`, such as `num_gpus`, go to `map_batches`.
    """
    opened, options = open_pipeline(pipeline, component), ReadOptions(text_a, text_b)
    safe = safe_fields(opened, only or ())
    _require_local_models(opened)
    _import_ray()
    names = columns_read(opened.source, opened.signals)
    found = Columns("The dataset", dataset.columns(), options)
    recorded = find_recorded(found, names)
    if needs_recorded(opened):
        require_recorded(found, names, recorded)
    refuse_double_use(found, recorded)
    texts = found.sparing(recorded.values()).texts(opened.inputs, labelled=False)
    columns = _Read(texts, recorded)
    scored = _map(dataset, opened, columns, workers, {"batch_size": 512, **map_options})
    kept = only or (safe and [*id_columns(dataset.columns()), *safe])
    return scored.select_columns(list(kept)) if kept else scored


def score_on_ray(
    judge: Judge,
    chunks: Iterable[Sequence[TextRow]],
    explain: bool,
    workers: int | None,
    address: str | None,
) -> Iterator[tuple[Sequence[TextRow], Sequence[dict[str, Any]]]]:
    """Score `chunks` of rows on Ray, and yield each chunk with its records, in order.

    Without an `address` or an open connection, a local cluster is started. `workers` limits the
    workers, and `explain` adds each decision's reasons. Raises a SelectiveError if Ray is missing,
    cannot be reached or fails.
    """
    _require_local_models(judge)
    ray = _import_ray()
    import pyarrow as pa

    with _cluster(ray, address), tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        blocks = []
        for chunk in chunks:  # Only what is read goes to the workers. The rows wait on this disk.
            waiting = [(ex.line, ex.fields, ex.texts, ex.original, ex.answers) for ex in chunk]
            spool.write(json.dumps(waiting) + "\n")
            read = [(ex.texts, recorded_with(ex.texts)) for ex in chunk]
            blocks.append(ray.put(pa.table({"chunk": [json.dumps(read)]})))
        if not blocks:
            return
        spool.seek(0)
        dataset = ray.data.from_arrow_refs(blocks)
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        gpu = {"num_gpus": 1} if spacy_device().type != "cpu" else {}
        options = {"batch_size": 1, "fn_kwargs": {"explain": explain}, **gpu}
        scored = _map(dataset, judge, None, workers, options)
        try:
            for line, row in zip(spool, scored.iter_rows(), strict=True):
                chunk = [
                    TextRow(number, fields, tuple(texts), original=original, answers=answers)
                    for number, fields, texts, original, answers in json.loads(line)
                ]
                yield chunk, json.loads(row["chunk"])
        except ray.exceptions.RayError as error:
            cause = first_line(getattr(error, "cause", None) or error)
            raise SelectiveError(f"Ray failed: {cause}. Go on with --resume.") from error


def _require_local_models(judge: Judge) -> None:
    if any(source.is_remote for source in sources_among(judge.source, judge.signals)):
        raise SelectiveError(
            f"{judge.title} waits for an LLM, which Ray's workers would not speed up, and each "
            "would need your key and a cache of its own. Use `apply` with a higher --concurrency."
        )


def _import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray.data
    except ImportError:
        raise SelectiveError(
            "Ray is missing. Install spacy-selective with its `ray` extra."
        ) from None
    return ray


@contextlib.contextmanager
def _cluster(ray: Any, address: str | None) -> Iterator[None]:
    if ray.is_initialized():
        if address:
            raise SelectiveError("This process is already connected to Ray. Leave out `address`.")
        yield
        return
    try:
        local = {} if address else {"include_dashboard": False}
        ray.init(address or "local", logging_level="ERROR", log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise SelectiveError(f"Cannot reach Ray at {address}: {first_line(error)}.") from error
    try:
        yield
    finally:
        ray.shutdown()


@dataclass(frozen=True)
class _Read:
    """The columns of a dataset that the pipeline reads."""

    texts: Sequence[str]
    recorded: Mapping[str, str]


@dataclass(frozen=True)
class _Shipment:
    """What a worker needs to rebuild the pipeline: its files, the component and the user's code."""

    files: dict[str, bytes]
    """The saved pipeline. `Language.to_bytes` would lose patterns, and some components whole."""
    component: str
    code: dict[str, bytes]


def _map(
    dataset: Any,
    judge: Judge,
    columns: _Read | None,
    workers: int | None,
    options: dict[str, Any],
) -> Any:
    ray = _import_ray()
    code = {path.name: path.read_bytes() for path in imported_code}
    shipment = ray.put(_Shipment(_saved_files(judge), judge.source.name, code))
    resource = "GPU" if options.get("num_gpus") else "CPU"
    each = options.get("num_gpus") or options.get("num_cpus") or 1
    # A dataset is read and written by tasks, which would wait for ever if workers held every CPU.
    spare = int(columns is not None and resource == "CPU")
    room = int((ray.cluster_resources().get(resource, 0) - spare) / each)
    if room < 1:
        options = {**options, "num_cpus": 0}
    # The pool starts with what fits now. Its wish for more is what makes a cluster add nodes.
    start = max(min(workers or room, room), 1)
    most = workers if room >= 1 or resource == "GPU" else 1
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=([shipment], columns),
        compute=ray.data.ActorPoolStrategy(min_size=start, max_size=most),
        batch_format="pyarrow",
        **options,
    )


def _saved_files(judge: Judge) -> dict[str, bytes]:
    """Return the saved pipeline's files by relative path. Folders, even empty, end in a slash."""
    with tempfile.TemporaryDirectory() as temporary:
        write_pipeline(judge.source.nlp, folder := Path(temporary))
        return {
            path.relative_to(folder).as_posix() + "/" * path.is_dir(): (
                b"" if path.is_dir() else path.read_bytes()
            )
            for path in sorted(folder.rglob("*"))
        }


class _Worker:
    def __init__(self, shipped: list[Any], columns: _Read | None) -> None:
        ray = _import_ray()
        shipment: _Shipment = ray.get(shipped[0])
        self._gpu = bool(ray.get_gpu_ids())
        self._folder = tempfile.TemporaryDirectory()  # Kept, as a component may read it late.
        folder = Path(self._folder.name)
        for name, source in shipment.code.items():
            (folder / name).write_bytes(source)
        set_up([folder / name for name in shipment.code], gpu=self._gpu)
        (saved := folder / "pipeline").mkdir()
        for name, content in shipment.files.items():
            if name.endswith("/"):
                (saved / name).mkdir()
            else:
                (saved / name).write_bytes(content)
        self._judge = open_pipeline(saved, shipment.component)
        self._columns = columns

    def __call__(self, batch: Any, explain: bool = False) -> Any:
        import pyarrow as pa

        judge = self._judge
        if self._gpu:  # Thinc's device is set for each thread, and Ray calls us from another.
            use_gpu()
        if self._columns is None:
            sent = map(json.loads, batch["chunk"].to_pylist())
            chunks = ([with_recorded(*row) for row in chunk] for chunk in sent)
            return pa.table(
                {"chunk": [json.dumps(judge.records(chunk, explain)) for chunk in chunks]}
            )
        cells = zip(*(batch[name].to_pylist() for name in self._columns.texts), strict=True)
        values = {name: batch[place].to_pylist() for name, place in self._columns.recorded.items()}
        rows = [
            with_recorded(texts_from(row, judge.inputs), {k: v[n] for k, v in values.items()})
            for n, row in enumerate(cells)
        ]
        records = judge.records(rows)
        # Stated, not inferred: a batch in which no row abstains has no reason to infer from.
        verdict = {"calibrated_conf": float, "abstain": bool, "abstain_reason": str}
        schema = pa.schema(
            _arrow_type(judge.task.schema(verdict, judge.decider(judge.source.header())))
        )
        renamed = free_names(batch.column_names, schema.names)
        batch = batch.rename_columns([renamed.get(name, name) for name in batch.column_names])
        added = pa.Table.from_pylist([*map(judge.task.as_written, records)], schema)
        for name in schema.names:
            batch = batch.append_column(name, added[name])
        return batch


def _arrow_type(kind: Any) -> Any:
    import pyarrow as pa

    if isinstance(kind, Mapping):
        return pa.struct([(name, _arrow_type(inner)) for name, inner in kind.items()])
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0]))
    return {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}[kind]
