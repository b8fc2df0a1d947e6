"""Who may use the server: the address, the key, and what a browser is told to send by others."""

import base64
import hmac
import ipaddress
import os
import re
import socket
from collections.abc import Mapping

from ...core.errors import SelectiveError
from .refusals import Refusal

KEY_VARIABLE = "SPACY_SELECTIVE_API_KEY"
_HOST = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class Access:
    """The rules for a server on `host`. Without a key, only this machine's programs get in."""

    def __init__(self, host: str) -> None:
        self._host, key = host, os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SelectiveError(
                f"{KEY_VARIABLE} has a character that no HTTP header can carry. Use ASCII letters "
                "and digits, as `openssl rand -hex 32` gives."
            )
        self._key = key.encode()

    @property
    def has_key(self) -> bool:
        """Return True if requests need a key."""
        return bool(self._key)

    def bind(self, port: int) -> socket.socket:
        """Return a socket on the host and `port`, which does not listen yet.

        Raises SelectiveError if that is not possible, or if others could reach it without a key.
        """
        try:
            found = socket.getaddrinfo(self._host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise SelectiveError(
                f"--host {self._host!r} is no address. Give one of this machine's, like 127.0.0.1."
            ) from None
        family, kind, protocol, _, address = min(found, key=lambda x: x[0] != socket.AF_INET)
        if not (self._key or _is_loopback(str(address[0]))):
            raise SelectiveError(
                f"Other machines can reach --host {self._host}, so it needs a key. Set "
                f"{KEY_VARIABLE} to a long random string, and have clients send "
                "`Authorization: Bearer KEY`."
            )
        bound = socket.socket(family, kind, protocol)
        # For a restart on the same port. On Windows, this would share a port that is in use.
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
        try:
            bound.bind(address)
        except OSError as error:
            bound.close()
            raise SelectiveError(
                f"Cannot listen on {self._host}, port {port}: {error.strerror}. Give another "
                "--port or --host."
            ) from None
        return bound

    def check(self, method: str, headers: Mapping[str, str]) -> None:
        """Raise a Refusal unless a request with this `method` and these `headers` may go on."""
        host = headers.get("host", "localhost").lower()
        if self._key and not hmac.compare_digest(_key_in(headers), self._key):
            raise Refusal(401, f"Send the key in {KEY_VARIABLE} as `Authorization: Bearer KEY`.")
        # Any site can point its own name at 127.0.0.1, and its pages could then read our answers.
        if not self._key and not self._is_local(host):
            raise Refusal(
                403,
                "Without a key, the server answers only under the name localhost or a loopback "
                f"address. To use another name, as behind a proxy, set {KEY_VARIABLE}.",
            )
        if method == "POST" and _is_cross_site(headers, host):
            raise Refusal(403, "A page of another site may not post here. Call from its server.")

    def _is_local(self, host: str) -> bool:
        found = _HOST.fullmatch(host)
        name = found and (found["six"] or found["name"])
        return name in ("localhost", self._host.lower()) or _is_loopback(name or "")


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _key_in(headers: Mapping[str, str]) -> bytes:
    """Return a Bearer token, or the password of Basic, which is all that Label Studio can send."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""


def _is_cross_site(headers: Mapping[str, str], host: str) -> bool:
    """Go by the browser's own word, which a proxy leaves true, or in old ones by the origin."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].lower().partition("://")[2] != host
