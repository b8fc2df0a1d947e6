"""Refuse a new calibration that would leave a masking pipeline without its mask."""

import shlex
from collections.abc import Iterable

from ..core.errors import SelectiveError, clipped
from ..core.labels import LabelMap, label_key
from ..promises.mask import Mask
from ..promises.operating_point import OperatingPoint
from .judge import Judge


def require_masks_kept(
    judges: Iterable[Judge], spans: str | None, point: OperatingPoint, title: str
) -> None:
    """Raise SelectiveError if calibrating the group `spans` for `point` would drop a mask.

    `judges` are those of the pipeline that messages call `title`. A mask whose certificate is void
    counts too, and so does one whose selector no longer loads.
    """
    for judge in judges:
        policy = judge.selector.policy if judge.selector else judge.unloaded_policy
        if not (masks := policy.cuts_of(Mask.rule) if policy else {}):
            continue
        key = judge.source.request.spans
        if key == spans and _keeps(point, masks):
            continue
        # Other components stay as they are, unless their selectors were left out on loading.
        if key != spans and (judge.selector or point.min_recall is not None):
            continue
        options = [f"--spans {shlex.quote(key or '')}"] * (key != spans)
        options.append(f"--min-recall {max(cut.target or 0 for cut in masks.values()):g}")
        if None not in masks:
            options += [f"--for-label {shlex.quote(clipped(str(x), 200))}" for x in masks]
        elif point.for_labels:
            options.append("and leave out --for-label")
        raise SelectiveError(
            f"{title} has a mask, and with these options names that it hides would be readable. "
            f"To keep the mask, pass {' '.join(options)}. To start without one, give the model "
            "that this pipeline was first made from."
        )


def _keeps(point: OperatingPoint, labels: Iterable[str | None]) -> bool:
    """Return True if `point` asks for a mask on each of `labels`, where None stands for all."""
    if point.min_recall is None or not point.for_labels:
        return point.min_recall is not None
    renames = point.renames or LabelMap.parse(None)
    names = [point.for_labels] if isinstance(point.for_labels, str) else point.for_labels
    asked = {label_key(x) for name in names for x in (name, renames.for_model(name))}
    return all(x is not None and label_key(renames.for_data(x)) in asked for x in labels)
