"""The factories. Every `spacy.load` imports this module, so the components load on demand."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from spacy.util import registry

from ..tasks.extensions import DOC_ATTRIBUTES, SPAN_ATTRIBUTES

_DOC_ASSIGNS = [f"doc._.{name}" for name in (*DOC_ATTRIBUTES, "selective")]
_SCORER = {"@scorers": "spacy_selective.scorer.v1"}
_WEIGHTS = {"selective_coverage": 0.0, "selective_risk": 0.0, "selective_aurc": 0.0}


@registry.scorers("spacy_selective.scorer.v1")
def make_scorer() -> Callable[..., dict[str, Any]]:
    from .scorer import score_docs

    return score_docs


@Language.factory(
    "selective_classifier",
    assigns=["doc.cats", *_DOC_ASSIGNS],
    default_config={
        "model_name": None,
        "inputs": "pair",
        "threshold": None,
        "max_length": None,
        "truncation": "longest_first",
        "on_truncation": None,
        "runtime": "auto",
        "precision": "float32",
        "sts_model": "auto",
        "features": [],
        "trust_remote_code": False,
        "multi_label": None,
        "symmetric": False,
        "scorer": _SCORER,
    },
    default_score_weights={"selective_accuracy": 1.0, **_WEIGHTS},
)
def make_classifier(
    nlp: Language,
    name: str,
    model_name: str | None,
    inputs: str,
    threshold: float | None,
    max_length: int | None,
    truncation: str,
    on_truncation: str | None,
    runtime: str,
    precision: str,
    sts_model: str | None,
    features: list[str],
    trust_remote_code: bool,
    multi_label: bool | None,
    symmetric: bool,
    scorer: Callable[..., Any] | None,
) -> Any:
    from ..sources.classifier import ClassifierSettings, SequenceClassifier
    from .classifier import SelectiveClassifier

    settings = ClassifierSettings(
        threshold=threshold,
        features=features,
        inputs=inputs,
        model_name=model_name,
        max_length=max_length,
        truncation=truncation,
        on_truncation=on_truncation,
        runtime=runtime,
        precision=precision,
        sts_model=sts_model,
        trust_remote_code=trust_remote_code,
        multi_label=multi_label,
        symmetric=symmetric,
    )
    return SelectiveClassifier(SequenceClassifier(nlp, name, settings), scorer)


@Language.factory(
    "selective_zero_shot",
    assigns=["doc.cats", *_DOC_ASSIGNS],
    default_config={
        "model_name": None,
        "template": "This text is about {}.",
        "labels": [],
        "descriptions": [],
        "multi_label": False,
        "threshold": None,
        "max_length": None,
        "truncation": "only_first",
        "on_truncation": None,
        "runtime": "auto",
        "precision": "float32",
        "sts_model": "auto",
        "features": [],
        "trust_remote_code": False,
        "scorer": _SCORER,
    },
    default_score_weights={"selective_accuracy": 0.0, **_WEIGHTS},
)
def make_zero_shot(
    nlp: Language,
    name: str,
    model_name: str | None,
    template: str,
    labels: list[str],
    descriptions: list[str],
    multi_label: bool,
    threshold: float | None,
    max_length: int | None,
    truncation: str,
    on_truncation: str | None,
    runtime: str,
    precision: str,
    sts_model: str | None,
    features: list[str],
    trust_remote_code: bool,
    scorer: Callable[..., Any] | None,
) -> Any:
    # spaCy reads the settings' names and types from this signature.
    given = {k: v for k, v in locals().items() if k not in ("nlp", "name", "scorer")}
    from ..sources.zero_shot import ZeroShot, ZeroShotSettings
    from .classifier import SelectiveZeroShot

    return SelectiveZeroShot(ZeroShot(nlp, name, ZeroShotSettings(**given)), scorer)


@Language.factory(
    "selective_cats",
    requires=["doc.cats"],
    assigns=_DOC_ASSIGNS,
    default_config={
        "inputs": "text",
        "labels": None,
        "threshold": None,
        "features": [],
        "sts_model": "auto",
        "trust_remote_code": False,
        "multi_label": None,
        "symmetric": False,
        "scorer": _SCORER,
    },
    default_score_weights={"selective_accuracy": 0.0, **_WEIGHTS},
)
def make_cats(
    nlp: Language,
    name: str,
    inputs: str,
    labels: list[str] | None,
    threshold: float | None,
    features: list[str],
    sts_model: str | None,
    trust_remote_code: bool,
    multi_label: bool | None,
    symmetric: bool,
    scorer: Callable[..., Any] | None,
) -> Any:
    from ..sources.cats import CatsSettings, DocCats
    from .component import SelectiveCats

    settings = CatsSettings(
        threshold=threshold,
        features=features,
        inputs=inputs,
        labels=labels,
        sts_model=sts_model,
        trust_remote_code=trust_remote_code,
        multi_label=multi_label,
        symmetric=symmetric,
    )
    return SelectiveCats(DocCats(nlp, name, settings), scorer)


@Language.factory(
    "selective_spans",
    assigns=[f"span._.{name}" for name in SPAN_ATTRIBUTES],
    default_config={
        "spans": "ents",
        "threshold": None,
        "unjudged": "abstain",
        "remove_abstained": False,
        "features": [],
    },
)
def make_spans(
    nlp: Language,
    name: str,
    spans: str,
    threshold: float | None,
    unjudged: str,
    remove_abstained: bool,
    features: list[str],
) -> Any:
    from ..sources.doc_spans import DocSpans, SpanSettings
    from .component import SelectiveSpans

    settings = SpanSettings(
        threshold=threshold,
        features=features,
        spans=spans,
        unjudged=unjudged,
        remove_abstained=remove_abstained,
    )
    return SelectiveSpans(DocSpans(nlp, name, settings))


@Language.factory(
    "selective_trace",
    default_config={"annotator": "input", "spans": "ents", "beam": False, "span_score": False},
)
def make_trace(
    nlp: Language, name: str, annotator: str, spans: str, beam: bool, span_score: bool
) -> Any:
    from .trace import SelectiveTrace

    return SelectiveTrace(nlp, name, annotator, spans, beam, span_score)


@Language.factory(
    "selective_token_classifier",
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
    default_config={
        "model_name": None,
        "spans": "ents",
        "max_length": None,
        "runtime": "auto",
        "precision": "float32",
        "trust_remote_code": False,
    },
)
def make_token_classifier(
    nlp: Language,
    name: str,
    model_name: str | None,
    spans: str,
    max_length: int | None,
    runtime: str,
    precision: str,
    trust_remote_code: bool,
) -> Any:
    from ..sources.token_classifier import TaggerSettings, TokenClassifier
    from .token_classifier import SelectiveTokenClassifier

    settings = TaggerSettings(model_name, spans, max_length, runtime, precision, trust_remote_code)
    return SelectiveTokenClassifier(TokenClassifier(nlp, name, settings))
