"""What `suspects` prints when it ends."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..commands.options import ConvertOptions
from ..core.formatting import percent
from ..core.options import flags_for
from ..core.outputs import free_name
from ..judge.options import SplitBy
from .printing import next_step, say

if TYPE_CHECKING:
    from ..commands.suspects import SuspectsResult

_VAGUE = 0.08
"""A range wider than this share of the rows, and than the estimate, says little."""
_HOW_TO_ANSWER = {
    "label-studio": "Paste the XML into a new project's labelling interface, and import the tasks.",
    "prodigy": "Load it into a choice recipe.",
    "table": "Fill in `label` from the top down. A row that you leave empty keeps its label.",
}


def searched(result: "SuspectsResult", data: Sequence[str], options: Mapping[str, Any]) -> None:
    """Print how many labels of the files `data` are wrong, and how to correct them.

    The `train` line has those of the `options` that it needs to read the files the same way.
    """
    low, high = result.wrong_interval
    say(
        f"About {result.wrong:,.0f} of the {result.rows:,} labels are wrong "
        f"({percent(result.wrong / result.rows)}), likely between {low:,.0f} and {high:,.0f}.",
        style="bold",
    )
    if high - low > max(_VAGUE * result.rows, result.wrong):
        say(
            "These texts predict their labels too weakly for a closer figure. More rows or a "
            "stronger --base-model would narrow it."
        )
    say(
        f"The first {result.to_check:,} rows hold about {result.wrong_to_check:,.0f} of them."
        if result.to_check
        else "No row stands out."
    )
    say(f"Wrote {result.written:,} rows to {' and '.join(map(str, result.files))}.")
    say(_HOW_TO_ANSWER[result.to])
    answers = result.files[0] if result.to == "table" else "EXPORT"
    flags = flags_for(options, ConvertOptions, SplitBy)
    command = ("train", *data, answers, *flags, "--output", free_name("model"))
    next_step("train on the corrected labels", *command)
