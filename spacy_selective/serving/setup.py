"""Choose the device and import the user's code, before a command starts its work."""

from collections.abc import Sequence
from pathlib import Path

import spacy

from ..core.errors import SelectiveError, first_line
from ..model.hardware import use_gpu

imported_code: list[Path] = []
"""The files given with --code, which Ray's workers must import as well."""


def set_up(code: Sequence[Path], gpu: bool) -> None:
    """Choose the GPU if `gpu` is set, and then import each file of `code`."""
    use_gpu(gpu)
    for path in code:
        try:
            spacy.util.import_file(path.stem, path)
        except Exception as error:
            raise SelectiveError(f"Cannot import --code {path}: {first_line(error)}.") from error
        imported_code.append(path)
