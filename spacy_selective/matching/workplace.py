"""The steps of `match` whose results stay on disk, so that an interrupted run can go on."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.atomic import atomic_file, beside
from ..core.errors import SelectiveError
from ..core.numeric import Array
from ..core.progress import run_rows
from .candidates import embedded_pairs
from .pairing import Pairing
from .vectors import VectorFile


@contextlib.contextmanager
def workplace(target: Path | None, identity: str, resume: bool) -> Iterator[Path]:
    """Yield a hidden folder beside the output `target`, or a temporary one if there is none.

    The hidden folder stays after a failure. With `resume` it is used again, unless the run that
    left it had another `identity`.
    """
    if target is None:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
        return
    folder = beside(target, "matching")
    if not resume:
        shutil.rmtree(folder, ignore_errors=True)
    elif any(run.name != identity for run in folder.glob("*")):
        raise SelectiveError(
            "The interrupted run had other texts, options or another pipeline. Leave out --resume "
            "to start again."
        )
    (folder / identity).mkdir(parents=True, exist_ok=True)
    yield folder / identity
    shutil.rmtree(folder)


def stored_vectors(path: Path, pairing: Pairing, texts: Sequence[str]) -> VectorFile:
    """Return the vectors of `texts` in the file `path`, after embedding those that it lacks."""
    vectors, done = VectorFile(path), 0

    def embed(chunk: list[str]) -> None:
        nonlocal done
        if done + len(chunk) > len(vectors):
            vectors.write(done, pairing.embed(chunk))
        done += len(chunk)

    run_rows("Embedding", texts, embed, lambda text: [text])
    return vectors


def stored_floor(path: Path, choose: Callable[[], float]) -> float:
    """Return the floor that `choose` finds, from `path` if a run has stored it."""
    if not path.exists():
        with atomic_file(path) as draft:
            draft.write_text(str(choose()), "utf-8")
    return float(path.read_text("utf-8"))


def stored_candidates(
    path: Path, vectors: VectorFile, size: int, asking: Array | None, count: int
) -> Array:
    """Return the (n, 2) pairs that `embedded_pairs` finds, from `path` if a run has stored them."""
    if not path.exists():
        with atomic_file(path) as draft, draft.open("wb") as stream:
            np.save(stream, embedded_pairs(vectors, size, asking, count))
    pairs: Array = np.load(path)
    return pairs
