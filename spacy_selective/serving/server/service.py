"""What the server does with one pipeline, apart from HTTP."""

import asyncio
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import SelectiveError, SelectiveWarning, WarnOnce, note
from ...core.identity import digest
from ...io.columns import id_columns
from ...io.docs import forgetting_words
from ...judge.annotators import sources_among
from ...judge.judge import Judge
from ...sources.fixed_texts import TEXTS
from ...tasks.view import Record
from ..batching import Batcher, RowFailure
from ..hiding import hides_text
from ..layout import Layout
from . import refusals
from .label_studio import Form
from .log import Log
from .metrics import Metrics
from .refusals import Refusal
from .rows import RowReader
from .schema import components, record_types

_TASKS_AT_ONCE = 64


class Service:
    """Answers the requests for one pipeline. Each public coroutine takes or gives a JSON body."""

    def __init__(self, judge: Judge, layout: Layout, log: Log | None) -> None:
        """Score one row, so that a pipeline that cannot run raises SelectiveError now."""
        self._judge, self._layout, self._log = judge, layout, log
        self._hides, self._reader, self._warn_once = hides_text(judge), RowReader(judge), WarnOnce()
        if log and self._hides and "text" not in layout.named:
            raise SelectiveError(
                "--log would store the text that the mask hides, since `review` and `monitor` need "
                "it. If you mean that, ask for it: --only text --only redacted. Responses then "
                "have the text too."
            )
        self.name, types = Path(judge.title).resolve().name, record_types(judge, layout)
        self._fields = [name for name in types if name in (layout.kept(()) or types)]
        self.schemas = components(types, judge.source.labels, layout, self._reader)
        self._control = judge.task.review.question(self._warm_up()).control
        known_by = [judge.source.header().fingerprint, judge.selector and judge.selector.signature]
        self._version = f"{self.name}-{digest(map(str, known_by)) % 16**8:08x}"
        self._has_met_label_studio = False
        self.rows = 0
        """The rows and tasks that have been scored."""
        self.metrics = Metrics(judge.task.view)
        self.batcher = Batcher(judge, layout.explain, self.metrics.batches.observe)
        if log:
            log.begin()

    def _warm_up(self) -> Record:
        judge, reader = self._judge, self._reader
        fields = dict.fromkeys(reader.texts, TEXTS[0]) | dict.fromkeys(reader.columns)
        rows = [reader.row(fields, 0).texts]
        for source in sources_among(judge.source, judge.signals):
            if source.is_remote:  # The row may not reach it in a cascade.
                source.predict(source.batch(source.nlp, rows), None, None)
        with warnings.catch_warnings(action="ignore", category=SelectiveWarning):  # About this row.
            return judge.records(rows)[0]

    async def score(self, body: Mapping[str, Any], *, is_traffic: bool) -> Record:
        """Return what `apply` writes for the rows. Only traffic is counted and logged."""
        rows, layout = self._reader.rows(body), self._layout
        try:
            records = await self.batcher.records([row.texts for row in rows])
        except RowFailure as failure:
            raise Refusal(422, str(failure), failure.position) from None
        scored = list(zip(rows, records, strict=True))
        kept = layout.kept(id_columns(name for row in rows for name in row.fields))
        try:
            lines = layout.lines(scored, kept, check=is_traffic)
        except SelectiveError as error:
            raise Refusal(422, str(error)) from None
        self.rows += len(rows)
        if is_traffic:
            self.metrics.count(records)
        if is_traffic and self._log:
            logged = layout.lines(scored, ()) if kept and not self._hides else lines
            if not self._log.append(rows, logged, self._reader.texts):
                self.metrics.unlogged.inc(len(rows))
        return {"results": lines}

    async def info(self) -> Record:
        """Return the labels, the fields and the promises that are in force now."""
        return await self.batcher.apart(self._info)

    def _info(self) -> Record:
        judge = self._judge
        with forgetting_words(judge.source.nlp):
            policy = judge.policy
        return {
            "pipeline": self.name,
            "component": judge.source.name,
            "model_version": self._version,
            "texts": self._reader.texts,
            "columns": self._reader.columns,
            "fields": self._fields,
            "labels": judge.source.labels,
            "threshold": policy.overall.value,
            "promises": [certificate.describe() for certificate in policy.certificates],
            "operating_point": policy.to_dict(),
            "limits": {
                "body_bytes": refusals.BODY_BYTES,
                "rows": refusals.ROWS,
                "row_characters": refusals.ROW_CHARS,
                "queued_requests": refusals.QUEUED_REQUESTS,
            },
        }

    async def setup(self, body: Mapping[str, Any]) -> Record:
        """Tell Label Studio the model's version, or refuse a project that we cannot fill in."""
        self._form(body.get("schema"))
        if not self._has_met_label_studio:
            self._has_met_label_studio = True
            note(f"Label Studio has connected. To sort by score, name the model {self._version}.")
        return {"model_version": self._version}

    async def predict(self, body: Mapping[str, Any]) -> Record:
        """Return a prediction for each of Label Studio's tasks."""
        form, results = self._form(body.get("label_config")), list[Record]()
        if not isinstance(tasks := body.get("tasks"), list):
            raise Refusal(422, 'The body needs "tasks", a list as Label Studio sends it.')
        for start in range(0, len(tasks), _TASKS_AT_ONCE):
            some = tasks[start : start + _TASKS_AT_ONCE]
            results += await asyncio.gather(*(self._prediction(form, task) for task in some))
        self.rows += len(results)
        return {"results": results, "model_version": self._version}

    async def _prediction(self, form: Form, task: Any) -> Record:
        """Give a bad task an empty prediction, since an error would cost all tasks theirs."""
        try:
            row = self._reader.row(form.fields(task), 0)
            (record,) = await self.batcher.records([row.texts])
            found = form.prediction(self._judge, record, row.texts[0], quotes=not self._hides)
        except (Refusal, RowFailure):
            self._warn_once(
                "A task from Label Studio could not be scored, and got an empty prediction. To see "
                "why, post the data of such a task to /score."
            )
            found = {"result": [], "score": None}
        return found | {"model_version": self._version}

    def _form(self, xml: Any) -> Form:
        labels: Sequence[str] = self._judge.source.labels
        try:
            if self._layout.placeholders:
                raise Refusal(422, "--placeholders hides the offsets that Label Studio needs.")
            return Form.of(xml, self._control, labels, self._reader.texts)
        except Refusal as refusal:  # Label Studio shows only the status, and points to our log.
            self._warn_once(f"Label Studio was refused. {refusal}")
            raise
