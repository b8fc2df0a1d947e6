"""The spaCy side of a `Judge`: calling, piping, scoring, saving and loading."""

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
    """Mixed into a spaCy Pipe that works in batches, and is saved as a folder."""

    name: str
    get_error_handler: Callable[[], Any]

    def predict(self, docs: Iterable[Doc]) -> list[Any]:
        raise NotImplementedError

    def set_annotations(self, docs: Iterable[Doc], scores: list[Any]) -> None:
        raise NotImplementedError

    def _save(self, folder: Path) -> None:
        raise NotImplementedError

    def _load(self, folder: Path) -> None:
        raise NotImplementedError

    def __call__(self, doc: Doc) -> Doc:
        self.set_annotations([doc], self.predict([doc]))
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for docs in minibatch(stream, size=batch_size):
            try:
                self.set_annotations(docs, self.predict(docs))
            except Exception as error:
                self.get_error_handler()(self.name, self, docs, error)
            else:
                yield from docs

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        with atomic_folder(Path(path)) as folder:
            self._save(folder)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        self._load(Path(path))
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / "component"
            self.to_disk(folder)
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            content = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
        return bytes(srsly.msgpack_dumps(content))

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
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
    """`judge` is for our commands, and no part of the public interface."""

    def __init__(self, source: Source) -> None:
        self.name, self.judge = source.name, Judge(source)

    def predict(self, docs: Iterable[Doc]) -> list[Any]:
        """Judge a batch without touching its Docs. There is one result for each."""
        return self.judge.results(Batch(self.judge.source.settings.inputs, list(docs)))

    def set_annotations(self, docs: Iterable[Doc], scores: list[Any]) -> None:
        """Write what `predict` gave to the Docs."""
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
    """What spaCy expects of a component that gives Docs a label."""

    def __init__(self, source: Source, scorer: Callable[..., Any] | None) -> None:
        super().__init__(source)
        self.scorer = scorer

    @property
    def labels(self) -> tuple[str, ...]:
        return self.judge.source.labels

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        options = {**kwargs, "component": self.name, "labels": self.labels}
        return dict(self.scorer(examples, **options)) if self.scorer else {}


class SelectiveCats(Labelling, Pipe):
    """`selective_cats`: says how far to trust the top label of `doc.cats`, or each tag.

    It runs after the component that writes them, and sets the `doc._` attributes.
    """


class SelectiveSpans(Selective, Pipe):
    """`selective_spans`: says how far to trust each entity, or each span of a group.

    It runs after the components that propose them, and sets the `span._` attributes.
    """
