"""A Hugging Face token classifier that proposes spans, and notes what it thinks of every word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Token

from ..core.errors import SelectiveError, WarnOnce, listed
from ..core.numeric import Array
from ..io.formats.tagging import TAG, tag_spans
from ..model.container import holder
from ..model.inference import PRECISIONS, Backend
from ..model.location import trusts_saved_code
from ..model.tagger import Pieces, Tagger
from .configs import TaggerConfig
from .origins import Origin, key_of, note_origins, origins, spans_in
from .token_splits import (
    can_split,
    fine_offsets,
    sentences_are_final,
    split_tokens,
    tokens_matter_after,
)
from .word_notes import Notes, notes_of, overlapping, word_offsets, write_notes
from .word_scores import Reading

_UNTYPED = "ENTITY"
_ALSO_NAMES = ("will", "may")
"""Stop words that are common names. With a capital, the others would glue names together."""
_WITH_CAPITALS, _SURE = 0.001, 0.99
"""With capitals put in, ordinary words look like names. So that reading has little weight, but for
a span that scores `_SURE`."""
WORD_READING = "word_reading"
"""The setting that numbers the way from a text to its words' scores. Certificates depend on it."""
_READING = 2


@dataclass(frozen=True)
class TaggerSettings(TaggerConfig):
    """The config of `selective_token_classifier`, with its values checked."""

    def __post_init__(self) -> None:
        Backend.choose(self.runtime, self.precision)


class Proposal(NamedTuple):
    """The spans and the notes on words that a token classifier has for one Doc."""

    spans: Sequence[tuple[int, int, str, float]]
    """In characters, with the label and the mean probability of the words' tags."""
    notes: Notes


def scheme_of(tags: Sequence[str], name: str) -> list[str]:
    """Return each of a model's `tags` as O or like B-PER. A refusal calls the model `name`."""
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

    @property
    def tagger(self) -> Tagger:
        """Return the model, which is loaded on first use."""
        if self._loaded is not None:
            return self._loaded
        config = self.settings
        if not config.model_name:
            raise SelectiveError(
                f'{self.name} has no model. Add it with config={{"model_name": NAME}}.'
            )
        return self._adopt(
            Tagger.load(config.model_name, config.max_length, config.trust_remote_code)
        )

    @property
    def is_loaded(self) -> bool:
        """Return True if the model is in memory."""
        return self._loaded is not None

    def _adopt(self, tagger: Tagger) -> Tagger:
        self._scheme = scheme_of(tagger.tags, self.settings.model_name or self.name)
        self._loaded, self.thinc_model.layers[:] = tagger, [tagger.thinc_model]
        return tagger

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the model's entity labels, sorted."""
        _ = self.tagger
        return tuple(sorted({tag[2:] for tag in self._scheme} - {""}))

    @property
    def backend(self) -> Backend:
        """Return the run time and precision in force, with a warning if they fell back."""
        wanted = Backend.choose(self.settings.runtime, self.settings.precision)
        return wanted.on(self.tagger.module, self.name, self.warn_once)

    def require_backend(self) -> None:
        """Raise SelectiveError if this machine lacks the configured run time or precision."""
        Backend.choose(self.settings.runtime, self.settings.precision).require(self.tagger.module)

    @property
    def in_force(self) -> dict[str, Any]:
        """Return the settings that shape its scores, and None for those that do not."""
        idle = dict.fromkeys(("model_name", "runtime", "trust_remote_code"))
        length, tags = self.tagger.encoder.max_length, list(self._scheme)
        backend = self.backend
        shaping = {"max_length": length, "precision": backend.arithmetic, "tags": tags}
        device = {"device": backend.device} if backend.device else {}
        return idle | shaping | {WORD_READING: _READING} | device

    def configure(self, **changes: Any) -> None:
        """Apply `changes` to the settings and to the saved config."""
        before, self.settings = self.settings, replace(self.settings, **changes)
        self.nlp.get_pipe_config(self.name).update(changes)
        if (old := self._loaded) and before.max_length != self.settings.max_length:
            self._adopt(Tagger(old.tokenizer, old.module, self.settings.max_length))

    def restore(self, recorded: Mapping[str, Any]) -> None:
        """Take on the length limit and the arithmetic that `in_force` once `recorded`."""
        for runtime, precision in product(("auto", "torch"), PRECISIONS["torch"]):
            if Backend.choose(runtime, precision).arithmetic == recorded.get("precision"):
                length = recorded["max_length"]
                self.configure(runtime=runtime, precision=precision, max_length=length)
                return

    def propose(self, docs: Sequence[Doc], backend: Backend | None = None) -> list[Proposal]:
        """Return the spans and the notes on words for each Doc, which is left as it is."""
        may_split = not tokens_matter_after(self.nlp, self.name)
        places = [fine_offsets(x) if may_split and can_split(x) else word_offsets(x) for x in docs]
        return self._read([doc.text for doc in docs], places, backend or self.backend)

    def with_capitals(self, docs: Sequence[Doc]) -> list[list[Reading]]:
        """Read each Doc again with capitals put in, which shows names that were typed without."""
        if not self.tagger.is_cased:
            return [[] for _ in docs]
        texts = ["".join(map(_capitalised, doc)) for doc in docs]
        found = self._read(texts, [*map(fine_offsets, docs)], self.backend)
        return [
            [Reading(again.notes, _WITH_CAPITALS, True), Reading(_sure_names(doc.text, again))]
            for doc, again in zip(docs, found, strict=True)
        ]

    def _read(
        self, texts: Sequence[str], words: Sequence[Array], backend: Backend
    ) -> list[Proposal]:
        """Return a proposal for each text, whose spans are made of the `words` at these offsets."""
        read, labels = self.tagger.read(texts, backend), self.labels
        has_label = np.array([[tag[2:] == label for label in labels] for tag in self._scheme])
        goes_on = np.array([tag[0] in "ILEM" for tag in self._scheme])
        proposals = []
        for pieces, places in zip(read, words, strict=True):
            offsets, probabilities = _units(pieces, places)
            notes = Notes(labels, offsets, probabilities @ has_label, probabilities @ goes_on)
            proposals.append(Proposal([*self._spans(pieces, places)], notes))
        return proposals

    def _spans(self, pieces: Pieces, places: Array) -> Iterator[tuple[int, int, str, float]]:
        """Yield spans widened to whole `places`. Of two that then share one, the first keeps it."""
        offsets, probabilities = _joined(pieces, self._starts(pieces, places))
        tags, done = [self._scheme[n] for n in probabilities.argmax(axis=1)], 0
        firsts, lasts = overlapping(places, offsets)
        for start, end, label in tag_spans(tags):
            first, last = max(int(firsts[start]), done), int(lasts[end - 1])
            if first < last:
                score = float(probabilities[start:end].max(axis=1).mean())
                yield int(places[first, 0]), int(places[last - 1, 1]), label, score
                done = last

    def _starts(self, pieces: Pieces, places: Array) -> Array:
        """Return, for each piece, whether its tag counts towards a span.

        Only a WordPiece model learns tags for what follows the apostrophe of O'Brien. For others,
        the first tag of an entity holds for the rest of its token.
        """
        starts = pieces.starts_word.copy()
        if not self.tagger.word_piece_prefix:
            tokens, taken = overlapping(places, pieces.offsets)[0], -1
            is_entity = pieces.probabilities.argmax(axis=1) != self._scheme.index("O")
            for n in np.flatnonzero(starts).tolist():
                starts[n] = tokens[n] != taken
                taken = tokens[n] if is_entity[n] else taken
        return starts

    def write(self, doc: Doc, proposal: Proposal) -> None:
        """Add a proposal's spans and notes to the Doc, splitting a clause that holds a name.

        Entities that are there already stay, and one of ours that overlaps them is dropped.
        """
        key = self.settings.spans
        entities = np.array([key_of(span)[:2] for span in doc.ents], np.int64).reshape(-1, 2)
        places = np.array([span[:2] for span in proposal.spans], np.int64).reshape(-1, 2)
        is_free = np.equal(*overlapping(entities, places))
        edges = set(places[is_free].ravel().tolist())
        split_tokens(doc, edges, has_sentences=sentences_are_final(self.nlp, self.name))
        earlier = spans_in(doc, key)
        known, new = {key_of(span) for span in earlier}, {}
        for (start, end, label, score), free in zip(proposal.spans, is_free, strict=True):
            span = doc.char_span(start, end, label, alignment_mode="expand")
            if span is not None and (free or key != "ents") and key_of(span) not in known:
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
        if key == "ents" and not is_free.all():
            dropped = [span for span, free in zip(proposal.spans, is_free, strict=True) if not free]
            write_notes(doc, key, self._dropped_name, _certain(dropped, proposal.notes.labels))

    @property
    def _dropped_name(self) -> str:
        return f"{self.name}:dropped"

    def dropped(self, doc: Doc) -> list[Reading]:
        """Return a reading of the entities that `write` dropped, which a mask must still hide."""
        notes = notes_of(doc, self.settings.spans, self._dropped_name)
        return [] if notes is None else [Reading(notes)]

    def save(self, folder: Path) -> None:
        """Write the model into `folder`."""
        self.tagger.save(folder / "model")

    def load(self, folder: Path) -> None:
        """Read the model that `save` wrote into `folder`."""
        trust = trusts_saved_code()  # The config came with the files, so it cannot vouch for code.
        self._adopt(Tagger.restore(folder / "model", self.settings.max_length, trust))
        _ = self.backend  # Says now, not at the first Doc, if the run time is not here.


def _capitalised(token: Token) -> str:
    """Return the token as it would be typed if it were a name, with its space and its length."""
    text = token.text
    new = text.lower() if text.isupper() and len(text) > 1 else text
    if not token.is_stop or token.lower_ in _ALSO_NAMES:
        new = new[:1].upper() + new[1:]
    return (new if len(new) == len(text) else text) + token.whitespace_


def _sure_names(text: str, proposal: Proposal) -> Notes:
    """Return notes of 1 for a second reading's spans that are sure, or are typed in capitals."""
    kept = [s for s in proposal.spans if s[3] >= _SURE or text[s[0] : s[1]].isupper()]
    return _certain(kept, proposal.notes.labels)


def _certain(spans: Sequence[tuple[int, int, str, float]], labels: Sequence[str]) -> Notes:
    """Return notes of 1 for these spans of a proposal."""
    offsets = np.array([span[:2] for span in spans], dtype=np.int64).reshape(-1, 2)
    inside = np.eye(len(labels))[[labels.index(span[2]) for span in spans]]
    return Notes(labels, offsets, inside, np.zeros(len(spans)))


def _joined(pieces: Pieces, is_first: Array) -> tuple[Array, Array]:
    """Return the offsets of runs of pieces, and the probabilities of each run's first piece."""
    firsts = np.flatnonzero(is_first)
    lasts = np.r_[firsts[1:], len(is_first)][: len(firsts)] - 1
    return np.c_[pieces.offsets[firsts, 0], pieces.offsets[lasts, 1]], pieces.probabilities[firsts]


def _units(pieces: Pieces, places: Array) -> tuple[Array, Array]:
    """Return words, cut again at spaCy's tokens, so that a name in brackets keeps its score."""
    token = overlapping(places, pieces.offsets)[0]
    return _joined(pieces, pieces.starts_word | (np.diff(token, prepend=-1) > 0))
