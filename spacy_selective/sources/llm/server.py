"""Send one request to a server that speaks OpenAI's protocol, and say why if it cannot answer."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from ...core.errors import SelectiveError, Unavailable, clipped
from .prompt import Messages

RETRIES, TIMEOUT_SECONDS = 5, 120.0
_ABOUT_THE_REQUEST = (400, 413, 422)
_KEPT = "The answers so far are cached, so run it again"


class Token(BaseModel):
    """One token of a reply, or one that the model could have written in its place."""

    token: str
    logprob: float | None
    utf8: list[int] | None = Field(None, alias="bytes")
    top_logprobs: list["Token"] | None = None


class _Logprobs(BaseModel):
    content: list[Token] | None = None


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None


class Reply(NamedTuple):
    """What the model wrote, which is empty if it refused."""

    text: str
    tokens: list[Token]
    """Empty if the server gave no log-probabilities."""
    model: str
    """What the server calls the model, without any folder."""
    is_cut: bool
    input_tokens: int
    output_tokens: int


class Failure(NamedTuple):
    """A request that got no reply from the model, for a reason that may be the request's own."""

    cause: str
    is_rejected: bool
    """True if the server turned the request down, and False if its response was malformed."""


class Server:
    """One model at one address. Any number of threads may `ask` it."""

    def __init__(self, address: str, model: str) -> None:
        try:
            import openai
        except ImportError:
            raise SelectiveError(
                "llm:NAME needs the openai library. Install spacy-selective with its `llm` extra."
            ) from None
        self.shown, self._model = _shown(address), model
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SelectiveError("OPENAI_API_KEY has a character that no key has. Copy it again.")
        self._client = openai.OpenAI(
            base_url=address,
            api_key=self._key or "none",  # A local server needs no key, and the library needs one.
            max_retries=RETRIES,
            timeout=openai.Timeout(TIMEOUT_SECONDS, connect=5.0),
            # A redirect would send the texts to an address that the user did not give.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def ask(self, messages: Messages, parameters: Mapping[str, Any]) -> Reply | Failure:
        """Return the reply to `messages`. Raises Unavailable if no request could succeed."""
        import openai

        create: Any = self._client.chat.completions.with_raw_response.create
        # No error is chained: the library's own may quote the key.
        try:
            body = create(model=self._model, messages=messages, **parameters).content
        except openai.APIStatusError as error:
            cause = f"status {error.status_code}: {self._quoted(error.body)}"
            if error.status_code in _ABOUT_THE_REQUEST:
                return Failure(cause, is_rejected=True)
            raise Unavailable(self._advice(error.status_code, cause)) from None
        except openai.APIConnectionError:
            raise Unavailable(
                f"{self.shown} did not answer in {RETRIES + 1} tries. Check --base-url, and that "
                f"the server is up. {_KEPT} then."
            ) from None
        return _reply(body)

    def _advice(self, status: int, cause: str) -> str:
        if status in (401, 403):  # Such a response often quotes a part of the key.
            key = "the key in OPENAI_API_KEY" if self._key else "a request without a key"
            return (
                f"{self.shown} refused {key} (status {status}). Set OPENAI_API_KEY to a key that "
                f"may use {self._model} there."
            )
        if status == 404:
            return (
                f"{self.shown} has no model {self._model} ({cause}). Check the name, and "
                "--base-url, which as a rule ends in /v1."
            )
        if status < 400:
            return f"{self.shown} redirects, and texts go only where you say. Check --base-url."
        slower = ", or now with a lower --concurrency" * (status == 429)
        return f"{self.shown} keeps failing ({cause}). {_KEPT} later{slower}."

    def _quoted(self, body: object) -> str:
        text = str(body.get("message", body) if isinstance(body, dict) else body)
        return clipped(
            " ".join((text.replace(self._key, "***") if self._key else text).split()), 200
        )


def _shown(address: str) -> str:
    """Return `address` without any password or query. Raises SelectiveError if it is no URL."""
    try:
        parts = urlsplit(address)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not address.isprintable():
        raise SelectiveError(
            "The LLM's address is no URL. Write it like --base-url http://localhost:8080/v1."
        )
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _reply(body: bytes) -> Reply | Failure:
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        return Failure("its response is no chat completion", is_rejected=False)
    choice, usage = completion.choices[0], completion.usage or _Usage()
    return Reply(
        choice.message.content or "",
        (choice.logprobs and choice.logprobs.content) or [],
        (completion.model or "").replace("\\", "/").rpartition("/")[2],
        choice.finish_reason == "length",
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
    )
