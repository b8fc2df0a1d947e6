"""A Hugging Face token classifier that proposes spans, and notes what it thinks of every word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span, Token

from ..core.errors import SelectiveError, WarnOnce, listed
from ..core.numeric import Array
from ..data.tagging import TAG, tag_spans
from ..model.container import holder
from ..model.inference import Backend
from ..model.location import trusts_saved_code
from ..model.tagger import Pieces, Tagger
from .origins import Origin, key_of, note_origins, origins, spans_in
from .word_notes import Notes, overlapping, with_capitals, write_notes

_UNTYPED = "ENTITY"
_LONGEST_ACRONYM = 4


@dataclass(frozen=True)
class TaggerSettings:
    model_name: str | None
    spans: str
    max_length: int | None
    runtime: str
    precision: str
    trust_remote_code: bool

    def __post_init__(self) -> None:
        Backend.choose(self.runtime, self.precision)


class Proposal(NamedTuple):
    """For one Doc."""

    spans: Sequence[tuple[int, int, str, float]]
    """In tokens, with the label and the mean probability of the words' tags."""
    notes: Notes
    with_capitals: Notes | None = None


def scheme_of(tags: Sequence[str], name: str) -> list[str]:
    """Each tag as O, or as a role, a hyphen and a label."""
    if "O" not in tags or len(tags) < 2:
        raise SelectiveError(
            f"{name} has no entity labels: its tags are {listed(tags, 6)}. If it finds entities, "
            'name them in "id2label" of its config.json, like O, B-PER and I-PER.'
        )
    if set(tags) <= set("OBILUES"):
        return [tag if tag == "O" else f"{tag}-{_UNTYPED}" for tag in tags]
    has_roles = any(TAG.fullmatch(tag) and tag[0] in "BI" for tag in tags)
    return [tag if tag == "O" or (has_roles and TAG.fullmatch(tag)) else f"I-{tag}" for tag in tags]


class TokenClassifier:
    """What `selective_token_classifier` holds. `DocSpans` judges what it writes."""

    def __init__(self, nlp: Language, name: str, settings: TaggerSettings) -> None:
        self.nlp, self.name, self.settings = nlp, name, settings
        self.thinc_model, self.warn_once = holder(), WarnOnce()
        self._loaded: Tagger | None = None
        self._scheme: list[str] = []
        self.reads_twice = False
        """For a mask: once more with capitals, which shows names that were typed without."""

    @property
    def tagger(self) -> Tagger:
        """Loaded on first use."""
        if self._loaded is not None:
            return self._loaded
        own = self.settings
        if not own.model_name:
            raise SelectiveError(
                f'{self.name} has no model. Add it with config={{"model_name": NAME}}.'
            )
        return self._adopt(Tagger.load(own.model_name, own.max_length, own.trust_remote_code))

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    def _adopt(self, tagger: Tagger) -> Tagger:
        self._scheme = scheme_of(tagger.tags, self.settings.model_name or self.name)
        self._loaded, self.thinc_model.layers[:] = tagger, [tagger.thinc_model]
        return tagger

    @property
    def labels(self) -> tuple[str, ...]:
        _ = self.tagger
        return tuple(sorted({tag[2:] for tag in self._scheme} - {""}))

    @property
    def backend(self) -> Backend:
        wanted = Backend.choose(self.settings.runtime, self.settings.precision)
        return wanted.on(self.tagger.module, self.name, self.warn_once)

    def require_backend(self) -> None:
        Backend.choose(self.settings.runtime, self.settings.precision).require(self.tagger.module)

    @property
    def in_force(self) -> dict[str, Any]:
        """Its settings as far as they shape its scores, in place of those of its config."""
        idle = dict.fromkeys(("model_name", "runtime", "trust_remote_code"))
        length, tags = self.tagger.encoder.max_length, list(self._scheme)
        return idle | {"max_length": length, "precision": self.backend.arithmetic, "tags": tags}

    def configure(self, **changes: Any) -> None:
        before, self.settings = self.settings, replace(self.settings, **changes)
        self.nlp.get_pipe_config(self.name).update(changes)
        if (old := self._loaded) and before.max_length != self.settings.max_length:
            self._adopt(Tagger(old.tokenizer, old.module, self.settings.max_length))

    def propose(self, docs: Sequence[Doc], backend: Backend | None = None) -> list[Proposal]:
        backend = backend or self.backend
        found = self._read(docs, [doc.text for doc in docs], backend)
        if not self.reads_twice:
            return found
        again = self._read(docs, ["".join(map(_capitalised, doc)) for doc in docs], backend)
        return [a._replace(with_capitals=b.notes) for a, b in zip(found, again, strict=True)]

    def _read(self, docs: Sequence[Doc], texts: Sequence[str], backend: Backend) -> list[Proposal]:
        read, labels = self.tagger.read(texts, backend), self.labels
        has_label = np.array([[tag[2:] == label for label in labels] for tag in self._scheme])
        goes_on = np.array([tag[0] in "ILEM" for tag in self._scheme])
        proposals = []
        for doc, pieces in zip(docs, read, strict=True):
            words = [token for token in doc if not token.is_space]
            places = np.array([(t.idx, t.idx + len(t)) for t in words], np.int64).reshape(-1, 2)
            offsets, probabilities = _units(pieces, places)
            notes = Notes(labels, offsets, probabilities @ has_label, probabilities @ goes_on)
            spans = [
                (words[first].i, words[last - 1].i + 1, label, score)
                for first, last, label, score in self._spans(pieces, places)
            ]
            proposals.append(Proposal(spans, notes))
        return proposals

    def _spans(self, pieces: Pieces, places: Array) -> Iterator[tuple[int, int, str, float]]:
        """Widened to whole tokens. Of two that then share one, the first keeps it."""
        offsets, probabilities = _joined(pieces, pieces.starts_word)
        tags, done = [self._scheme[at] for at in probabilities.argmax(axis=1)], 0
        firsts, lasts = overlapping(places, offsets)
        for start, end, label in tag_spans(tags):
            first, last = max(int(firsts[start]), done), int(lasts[end - 1])
            if first < last:
                yield first, last, label, float(probabilities[start:end].max(axis=1).mean())
                done = last

    def write(self, doc: Doc, proposal: Proposal) -> None:
        """Entities that are there already stay, and one of ours that overlaps them is dropped."""
        key = self.settings.spans
        earlier = spans_in(doc, key)
        taken = {at for span in earlier for at in range(span.start, span.end) if key == "ents"}
        known, new = {key_of(span) for span in earlier}, {}
        for start, end, label, score in proposal.spans:
            span = Span(doc, start, end, label)
            if taken.isdisjoint(range(start, end)) and key_of(span) not in known:
                new[key_of(span)] = span, Origin(self.name, "", score)
        spans = [span for span, _ in new.values()]
        if key == "ents":
            doc.ents = [*earlier, *spans]
        elif key in doc.spans:
            doc.spans[key].extend(spans)
        else:
            doc.spans[key] = spans
        note_origins(doc, key, origins(doc, key) | {k: origin for k, (_, origin) in new.items()})
        write_notes(doc, key, self.name, proposal.notes)
        if proposal.with_capitals is not None:
            write_notes(doc, key, with_capitals(self.name), proposal.with_capitals)

    def save(self, folder: Path) -> None:
        self.tagger.save(folder / "model")

    def load(self, folder: Path) -> None:
        trust = trusts_saved_code()  # The config came with the files, so it cannot vouch for code.
        self._adopt(Tagger.restore(folder / "model", self.settings.max_length, trust))
        _ = self.backend  # Says now, not at the first Doc, if the run time is not here.


def _capitalised(token: Token) -> str:
    """With its space, and as many characters as it had."""
    text = token.text
    rest = text[1:].lower() if text.isupper() and len(text) > _LONGEST_ACRONYM else text[1:]
    new = text[:1].upper() + rest
    return (text if token.is_stop or len(new) != len(text) else new) + token.whitespace_


def _joined(pieces: Pieces, is_first: Array) -> tuple[Array, Array]:
    """Runs of pieces, each with the probabilities of its first."""
    firsts = np.flatnonzero(is_first)
    lasts = np.r_[firsts[1:], len(is_first)][: len(firsts)] - 1
    return np.c_[pieces.offsets[firsts, 0], pieces.offsets[lasts, 1]], pieces.probabilities[firsts]


def _units(pieces: Pieces, places: Array) -> tuple[Array, Array]:
    """Words, cut again where spaCy has a new token: a name in brackets keeps its own score."""
    token = overlapping(places, pieces.offsets)[0]
    return _joined(pieces, pieces.starts_word | (np.diff(token, prepend=-1) > 0))
