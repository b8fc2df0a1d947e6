"""Read a folder of WebAnno TSV or of Rasa's NLU files as one input."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import SelectiveError, listed, warn
from .documents import entries_in
from .formats.files import BadRow, File, Row, open_file
from .formats.rasa import read_rasa
from .formats.tables import arrow_files
from .formats.webanno import looks_like_webanno, read_webanno
from .marks import DOCUMENT
from .options import ReadOptions

_YAML = (".yml", ".yaml")
_NLU = re.compile(r"""["']?nlu["']?\s*:""")
_BEFORE_ANNOTATION = "INITIAL_CAS.tsv"
"""What INCEpTION calls a document as it was imported."""


def holds_docbins(folder: Path) -> bool:
    """Return True if there is a .spacy file under `folder`."""
    return any(path.is_file() for path in folder.rglob("*.spacy"))


def holds_rows(folder: Path) -> bool:
    """Return True if `apply` reads `folder` as rows, and not as documents."""
    if arrow_files(File(str(folder), folder, ReadOptions())):
        return True
    if any(entry.name.endswith(".spacy") for entry in entries_in(folder)):
        return True
    has_documents = any(entry.is_wanted for entry in entries_in(folder))
    return not has_documents and any(map(_is_read, _files_in(folder, ReadOptions())))


def read_folder(folder: File, places: list[str]) -> Iterator[Row | BadRow]:
    """Yield the rows of the files under `folder`, numbered from 1.

    The file and line of each are appended to `places`. Raises SelectiveError unless the folder has
    files of just one of the two formats, and one version of each document.
    """
    for file in _chosen(folder):
        name = file.path.relative_to(folder.path).as_posix()
        is_rasa = file.suffix in _YAML
        for record in read_rasa(file) if is_rasa else read_webanno(file):
            places.append(f"line {record.line} of {name}")
            if isinstance(record, Row) and not is_rasa:
                record = _in_document(record, name)
            yield replace(record, line=len(places))


def _in_document(row: Row, name: str) -> Row:
    """Return `row` with its file's `name` as its document. A file may itself have several."""
    mark = {DOCUMENT: f"{name}#{row.fields[DOCUMENT]}" if DOCUMENT in row.fields else name}
    return replace(row, fields=row.fields | mark, original=row.as_given | mark)


def _files_in(folder: Path, options: ReadOptions) -> Iterator[File]:
    # A Rasa project keeps tests and copies of its examples outside `data`.
    is_project = (folder / "data").is_dir() and any(
        (folder / name).is_file() for name in ("domain.yml", "config.yml")
    )
    for entry in entries_in(folder / "data" if is_project else folder):
        if entry.path.is_file() and entry.path.name != _BEFORE_ANNOTATION:
            with open_file(entry.path, options) as file:
                yield file


def _is_read(file: File) -> bool:
    if file.suffix in _YAML:
        return any(_NLU.match(line) for _, line in file.lines())
    return file.suffix == ".tsv" and looks_like_webanno(file)


def _chosen(folder: File) -> list[File]:
    """Return the files to read, and warn of the others. Rasa's stories and rules are expected."""
    files, others = list[File](), list[str]()
    for file in _files_in(folder.path, folder.options):
        if _is_read(file):
            files.append(file)
        elif file.suffix not in _YAML:
            others.append(file.name)
    if not files:
        raise SelectiveError(
            f"{folder.name} is a folder with no .spacy files, WebAnno TSV 3 or Rasa NLU YAML, and "
            f"other formats are read a file at a time. Name a file"
            + (f", such as {others[0]}." if others else ".")
        )
    documents = [file for file in files if file.suffix not in _YAML]
    if 0 < len(documents) < len(files):
        raise SelectiveError(
            f"{folder.name} has both WebAnno TSV and Rasa's YAML. Give each a folder of its own."
        )
    _refuse_versions(documents, folder.name)
    if others:
        warn(f"{folder.name}: files in another format are not read ({listed(others, 3)}).")
    return files


def _refuse_versions(documents: Sequence[File], folder: str) -> None:
    """Refuse two files that annotate the same text differently, since either could be the gold."""
    seen: dict[bytes, tuple[bytes, str]] = {}
    for file in documents:
        text, tokens = hashlib.sha256(), hashlib.sha256()
        for _, line in file.lines():
            if line.startswith("#Text=") or line[:1].isdecimal():
                (text if line[0] == "#" else tokens).update(line.rstrip().encode(errors="replace"))
        marks, first = seen.setdefault(text.digest(), (tokens.digest(), file.name))
        if marks != tokens.digest():
            raise SelectiveError(
                f"{folder} has two versions of one document: {first} and {file.name}. Name a "
                "folder with one version of each, such as `curation` in INCEpTION's export."
            )
