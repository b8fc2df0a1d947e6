"""Judge candidate pairs for both the `match` command and `Matcher`."""

from collections.abc import Sequence
from numbers import Integral
from typing import cast

import numpy as np
from spacy.language import Language

from ..core import limits
from ..core.errors import SelectiveError, listed, warn
from ..core.labels import label_text, match_labels
from ..core.numeric import Array
from ..io.options import PathName
from ..judge.annotators import columns_read
from ..judge.cascade.source import model_judges
from ..judge.judge import Judge
from ..judge.merges import certified_floor, pair_scope, with_floor
from ..promises.base import Certificate
from ..promises.risk import THRESHOLD
from ..signals.sts import Sts, encoder_for
from ..sources.base import Source, Texts
from ..tasks.label.task import LabelTask
from ..tasks.view import Record


class Pairing:
    """A pipeline for pairs, the label that means a match, and the encoder that finds candidates.

    `against` says that texts are paired with those of a second list, and not with each other.
    Without a `floor`, it takes that of a certificate for such pairs. Creating one raises
    SelectiveError if the pipeline does not take pairs, if it lacks `label`, or if `candidates` is
    out of range. It warns if no certificate covers such pairs.
    """

    def __init__(
        self,
        nlp: Language,
        judge: Judge,
        label: str,
        candidates: int,
        sts_model: PathName | None,
        *,
        against: bool,
        floor: float | None = None,
    ) -> None:
        source, self.judge, self.candidates = judge.source, judge, candidates
        self._nlp = nlp
        judge.task.rules.require_pairs(judge.inputs, judge.title)
        if names := columns_read(source, judge.signals):
            raise SelectiveError(
                f"{judge.title} reads an annotator's answers from {listed(names)}, and the pairs "
                "that match finds have none. Calibrate a model that labels pairs itself."
            )
        if not isinstance(candidates, Integral) or not 1 <= candidates <= limits.CANDIDATES:
            raise SelectiveError(
                f"--candidates is {candidates}. Give a number from 1 to {limits.CANDIDATES}."
            )
        (position,) = match_labels([label_text(label)], source.labels).values()
        if position is None:
            raise SelectiveError(
                f"--as {label} is not a label of {judge.title}. Give the one of "
                f"{listed(source.labels)} that means a match."
            )
        self.label: str = source.labels[position]
        owner = _encoders_owner(judge)
        self.encoder: Sts = encoder_for(owner.context(), sts_model and str(sts_model))
        self._embeds_for: Source = owner.source
        self._search: str = pair_scope(candidates, self.encoder.weights, against)
        self.floor: float | None = (
            certified_floor(judge.policy, self._search) if floor is None else floor
        )
        """The least similarity of a pair that is judged. 0 is for all, and None is not yet set."""
        self.certificate: Certificate | None = self._certificate()

    @property
    def scope(self) -> str:
        """How the pairs are found. Only a certificate that was made on such pairs counts."""
        return with_floor(self._search, self.floor or 0)

    def is_near(self, cosines: Array) -> Array:
        """Return a mask of the pairs with these `cosines` that reach the floor."""
        return np.asarray(cosines >= (self.floor or -np.inf))

    def _certificate(self) -> Certificate | None:
        cuts = self.judge.policy.cuts_of(THRESHOLD)
        cut = cuts.get(self.label)
        certificate = cut.certificate if cut and cut.certified else None
        if certificate and certificate.scope == self.scope:
            return certificate
        why = " Its certificate is for all answers together." * cuts[None].certified
        if certificate:
            source = f"pairs from {certificate.scope}" if certificate.scope else "other pairs"
            why = f" The one that it has was made on {source}, and these are from {self.scope}."
        warn(
            f"{self.judge.title} has no certificate for {self.label} on such pairs, so nothing "
            f"limits the share of wrong merges.{why} Have a sample of these pairs labelled through "
            f"`review`, and run `threshold --max-risk R --for-label {self.label}` on the answers."
        )
        return None

    def embed(self, texts: Sequence[str]) -> Array:
        """Return the (n, width) float32 embeddings of `texts`, whatever was embedded before."""
        self.encoder.forget()
        return self.encoder.embed([[text] for text in texts], self._embeds_for).astype(np.float32)

    def records(self, pairs: Sequence[Texts], vectors: Array) -> list[Record]:
        """Judge `pairs` of texts, and return the prediction's record for each.

        `vectors` has their embeddings as (n, 2, width), which spares a signal with the same encoder
        from running it again.
        """
        texts = [text for pair in pairs for text in pair]
        is_shared = any(signal is self.encoder for signal in self.judge.signals)
        known = dict(zip(texts, np.concatenate(vectors), strict=True)) if is_shared else {}
        return self.judge.records(pairs, embedded=known, nlp=self._nlp)

    def written(self, record: Record, vectors: Array) -> Record:
        """Return `record` as it is output, with the `similarity` of the pair's two `vectors`."""
        similarity = float(vectors[0] @ vectors[1])
        return {**self.judge.task.as_written(record), "similarity": similarity}

    def copy_record(self) -> Record:
        """Return the output record for two identical texts, which match without being judged."""
        decider = self.judge.decider(self.judge.source.header())
        record = cast(LabelTask, self.judge.task).certain_record(self.label, decider)
        return {**self.judge.task.as_written(record), "similarity": 1.0}

    def accepts(self, record: Record) -> bool:
        """Return True if `record` does not abstain and has the label that means a match."""
        position = self.judge.task.view.position_of(record)
        return not record["abstain"] and position == self.judge.source.labels.index(self.label)


def _encoders_owner(judge: Judge) -> Judge:
    """Return `judge`, or for a cascade, which has no encoder, its last stage that has one."""
    models = model_judges(judge)[::-1]
    return next((x for x in models if any(isinstance(y, Sts) for y in x.signals)), models[0])
