"""Stream rows without labels, for `apply`, `review` and `monitor`."""

import contextlib
from collections.abc import Iterator

from ..core.errors import warn
from ..datasets.dataset import TextRow
from ..datasets.examples import examples_of, text_columns
from ..io.options import Data, PathName
from ..io.rows import Reader, Rows
from ..judge.annotators import columns_read
from ..judge.cascade.source import needs_recorded
from ..judge.gold import rename_labels
from ..judge.judge import Judge
from ..judge.opening import open_pipeline


def open_for_traffic(
    pipeline: PathName, component: str | None, runtime: str | None, reader: Reader
) -> Judge:
    """Open a saved pipeline, and return the judge of `component` or of its only selective one.

    `runtime` overrides the stored run time, and the reader's label map renames the labels.
    """
    judge, options = open_pipeline(pipeline, component, runtime), reader.options
    reader.needs_recorded = needs_recorded(judge)
    if options.label_map:
        rename_labels(judge, (), options.renames, judge.title)
    return judge


def read_traffic(
    reader: Reader, data: Data, judge: Judge
) -> contextlib.AbstractContextManager[Rows]:
    """Return a context manager for the rows of `data`, which may also be plain lines of text."""
    reader.recorded = columns_read(judge.source, judge.signals)
    reader.needs_recorded = needs_recorded(judge)
    return reader.open(data, spans=judge.task.traffic_spans, plain_text=True)


def texts_in(rows: Rows, inputs: str) -> Iterator[TextRow]:
    """Return an iterator over `rows` with their texts: one each, or two if `inputs` is `pair`.

    Warns if there are no rows.
    """
    if not rows.head:
        warn(f"{rows.name} has no rows. If its one line is a text, pass --no-header.")
        return iter(())
    return examples_of(rows, inputs, text_columns(rows, inputs, labelled=False)[1])
