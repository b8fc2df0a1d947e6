"""The one procedure by which any promise is certified."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import CertificationError, warn
from ..core.formatting import stated, with_chance
from ..core.identity import digest
from ..core.table import Omissions
from .attempts import Attempt, Ledger
from .base import Certificate, Promise
from .held_out import HeldOut
from .policy import Cut, Policy
from .risk import THRESHOLD, risk_draws
from .sample import Sample


def require_random_sample(omissions: Omissions) -> None:
    """Raise CertificationError if the rows are known to be no random sample."""
    if reason := omissions.bias or omissions.outdated:
        raise CertificationError(f"Nothing can be certified: {reason}")


def certify(
    policy: Policy,
    promises: Sequence[Promise],
    sample: Sample,
    labels: Sequence[str],
    *,
    delta: float,
    seed: int = 0,
    ledger: Ledger | None = None,
) -> Policy:
    """Return the policy with a certified cut for each promise, or raise CertificationError.

    The promises are of one kind, and differ in their label. They share `delta`, the chance that
    any is false. The attempt is recorded in `ledger`, whose earlier ones on these rows add to it.
    """
    first, ledger = promises[0], ledger or Ledger()
    if (draws := sample.draws_for(first)) is None:
        raise CertificationError(
            f"This pipeline has not kept the scores that a {first.title} is cut from. Give a "
            "labelled file, or calibrate again with this option."
        )
    require_random_sample(draws.omissions)
    name = digest([repr(promises), str((delta, seed, draws.fingerprint, draws.sample.name))])
    attempt = Attempt(f"{name:016x}", first.rule, delta, draws.sample)
    earlier = [
        other.delta
        for other in ledger.on(draws.sample)
        if other.rule == attempt.rule and other.name != attempt.name
    ]
    if (spent := round(sum(earlier) + delta, 12)) >= 1:
        raise CertificationError(
            f"These rows have already served {len(earlier)} attempts to certify, and each was a "
            "chance of a false certificate. With this one, no guarantee would be left. Label "
            "fresh rows."
        )
    ledger.record(attempt)
    each = delta / len(promises)
    for promise in promises:
        position = None if promise.label is None else labels.index(promise.label)
        others = policy.values_of(promise.rule, labels)
        others = {k: value for k, value in others.items() if position not in (None, k)}
        selected = promise.select(draws, position, others)
        value = promise.cut(selected, each, seed)
        if promise.rule == THRESHOLD:
            value = max(value, sample.least_threshold)
        cut = Cut(value, promise.option, promise.target, promise.rule, promise.label)
        proof = Certificate(
            promise, spent if earlier else each, draws.unit, len(earlier) + 1, draws.scope
        )
        figures = promise.figures(selected, value)
        policy = policy.with_cut(replace(cut, certificate=proof, figures=figures))
    if earlier:
        warn(
            f"These rows have now served {len(earlier) + 1} attempts to certify, which weakens the "
            f"guarantee: it holds {with_chance(spent)}. Fresh rows restore {stated(1 - delta)}."
        )
    if draws.omissions.unsure:
        warn(
            f"{draws.omissions.unsure} rows could not be judged, so the certificate counts them "
            "as mistakes. They have no label, or `train` took them to learn from. A fresh audit "
            "with a label on every row could certify more."
        )
    return policy


def retested(policy: Policy, held: HeldOut, labels: Sequence[str]) -> Policy:
    """Return the policy without the certificates of risk that its own exact scores do not bear out.

    Each threshold has to pass a binomial test by itself, under every way of counting the rows.
    """
    from scipy.special import bdtr  # Serving needs no scipy.

    def holds(cut: Cut) -> bool:
        if cut.rule != THRESHOLD or (certificate := cut.certificate) is None:
            return True
        scores = held.certifying
        is_answered = (scores.confidence > cut.value) & scores.familiar
        draws = risk_draws(held, is_answered.astype(float), by_label=cut.label is not None)
        if cut.label is not None:
            draws = draws.take(draws.label == labels.index(cut.label))
        for counted, copies in draws.countings():
            wrong = ~counted.correct[counted.score > 0]
            errors, answered = -(-wrong.sum() // copies), -(-len(wrong) // copies)
            if bdtr(errors, answered, certificate.promise.bound) > certificate.delta:
                return False
        return True

    reason = "its stored scores fail the test once repeated texts count as often as they come"
    cuts = tuple(cut if holds(cut) else cut.voided(reason) for cut in policy.cuts)
    for ended in (cut.certificate for cut in cuts if cut not in policy.cuts and cut.certificate):
        warn(f"{ended.describe()} Certify again on fresh rows, with `threshold`.")
    return replace(policy, cuts=cuts)
