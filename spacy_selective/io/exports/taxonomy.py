"""Label Studio's taxonomies, whose labels are paths such as Billing, then Other."""

from collections.abc import Collection
from typing import Any

from ...core.labels import label_key

Steps = tuple[str, ...]


def taxonomy_paths(value: Any) -> list[Steps] | None:
    """Return the paths in `[{"taxonomy": [["Billing", "Other"]]}]`, or None for another value."""
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict) or not isinstance(paths := first.get("taxonomy"), list):
        return None
    return [tuple(map(str, path)) for path in paths if isinstance(path, list) and path]


def spelled(path: Steps) -> str:
    """Return the label for a whole path: `Billing/Other`."""
    return "/".join(path)


def end_alike(paths: Collection[Steps]) -> bool:
    """Return True if two of the distinct `paths` share their last step, which is then no label."""
    return len({label_key(x[-1]) for x in paths}) < len({label_key(spelled(x)) for x in paths})
