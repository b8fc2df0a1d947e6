"""Protects users' words in spaCy's config, which takes `$` for a variable and alters it."""

import re
from typing import Any

_ESCAPED = "\\u0024"


def escape_dollars(value: Any) -> Any:
    """Return a config `value` with each `$` in its strings replaced by an escape."""
    return _each(value, "$", _ESCAPED)


def unescape_dollars(value: Any) -> Any:
    """Return the value that `escape_dollars` turned into `value`."""
    return _each(value, _ESCAPED, "$")


def _each(value: Any, old: str, new: str) -> Any:
    if isinstance(value, list):
        return [_each(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def as_saved(loaded: Any, saved: Any) -> Any:
    """Return `saved` if the config's `loaded` value differs only in dollars, or else `loaded`."""
    both = [repr(list(x) if isinstance(x, tuple) else x) for x in (loaded, saved)]
    is_same = "$" in both[1] and len({re.sub("[$ ]", "", x) for x in both}) == 1
    return saved if is_same else loaded
