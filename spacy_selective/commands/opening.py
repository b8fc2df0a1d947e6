"""Whatever a user names as MODEL or PIPELINE, as a pipeline with one of our components."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import spacy
from spacy.language import Language

from ..core.errors import SelectiveError, first_line, listed, warn
from ..core.header import Request
from ..core.labels import LabelMap
from ..data.dataset import Dataset
from ..data.options import PathName
from ..pipeline.component import Selective
from ..pipeline.judge import without_selectors
from ..signals.custom import require_registered
from ..sources.base import Source
from ..sources.kinds import SOURCES
from .runner import Runner


class ModelOptions(TypedDict, total=False):
    """Settings of the component. Each is saved with a calibrated pipeline."""

    features: Sequence[str] | None
    runtime: str | None
    precision: str | None
    max_length: int | None
    sts_model: str | None
    symmetric: bool | None
    trust_remote_code: bool | None


def open_pipeline(
    model: PathName, component: str | None = None, runtime: str | None = None
) -> Runner:
    """A pipeline that already has one of our components. It keeps its calibrated precision."""
    nlp = _load(model)
    if nlp is None:
        raise SelectiveError(
            f"{model} is not a spaCy pipeline: no such package is installed, and no such folder "
            "has a config.cfg. Give the output of `fit` or `calibrate`."
        )
    runner = runner_of(nlp, component, str(model))
    if runtime:
        runner.source.configure(runtime=runtime)
        runner.source.require_backend()
    return runner


def runner_of(nlp: Language, component: str | None, title: str) -> Runner:
    name = _chosen(selective_components(nlp), component, title)
    if name is None:
        raise SelectiveError(f"{title} has no selective component. Run `calibrate` on it first.")
    return Runner(nlp, name, title)


def selective_components(nlp: Language) -> list[str]:
    return [name for name, part in nlp.pipeline if isinstance(part, Selective)]


def open_to_calibrate(
    nlp: Language | None,
    model: PathName,
    request: Request,
    component: str | None,
    options: ModelOptions,
) -> Runner:
    """`model` gets a component if it has none that serves. `nlp` is it, if it is a pipeline."""
    name, title = None, str(model)
    if nlp is not None:
        if request.lang not in (None, nlp.lang):
            raise SelectiveError(
                f"{model} is a pipeline for {nlp.lang}. Leave out --lang {request.lang}."
            )
        ours = [Runner(nlp, own, title) for own in selective_components(nlp)]
        name = _chosen([own.name for own in ours if own.source.serves(request)], component, title)
    if nlp is None or name is None:
        source = next(filter(None, (kind.install(nlp, title, request) for kind in SOURCES)), None)
        if source is None:
            raise SelectiveError(
                f"{model} is no spaCy pipeline that is installed. Install it, or give its folder."
            )
        nlp, name = source.nlp, source.name
    runner, given = Runner(nlp, name, title), dict[str, Any]()
    if precision := options.get("precision"):
        given["runtime"] = runner.source.runtime_for(precision)
    given |= {option: value for option, value in options.items() if value}
    if options.get("symmetric") is False and runner.source.settings.symmetric:
        given["symmetric"] = False
    if sts_model := options.get("sts_model"):
        given["sts_model"] = str(sts_model)
    if features := options.get("features"):
        require_registered(features)
        given["features"] = list(features)
    runner.source.configure(**given)
    return runner


def open_opinion(runner: Runner, model: str, data: Dataset | None = None) -> Source:
    """Another model for the same rows. `data` shows its labels, if only a Doc can."""
    source = runner.source
    options: ModelOptions = {"trust_remote_code": source.settings.trust_remote_code}
    nlp = load_despite_selectors(model)
    request = source.opinion_request(nlp)
    if not request.spans and any(kind.gives_tags(nlp, model, list) for kind in SOURCES):
        raise SelectiveError(f"The second opinion {model} is multi-label. Give an exclusive one.")
    other = open_to_calibrate(nlp, model, request, None, options)
    if other.inputs != runner.inputs:
        raise SelectiveError(
            f"The second opinion {model} takes {other.inputs}s, and {runner.title} takes "
            f"{runner.inputs}s. Give one that reads the same rows."
        )
    other.judge.selector, other.source.learnt = None, {}
    other.source.score_words(True, for_mask=False)
    if data is not None:
        other.find_labels(data)
        labels = other.source.own_labels(source.labels)
        other.judge.adopt_labels(labels, LabelMap.parse(None), f"The second opinion {model}")
    # Rows that either model was trained on flatter the confidence.
    trained = np.union1d(source.history.trained, other.source.history.trained)
    source.history = replace(source.history, trained=trained)
    return other.source


def _chosen(names: Sequence[str], component: str | None, title: str) -> str | None:
    if component not in names and (component is not None or len(names) > 1):
        raise SelectiveError(
            f"The selective components of {title} are: {listed(names)}. Name one with --component."
        )
    return component or next(iter(names), None)


def _load(model: PathName) -> Language | None:
    """The pipeline, or None if `model` names something else."""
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
            "your own, pass their module with --code FILE."
        ) from error


def load_despite_selectors(model: PathName) -> Language | None:
    """A selector that no longer fits its model must not stand in the way of a new one."""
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
