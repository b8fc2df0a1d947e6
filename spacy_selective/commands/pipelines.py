"""Whatever a user names as MODEL, as a pipeline with one of our components."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points, version
from pathlib import Path
from typing import Any, TypedDict, cast

import spacy
from spacy.language import Language
from spacy.tokens import Doc

from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError, first_line, listed, warn
from ..data.docs import make_doc, make_pair
from ..data.options import PathName
from ..pipeline.cats import SelectiveCats
from ..pipeline.classifier import SelectiveClassifier
from ..pipeline.component import without_selectors
from ..pipeline.spans import SelectiveSpans
from ..pipeline.trace import proposes_spans

Pipe = SelectiveClassifier | SelectiveCats | SelectiveSpans
PIPELINE = "pipeline"
"""The kind of output folder."""

# spaCy's own components that never add a span or write cats.
_INERT = (
    *("tok2vec", "transformer", "curated_transformer", "tagger", "morphologizer", "parser"),
    *("senter", "sentencizer", "attribute_ruler", "lemmatizer", "trainable_lemmatizer"),
    *("merge_entities", "merge_noun_chunks", "doc_cleaner", "entity_linker"),
)
_PACKAGE = "spacy-selective"
_CLASSIFIERS = ("textcat", "textcat_multilabel")


class ModelOptions(TypedDict, total=False):
    """Settings of the component. Each is saved with a calibrated pipeline."""

    features: Sequence[str] | None
    runtime: str | None
    precision: str | None
    max_length: int | None
    sts_model: str | None
    trust_remote_code: bool | None


@dataclass(frozen=True)
class Pipeline:
    nlp: Language
    pipe: Pipe
    source: str

    @property
    def task(self) -> str:
        return "spans" if isinstance(self.pipe, SelectiveSpans) else self.pipe._settings.inputs

    def configure(self, **settings: Any) -> None:
        """Change settings, in the config that is saved too."""
        config = self.nlp.get_pipe_config(self.pipe.name)
        if foreign := [name for name in settings if name not in config]:
            flags = listed(f"--{name.replace('_', '-')}" for name in foreign)
            raise SelectiveError(f"{flags} is for Hugging Face models, and {self.source} has none.")
        self.pipe._configure(**settings)
        config.update(settings)

    def apply_options(self, options: ModelOptions) -> None:
        given = {name: value for name, value in options.items() if value}
        if options.get("features"):
            given["features"] = list(options["features"] or ())
        if "precision" in given:
            given.setdefault("runtime", "auto")
        self.configure(**given)

    def docs(self, rows: Iterable[Sequence[str]]) -> Iterator[Doc]:
        """The rows as Docs, after the components that come before ours."""
        nlp, names = self.nlp, self.nlp.pipe_names
        docs = (
            make_pair(nlp, *row) if len(row) == 2 else make_doc(nlp, "".join(row)) for row in rows
        )
        return nlp.pipe(docs, disable=names[names.index(self.pipe.name) :])

    def write(self, folder: Path) -> None:
        # Left to itself, `spacy package` would rule out the later releases that can open this.
        others = [r for r in self.nlp.meta.get("requirements", []) if not r.startswith(_PACKAGE)]
        self.nlp.meta["requirements"] = [*others, f"{_PACKAGE}>={version(_PACKAGE)}"]
        self.nlp.to_disk(folder)

    def save(self, output: Path) -> None:
        with atomic_folder(output, PIPELINE) as folder:
            self.write(folder)


def load_spacy(model: PathName) -> Language | None:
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


def _load_to_calibrate(model: PathName) -> Language | None:
    """A selector that no longer fits its model must not stand in the way of a new one."""
    try:
        return load_spacy(model)
    except SelectiveError:
        token = without_selectors.set(True)
    try:
        nlp = load_spacy(model)
    finally:
        without_selectors.reset(token)
    warn(
        f"A selector of {model} no longer loads. Each of its selective components needs a new one."
    )
    return nlp


def open_pipeline(model: PathName, component: str | None = None) -> Pipeline:
    """A pipeline that already has one of our components."""
    nlp = load_spacy(model)
    if nlp is None:
        raise SelectiveError(
            f"{model} is not a spaCy pipeline: no such package is installed, and no such folder "
            "has a config.cfg. Give the output of `fit` or `calibrate`."
        )
    return pipeline_of(nlp, component, str(model))


def pipeline_of(nlp: Language, component: str | None, source: str) -> Pipeline:
    pipe = _find(nlp, Pipe, component, source)
    if pipe is None:
        raise SelectiveError(f"{source} has no selective component. Run `calibrate` on it first.")
    return Pipeline(nlp, pipe, source)


def open_classifier(
    model: PathName, inputs: str, lang: str | None, component: str | None = None
) -> Pipeline:
    """Any classifier: a Hugging Face model or a spaCy pipeline. It gets a component if need be."""
    nlp = _load_to_calibrate(model)
    if nlp is None:
        nlp = blank(lang or "en")
        config = {"model_name": str(model), "inputs": inputs}
        return Pipeline(
            nlp, cast(Pipe, nlp.add_pipe("selective_classifier", config=config)), str(model)
        )
    if lang not in (None, nlp.lang):
        raise SelectiveError(f"{model} is a pipeline for {nlp.lang}. Leave out --lang {lang}.")
    pipe = _find(nlp, SelectiveClassifier | SelectiveCats, component, str(model))
    if pipe is None:
        own = {"inputs": inputs, "labels": _textcat_labels(nlp, str(model))}
        pipe = cast(Pipe, nlp.add_pipe("selective_cats", config=own))
    return Pipeline(nlp, pipe, str(model))


def open_span_pipeline(model: PathName, key: str, *, beam: bool) -> Pipeline:
    """The pipeline, with a trace after each component that could add spans, and ours last."""
    nlp = _load_to_calibrate(model)
    if nlp is None:
        raise SelectiveError(
            f"{model} is no spaCy pipeline, and --spans needs one. Install it, or give its folder."
        )
    earlier = [
        name
        for name in nlp.component_names
        if _factory(nlp, name) in ("selective_trace", "selective_spans")
        and nlp.get_pipe_config(name)["spans"] == key
    ]
    name = _free_name(nlp, "selective_spans", key, earlier)
    config: dict[str, Any] = {"spans": key}
    for old in earlier:
        if _factory(nlp, old) == "selective_spans":
            name, config = old, {**nlp.get_pipe_config(old), "threshold": None}
            del config["factory"]
        nlp.remove_pipe(old)
    annotators = [own for own in nlp.pipe_names if _may_add_spans(nlp, own, key)]
    if not annotators:
        raise SelectiveError(
            f"No component of {model} ({listed(nlp.pipe_names)}) proposes spans in {key}. Add a "
            "ner, a ruler or a spancat, or name the right span group with --spans."
        )
    for at, annotator in enumerate(["input", *annotators]):
        is_ner = at > 0 and _factory(nlp, annotator) in ("ner", "beam_ner")
        nlp.add_pipe(
            "selective_trace",
            _free_name(nlp, f"selective_trace_{annotator}", key, []),
            config={"annotator": annotator, "spans": key, "beam": beam and is_ner},
            before=None if at else annotators[0],
            after=annotator if at else None,
        )
    return Pipeline(
        nlp, cast(Pipe, nlp.add_pipe("selective_spans", name, config=config)), str(model)
    )


def switch_off_beams(nlp: Language, key: str) -> None:
    for name in nlp.component_names:
        config = nlp.get_pipe_config(name)
        if _factory(nlp, name) == "selective_trace" and config["spans"] == key:
            config["beam"] = cast(Any, nlp.get_pipe(name))._beam = False


def blank(lang: str) -> Language:
    try:
        return spacy.blank(lang)
    except ImportError as error:
        raise SelectiveError(
            f"spaCy cannot set up --lang {lang}: {first_line(error)}. Use xx for any language."
        ) from error


def _factory(nlp: Language, name: str) -> str:
    return nlp.get_pipe_meta(name).factory


def _free_name(nlp: Language, name: str, key: str, leaving: Sequence[str]) -> str:
    return f"{name}_{key}" if name in nlp.component_names and name not in leaving else name


def _may_add_spans(nlp: Language, name: str, key: str) -> bool:
    factory, known = _factory(nlp, name), proposes_spans(nlp.get_pipe_config(name), key)
    if known is not None:
        return known
    return factory not in (*_INERT, *_CLASSIFIERS) and not factory.startswith("selective_")


def _find(nlp: Language, kinds: Any, component: str | None, source: str) -> Pipe | None:
    pipes = {name: pipe for name, pipe in nlp.pipeline if isinstance(pipe, kinds)}
    if component not in pipes and (component is not None or len(pipes) > 1):
        raise SelectiveError(
            f"The selective components of {source} are: {listed(pipes)}. Name one with --component."
        )
    return cast(Pipe | None, pipes[component] if component else next(iter(pipes.values()), None))


def _textcat_labels(nlp: Language, source: str) -> list[str] | None:
    """Those of the pipeline's last `textcat`, or None where another component writes the cats."""
    factories = {name: _factory(nlp, name) for name in nlp.pipe_names}
    exclusive = [name for name, factory in factories.items() if factory == "textcat"]
    if exclusive:
        return list(cast(Any, nlp.get_pipe(exclusive[-1])).labels)
    if "textcat_multilabel" in factories.values():
        raise SelectiveError(
            f"{source} has a multi-label textcat, and a confidence needs one right label a row. "
            "Use a textcat with exclusive labels."
        )
    return None
