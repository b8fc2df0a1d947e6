"""`distill`: put a tiny student in front of a pipeline, and certify how little it changes."""

import heapq
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from ..core import limits
from ..core.errors import CertificationError, SelectiveError, note
from ..core.keywords import with_keywords
from ..core.labels import label_text
from ..core.outputs import check_output_folder
from ..datasets.gold import Decision, earlier_decisions, one_sided
from ..io.marks import GROUP, UNCERTAIN, sample_of
from ..io.options import Data, PathName, refuse_to_overwrite, several
from ..io.recorded import require_recorded
from ..io.rows import Reader
from ..judge.cascade.building import stages_of
from ..judge.cascade.distilling import distil
from ..judge.cascade.source import Cascade
from ..judge.judge import Judge
from ..judge.opening import open_pipeline
from ..judge.saving import PIPELINE, save_pipeline
from ..promises.agreement import Agreement
from ..promises.base import Certificate
from ..serving.setup import imported_code
from ..serving.traffic import read_traffic, texts_in
from ..sources.base import Texts
from .fit_result import ledger_for
from .options import DistillOptions


@dataclass(frozen=True)
class DistillResult:
    """What was saved. The shares are of rows that are new to both student and teacher."""

    output: Path
    kept: float
    """The share that the student takes, and on which the teacher does not run."""
    changed: float
    """The share that gets another outcome."""
    coverage: float
    teacher_coverage: float
    certificate: Certificate
    speedup: float | None
    """How many times as fast the models run, or None if the teacher's cost is not its time."""
    alternatives: dict[float, float]
    """For other values of `max_changed`, the share that the student would take."""
    not_inherited: tuple[Certificate, ...]
    """The teacher's certificates, none of which holds for the new pipeline."""


class _Row(NamedTuple):
    texts: Texts
    group: str | None


@with_keywords
def distill(
    pipeline: PathName, texts: Data | Sequence[Data], output: PathName, options: DistillOptions
) -> DistillResult:
    """Teach a student on the answers of `pipeline`, put it in front, and save both as `output`.

    `texts` are rows like those that will be served, and need no labels. Raises CertificationError
    if too few are new to the pipeline, and SelectiveError if the student would save little.
    """
    if options.reading.label or options.reading.label_map:
        raise SelectiveError("distill reads no labels. Leave out --label and --label-map.")
    target, reader, files = Path(output), Reader(options.reading, output), several(texts)
    check_output_folder(target, PIPELINE, None)
    refuse_to_overwrite(target, pipeline, files, *imported_code)
    (teacher,) = stages_of([open_pipeline(pipeline, options.component)], "distill")
    rows = _sample_of(_traffic(reader, files, teacher.judge), options.seed)
    promise, ledger = Agreement(options.max_changed), ledger_for(output, *files)
    sides, groups = [row.texts for row in rows], [row.group for row in rows]
    made = distil(teacher, sides, groups, promise, options.delta, options.seed, ledger)
    save_pipeline(made.judge.source.nlp, target)

    cut = made.judge.policy.cuts_of(Agreement.rule)[None]
    tradeoffs = cast(Cascade, made.judge.source).tradeoffs
    assert tradeoffs is not None and cut.certificate is not None
    cost, alone = (tradeoffs.cost_of(x.reached) for x in (tradeoffs.chosen, tradeoffs.alone[-1]))
    return DistillResult(
        target,
        made.alternatives[promise.target],
        cut.figures["changed"] or 0.0,
        tradeoffs.chosen.coverage,
        tradeoffs.alone[-1].coverage,
        cut.certificate,
        alone / cost if cost and alone else None,
        made.alternatives,
        tuple(teacher.judge.policy.certificates),
    )


def _traffic(reader: Reader, files: Sequence[Data], judge: Judge) -> Iterator[_Row]:
    """Yield the rows that have text, and then refuse them if they are known to be selected."""
    decisions = Counter[Decision]()
    for file in files:
        with read_traffic(reader, file, judge) as rows:
            if rows.head:  # Even a teacher that has a student cannot teach without them.
                require_recorded(rows.columns, reader.recorded, rows.recorded)
            for row in texts_in(rows, judge.inputs):
                if all(text.strip() for text in row.texts) and sample_of(row.fields) != UNCERTAIN:
                    decisions.update(earlier_decisions(row.fields))
                    yield _Row(row.texts, label_text(row.fields.get(GROUP)) or None)
    if found := one_sided(decisions):
        raise CertificationError(
            f"The texts are {found[1]}, which are no random sample of traffic. After `apply "
            f"--abstained`, give both files. If they are a random sample, remove `{found[0]}`."
        )


def _sample_of(rows: Iterator[_Row], seed: int) -> list[_Row]:
    """Return all `rows` in their order, or as many random ones as the limits allow."""
    rng, kept, size, dropped = random.Random(seed), list[tuple[float, int, _Row]](), 0, 0.0
    for number, row in enumerate(rows):
        if (lot := rng.random()) >= dropped:
            heapq.heappush(kept, (lot, number, row))
            size += sum(map(len, row.texts))
        while len(kept) > limits.TAUGHT_ROWS or size > limits.TAUGHT_CHARS:
            dropped, _, left_out = heapq.heappop(kept)
            size -= sum(map(len, left_out.texts))
    if dropped:
        note(f"A random {len(kept):,} of the {number + 1:,} rows are used.")
    return [row for _, _, row in sorted(kept, key=lambda entry: entry[1])]
