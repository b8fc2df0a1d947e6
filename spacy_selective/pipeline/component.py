"""Wrap a `Judge` as a spaCy component, which can be called, piped, scored, saved and loaded."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Self

import srsly
from spacy.pipeline import Pipe
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch

from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError
from ..judge.judge import Judge
from ..judge.saving import load_judge, save_judge
from ..sources.base import Batch, Source


class Plumbing:
    """Give a spaCy Pipe its batching and serialization, as a mixin.

    A subclass supplies `predict` and `set_annotations`, and `_save` and `_load` for a folder.
    """

    name: str
    get_error_handler: Callable[[], Any]

    def predict(self, docs: Iterable[Doc]) -> list[Any]:
        """Return one result for each Doc, for `set_annotations` to write."""
        raise NotImplementedError

    def set_annotations(self, docs: Iterable[Doc], scores: list[Any]) -> None:
        """Write `scores`, the results of `predict`, to their Docs."""
        raise NotImplementedError

    def _save(self, folder: Path) -> None:
        raise NotImplementedError

    def _load(self, folder: Path) -> None:
        raise NotImplementedError

    def __call__(self, doc: Doc) -> Doc:
        """Annotate one Doc in place, and return it."""
        self.set_annotations([doc], self.predict([doc]))
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate the Docs in batches and yield them. A batch's error goes to spaCy's handler."""
        for docs in minibatch(stream, size=batch_size):
            try:
                self.set_annotations(docs, self.predict(docs))
            except Exception as error:
                self.get_error_handler()(self.name, self, docs, error)
            else:
                yield from docs

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write the component to the folder `path`, which is replaced only once all is written."""
        with atomic_folder(Path(path)) as folder:
            self._save(folder)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the folder that `to_disk` wrote into this component, and return the component."""
        self._load(Path(path))
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Return the files that `to_disk` would write, packed as msgpack."""
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / "component"
            self.to_disk(folder)
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            content = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
        return bytes(srsly.msgpack_dumps(content))

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Load the result of `to_bytes` into this component, and return the component.

        Raises a SelectiveError if the bytes name a file outside the component's folder.
        """
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            folder = Path(temporary).resolve()
            for name, content in srsly.msgpack_loads(bytes_data).items():
                file = (folder / PurePosixPath(name)).resolve()
                if not file.is_relative_to(folder):
                    raise SelectiveError(f"The bytes of {self.name} name a file outside it.")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            return self.from_disk(folder)


class Selective(Plumbing):
    """Give the predictions of a source a confidence, and decide which to abstain on.

    The attribute `judge` is for our commands, and no part of the public interface.
    """

    def __init__(self, source: Source) -> None:
        self.name, self.judge = source.name, Judge(source)

    def predict(self, docs: Iterable[Doc]) -> list[Any]:
        """Judge a batch without touching its Docs, and return one result for each."""
        return self.judge.results(Batch(self.judge.source.settings.inputs, list(docs)))

    def set_annotations(self, docs: Iterable[Doc], scores: list[Any]) -> None:
        """Write `scores`, the results of `predict`, to the `._` attributes of Docs or spans."""
        self.judge.task.annotate(list(docs), scores)

    @property
    def threshold(self) -> float:
        """The threshold for every label that has none of its own. Change it in the config."""
        return self.judge.policy.overall.value

    @property
    def operating_point(self) -> dict[str, Any]:
        """The thresholds in force, how each was chosen, and whether it is certified."""
        return self.judge.policy.to_dict()

    def _save(self, folder: Path) -> None:
        save_judge(self.judge, folder)

    def _load(self, folder: Path) -> None:
        load_judge(self.judge, folder)


class Labelling(Selective):
    """Add the `labels` and `score` that spaCy expects of a component that gives Docs a label."""

    def __init__(self, source: Source, scorer: Callable[..., Any] | None) -> None:
        super().__init__(source)
        self.scorer = scorer

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that the component can give."""
        return self.judge.source.labels

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """Return the scorer's metrics for annotated `examples`, or {} if there is no scorer."""
        options = {**kwargs, "component": self.name, "labels": self.labels}
        return dict(self.scorer(examples, **options)) if self.scorer else {}


class SelectiveCats(Labelling, Pipe):
    """Say how far to trust the top label of `doc.cats`, or each tag, as `selective_cats`.

    It runs after the component that writes `doc.cats`, and sets the `doc._` attributes.
    """


class SelectiveSpans(Selective, Pipe):
    """Say how far to trust each entity, or each span of a group, as `selective_spans`.

    It runs after the components that propose the spans, and sets the `span._` attributes.
    """
