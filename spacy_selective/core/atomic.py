"""Write outputs beside their target and rename them into place, so that a crash loses nothing."""

import contextlib
import ctypes
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

from .checksums import release
from .errors import SelectiveError
from .outputs import MARKER, check_output_file, read_json_object, written_entries


def beside(target: Path, suffix: str) -> Path:
    """Return the hidden path `.NAME.suffix` in the folder of `target`.

    It is on the same file system as `target`, and is never mistaken for a result.
    """
    target = target.resolve()
    return target.with_name(f".{target.name}.{suffix}")


@contextlib.contextmanager
def locked(target: Path) -> Iterator[None]:
    """Hold a lock on `target` and its hidden files until the block or the process ends.

    Raises SelectiveError at once if another run holds the lock.
    """
    import filelock  # Not at the top, since every `spacy.load` of ours imports this module.

    path = beside(target, "lock")
    try:
        held = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise SelectiveError(
            f"Another run is writing {target}. Wait for it to end, or give another output."
        ) from None
    with held:
        try:
            yield
        finally:
            # Removed while it is held: filelock rejects a lock that it wins on a removed file.
            with contextlib.suppress(OSError):  # Windows removes it on release.
                path.unlink()


@contextlib.contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file becomes `target` if the block ends without an error.

    Raises SelectiveError if `target` is a folder, cannot be written, or holds edited tasks.
    """
    check_output_file(target)
    draft = _draft(target)
    try:
        yield draft
        publish_file(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def publish_file(draft: Path, target: Path) -> None:
    """Flush the finished file `draft` to disk and move it to `target`, whose permissions stay.

    Raises SelectiveError if `target` holds review tasks, and was edited while `draft` was written.
    """
    _flush(draft)
    if target.is_file():
        shutil.copymode(target, draft)
    elif target.exists():  # A device or a named pipe is written to, never replaced.
        with draft.open("rb") as source, target.open("wb") as sink:
            shutil.copyfileobj(source, sink)
        draft.unlink()
        return
    release(target)
    draft.replace(target.resolve())


@contextlib.contextmanager
def atomic_folder(target: Path, kind: str | None = None) -> Iterator[Path]:
    """Yield an empty folder that replaces `target` if the block ends without an error.

    Give a `kind`, such as "report", for an output that users see. The folder then gets a marker
    that lists what we wrote, and other files in the earlier folder are carried over.
    """
    target = target.resolve()
    draft = _draft(target)
    draft.mkdir()
    try:
        yield draft
        if kind is not None:
            written = sorted(entry.name for entry in draft.iterdir())
            (draft / MARKER).write_text(json.dumps({"kind": kind, "entries": written}), "utf-8")
        for file in draft.rglob("*"):
            if file.is_file():
                _flush(file)
        if not target.exists():
            draft.rename(target)
            return
        if kind is not None:
            _carry_over(target, draft)
        _exchange(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft(target: Path) -> Path:
    draft = beside(target, f"{uuid.uuid4().hex[:8]}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    return draft


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def _carry_over(old: Path, new: Path) -> None:
    """Copy the user's files from the earlier output into the new one, or refuse if names clash."""
    outdated = read_json_object(old / MARKER).get("entries", [])
    replaceable = {MARKER, *written_entries(old)}
    for entry in old.iterdir():
        if (
            (new / entry.name).exists()
            and entry.name not in replaceable
            and entry.suffix != ".jsonl"
        ):
            raise SelectiveError(
                f"{entry} is not ours, and the new output has a part of that name. Move it, or "
                "give another output."
            )
        # Rows are kept even where we wrote them: they may be this command's own input.
        if (new / entry.name).exists() or (entry.name in outdated and entry.suffix != ".jsonl"):
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, new / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, new / entry.name, follow_symlinks=False)


def _exchange(new: Path, target: Path) -> None:
    """Swap two folders: atomically on Linux, and elsewhere so that the old one is never lost."""
    if sys.platform == "linux":
        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        at_cwd, rename_exchange = -100, 2
        if rename and rename(at_cwd, bytes(new), at_cwd, bytes(target), rename_exchange) == 0:
            return
    parked = beside(target, f"{uuid.uuid4().hex[:8]}.previous")
    target.rename(parked)
    try:
        new.rename(target)
    except BaseException:
        parked.rename(target)
        raise
    parked.rename(new)
