"""The kinds of gold in which wrong labels can be found."""

from ..core.header import Request
from .kind import GoldKind
from .labels import LabelKind
from .tags import TagKind


def kind_of(*, has_tags: bool) -> GoldKind:
    """Return the kind for rows with tags, or for rows with one label."""
    return TagKind() if has_tags else LabelKind()


def kind_for(request: Request) -> GoldKind | None:
    """Return the kind of gold that a model is judged by, or None for spans."""
    return None if request.spans else kind_of(has_tags=request.tags)
