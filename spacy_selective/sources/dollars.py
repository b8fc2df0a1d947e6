"""Users' words in spaCy's config, which takes a `$` for a variable and alters it on each save."""

import re
from typing import Any

_ESCAPED = "\\u0024"


def escape_dollars(value: Any) -> Any:
    return _each(value, "$", _ESCAPED)


def unescape_dollars(value: Any) -> Any:
    return _each(value, _ESCAPED, "$")


def _each(value: Any, old: str, new: str) -> Any:
    if isinstance(value, list):
        return [_each(own, old, new) for own in value]
    return value.replace(old, new) if isinstance(value, str) else value


def as_saved(loaded: Any, saved: Any) -> Any:
    """The saved value, if a config that was not escaped has only had its dollars altered."""
    both = [repr(list(own) if isinstance(own, tuple) else own) for own in (loaded, saved)]
    is_same = "$" in both[1] and len({re.sub("[$ ]", "", own) for own in both}) == 1
    return saved if is_same else loaded
