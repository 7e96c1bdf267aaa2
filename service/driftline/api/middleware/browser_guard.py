"""Keeps other sites' pages out. Any page that the owner has open can send requests to loopback."""

import ipaddress
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driftline.api.problems import problem
from driftline.config import Config

_ORIGIN_HEADERS = {b"host", b"origin", b"sec-fetch-site", b"sec-fetch-mode"}
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"content-security-policy", b"default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"),
]


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "127.0.0.1.example.com")]
    [True, True, True, False, False]
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class BrowserGuard:
    def __init__(self, app: ASGIApp, config: Callable[[], Config]) -> None:
        self._app, self._config = app, config
        self._refusal = lru_cache(64)(_refusal)  # A sender's requests all have the same headers.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        refusal = None
        if scope["type"] == "http":
            config = self._config()
            origin_headers = tuple(header for header in scope["headers"] if header[0] in _ORIGIN_HEADERS)
            refusal = self._refusal(scope["method"], origin_headers, config.external_url, bool(config.tokens))
        await (problem(403, refusal) if refusal else self._app)(scope, receive, hardened)


def _refusal(method: str, raw: Iterable[tuple[bytes, bytes]], external_url: str | None, tokens: bool) -> str | None:
    headers, external = Headers(raw=list(raw)), urlsplit((external_url or "").lower())
    host = headers.get("host", "localhost").lower()
    # DNS rebinding gives a foreign page our origin, but no token. So the host matters only where there are no tokens.
    if not tokens and not _is_ours(host, external.hostname):
        return "without tokens, Driftline answers only to localhost and to the host of `external_url`"
    follows_a_link = method in ("GET", "HEAD") and headers.get("sec-fetch-mode") == "navigate"
    ours = (f"http://{host}", f"https://{host}", f"{external.scheme}://{external.netloc}")
    # "same-site" is foreign too: it is what a page on another port of localhost sends.
    site = headers.get("sec-fetch-site")
    foreign = site not in ("same-origin", "none") if site else headers.get("origin", ours[0]).lower() not in ours
    return "requests from other sites' pages are refused" if foreign and not follows_a_link else None


def _is_ours(host: str, external: str | None) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) or name == external
