"""How to read a file, where it cannot say so itself."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from ..core.errors import SelectiveError
from ..core.labels import LabelMap
from ..core.outputs import file_identity, would_replace

PathName: TypeAlias = str | PathLike[str]
Data: TypeAlias = PathName | Iterable[Mapping[str, Any]]
"""A file, a folder of DocBins, `-`, an iterable of dicts, a DataFrame or a Hugging Face dataset."""


class DataOptions(TypedDict, total=False):
    """The keyword arguments of every function that reads data."""

    text_a: str | None
    text_b: str | None
    label: str | None
    label_map: Mapping[str, str] | Iterable[str] | None
    delimiter: str | None
    encoding: str | None
    no_header: bool
    sheet: str | None
    skip_bad_rows: bool


@dataclass(frozen=True)
class ReadOptions:
    text_a: str | None = None
    text_b: str | None = None
    label: str | None = None
    label_map: Mapping[str, str] | Iterable[str] | None = None
    delimiter: str | None = None
    encoding: str | None = None
    no_header: bool = False
    sheet: str | None = None
    skip_bad_rows: bool = False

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
        return LabelMap.parse(self.label_map)


def same_file(a: object, b: object) -> bool:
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
    """Standard input has a path too, since a shell may have opened a file for it."""
    names = (source for source in sources if isinstance(source, str | PathLike))
    return [Path("/dev/stdin" if str(name) == "-" else name) for name in names]


def several(data: Any) -> list[Data]:
    """A list of sources, each file once, told from one source that is itself a list of rows."""
    if not isinstance(data, list | tuple) or not data or isinstance(data[0], Mapping):
        return [data]
    return [x for at, x in enumerate(data) if not any(same_file(x, y) for y in data[:at])]
