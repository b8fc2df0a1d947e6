"""The page at `/`, with a policy that lets it run its own script and reach only its own server."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files

from starlette.responses import HTMLResponse, Response

_PAGE = (files(__package__) / "page.html").read_text("utf-8")


def _hash_of(tag: str) -> str:
    content = _PAGE.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


_POLICY = (
    f"default-src 'none'; script-src {_hash_of('script')}; style-src {_hash_of('style')}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def page(status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return the page, which is the same for every pipeline, with this `status` and `headers`."""
    return HTMLResponse(_PAGE, status, {"Content-Security-Policy": _POLICY, **(headers or {})})
