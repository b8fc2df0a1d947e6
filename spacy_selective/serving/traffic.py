"""Rows without labels, as `apply`, `review` and `monitor` stream them."""

import contextlib
from collections.abc import Iterator

from ..core.errors import warn
from ..datasets.dataset import TextRow
from ..datasets.examples import examples_of, text_columns
from ..io.options import Data, PathName
from ..io.rows import Reader, Rows
from ..judge.gold import rename_labels
from ..judge.judge import Judge
from ..judge.opening import open_pipeline


def open_for_traffic(
    pipeline: PathName, component: str | None, runtime: str | None, reader: Reader
) -> Judge:
    judge, options = open_pipeline(pipeline, component, runtime), reader.options
    if options.label_map:
        rename_labels(judge, (), options.renames, judge.title)
    return judge


def read_traffic(
    reader: Reader, data: Data, judge: Judge
) -> contextlib.AbstractContextManager[Rows]:
    return reader.open(data, spans=judge.source.request.spans and "ents", plain_text=True)


def texts_in(rows: Rows, inputs: str) -> Iterator[TextRow]:
    if not rows.head:
        warn(f"{rows.name} has no rows. If its one line is a text, pass --no-header.")
        return iter(())
    return examples_of(rows, inputs, text_columns(rows, inputs, labelled=False)[1])
