"""Store fitted state as JSON plus safetensors, so that loading it runs no code."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from .errors import SelectiveError, first_line
from .versions import FORMAT_VERSION, check_format

T = TypeVar("T")
_ARRAY = "$array"


def write_bundle(path: Path, state: Mapping[str, Any]) -> None:
    """Write `state` to the JSON file `path`, and the numpy arrays in it to a file beside it."""
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> dict[str, str]:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"cannot store a {type(value).__name__}")
        name = f"{len(arrays):03d}"
        arrays[name] = np.ascontiguousarray(value)
        return {_ARRAY: name}

    content = {"format_version": FORMAT_VERSION, **state}
    document = json.loads(json.dumps(content, default=set_aside, allow_nan=False))
    blob = safetensors.numpy.save(arrays)
    document["checksum"] = checksum(document, blob)
    path.with_suffix(".safetensors").write_bytes(blob)
    path.write_text(json.dumps(document, indent=1) + "\n", "utf-8")


def read_bundle(path: Path, build: Callable[[dict[str, Any]], T]) -> T:
    """Read the state that `write_bundle` wrote to `path`, and return `build(state)`.

    Raises SelectiveError if the files are missing, damaged or of an unknown format, or if `build`
    fails.
    """
    try:
        document = json.loads(path.read_text("utf-8"))
        check_format(document.get("format_version"), str(path))
        blob = path.with_suffix(".safetensors").read_bytes()
        if document.pop("checksum", None) != checksum(document, blob):
            raise ValueError("its checksum does not match, so it was cut short or edited")
        return build(_restore(document, safetensors.numpy.load(blob)))
    except SelectiveError:
        raise
    except Exception as error:
        raise SelectiveError(
            f"{path} is damaged: {first_line(error)}. Restore it from a copy, or calibrate "
            "again. To move a threshold, use the threshold command."
        ) from error


def checksum(document: Mapping[str, Any], blob: bytes) -> str:
    """Return the SHA-256, in hexadecimal, of a JSON document and the bytes of its arrays.

    It covers the values and not the file, so a checkout that changes line ends does no harm.
    """
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode() + blob).hexdigest()


def _restore(value: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_restore(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if set(value) == {_ARRAY} and isinstance(value[_ARRAY], str):
        return arrays[value[_ARRAY]]
    return {key: _restore(item, arrays) for key, item in value.items()}
