"""Recognise the formats that we do not read, so that each is refused by its name."""

import contextlib
import re
import zipfile

from ...core.errors import SelectiveError
from .files import File

_ROWS = "Save its rows as CSV, JSON Lines or .xlsx."
_UNPACK = "Unpack it, and name the file inside. Of the compressors, only gzip is read."
_TEXTS = "Save its text as .txt, or its rows as CSV."
_SPANS = "Save it as CoNLL, or as JSON Lines with `text` and `spans`."
_INCEPTION = "Export it from INCEpTION as WebAnno TSV v3.3."

_BY_BYTES = (
    (rb"\xd0\xcf\x11\xe0", "an old or encrypted Office file", "Save it as CSV or .xlsx."),
    (rb"%PDF-?\d", "a PDF", _TEXTS),
    (rb"\{\\rtf", "an RTF document", _TEXTS),
    (
        rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar *\0",
        "an archive",
        _UNPACK,
    ),
    (rb"SQLite format 3\0", "an SQLite database", _ROWS),
    (rb"ARROW1\0|FEA1\0|\xff{4}..\0\0", "an Arrow or Feather file", "Save it as Parquet or CSV."),
    (rb"Obj\x01", "an Avro file", "Save it as Parquet or CSV."),
    (rb"\x80[\x02-\x05]", "a Python pickle, which could run code", _ROWS),
    (rb"\x93NUMPY|\x89HDF", "a NumPy or HDF5 file", _ROWS),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", _TEXTS),
)
_BY_OPENING = (
    (r"<\?xml.*?<xmi:XMI", "UIMA CAS XMI", _INCEPTION),
    (r'\{\s*"(?:%TYPES|%FEATURE_STRUCTURES|%HEADER|_context)"\s*:', "UIMA CAS JSON", _INCEPTION),
    (r"#\s*de\.tudarmstadt\.ukp|#FORMAT=WebAnno", "an old version of WebAnno TSV", _INCEPTION),
    # A list of texts may have a whole page on each line.
    (r"(?i)(?:<!doctype html|<html[\s>])(?![^\n]*</html>\s*\n\s*\S)", "an HTML page", _ROWS),
    (r"<\?xml\s", "XML", _ROWS),
    (r"T\d+\t\S+ \d+ \d+[;\t]", "a standoff file of brat's", _SPANS),
    (r"(?:%[^\n]*\n\s*)*+(?i:@relation\s).*?\n(?i:@attribute)\s", "Weka's ARFF", _ROWS),
    (
        r"(?:<!--[^\n]*\n\s*)*+## ?(?:intent|synonym|regex|lookup):\S",
        "Rasa's old Markdown",
        "Turn it into YAML with Rasa 2's `rasa data convert nlu -f yaml`.",
    ),
)
_BY_SUFFIX = {
    **dict.fromkeys((".xml", ".xmi", ".tmx", ".xliff", ".xlf"), ("XML", _ROWS)),
    **dict.fromkeys((".html", ".htm"), ("an HTML page", _ROWS)),
    **dict.fromkeys((".toml", ".ini", ".cfg"), ("a file of settings", _ROWS)),
    ".ann": ("a standoff file of brat's", _SPANS),
    ".sql": ("an SQL script", _ROWS),
    ".eml": ("an e-mail", _TEXTS),
    ".mbox": ("a mailbox", _ROWS),
}
_BY_MEMBER = (
    ("word/document.xml", "a Word document", _TEXTS),
    ("ppt/presentation.xml", "a PowerPoint file", _TEXTS),
    ("content.xml", "an OpenDocument file", _ROWS),
    ("xl/workbook.bin", "a binary Excel workbook", _ROWS),
)
READ = (
    "CSV, TSV, .xlsx, JSON, JSON Lines, Parquet, DocBin, CoNLL, WebAnno TSV 3, fastText and Rasa's "
    "NLU YAML"
)
"""The formats that we read, for a message."""


def refuse_by_bytes(file: File) -> None:
    """Raise SelectiveError if the first bytes of `file` are those of a format that is not read."""
    start = file.start()
    for pattern, kind, fix in _BY_BYTES:
        if re.match(pattern, start, re.DOTALL):
            raise _not_read(file, kind, fix)
    if not start.startswith(b"PK\x03\x04"):
        return
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file.path) as archive:
        members = archive.namelist()
        for member, kind, fix in _BY_MEMBER:
            if member in members:
                raise _not_read(file, kind, fix)
        if not any(member.startswith("xl/") for member in members):
            raise _not_read(file, "a zip archive", _UNPACK)


def refuse_by_opening(file: File) -> None:
    """Raise SelectiveError if the text of `file` opens as a format does that is not read."""
    for pattern, kind, fix in _BY_OPENING:
        if re.match(pattern, file.opening, re.DOTALL):
            raise _not_read(file, kind, fix)


def refuse_by_suffix(file: File) -> None:
    """Raise SelectiveError if the name of `file` ends as that of a format that is not read."""
    if file.suffix in _BY_SUFFIX:
        raise _not_read(file, *_BY_SUFFIX[file.suffix])


def _not_read(file: File, kind: str, fix: str) -> SelectiveError:
    return SelectiveError(f"{file.name} is {kind}, and that format is not read. {fix}")
