"""What is measured of spans."""

from typing import cast

from spacy.tokens import Span

from ...calibration.selector import Decisions
from ...calibration.spans import ANNOTATOR
from ...core.numeric import Array
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...promises.checking import Trials
from ...promises.mask import Mask
from ...reporting.evaluation import LeftForPeople
from ...reporting.figures import TaskFigures
from ...reporting.summary import Case
from ...sources.doc_spans import DocSpans
from ..measures import Graded, Measures, Rerun
from ..view import Record
from .gold import gold_positions
from .masks import MaskedFile
from .render import render_stretch

_CONTEXT_TOKENS, _MOST_CHARS_SHOWN = 20, 3000


class SpanMeasures(Measures):
    """Breaks metrics down by annotator, and adds the figures of a mask to reports."""

    source: DocSpans

    @property
    def title(self) -> str:
        return "spans"

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        found = _under_mask(graded, decisions, data)
        return {} if found is None else {Mask.rule: found.trials}

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        found = _under_mask(graded, decisions, data)
        return [] if found is None else [found.figures()]

    def left_for_people(self, graded: Graded, decisions: Decisions, data: Dataset) -> LeftForPeople:
        rows = set(graded.table.rows[~decisions.answered].tolist())
        if self.source.settings.unjudged != "keep":
            rows.update(graded.unscored.tolist())
        return LeftForPeople(len(rows), len(data))

    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        labels = (*table.header.labels, None)  # No gold span there has the position -1.
        columns = (table.rows, table.offsets.tolist(), table.gold, table.columns[ANNOTATOR])
        return table, [
            {"text": data.texts_at(row)[0][start:end], "line": data.examples[row].line}
            | {"start": start, "end": end, "label": labels[gold], "annotator": annotator}
            for row, (start, end), gold, annotator in zip(*columns, strict=True)
        ]

    def mistakes(self, table: SignalTable, data: Dataset, rerun: Rerun) -> list[Case]:
        # A long text often holds many of them, and is run only once.
        reruns, cases = {row: rerun(data.texts_at(row)) for row in set(table.rows)}, []
        for row, (start, end), label in zip(
            table.rows, table.offsets.tolist(), table.predicted, strict=True
        ):
            (doc, verdicts), (text,) = reruns[row], data.texts_at(row)
            near = [x for x in data.examples[row].spans if x.start < end and start < x.end]
            gold = ", ".join(f"{text[span.start : span.end]} ({span.label})" for span in near)
            mistake = cast(Span, doc.char_span(start, end, alignment_mode="expand"))
            stretch = doc[max(mistake.start - _CONTEXT_TOKENS, 0) : mistake.end + _CONTEXT_TOKENS]
            shown = [(x.span, x.calibrated_conf, x.abstain) for x in verdicts]
            html = render_stretch(stretch, shown) if len(stretch.text) < _MOST_CHARS_SHOWN else ""
            predicted = f"{text[start:end]} ({table.header.labels[label]})"
            cases.append(Case((), predicted, gold or "nothing", html=html))
        return cases

    def facets(self, table: SignalTable) -> dict[str, Array]:
        return {"annotators": table.columns[ANNOTATOR]}


def _under_mask(graded: Graded, decisions: Decisions, data: Dataset) -> MaskedFile | None:
    header = graded.table.header
    if not (cuts := decisions.policy.values_of(Mask.rule, header.labels)):
        return None
    return MaskedFile(
        cuts, data, graded.words, gold_positions(data.label_names, header), header.labels
    )
