"""Give a failed certificate other advice if its cause seems to be wrong labels."""

import contextlib
from collections.abc import Iterator, Sequence

from ..core.errors import CertificationError
from ..core.table import SignalTable
from ..promises.operating_point import OperatingPoint
from ..promises.risk import THRESHOLD


@contextlib.contextmanager
def watching_labels(
    point: OperatingPoint,
    cap: int | None,
    table: SignalTable,
    texts: Sequence[Sequence[str]],
    share: float = 1.0,
) -> Iterator[None]:
    """Reword a refusal of `point`'s risk, if the confident mistakes look like wrong labels.

    `table` has the graded predictions, whose `rows` are positions in `texts`. `cap` is the
    sample's, and `share` is how much of its labelled rows the command certifies on.
    """
    try:
        yield
    except CertificationError as error:
        # Serving needs no scikit-learn.
        from ..mislabels.advice import find_wrong_labels
        from ..mislabels.kinds import kind_for

        kind, labels = kind_for(table.header.request), table.header.labels
        risks = [x for asked in point.promises(labels, cap) for x in asked if x.rule == THRESHOLD]
        for risk in risks:
            delta = point.chance / len(risks)
            if not kind or not error.args[0].startswith(risk.refusal(delta, "", "").args[0]):
                continue
            claims, truth = kind.claims(table)
            if risk.label is not None:
                claims = claims.take(claims.labels == labels.index(risk.label))
            joined = [" ".join(texts[row]) for row in table.rows]
            if found := find_wrong_labels(claims, joined, truth, table.groups, risk.target, delta):
                raise risk.refusal(delta, "", found.advice(share)) from None
        raise
