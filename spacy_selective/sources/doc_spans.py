"""The entities or the span group that components before ours have proposed."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..calibration.spans import ANNOTATOR, OWN_LABEL, SCORE
from ..core.errors import SelectiveError, listed, require_choice
from ..core.header import Header, Request, SourceStamp
from ..core.labels import LabelMap, label_key, match_labels
from ..core.numeric import Array
from ..core.table import SignalTable
from ..io.docs import blank, make_doc
from ..model.inference import Backend
from .abilities import HasExactAgreement, PicksOpinions, ScoresWords, Trimmable
from .base import Batch, Predictions, Settings, Source, States, Texts, Unscored, add_component
from .configs import SpanConfig
from .origins import key_of, origin_of, origins, proposes_spans, spans_in
from .token_classifier import TokenClassifier
from .upstream import DownstreamSource, Upstream, token_classifier_of
from .word_notes import span_notes, views
from .word_scores import Reading

_TRACE, _UNTRACED, _TAGGER = "selective_trace", "untraced", "selective_token_classifier"
_INPUT = "input"
"""The annotator of the spans that a Doc came with."""
_RECOGNIZERS = ("ner", "beam_ner")
_RULERS = ("entity_ruler", "future_entity_ruler", "span_ruler")
_PIPELINE_NAME = re.compile(r"[a-z]{2,3}(_[a-z0-9]+)+")
_TAGGER_SETTINGS = ("runtime", "precision", "max_length", "trust_remote_code")
# spaCy's own components that never add a span.
_INERT = (
    *("tok2vec", "transformer", "curated_transformer", "tagger", "morphologizer", "parser"),
    *("senter", "sentencizer", "attribute_ruler", "lemmatizer", "trainable_lemmatizer"),
    *("merge_entities", "merge_noun_chunks", "doc_cleaner", "entity_linker"),
    *("textcat", "textcat_multilabel"),
)


@dataclass(frozen=True, kw_only=True)
class SpanSettings(SpanConfig, Settings):
    """The config of `selective_spans`, with its values checked."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("unjudged", self.unjudged, ("abstain", "keep"))


@dataclass(frozen=True)
class SpansStamp(SourceStamp):
    """What identifies the components that proposed the spans."""

    kind = "doc_spans"
    has_logits: ClassVar[bool] = False
    renames: Mapping[str, str]
    """From the key of a label that the pipeline gives, to the gold label that it stands for."""
    upstream: Upstream


class DocSpans(DownstreamSource, HasExactAgreement, ScoresWords, PicksOpinions, Trimmable):
    """Judges proposed spans. Its labels are the gold data's, and any other label is unjudged."""

    factory = "selective_spans"
    settings: SpanSettings
    _labels: tuple[str, ...] = ()
    _renames: Mapping[str, str] = {}
    _met_untraced = False

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> Source | None:
        """Add the component, and a trace after each annotator. Earlier ones are replaced."""
        if not (key := request.spans):
            return None
        if nlp is None:
            if _PIPELINE_NAME.fullmatch(model) and not Path(model).exists():
                return None
            nlp = blank(request.lang or "en")
            nlp.add_pipe(_TAGGER, config={"model_name": model, "spans": key})
        name, config = None, dict[str, Any](spans=key)
        for old in _ours(nlp, key, _TRACE, cls.factory):
            if (earlier := dict(nlp.get_pipe_config(old))).pop("factory") == cls.factory:
                name, config = old, earlier | {"threshold": None}
            nlp.remove_pipe(old)
        annotators = _annotators(nlp, key)
        if not annotators:
            raise SelectiveError(
                f"No component of {model} ({listed(nlp.pipe_names)}) proposes spans in {key}. Add "
                "a ner, a ruler or a spancat, or name the right span group with --spans."
            )
        for position, annotator in enumerate([_INPUT, *annotators]):
            is_ner = position > 0 and nlp.get_pipe_meta(annotator).factory in _RECOGNIZERS
            is_foreign = (
                position == 0 or proposes_spans(nlp.get_pipe_config(annotator), key) is None
            )
            nlp.add_pipe(
                _TRACE,
                _free_name(nlp, f"{_TRACE}_{annotator}", key),
                config={
                    "annotator": annotator,
                    "spans": key,
                    "beam": request.beam and is_ner,
                    "span_score": is_foreign,
                    "by_moves": is_ner,
                },
                before=None if position else annotators[0],
                after=annotator if position else None,
            )
        return add_component(nlp, cls.factory, name or _free_name(nlp, cls.factory, key), **config)

    @property
    def request(self) -> Request:
        traces = _ours(self.nlp, self.settings.spans, _TRACE)
        beam = any(self.nlp.get_pipe_config(name)["beam"] for name in traces)
        return Request("text", spans=self.settings.spans, beam=beam)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        if not self._labels:  # Once they are calibrated, other gold data are matched to them.
            spellings = {label_key(name): name for name in sorted(gold, reverse=True)}
            self._labels, self._renames = tuple(spellings.values())[::-1], dict(renames.model)

    def opinion_request(self, other: Language | None) -> Request:
        """Ask for the first that `other` fills of our group, its entities and spaCy's groups."""
        configs = [other.get_pipe_config(name) for name in other.pipe_names] if other else []
        keys = (self.settings.spans, "ents", "sc", "ruler")
        found = (key for key in keys if any(proposes_spans(config, key) for config in configs))
        return Request("text", None if other else self.nlp.lang, next(found, keys[0]))

    def labels_as_opinion(self, judged: Collection[str]) -> Collection[str]:
        """Return its annotators' labels. One that lists none is taken to use the `judged`."""
        pipes = map(self.nlp.get_pipe, _annotators(self.nlp, self.settings.spans))
        annotators = [token_classifier_of(pipe) or pipe for pipe in pipes]
        return {label for x in annotators for label in getattr(x, "labels", judged)} or judged

    def position_of(self, name: str) -> int | None:
        """Return the position of the gold label that the label `name` stands for, or None."""
        return _positions([name], self._renames, self._labels).get(name)

    def header(self) -> Header:
        upstream = self.upstream()
        stamp = SpansStamp(self._renames, upstream)
        return Header(self.request, self._labels, upstream.fingerprint, stamp)

    def predict(self, batch: Batch, fitted: Header | None, states: States | None) -> Predictions:
        self.notice_origin(batch.docs)
        header, found = fitted or replace(self.header(), labels=()), []
        for row, doc in enumerate(batch.docs):
            known = origins(doc, self.settings.spans)
            for span in spans_in(doc, self.settings.spans):
                found.append((row, span, known.get(key_of(span)) or origin_of(span, _UNTRACED)))
        self._met_untraced |= any(origin.annotator.startswith(_UNTRACED) for *_, origin in found)
        positions = label_positions({span.label_ for _, span, _ in found}, header)
        unscored = [
            Unscored(row, "unjudged", span.label_, (span, origin.annotator))
            for row, span, origin in found
            if span.label_ not in positions
        ]
        judged = [entry for entry in found if entry[1].label_ in positions]
        spans = [span for _, span, _ in judged]
        columns = {
            ANNOTATOR: np.array([origin.annotator for *_, origin in judged], dtype=object),
            OWN_LABEL: np.array([span.label_ for span in spans], dtype=object),
            # A ruler has no score, and gets one that the calibrator can tell from any real one.
            SCORE: np.array(
                [-1.0 if origin.score is None else origin.score for *_, origin in judged]
            ),
        }
        table = SignalTable(
            header,
            np.array([positions[span.label_] for span in spans], dtype=np.int64),
            columns,
            rows=np.array([row for row, *_ in judged], dtype=np.int64),
            offsets=np.array([(span.start_char, span.end_char) for span in spans]),
        )
        return Predictions(table, unscored, [[span] for span in spans])

    def noting(
        self, header: Header, factories: Collection[str] = (*_RECOGNIZERS, _TAGGER)
    ) -> list[str]:
        """Return the annotators from these `factories` that ran when `header` was made."""
        return [
            name
            for name, config in _components(header).items()
            if config.get("factory") in factories and proposes_spans(config, self.settings.spans)
        ]

    def score_words(self, is_on: bool) -> None:
        self.scores_words, factories = is_on, self.nlp.pipe_factories
        for name in _ours(self.nlp, self.settings.spans, _TRACE):
            trace: Any = self.nlp.get_pipe(name)
            factory = factories.get(self.nlp.get_pipe_config(name)["annotator"])
            trace.notes_words = is_on and factory in _RECOGNIZERS
            trace.notes_matches = is_on and factory in _RULERS

    def annotated(self, texts: Sequence[str], header: Header) -> list[Doc]:
        """Return the `texts` as Docs that have been through the components in `header`."""
        others = [name for name in self.nlp.pipe_names if name not in _components(header)]
        return list(self.nlp.pipe((make_doc(self.nlp, text) for text in texts), disable=others))

    def readings(
        self, docs: Sequence[Doc], header: Header, *, twice: bool = True
    ) -> list[list[Reading] | None]:
        """Return what the annotators in `header` think of each Doc's words, or None if one is off.

        With `twice`, each token classifier reads the text once more, with capitals put in.
        """
        key, graded, then = self.settings.spans, self.noting(header), _components(header).values()
        traced = {config["annotator"] for config in then if config.get("factory") == _TRACE}
        if not traced <= {_INPUT, *self.nlp.pipe_names}:
            return [None] * len(docs)
        noting = self.noting(header, (*_RECOGNIZERS, *_RULERS, _TAGGER))
        taggers = [x for x in self.taggers if x.name in graded]
        again = [x.with_capitals(docs) for x in taggers if twice]
        found: list[list[Reading] | None] = []
        for doc, *more in zip(docs, *again, strict=True):
            if (noted := views(doc, key, noting)) is None:
                found.append(None)
                continue
            readings = [
                Reading(notes, is_graded=name in graded)
                for name, notes in zip([*noting, None], noted, strict=True)
            ]
            if key == "ents":  # Nobody expects to read what the pipeline itself calls an entity.
                readings.append(Reading(span_notes([(span, 1.0) for span in doc.ents])))
                readings += [x for tagger in taggers for x in tagger.dropped(doc)]
            found.append([*readings, *chain(*more)])
        return found

    @property
    def taggers(self) -> list[TokenClassifier]:
        """Return the token classifiers that propose its spans."""
        found = (token_classifier_of(pipe) for _, pipe in self.nlp.pipeline)
        return [
            tagger for tagger in found if tagger and tagger.settings.spans == self.settings.spans
        ]

    def configure(self, **changes: Any) -> None:
        theirs = {k: v for k, v in changes.items() if k in _TAGGER_SETTINGS and self.taggers}
        for tagger in self.taggers:
            tagger.configure(**theirs)
        if theirs.get("trust_remote_code"):  # A second opinion is opened with it.
            self.settings = replace(self.settings, trust_remote_code=True)
        super().configure(**{k: v for k, v in changes.items() if k not in theirs})

    @property
    def backend(self) -> Backend:
        backends = (x.backend for x in self.taggers)
        return next((x for x in backends if x.precision != "float32"), Backend())

    def require_backend(self) -> None:
        for tagger in self.taggers:
            tagger.require_backend()

    def exact_agreement(self, rows: Sequence[Texts]) -> tuple[int, int]:
        docs = [make_doc(self.nlp, text) for (text,) in rows]
        lower, exact = (
            {
                (tagger.name, row, *span[:3])
                for tagger in self.taggers
                for row, proposal in enumerate(tagger.propose(docs, backend))
                for span in proposal.spans
            }
            for backend in (None, Backend())
        )
        return len(lower & exact), len(lower | exact)

    def reads(self, name: str) -> bool:
        config = self.nlp.get_pipe_config(name)
        is_own_trace = config["factory"] == _TRACE and config["spans"] == self.settings.spans
        return is_own_trace or super().reads(name)

    def _misuses(self) -> list[str]:
        running = self.nlp.pipe_names
        later = running[running.index(self.name) + 1 :] if self.name in running else []
        found = super()._misuses() + [
            f"{name} runs after it, so those spans are not judged"
            for name in later
            if proposes_spans(self.nlp.get_pipe_config(name), self.settings.spans)
        ]
        untraced = "no selective_trace says who proposed some of its spans"
        return found + [untraced] * self._met_untraced

    def restore(self, annotated: Header) -> bool:
        if not isinstance(annotated.source, SpansStamp):
            return False
        then = annotated.source.upstream.components or {}
        for tagger in self.taggers:
            tagger.restore(then.get(tagger.name, {}))
        self.trace_as(annotated)
        return self.is_unchanged(annotated)

    def trace_as(self, header: Header) -> None:
        """Switch off, in each trace, what did not yet exist when `header` was made."""
        for name in _ours(self.nlp, self.settings.spans, _TRACE):
            lacking = {"span_score", "by_moves"} - _components(header).get(name, {}).keys()
            self._set_trace(name, **dict.fromkeys(lacking, False))

    def _set_trace(self, name: str, **settings: bool) -> None:
        self.nlp.get_pipe_config(name).update(settings)
        vars(self.nlp.get_pipe(name)).update(settings)

    def trim(self, fitted: Header, columns: Collection[str]) -> Header:
        if SCORE not in columns:
            for name in _ours(self.nlp, self.settings.spans, _TRACE):
                self._set_trace(name, beam=False)
        stamp = replace(cast(SpansStamp, fitted.source), upstream=self.upstream())
        return replace(fitted, source=stamp)

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        if fitted is not None:
            if (key := fitted.request.spans) != self.settings.spans:
                raise SelectiveError(f'{self.name} was calibrated with spans = "{key}". Set that.')
            self._labels, self._renames = fitted.labels, cast(SpansStamp, fitted.source).renames
        return super().load(folder, state, fitted)


def _components(header: Header) -> Mapping[str, Mapping[str, Any]]:
    return cast(SpansStamp, header.source).upstream.components or {}


def label_positions(names: Collection[str], header: Header) -> dict[str, int]:
    """Return, for each of `names` that is judged, its gold label's position in `header`."""
    return _positions(names, cast(SpansStamp, header.source).renames, header.labels)


def label_joins(names: Sequence[str], header: Header) -> Array:
    """Return a (names, gold labels) array that is True where a name stands for a label."""
    positions = label_positions(names, header)
    columns = np.array([positions.get(name, -1) for name in names], dtype=np.int64)
    return np.asarray(columns[:, None] == np.arange(len(header.labels)))


def _positions(
    names: Collection[str], renames: Mapping[str, str], labels: Sequence[str]
) -> dict[str, int]:
    targets = {name: renames.get(label_key(name), name) for name in names}
    found = match_labels(targets.values(), labels)
    return {name: n for name, target in targets.items() if (n := found[target]) is not None}


def _ours(nlp: Language, key: str, *factories: str) -> Sequence[str]:
    configs = {name: nlp.get_pipe_config(name) for name in nlp.component_names}
    return [k for k, v in configs.items() if v["factory"] in factories and v["spans"] == key]


def _free_name(nlp: Language, name: str, key: str) -> str:
    return f"{name}_{key}" if name in nlp.component_names else name


def _annotators(nlp: Language, key: str) -> list[str]:
    return [name for name in nlp.pipe_names if _may_add_spans(nlp, name, key)]


def _may_add_spans(nlp: Language, name: str, key: str) -> bool:
    config = nlp.get_pipe_config(name)
    if (known := proposes_spans(config, key)) is not None:
        return known
    return config["factory"] not in _INERT and not config["factory"].startswith("selective_")
