"""What every request passes: the check of access, the limits on size, and the timing."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...core.errors import SelectiveError, Unavailable, WarnOnce
from ...io.formats.json_rows import parse_json
from ...io.output.writing import json_line
from ..batching import Crowded
from . import refusals
from .access import Access
from .metrics import Metrics
from .page import page
from .refusals import Refusal

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def json_response(
    content: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return `content` as JSON, written as `apply` writes it."""
    return Response(json_line(content), status, headers, "application/json")


class Gate:
    """Middleware that refuses what it must, and puts a POST's JSON object in `state["body"]`.

    No exception gets past it, since a logged traceback could quote a text.
    """

    def __init__(
        self, app: ASGIApp, access: Access, metrics: Metrics, sizes: Mapping[str, int]
    ) -> None:
        """Guard `app`. `sizes` has each of its paths, with the most bytes that it takes."""
        self._app, self._access, self._metrics, self._sizes = app, access, metrics, sizes
        self._requests, self._bytes, self._warn_once = 0, 0, WarnOnce()
        metrics.queued.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request, and count it."""
        began, path, status = time.perf_counter(), scope["path"], 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._answer(scope, receive, noting_status)
        except Exception as error:
            await self._response_to(error, path)(scope, receive, noting_status)
        known = path if path in self._sizes else "other"
        self._metrics.seconds.labels(known, status).observe(time.perf_counter() - began)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, most = Headers(scope=scope), self._sizes.get(scope["path"])
        if scope["path"] != "/health":
            self._access.check(scope["method"], headers)
        if scope["method"] != "POST" or not most:
            await self._app(scope, receive, send)
            return
        if int(headers.get("content-length", 0)) > most:
            raise _too_large(most)
        with self._queued() as body:
            await self._read(receive, body, most)
            scope.setdefault("state", {})["body"] = _parsed(body)
            await self._app(scope, receive, send)

    @contextlib.contextmanager
    def _queued(self) -> Iterator[bytearray]:
        """Hold a place in the queue, and yield the buffer for the body, whose bytes count too."""
        if self._requests >= refusals.QUEUED_REQUESTS:
            raise _full()
        self._requests, body = self._requests + 1, bytearray()
        try:
            yield body
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - len(body)

    async def _read(self, receive: Receive, body: bytearray, most: int) -> None:
        message: Message = {"more_body": True}
        try:
            async with asyncio.timeout(refusals.UPLOAD_SECONDS):
                while message.get("more_body"):
                    part = (message := await receive()).get("body", b"")
                    if len(body) + len(part) > most:
                        raise _too_large(most)
                    if self._bytes + len(part) > refusals.QUEUED_BYTES:
                        raise _full()
                    body += part
                    self._bytes += len(part)
        except TimeoutError:
            cause = f"The body took over {refusals.UPLOAD_SECONDS} seconds. Send it at once."
            raise Refusal(408, cause) from None

    def _response_to(self, error: Exception, path: str) -> Response:
        if isinstance(error, Unavailable):
            self._warn_once(
                "A request got status 503, since something that the pipeline needs has failed, "
                "such as an LLM's server. Its response has the cause."
            )
            error = Refusal(503, str(error))
        elif isinstance(error, Crowded):
            error = Refusal(429, str(error))
        elif not isinstance(error, Refusal):
            cause = f"The server failed with {type(error).__name__}, which is a bug."
            self._warn_once(f"{cause} To see where, give the same rows to `apply`.")
            error = Refusal(500, cause)
        headers = _HEADERS.get(error.status)
        if path == "/" and error.status == 401:  # The page knows no pipeline, and asks for the key.
            return page(401, headers)
        return json_response({"detail": str(error), "row": error.row}, error.status, headers)


def _parsed(body: bytearray) -> dict[str, Any]:
    try:
        content = parse_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise Refusal(422, f"Byte {error.start:,} of the body is not UTF-8. Send that.") from None
    except SelectiveError as error:
        raise Refusal(422, f"The body cannot be read. {error}") from None
    if not isinstance(content, dict):
        raise Refusal(422, 'The body is no JSON object. For rows, send {"rows": [...]}.')
    return content


def _too_large(most: int) -> Refusal:
    return Refusal(413, f"The body is over {most:,} bytes. Send fewer rows at a time.")


def _full() -> Refusal:
    return Refusal(429, "The queue is full. Try again in a moment, or start more servers.")
