"""Suspect rows as tasks for a reviewer."""

from collections.abc import Sequence

from ..core.identity import digest
from ..datasets.corrections import text_name
from ..io.columns import free_names
from ..io.marks import SAMPLE, SOURCE, SUGGESTED, SUSPECT, SUSPICION, TASK, task_name
from ..io.rows import Reader
from ..mislabels.kind import GoldKind
from ..mislabels.search import Suspicions
from ..mislabels.sheet import Sheet
from ..reviewing.content import user_columns
from ..reviewing.files import ReviewRow

_DIGITS = 6


def tasks_for(
    kind: GoldKind, sheet: Sheet, found: Suspicions, order: Sequence[int], reader: Reader
) -> list[ReviewRow]:
    """Return a task for each of the sheet's rows in `order`.

    The answer that a tool shows as chosen is the row's own label, so a reviewer who only clicks
    through the tasks changes nothing.
    """
    data, labels = sheet.data, sheet.rows.labels
    gold = data.used_columns[-1]
    given_column = f"input_{gold if any(gold in row.fields for row in data.examples) else 'label'}"
    columns = [
        user_columns(data.examples[n], sheet.origins[n].used_columns, reader, keeps_side=False)
        for n in order
    ]
    renamed = free_names(
        {name for x in columns for name in x}, (SUGGESTED, SUSPICION, given_column)
    )
    names = ("text_a", "text_b") if data.inputs == "pair" else ("text",)
    batch, tasks = digest(text for n in order for text in data.texts_at(n)), []
    for place, (n, others) in enumerate(zip(order, columns, strict=True), start=1):
        row, file = data.examples[n], sheet.origins[n]
        asked, proposed = (
            kind.question(labels, kind.names(answer[n], labels))
            for answer in (sheet.rows.gold, found.suggested)
        )
        given, suggested = asked.in_a_cell(row.texts[0]), proposed.in_a_cell(row.texts[0])
        verdict = "agree" if suggested == given else f"suggest {suggested}"
        verdict = "A reviewer checked it" if sheet.is_checked[n] else f"The other rows {verdict}"
        source = f"{file.name}, {file.unit} {row.line}"
        task = task_name(batch, place, text_name(row.texts))
        ours = {given_column: given, SUGGESTED: suggested}
        tasks.append(
            ReviewRow(
                texts=dict(zip(names, row.texts, strict=True)),
                question=asked,
                explanation=f"Labelled {given}. {verdict}.",
                marks={SOURCE: source, SAMPLE: SUSPECT, TASK: task},
                other_columns=ours | {renamed.get(k, k): value for k, value in others.items()},
                source=source,
                score=float(f"{found.wrong[n]:.{_DIGITS}g}"),
                score_column=SUSPICION,
                proposal_column=given_column,
            )
        )
    return tasks
