"""What the three selective components share: the selector, the threshold, saving and loading."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Generic, Self, TypeVar

import srsly
from spacy.tokens import Doc
from spacy.util import minibatch

from ..calibration.policy import Cut, Policy
from ..calibration.selector import Selector
from ..core.atomic import atomic_folder
from ..core.bundle import read_bundle, write_bundle
from ..core.errors import SelectiveError, warn
from ..signals.custom import custom_signals
from . import extensions  # noqa: F401  (A worker that unpickles a component needs them too.)

_STATE, _SELECTOR = "component.json", "selector.json"
without_selectors: ContextVar[bool] = ContextVar("without_selectors", default=False)
"""Set to open a pipeline whose selector is refused, in order to calibrate it again."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    threshold: float | None
    features: Sequence[str]

    def __post_init__(self) -> None:
        if self.threshold is not None:
            Cut(self.threshold)
        custom_signals(self.features)


S = TypeVar("S", bound=Settings)


class Component(Generic[S]):
    """Mixed into a spaCy Pipe. Names with an underscore are for `workflow/`, not for users."""

    name: str
    get_error_handler: Callable[[], Any]

    def __init__(self, name: str, settings: S) -> None:
        self.name, self._settings = name, settings
        self._selector: Selector | None = None
        self._warned: set[str] = set()

    def predict(self, docs: Iterable[Doc]) -> Any:
        """Judge a batch without touching its Docs."""
        raise NotImplementedError

    def set_annotations(self, docs: Iterable[Doc], scores: Any) -> None:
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

    @property
    def threshold(self) -> float:
        """The threshold for every label that has none of its own. Change it in the config."""
        return self._policy.overall.threshold

    @property
    def operating_point(self) -> dict[str, Any]:
        """The thresholds in force, how each was chosen, and whether it is certified."""
        return asdict(self._policy)

    @property
    def _policy(self) -> Policy:
        if self._settings.threshold is not None:
            return Policy(Cut(self._settings.threshold, "config"))
        if self._selector is None:
            return Policy()
        return self._selector.policy.voided() if self._departures() else self._selector.policy

    def _departures(self) -> list[str]:
        """How this component now differs from the one that was calibrated."""
        return []

    def _warn_of_departures(self) -> None:
        if self._selector is None:
            return
        policy, changes = self._selector.policy, self._departures()
        certified = any(cut.certified for cut in policy.cuts)
        void = " The certificate of its threshold is void." if certified else ""
        if changes:
            self._warn_once(
                f"{self.name} no longer runs as it was calibrated: {'; '.join(changes)}. Its "
                f"confidence may be off until you undo that or calibrate again.{void}"
            )
        elif certified and self._settings.threshold is not None:
            self._warn_once(f"The config of {self.name} overrides the saved threshold.{void}")

    def _configure(self, **changes: Any) -> None:
        self._settings = replace(self._settings, **changes)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _start_calibrating(self) -> None:
        self._selector = None

    def _drop_selector(self) -> None:
        if self._selector is not None:
            self._selector = None
            warn(f"Training changed the model, so {self.name} drops its selector. Calibrate again.")

    def _write(self, folder: Path) -> dict[str, Any]:
        """Write the component's own files, and return the rest of its state."""
        raise NotImplementedError

    def _read(self, folder: Path, state: dict[str, Any], selector: Selector | None) -> None:
        """Take on the saved state, or raise if the selector does not belong to it."""
        raise NotImplementedError

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        with atomic_folder(Path(path)) as folder:
            state = self._write(folder)
            write_bundle(folder / _STATE, {**state, "calibrated": self._selector is not None})
            if self._selector is not None:
                self._selector.save(folder / _SELECTOR)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        folder = Path(path)
        state = read_bundle(folder / _STATE, dict)
        is_wanted = state.get("calibrated") and not without_selectors.get()
        selector = Selector.load(folder / _SELECTOR) if is_wanted else None
        self._read(folder, state, selector)
        self._selector = selector
        self._warn_of_departures()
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


def other_weights(name: str, what: str) -> SelectiveError:
    return SelectiveError(
        f"The selector of {name} was fitted for other weights of {what}, so its confidence would "
        "be wrong. Restore the model that it was fitted with, or calibrate the new one."
    )
