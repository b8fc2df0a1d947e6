"""Check, before anything is written, that an output can be written and replaces no input."""

import json
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from .checksums import refuse_if_edited
from .errors import SelectiveError, listed

ROW_FILES = (".jsonl", ".ndjson", ".jsonl.gz", ".csv", ".tsv", ".parquet")
MARKER = ".spacy-selective"
"""The JSON file in each output folder that records its kind and the entries that we wrote."""


def check_output_file(target: Path) -> None:
    """Raise SelectiveError if `target` is a folder, cannot be written, or holds edited tasks."""
    if target.is_dir():
        raise SelectiveError(f"{target} is a folder. Give a file name for the output.")
    check_writable(target)
    refuse_if_edited(target)


def check_output_folder(target: Path, kind: str, source: Path | None = None) -> None:
    """Raise SelectiveError unless the folder `target` can be written and is safe to replace.

    It is safe if it is new, empty, an earlier output of this `kind`, or the input `source` itself,
    and does not hold the working folder.
    """
    if target.exists() and not target.is_dir():
        raise SelectiveError(f"{target} is a file. Give a folder for the output.")
    if Path.cwd().is_relative_to(target.resolve()):
        raise SelectiveError(f"{target} holds the working folder. Give a new folder as output.")
    check_writable(target)
    if not target.exists() or (source and source.exists() and source.samefile(target)):
        return
    entries = sorted(entry.name for entry in target.iterdir())
    if entries and read_json_object(target / MARKER).get("kind") != kind:
        raise SelectiveError(
            f"{target} holds something else ({listed(entries, 4)}), not a {kind} that "
            "spacy-selective wrote. Choose a new or empty folder."
        )


def check_writable(target: Path) -> None:
    """Raise SelectiveError unless a file or folder can be made at `target`."""
    parent = next(folder for folder in target.resolve().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise SelectiveError(f"Cannot write {target}: {parent} is not a writable folder.")


def file_identity(path: Path) -> object:
    """Return a value that is equal for all names of one file, through links or letter case."""
    path = path.resolve()
    try:
        status = path.stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path  # Some drives number none.


def would_replace(target: Path, source: Path) -> bool:
    """Return True if writing `target` would destroy any of `source`. Either can be a folder."""
    replaced = {file_identity(target)}
    if target.is_dir():
        if file_identity(source) in replaced:  # `check_output_folder` rules on that.
            return False
        entries = (target / name for name in written_entries(target) if not name.endswith(".jsonl"))
        replaced = {file_identity(entry) for entry in entries if not entry.is_symlink()}
    elif not target.resolve().exists():
        return False
    files = (file.resolve() for file in _files_of(source))
    return any(file_identity(path) in replaced for file in files for path in (file, *file.parents))


def _files_of(source: Path) -> Iterator[Path]:
    """Yield the paths that make up an input, leaving out results that were stored in its folder."""
    if not source.is_dir():
        yield source
    elif entries := written_entries(source):
        for name in entries:
            yield from (source / name, *(source / name).rglob("*"))
    else:
        for folder, inner, names in os.walk(source):
            inner[:] = [name for name in inner if not Path(folder, name, MARKER).exists()]
            yield from (Path(folder, x) for x in names if not x.lower().endswith(ROW_FILES))


def written_entries(folder: Path) -> set[str]:
    """Return the names in `folder` that spacy-selective or spaCy wrote."""
    entries = set(read_json_object(folder / MARKER).get("entries", []))
    if (folder / "config.cfg").is_file():
        components = read_json_object(folder / "meta.json").get("components", [])
        entries |= {"config.cfg", "meta.json", "tokenizer", "vocab", *components}
    return entries


def read_json_object(file: Path) -> dict[str, list[str] | str]:
    """Return the JSON object in `file`, or an empty dict if the file is missing or malformed."""
    try:
        return dict(json.loads(file.read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def free_name(stem: str, suffix: str = "") -> str:
    """Return a name that nothing in the working folder has, as the output of an advised command."""
    names = (f"{stem}{f'_{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(name for name in names if not Path(name).exists())
