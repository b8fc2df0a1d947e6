"""The factories. Every `spacy.load` imports this module, so the components load on demand."""

import inspect
from collections.abc import Callable
from typing import Any

from spacy.language import Language
from spacy.util import registry

from ..core.keywords import with_keywords
from ..core.options import options_of
from ..sources import configs
from ..tasks.extensions import DOC_ATTRIBUTES, SPAN_ATTRIBUTES

Scorer = Callable[..., Any] | None

_DOC_ASSIGNS = [f"doc._.{name}" for name in (*DOC_ATTRIBUTES, "selective")]
_SCORER = "spacy_selective.scorer.v1"
_WEIGHTS = {f"selective_{name}": 0.0 for name in ("accuracy", "coverage", "risk", "aurc")}


@registry.scorers(_SCORER)
def make_scorer() -> Callable[..., dict[str, Any]]:
    """Return the function that scores a classifier for `spacy train` and `spacy evaluate`."""
    from .scorer import score_docs

    return score_docs


def _factory(name: str, **meta: Any) -> Callable[[Callable[..., Any]], Any]:
    """Register a factory whose settings and defaults are the fields of its `options`."""

    def register(make: Callable[..., Any]) -> Any:
        parameters = inspect.signature(make).parameters
        config = {x.name: x.default for x in options_of(parameters["options"].annotation)}
        if "scorer" in parameters:
            config["scorer"] = {"@scorers": _SCORER}
        return Language.factory(name, default_config=config, func=with_keywords(make), **meta)

    return register


@_factory(
    "selective_classifier",
    assigns=["doc.cats", *_DOC_ASSIGNS],
    default_score_weights=_WEIGHTS | {"selective_accuracy": 1.0},
)
def make_classifier(
    nlp: Language, name: str, scorer: Scorer, options: configs.ClassifierConfig
) -> Any:
    """Return a component that runs and judges a Hugging Face sequence classifier."""
    from ..sources.classifier import ClassifierSettings, SequenceClassifier
    from .classifier import SelectiveClassifier

    settings = ClassifierSettings(**vars(options))
    return SelectiveClassifier(SequenceClassifier(nlp, name, settings), scorer)


@_factory(
    "selective_zero_shot", assigns=["doc.cats", *_DOC_ASSIGNS], default_score_weights=_WEIGHTS
)
def make_zero_shot(
    nlp: Language, name: str, scorer: Scorer, options: configs.ZeroShotConfig
) -> Any:
    """Return a component that runs and judges an NLI model as a classifier of single texts."""
    from ..sources.zero_shot import ZeroShot, ZeroShotSettings
    from .classifier import SelectiveZeroShot

    return SelectiveZeroShot(ZeroShot(nlp, name, ZeroShotSettings(**vars(options))), scorer)


@_factory(
    "selective_cats", requires=["doc.cats"], assigns=_DOC_ASSIGNS, default_score_weights=_WEIGHTS
)
def make_cats(nlp: Language, name: str, scorer: Scorer, options: configs.CatsConfig) -> Any:
    """Return a component that judges the `doc.cats` of an earlier one."""
    from ..sources.cats import CatsSettings, DocCats
    from .component import SelectiveCats

    return SelectiveCats(DocCats(nlp, name, CatsSettings(**vars(options))), scorer)


@_factory("selective_column", assigns=["doc.cats", *_DOC_ASSIGNS], default_score_weights=_WEIGHTS)
def make_column(nlp: Language, name: str, scorer: Scorer, options: configs.ColumnConfig) -> Any:
    """Return a component that judges a label which is recorded in `doc.user_data`."""
    from ..sources.column import ColumnSettings, RecordedLabels
    from .classifier import SelectiveAnnotator

    return SelectiveAnnotator(RecordedLabels(nlp, name, ColumnSettings(**vars(options))), scorer)


@_factory("selective_llm", assigns=["doc.cats", *_DOC_ASSIGNS], default_score_weights=_WEIGHTS)
def make_llm(nlp: Language, name: str, scorer: Scorer, options: configs.LlmConfig) -> Any:
    """Return a component that asks a chat model for each Doc's label, and judges that."""
    from ..sources.llm.source import ChatModel, LlmSettings
    from .classifier import SelectiveAnnotator

    return SelectiveAnnotator(ChatModel(nlp, name, LlmSettings(**vars(options))), scorer)


@_factory("selective_cascade", assigns=["doc.cats", *_DOC_ASSIGNS], default_score_weights=_WEIGHTS)
def make_cascade(nlp: Language, name: str, scorer: Scorer, options: configs.CascadeConfig) -> Any:
    """Return a component that runs calibrated pipelines in turn, which `cascade` gives it."""
    from ..judge.cascade.source import Cascade
    from ..sources.base import Settings
    from .classifier import SelectiveCascade

    return SelectiveCascade(Cascade(nlp, name, Settings(**vars(options))), scorer)


@_factory("selective_spans", assigns=[f"span._.{name}" for name in SPAN_ATTRIBUTES])
def make_spans(nlp: Language, name: str, options: configs.SpanConfig) -> Any:
    """Return a component that judges `doc.ents` or a span group."""
    from ..sources.doc_spans import DocSpans, SpanSettings
    from .component import SelectiveSpans

    return SelectiveSpans(DocSpans(nlp, name, SpanSettings(**vars(options))))


@_factory("selective_trace")
def make_trace(nlp: Language, name: str, options: configs.TraceConfig) -> Any:
    """Return a component that notes which spans the one before it has added."""
    from .trace import SelectiveTrace

    return SelectiveTrace(nlp, name, options)


@_factory("selective_token_classifier", assigns=["doc.ents", "token.ent_iob", "token.ent_type"])
def make_token_classifier(nlp: Language, name: str, options: configs.TaggerConfig) -> Any:
    """Return a component that adds the spans of a Hugging Face token classifier."""
    from ..sources.token_classifier import TaggerSettings, TokenClassifier
    from .token_classifier import SelectiveTokenClassifier

    return SelectiveTokenClassifier(TokenClassifier(nlp, name, TaggerSettings(**vars(options))))


@Language.factory("selective_contacts", assigns=["doc.ents", "token.ent_iob", "token.ent_type"])
def make_contacts(nlp: Language, name: str) -> Any:
    """Return a component that adds e-mail addresses and phone numbers to `doc.ents`."""
    from .contacts import add_contacts

    return add_contacts
