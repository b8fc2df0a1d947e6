"""Sort a command's keyword arguments into the dataclasses that declare them."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from ..core.errors import listed

Options = TypeVar("Options")


class Keywords:
    """The keyword arguments of one call. Raises TypeError for any that none of `kinds` declares."""

    def __init__(self, given: Mapping[str, Any], *kinds: Any) -> None:
        known = {entry.name for kind in kinds for entry in fields(kind)}
        if unknown := sorted(given.keys() - known):
            raise TypeError(f"unexpected keyword arguments: {listed(unknown)}")
        self._given = given

    def __getitem__(self, kind: type[Options]) -> Options:
        """Return the options of this kind, with its defaults for those that were not given."""
        names = {entry.name for entry in fields(kind)}  # type: ignore[arg-type]
        return kind(**{name: value for name, value in self._given.items() if name in names})
