"""`explain`: why one Doc or Span was answered or abstained on."""

from spacy.language import Language
from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError
from ..judge.explanation import Explanation
from ..judge.opening import judge_of, judges_in
from ..sources.base import Batch

_BATCH_NOISE = 0.02
"""In a lower precision, a row's scores depend a little on its batch."""


def explain(nlp: Language, item: Doc | Span, *, component: str | None = None) -> Explanation:
    """Return why `nlp` answered or abstained on a Doc that it has processed, or on a Span of it.

    The model runs again. Of several selective components, the last that judges such an item is
    taken, as for `doc._`, unless `component` names one. `str()` of the result gives the reasons.
    """
    if not isinstance(nlp, Language) or not isinstance(item, Doc | Span):
        raise SelectiveError(
            "explain takes a pipeline and a Doc or Span, as in explain(nlp, nlp(text))."
        )
    place = {}
    if isinstance(item, Span):
        place = {"start": item.start_char, "end": item.end_char, "label": item.label_}
    names: list[str | None] = [] if component else [*judges_in(nlp)]
    for name in reversed(names or [component]):
        judge = judge_of(nlp, name, "This pipeline")
        if isinstance(item, judge.task.annotates):
            (record,), (found,) = judge.explain(Batch(judge.inputs, [item.doc]))
            for verdict, explanation in zip(
                judge.task.view.verdicts_in(record), found, strict=True
            ):
                if place.items() <= verdict.items():
                    _require_same(explanation, item, judge.source.name)
                    return explanation
    raise SelectiveError(
        f"No selective component of this pipeline judges that {type(item).__name__}. Pass the Doc "
        "for a classifier, and one of its entities or spans for selective_spans."
    )


def _require_same(explanation: Explanation, item: Doc | Span, component: str) -> None:
    if isinstance(item, Span):
        then = item._.calibrated_conf
    else:
        then = (item._.selective or {}).get(component, {}).get("calibrated_conf")
    now = explanation.calibrated_conf
    if then is not None and now is not None and abs(then - now) > _BATCH_NOISE:
        raise SelectiveError(
            f"{component} gave this {type(item).__name__} a confidence of {then:.3f}, and now "
            f"finds {now:.3f}: something has changed it since. Run it with the components "
            f"after {component} disabled, or use `apply --explain`."
        )
