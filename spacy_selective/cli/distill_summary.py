"""What `distill` prints when it ends."""

from typing import TYPE_CHECKING

from ..core.formatting import percent, stated
from .printing import next_step, say, table

if TYPE_CHECKING:
    from ..commands.distill import DistillResult


def distilled(result: "DistillResult") -> None:
    """Print what the student takes and changes, and which certificates are not inherited."""
    taken = f"The student takes {percent(result.kept)} of the rows"
    say(f"{taken}, and changes the outcome of {percent(result.changed)} of all.", style="bold")
    say(result.certificate.describe())
    if result.speedup is not None:
        little = " The pipeline is nearly as cheap as a student." * (result.speedup < 1.2)
        say(f"The models run about {result.speedup:.1f} times as fast as before.{little}")
    before = f"against {percent(result.teacher_coverage)} without the student"
    say(f"It answers {percent(result.coverage)} of the rows, {before}.")
    for old in result.not_inherited:
        say(f"It does not inherit the certificate that {old.promise.claim(old.unit)}.")
    say("It has no certificate of risk until `threshold` makes one.", f"Saved {result.output}.")
    risks = [x.promise.target for x in result.not_inherited if x.promise.option == "max_risk"]
    flags = "--max-risk", f"{min(risks, default=0.05):g}", "--output", "certified"
    next_step("certify it on fresh labelled rows", "threshold", result.output, "FILE", *flags)
    table(
        "What other limits would give",
        ["--max-changed", "The student takes"],
        [(f"{x:g} ({stated(x)})", percent(kept)) for x, kept in result.alternatives.items()],
    )
