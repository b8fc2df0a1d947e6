"""How to read a file, where it cannot say so itself."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ..core.errors import SelectiveError
from ..core.labels import LabelMap
from ..core.options import Panel, option
from ..core.outputs import file_identity, would_replace

PathName: TypeAlias = str | PathLike[str]
Data: TypeAlias = PathName | Iterable[Mapping[str, Any]]
"""A file, a folder of DocBins, `-`, an iterable of dicts, a DataFrame or a Hugging Face dataset."""


read_option = partial(option, panel=Panel.READING)


@dataclass(frozen=True)
class ReadOptions:
    """The options of every command that reads rows. docs/data-formats.md explains them."""

    text_a: str | None = read_option(
        None,
        "COLUMN",
        "The column with the text, or with the first text of a pair. Usual names are found "
        "without it.",
    )
    text_b: str | None = read_option(None, "COLUMN", "The column with the second text of a pair.")
    label: str | None = read_option(
        None, "COLUMN", "The column with the correct label, or for a model of spans, the spans."
    )
    label_map: Mapping[str, str] | Iterable[str] | None = read_option(
        None,
        "FROM=TO",
        "Rename a label, in both the data and the model, as in LABEL_0=negative.",
        repeatable=True,
    )
    delimiter: str | None = read_option(
        None, "CHAR", "The character between a table's columns. By default, it is detected."
    )
    encoding: str | None = read_option(
        None, "NAME", "The file's encoding, if it is not UTF-8, UTF-16 or Windows-1252."
    )
    no_header: bool = read_option(
        False, "", "The table has no header row. Its columns are then named 1, 2, 3 and so on."
    )
    sheet: str | None = read_option(
        None, "NAME", "The sheet to read, in an .xlsx file that has several."
    )
    skip_bad_rows: bool = read_option(
        False,
        "",
        "Do not stop at a malformed row. Such rows are listed in a file beside the output.",
    )

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise SelectiveError("--delimiter must be one character, such as ; or |, or `tab`.")
        try:
            codecs.lookup(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SelectiveError(
                f"--encoding {self.encoding} is unknown. Use a name such as utf-8 or cp1251."
            ) from None

    @cached_property
    def renames(self) -> LabelMap:
        """The parsed `label_map`."""
        return LabelMap.parse(self.label_map)


def same_file(a: object, b: object) -> bool:
    """Return True if both are paths, and lead to the same file."""
    files = [file_identity(path) for path in _paths([a, b])]
    return len(files) == 2 and files[0] == files[1]


def refuse_to_overwrite(output: PathName, *inputs: Any) -> None:
    """Refuse an output, a file or a folder, that would replace an input or a part of one.

    `inputs` are a command's arguments as given. Those that name no file are passed over.
    """
    for source in _paths(source for given in inputs for source in several(given)):
        for target in (Path(output), Path(f"{Path(output).absolute()}.bad-rows.jsonl")):
            if would_replace(target, source):
                relation = "is part of" if source.is_dir() else "is"
                raise SelectiveError(
                    f"{target} {'holds' if target.is_dir() else relation} the input {source}, "
                    "which would be lost. Give another output."
                )


def _paths(sources: Iterable[object]) -> list[Path]:
    """Return the paths among `sources`. `-` is one, as a shell may have opened a file for it."""
    names = (source for source in sources if isinstance(source, str | PathLike))
    return [Path("/dev/stdin" if str(name) == "-" else name) for name in names]


def several(data: Any) -> list[Data]:
    """Return `data` as a list of sources, with each file once. A list of rows is one source."""
    if not isinstance(data, list | tuple) or not data or isinstance(data[0], Mapping):
        return [data]
    first: dict[object, Data] = {}
    for index, source in enumerate(data):
        first.setdefault(next(map(file_identity, _paths([source])), index), source)
    return [*first.values()]
