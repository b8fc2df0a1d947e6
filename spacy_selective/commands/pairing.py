"""What `match` and `Matcher` share: a pair pipeline, the label that merges, and an encoder."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from ..calibration.policy import Cut
from ..core import limits
from ..core.errors import SelectiveError, listed, warn
from ..core.labels import label_text, match_labels
from ..core.numeric import Array
from ..data.options import PathName
from ..signals.sts import Sts, encoder_for
from ..sources.base import Texts
from ..tasks.base import Record
from .runner import Runner

DEFAULT_CANDIDATES = 10


class Pairing:
    def __init__(
        self, runner: Runner, label: str, candidates: int, sts_model: PathName | None
    ) -> None:
        source, self.runner, self.candidates = runner.source, runner, candidates
        runner.task.require_pairs(runner.title)
        if not isinstance(candidates, Integral) or not 1 <= candidates <= limits.CANDIDATES:
            raise SelectiveError(
                f"--candidates is {candidates}. Give a number from 1 to {limits.CANDIDATES}."
            )
        (position,) = match_labels([label_text(label)], source.labels).values()
        if position is None:
            raise SelectiveError(
                f"--as {label} is not a label of {runner.title}. Give the one of "
                f"{listed(source.labels)} that means a match."
            )
        self.label: str = source.labels[position]
        self.encoder: Sts = encoder_for(runner.judge.context(), sts_model and str(sts_model))
        self.certificate: Cut | None = self._certificate()

    def _certificate(self) -> Cut | None:
        policy = self.runner.judge.policy
        if (cut := policy.by_label.get(self.label)) and cut.certified:
            return cut
        pooled = " Its certificate is for all answers together." * policy.overall.certified
        warn(
            f"{self.runner.title} has no certificate for {self.label}, so nothing limits the share "
            f"of wrong merges.{pooled} Have a sample of these pairs labelled through `review`, and "
            f"run `threshold --max-risk R --for-label {self.label}` on the answers."
        )
        return None

    def embed(self, texts: Sequence[str]) -> Array:
        self.encoder.forget()
        return self.encoder.embed([[text] for text in texts], self.runner.source).astype(np.float32)

    def judge(self, pairs: Sequence[Texts], vectors: Array) -> list[Record]:
        """`vectors` is (n, 2, width). If a signal has the same encoder, it need not run it."""
        texts = [text for pair in pairs for text in pair]
        is_shared = any(own is self.encoder for own in self.runner.judge.signals)
        known = dict(zip(texts, np.concatenate(vectors), strict=True)) if is_shared else {}
        return self.runner.records(pairs, embedded=known)

    def written(self, record: Record, vectors: Array) -> Record:
        return {**self.runner.task.as_written(record), "similarity": float(vectors[0] @ vectors[1])}

    def copy_record(self) -> Record:
        """For two texts that are the same, which no model is asked about."""
        lists = {"shortlist": [self.label]} if self.runner.judge.policy.shortlist else {}
        record: Record = {
            "predicted": self.label,
            "cats": {},
            "maxprob": None,
            "calibrated_conf": 1.0,
        }
        record |= {"abstain": False, "abstain_reason": None, "truncated": False, **lists}
        return {**self.runner.task.as_written(record), "similarity": 1.0}

    def accepts(self, record: Record) -> bool:
        position = self.runner.task.position_of(record)
        return not record["abstain"] and position == self.runner.source.labels.index(self.label)
