"""What a command returns if its result is a JSON file."""

import json
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar


class _HasDict(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


Typed = TypeVar("Typed", bound=_HasDict)


class JsonResult(dict[str, Any], Generic[Typed]):
    """A dict of what the file holds. The command line prints `typed`, which it was made from."""

    def __init__(self, typed: Typed) -> None:
        super().__init__(json.loads(json.dumps(typed.to_dict(), allow_nan=False)))
        self.typed = typed

    def write(self, path: Path) -> None:
        """Write the dict to `path` as JSON."""
        path.write_text(json.dumps(self, indent=1), "utf-8")
