"""The guards of every command that runs a pipeline with a mask, whichever component it uses."""

import contextlib
from collections.abc import Sequence

from ..core.errors import SelectiveError, listed
from ..core.secrecy import withholding_text
from ..io.rows import Rows
from ..judge.judge import Judge
from ..judge.opening import judges_in
from ..tasks.base import HidesText


def hides_text(judge: Judge) -> bool:
    """Return True if any component of the judge's pipeline has a mask."""
    return bool(_masking(judge))


def guarding_text(judge: Judge) -> contextlib.AbstractContextManager[None]:
    """Return a context in which nothing quotes users' text, if the judge's pipeline has a mask."""
    return withholding_text() if hides_text(judge) else contextlib.nullcontext()


def safe_fields(judge: Judge, named: Sequence[str]) -> list[str]:
    """Return the judge's fields that hide the text, or none if it has no mask.

    `named` are the fields that the user asked for, if any. Raises SelectiveError if the fields to
    be written would skip a mask of the pipeline, or come from one whose certificate is void.
    """
    masking, safe = _masking(judge), list(judge.safe_fields)
    if masking and judge is not masking[last := list(masking)[-1]] and (safe or not named):
        raise SelectiveError(
            f"{judge.title} has masks in {listed(masking)}, and {judge.source.name} would not "
            f"apply them all. Give --component {last}, which does. For a component that has no "
            "mask, you can also name the fields to write with --only."
        )
    if "redacted" in named and not safe:
        raise SelectiveError(
            f"--only redacted needs a mask, and {judge.source.name} has none. Calibrate with "
            "--min-recall."
        )
    if set(safe) & set(named or safe):
        require_certified_masks(judge)
    return safe


def placeholder_fields(judge: Judge, named: Sequence[str]) -> list[str]:
    """Return what `safe_fields` does, but for those fields that show the length of a name.

    Raises SelectiveError if the judge has no mask, or if the fields `named` do not suit
    placeholders.
    """
    if not safe_fields(judge, named):
        raise SelectiveError(
            f"--placeholders needs a mask, and {judge.source.name} has none. Calibrate with "
            "--spans ents --min-recall 0.95."
        )
    if offsets := [name for name in named if name in ("mask", "spans")]:
        raise SelectiveError(
            f"--placeholders hides the length of each name, and the offsets in `{offsets[0]}` "
            "would show it. Leave that field out of --only."
        )
    if named and "redacted" not in named:
        raise SelectiveError("--placeholders changes the field `redacted`. Add --only redacted.")
    return ["redacted"]


def require_certified_masks(judge: Judge) -> None:
    """Raise SelectiveError if any mask in the judge's pipeline has a void certificate."""
    for other in _masking(judge).values():
        if isinstance(other.task, HidesText) and (refusal := other.task.refusal(other.policy)):
            raise SelectiveError(refusal)


def require_raw_text(rows: Rows, judge: Judge) -> None:
    """Raise SelectiveError if the pipeline has a mask, and `rows` have only the redacted text."""
    if not (hides_text(judge) and "redacted" in rows.columns.names):
        return
    with contextlib.suppress(SelectiveError):
        if "redacted" not in rows.columns.texts(judge.inputs, labelled=False):
            return
    raise SelectiveError(
        f"{rows.name} has redacted text, in which the pipeline cannot find what the mask hid. "
        "Give the raw rows that `apply` read."
    )


def _masking(judge: Judge) -> dict[str, Judge]:
    """Return, by name, the components of the judge's pipeline that have a mask."""
    judges = judges_in(judge.source.nlp).items()
    return {name: other for name, other in judges if other.safe_fields}
