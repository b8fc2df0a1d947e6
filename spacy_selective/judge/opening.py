"""Open whatever a user names as MODEL or PIPELINE, as a pipeline with a selective component."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language

from ..core.connection import refuse_idle_connection
from ..core.errors import SelectiveError, first_line, listed, warn
from ..core.header import Request
from ..core.labels import LabelMap
from ..datasets.dataset import Dataset
from ..io.options import PathName
from ..signals.custom import require_registered
from ..sources.abilities import (
    HasExactLogits,
    PicksOpinions,
    Reusable,
    require_backend,
    switch_word_scores,
)
from ..sources.annotator import Annotator
from ..sources.base import Source
from ..sources.kinds import SOURCES, follows_gold, gives_tags
from .annotators import instruct_opinion
from .gold import find_labels, rename_labels
from .judge import Judge
from .options import LONG_TEXTS, AnnotateOptions, ModelOptions
from .saving import without_selectors


def open_pipeline(
    model: PathName, component: str | None = None, runtime: str | None = None
) -> Judge:
    """Load a pipeline that has a selective component, and return that component's judge.

    `model` is a folder or an installed package, and `component` chooses among several. `runtime`
    replaces the saved runtime, and with None the calibrated precision is kept. Raises
    SelectiveError if `model` is no such pipeline.
    """
    judge = judge_of(load_pipeline(model), component, str(model))
    refuse_idle_connection()
    if runtime:
        judge.source.configure(runtime=runtime)
        require_backend(judge.source)
    return judge


def load_pipeline(model: PathName) -> Language:
    """Return the spaCy pipeline in the folder or package `model`, or raise SelectiveError."""
    nlp = _load(model)
    if nlp is None:
        raise SelectiveError(
            f"{model} is not a spaCy pipeline: no such package is installed, and no such folder "
            "has a config.cfg. Give the output of `fit` or `calibrate`."
        )
    return nlp


def judge_of(nlp: Language, component: str | None, title: str) -> Judge:
    """Return the judge of the selective component named `component` in `nlp`, or of its only one.

    Messages call the pipeline `title`. Raises SelectiveError if there is no such component, or if
    there are several and none is named.
    """
    judges = judges_in(nlp)
    if (name := _chosen(list(judges), component, title)) is None:
        raise SelectiveError(f"{title} has no selective component. Run `calibrate` on it first.")
    judges[name].title = title
    return judges[name]


def judges_in(nlp: Language) -> dict[str, Judge]:
    """Return the judges of the pipeline's enabled components, by their names, in running order."""
    held = {name: getattr(component, "judge", None) for name, component in nlp.pipeline}
    return {name: judge for name, judge in held.items() if isinstance(judge, Judge)}


def open_to_calibrate(
    nlp: Language | None,
    model: PathName,
    request: Request,
    component: str | None,
    options: ModelOptions,
) -> Judge:
    """Return a judge for `request` on `model`, adding a selective component if none serves it.

    `nlp` is the loaded `model` if that is a spaCy pipeline, and otherwise None. `component` chooses
    among several that serve, and the `options` that were given override its settings. Raises
    SelectiveError if no source can open `model`, or if its language is not the requested one.
    """
    name, title = None, str(model)
    if nlp is not None:
        if request.lang not in (None, nlp.lang):
            raise SelectiveError(
                f"{model} is a pipeline for {nlp.lang}. Leave out --lang {request.lang}."
            )
        serving = [
            name
            for name, judge in judges_in(nlp).items()
            if isinstance(judge.source, Reusable) and judge.source.serves(request)
        ]
        name = _chosen(serving, component, title)
    if nlp is None or name is None:
        source = next(filter(None, (kind.install(nlp, title, request) for kind in SOURCES)), None)
        if source is None:
            raise SelectiveError(
                f"{model} is no spaCy pipeline that is installed. Install it, or give its folder."
            )
        nlp, name = source.nlp, source.name
    judge, given = judge_of(nlp, name, title), dict[str, Any]()
    if options.precision:
        given["runtime"] = "auto"
        if isinstance(judge.source, HasExactLogits):
            given["runtime"] = judge.source.runtime_for(options.precision)
    given |= {option: value for option, value in vars(options).items() if value}
    if options.symmetric is False and judge.source.settings.symmetric:
        given["symmetric"] = False
    if options.sts_model:
        given["sts_model"] = str(options.sts_model)
    if options.features:
        require_registered(options.features)
        given["features"] = list(options.features)
    if given.pop("long_texts", None):
        given["on_truncation"] = LONG_TEXTS[str(options.long_texts)]
    elif getattr(judge.source.settings, "on_truncation", None) == "score":
        # Pipelines of formats 1 and 2 have that value without anyone having chosen it.
        given["on_truncation"] = "score" if judge.source.history.truncates else "windows"
    judge.source.configure(**given)
    return judge


def open_opinion(
    judge: Judge,
    model: str,
    data: Dataset | None = None,
    given: AnnotateOptions | None = None,
    renames: LabelMap | None = None,
) -> Source:
    """Open `model` as a second opinion on the rows of `judge`, and return its source.

    `data` is used to find the model's labels where only a Doc shows them, and the options `given`
    and `renames` may be meant for it. The rows that `model` was trained on are added to the history
    of `judge`.
    Raises SelectiveError if `model` takes another kind of input, or if only one of the two is
    multi-label.
    """
    source = judge.source
    options = ModelOptions(trust_remote_code=source.settings.trust_remote_code)
    nlp = load_despite_selectors(model)
    request = Request(judge.inputs, tags=source.request.tags)
    if isinstance(source, PicksOpinions):
        request = source.opinion_request(nlp)
    elif not (request.tags or follows_gold(nlp, model)) and gives_tags(nlp, model, list):
        raise SelectiveError(f"The second opinion {model} is multi-label. Give an exclusive one.")
    other = open_to_calibrate(nlp, model, request, None, options)
    if other.inputs != judge.inputs:
        raise SelectiveError(
            f"The second opinion {model} takes {other.inputs}s, and {judge.title} takes "
            f"{judge.inputs}s. Give one that reads the same rows."
        )
    other.selector, other.source.learnt = None, {}
    switch_word_scores(other.source, True)
    if data is not None and isinstance(other.source, Annotator):
        given, renames = given or AnnotateOptions(), renames or LabelMap.parse(None)
        instruct_opinion(other.source, source, given, data, renames)
    elif data is not None:
        find_labels(other.source, data)
        labels: Collection[str] = ()
        if isinstance(other.source, PicksOpinions):
            labels = other.source.labels_as_opinion(source.labels)
        rename_labels(other, labels, LabelMap.parse(None), f"The second opinion {model}")
    # Rows that either model was trained on flatter the confidence.
    trained = source.history.trained | other.source.history.trained
    other.source.history = other.source.history.without_dynamics()
    source.history = replace(source.history, trained=trained)
    return other.source


def _chosen(names: Sequence[str], component: str | None, title: str) -> str | None:
    if component not in names and (component is not None or len(names) > 1):
        raise SelectiveError(
            f"The selective components of {title} are: {listed(names)}. Name one with --component."
        )
    return component or next(iter(names), None)


def _load(model: PathName) -> Language | None:
    """Return the loaded spaCy pipeline, or None if `model` names something else."""
    path = Path(model)
    installed = not path.exists() and entry_points(group="spacy_models", name=str(model))
    if not installed and not (path / "config.cfg").is_file():
        return None
    try:
        return spacy.load(str(model) if installed else path)
    except SelectiveError:
        raise
    except Exception as error:
        raise SelectiveError(
            f"Cannot load the pipeline {model}: {first_line(error)}. If it has components of "
            "your own, import their module first, or give it to the command with --code FILE."
        ) from error


def load_despite_selectors(model: PathName) -> Language | None:
    """Return the spaCy pipeline that `model` names, or None if it names something else.

    If one of its selectors no longer loads, this warns and loads the pipeline without any, so that
    a stale selector does not stand in the way of a new calibration.
    """
    try:
        return _load(model)
    except SelectiveError:
        token = without_selectors.set(True)
    try:
        nlp = _load(model)
    finally:
        without_selectors.reset(token)
    warn(
        f"A selector of {model} no longer loads. Each of its selective components needs a new one."
    )
    return nlp
