"""`monitor`: whether new traffic is still like the calibration, and the promise still stands."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError, clipped, warn
from ..core.identity import content_keys
from ..core.keywords import with_keywords
from ..core.outputs import check_output_folder
from ..core.progress import run_rows
from ..datasets.dataset import Dataset, TextRow
from ..datasets.gold import one_sided
from ..io.options import Data, PathName, refuse_to_overwrite, several
from ..io.rows import Reader
from ..judge.gold import read_gold
from ..judge.judge import Judge
from ..reporting.findings import findings, next_steps
from ..reporting.pages import template
from ..reporting.shift import Profile, compare, scored_share
from ..reviewing.auditing import audit
from ..reviewing.subjects import Lowest, subjects_of, typical_words
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic, read_traffic, texts_in
from ..sources.base import Texts
from ..tasks.view import Record
from .options import MonitorOptions

_VERSION = 1
_KIND = "monitor report"
_GROUPED, _ROWS_PER_SUBJECT, _MOST_SUBJECTS, _SHOWN = 400, 12, 8, 4


@with_keywords
def monitor(
    pipeline: PathName, data: Data | Sequence[Data], output: PathName, options: MonitorOptions
) -> dict[str, Any]:
    """Write monitor.json and monitor.html, and return what the first holds.

    `data` is new traffic, raw or as `apply` wrote it. `reviewed` has answers to `review`'s tasks,
    the oldest file first.
    """
    target, reader = Path(output), Reader(options.reading, output)
    files = (
        []
        if options.reviewed is None
        or (isinstance(options.reviewed, list | tuple) and not options.reviewed)
        else several(options.reviewed)
    )
    if not files and (reader.options.label or options.unknown_labels != "refuse"):
        raise SelectiveError("--label and --unknown-labels are about a file given as --reviewed.")
    check_output_folder(target, _KIND)
    refuse_to_overwrite(target, pipeline, data, files, *imported_code)
    judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
    traffic = _Traffic(judge)
    is_workbook = any(
        isinstance(own, str | Path) and str(own).lower().endswith(".xlsx") for own in several(data)
    )
    answers = _read_reviewed(judge, reader, files, options.unknown_labels, is_workbook)
    for source in several(data):
        with read_traffic(reader, source, judge) as rows:
            examples = texts_in(rows, judge.inputs)
            run_rows(f"Reading {rows.name}", examples, traffic.see, lambda example: example.texts)
            traffic.names.append(rows.name)
    shift, risk = traffic.shift(), asdict(audit(judge, answers))
    reasons = [name for name, own in (("shift", shift), ("risk", risk)) if _has_alarm(own)]
    found = {
        "format_version": _VERSION,
        "alarm": bool(reasons),
        "reasons": reasons,
        "pipeline": judge.title,
        "unit": judge.task.words.watched_unit,
        "answered": judge.task.words.answered or "answered",
        "operating_point": judge.policy.to_dict(),
        "shift": shift,
        "risk": risk,
    }
    found |= {"findings": findings(found), "next_steps": next_steps(found)}
    content = json.dumps(found, indent=1, allow_nan=False)
    with atomic_folder(target, _KIND) as draft:
        (draft / "monitor.json").write_text(content, "utf-8")
        page = template("monitor.html.jinja").render(found)
        (draft / "monitor.html").write_text(page, "utf-8", errors="replace")
    return dict(json.loads(content))


def _has_alarm(part: dict[str, Any]) -> bool:
    return any(check["alarm"] for check in part["checks"])


def _read_reviewed(
    judge: Judge, reader: Reader, files: Sequence[Data], unknown_labels: str, is_sheet_taken: bool
) -> list[Dataset]:
    """The flags on how a table is laid out are about the traffic, and JSON is always Unicode."""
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


class _Traffic:
    """Counts of any number of rows, and a sample of the unfamiliar ones."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._selector = judge, judge.calibrated
        self._labels = self._selector.header.labels
        self._thresholds = self._selector.policy.thresholds(self._labels)
        self._profile = Profile(np.zeros(len(self._labels)))
        self._unfamiliar = Lowest[Texts](_GROUPED)
        self._counts, self._decisions = Counter[str](), Counter[tuple[str, bool]]()
        self._hides_text = bool(judge.safe_fields)
        self.names: list[str] = []

    def see(self, chunk: Sequence[TextRow]) -> None:
        task = self._judge.task
        records = [self._recorded(row) for row in chunk]
        missing = [row.texts for row, own in zip(chunk, records, strict=True) if own is None]
        scored = iter(self._judge.records(missing) if missing else ())
        self._counts.update(rows=len(chunk), scored_again=len(missing))
        verdicts, draws = [], 0
        for row, record in zip(chunk, records, strict=True):
            every = task.view.watched(fields := record or next(scored))
            self._counts["truncated"] += bool(fields.get("truncated"))
            own = [verdict for verdict in every if _is_judged(verdict)]
            self._counts["unscored"] += sum(map(task.view.counts_for_coverage, every)) - len(own)
            self._decisions.update(
                [("abstain", any(v["abstain"] for v in every))] * bool(record and every)
            )
            verdicts += own
            draws += bool(own)
            if any(verdict["abstain_reason"] == "unfamiliar" for verdict in own):
                shown = [fields["redacted"]] if "redacted" in fields else row.texts
                key = int(content_keys([row.texts])[0])
                self._unfamiliar.add(key, key, tuple(clipped(text, 2000) for text in shown))
        self._profile.add(
            np.array([task.view.position_of(verdict) for verdict in verdicts], dtype=np.int64),
            np.array([verdict["calibrated_conf"] for verdict in verdicts]),
            np.array([not verdict["abstain"] for verdict in verdicts]),
            np.array([verdict["abstain_reason"] == "unfamiliar" for verdict in verdicts]),
            draws,
        )

    def _recorded(self, row: TextRow) -> Record | None:
        """What `apply` wrote on it, unless this pipeline would not have written that."""
        task = self._judge.task
        # What a mask hides is not shown here either, so such rows are masked again.
        if self._hides_text or (record := task.view.parse(row.fields)) is None:
            return None
        for verdict in filter(_is_judged, task.view.watched(record)):
            at = task.view.position_of(verdict)
            passes = at is not None and verdict["calibrated_conf"] > self._thresholds[at]
            if at is None or (
                verdict["abstain_reason"] != "unfamiliar" and passes == verdict["abstain"]
            ):
                self._counts["foreign"] += 1
                return None
        return record

    def shift(self) -> dict[str, Any]:
        now, scores, names = self._profile, self._selector.sample.watched, ", ".join(self.names)
        if not self._counts["rows"]:
            raise SelectiveError(
                f"{names} has no rows to monitor. Check what should have filled it."
            )
        if foreign := self._counts["foreign"]:
            warn(
                f"{foreign} rows of {names} were decided by another pipeline or threshold, and are "
                "scored again. The others may be too: give the raw rows to be sure."
            )
        then = Profile(np.zeros(len(self._labels)))
        answered, groups = self._selector.answered(scores), int(scores.first.sum())
        then.add(scores.predicted, scores.confidence, answered, ~scores.familiar, groups)
        has_limits = bool(self._selector.policy.limits)
        checks = compare(then, now, self._labels, has_unfamiliar=has_limits) if now.count else []
        rows, omissions = self._counts["rows"], self._selector.sample.omissions
        usual = 1 - omissions.silent / omissions.texts if omissions.texts else None
        if usual is None and (self._judge.task.judges_every_row or not now.count):
            usual = 1.0
        if usual is not None:
            checks.append(scored_share(usual, omissions.texts or groups, now.draws, rows))
        if (side := one_sided(self._decisions)) and any(check["alarm"] for check in checks):
            warn(f"{names} has {side[1]}. If `apply --abstained` split them, give both files.")
        return {
            "files": self.names,
            "rows": self._counts["rows"],
            "rows_scored_now": self._counts["scored_again"],
            "predictions": now.count,
            "unscored": self._counts["unscored"],
            "truncated": self._counts["truncated"],
            "calibration_predictions": then.count,
            "checks": checks,
            "confidences": {
                "then": (then.confidences / then.count).tolist(),
                "now": (now.confidences / max(now.count, 1)).tolist(),
            },
            "unfamiliar_subjects": self._subjects() if has_limits else None,
        }

    def _subjects(self) -> list[dict[str, Any]]:
        if not (rows := self._unfamiliar.items()):
            return []
        count = min(-(-len(rows) // _ROWS_PER_SUBJECT), _MOST_SUBJECTS)
        subjects = subjects_of(self._judge, rows, count, seed=0)
        words = typical_words(rows, subjects, self._judge.source.nlp.lang or "")
        return [
            {
                "words": words[subject],
                "share": size / len(rows),
                "examples": [
                    [clipped(text, 300) for text in rows[at]]
                    for at in np.flatnonzero(subjects == subject)[:_SHOWN]
                ],
            }
            for subject, size in Counter(subjects.tolist()).most_common()
        ]


def _is_judged(verdict: Record) -> bool:
    return verdict["calibrated_conf"] is not None and verdict["abstain_reason"] != "truncated"
