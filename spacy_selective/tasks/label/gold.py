"""Reads one gold label for each row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import SelectiveError, listed, note, warn
from ...core.header import Header, Request
from ...core.labels import NO_LABEL_FITS, label_key, match_labels
from ...core.numeric import Array
from ...datasets.audits import without_uncertain
from ...datasets.dataset import MINUS_ONE, Dataset, TextRow
from ...datasets.examples import read_labelled, text_columns
from ...datasets.gold import Gold, label_column, read_gold
from ...datasets.new_labels import train_line, typed_rows
from ...io.exports.majority import by_task
from ...io.marks import UNCERTAIN, sample_of
from ...io.rows import Reader, Rows
from ...sources.base import Source
from ..gold import GoldReader, Predict, ReadsRowGold, with_other_labels
from .advice import other_kind_of_model, proposal


class LabelGold(GoldReader, ReadsRowGold):
    """Reads a label, or the rejection of a label, for each text or pair."""

    new_label_effect = "Until the model is taught, its answers to those rows count as mistakes."

    def read(self, reader: Reader, data: Any, request: Request, split_by: str | None) -> Dataset:
        return read_labelled(reader, data, request.inputs, split_by, for_model=True)

    def presence(self, data: Dataset, header: Header) -> tuple[list[str], Array]:
        data = data.among(header.labels)
        labels = with_other_labels(header.labels, data.label_names)
        positions = data.positions(labels)
        truth = (positions[:, None] == np.arange(len(labels))).astype(float)
        for row in np.flatnonzero(positions < 0).tolist():  # Only a wrong label is known.
            truth[row, [data.examples[row].gold.confirms(x) is None for x in labels]] = np.nan
        return labels, truth

    def to_calibrate(self, data: Dataset) -> Dataset:
        data = data.scorable()
        if len(golds := {example.gold for example in without_uncertain(data).examples}) < 2:
            (gold,) = golds
            label = gold.label or f"{gold.rejected} rejected"
            raise SelectiveError(
                f"Every row of {data.name} has the label {label}, which would teach the calibrator "
                "to distrust all others. Give a sample with the usual mix of labels."
            )
        return data

    def check(self, data: Dataset, labels: Sequence[str], predict: Predict) -> Dataset:
        whole = data.for_labels(labels)
        is_outside = typed_rows(whole, labels) | [ex.fits_no_label for ex in whole.examples]
        data = whole.take(~whole.is_uncertain & ~is_outside).among(labels)
        named = [example.label or example.rejected for example in data.examples]
        positions = match_labels(filter(None, named), labels)
        if unknown := sorted(name for name, n in positions.items() if n is None):
            rows = [row for row, name in zip(data.examples, named, strict=True) if name in unknown]
            if data.unknown_is_wrong:
                warn(
                    f"{data.name}: {len(rows)} of {len(data)} rows have a label that the model "
                    f"lacks ({listed(unknown, 5)}). Each is a mistake if it is answered."
                )
                return whole
            if advice := other_kind_of_model(labels, unknown, data.inputs):
                raise SelectiveError(f"{data.name}, {data.unit} {rows[0].line}: {advice}")
            raise SelectiveError(
                f"{data.name}, {data.unit} {rows[0].line}: the model has the labels "
                f"{listed(labels)}, and not {listed(unknown)}. If that is a new label, teach it "
                f"with {train_line(data.name)}. If such rows are out of scope, pass "
                f"--unknown-labels wrong. Otherwise: {proposal(labels, data, positions, predict)}"
            )
        return whole

    def row_reader(
        self, rows: Rows, reader: Reader, source: Source, voting: Sequence[TextRow]
    ) -> Callable[[TextRow], Gold]:
        texts = text_columns(rows, source.settings.inputs, labelled=False)[1]
        column = label_column(replace(rows.columns, rows=voting or rows.columns.rows), texts)
        labels, renames = source.labels, reader.options.renames
        known = {*map(label_key, labels)}
        tasks = {(task[0].line, task[0].task): task for task in by_task(voting)}

        def settled(task: Sequence[TextRow]) -> Gold:
            if column.is_question:  # The model may spell a taxonomy's paths in full.
                gold = read_gold(task, replace(column, whole_paths=True), renames)
                if gold and label_key(gold.label) in known:
                    return gold
            return read_gold(task, column, renames) or Gold()

        def gold_of(row: TextRow) -> Gold:
            if not (task := tasks.get((row.line, row.task)) if voting and row.task else [row]):
                return Gold()
            if sample_of(row.fields) == UNCERTAIN:
                note(f"The uncertain rows of {rows.name} are no sample, and not in the risk.")
                return Gold()
            try:
                gold = settled(task).among(labels)
            except SelectiveError as error:
                warn(f"{rows.name} has rows that are left out of the risk. {error}")
                return Gold()
            if not any(gold) and sample_of(row.fields):
                warn(f"{rows.name} has audit rows without an answer, which may hide mistakes.")
            name = label_key(gold.label or gold.rejected)
            if not any(gold) or name in known or (name == NO_LABEL_FITS and sample_of(row.fields)):
                return gold
            number = label_key(row.as_given.get(column.name))  # Of a class that was given its name.
            if number in known and gold.label:
                return Gold(number)
            if name != MINUS_ONE and gold.label and sample_of(row.fields):
                warn(
                    f"{rows.name} has a new label, {listed([gold.label])}. An answer to such a row "
                    f"counts as a mistake. If it is no typo, teach it: {train_line(rows.name)}"
                )
                return gold
            if name != MINUS_ONE:
                warn(
                    f"{rows.name} has labels other than {listed(labels)}. Those rows are left out "
                    "of the risk. `evaluate --unknown-labels wrong` counts them as mistakes, and "
                    "--label-map renames them."
                )
            return Gold()

        return gold_of
