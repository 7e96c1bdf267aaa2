"""One HTTP request to the service, with the standard library alone."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class DriftlineError(Exception):
    """The service refused a request, or did not answer: then `status` is None."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would turn a POST into a GET, and hand the token to the new host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Connection:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self.url, self._timeout = (url if "://" in url else f"http://{url}").rstrip("/"), timeout
        parts, token = urlsplit(self.url), (token or "").strip()
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or "@" in parts.netloc:
            raise ValueError("the URL must read http://HOST:PORT or https://HOST, without a user or password")
        if not token.isprintable():
            raise ValueError("the token holds a control character")
        self._headers = {"Authorization": f"Bearer {token}".encode().decode("latin-1")} if token else {}
        # Looked up once, and from the environment alone: asking macOS for its proxies is not safe after a fork.
        self._proxies = {} if parts.hostname in _LOOPBACK else urllib.request.getproxies_environment()

    def request(self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler(self._proxies), _NoRedirects)
        request = urllib.request.Request(self.url + path, body, {**self._headers, **(headers or {})})
        try:
            try:
                response = opener.open(request, timeout=self._timeout)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, wait, answer = response.status, response.headers.get("Retry-After", ""), _json(response.read())
        except (OSError, http.client.HTTPException) as error:
            raise DriftlineError(f"cannot reach Driftline at {self.url} ({getattr(error, 'reason', error)})") from None
        if answer and (status == 200 or "rejected" in answer):
            return answer
        detail = answer.get("detail", "is this the address of a Driftline?")
        raise DriftlineError(f"{self.url} answered {status}: {detail}", status, int(wait) if wait.isdecimal() else 0)


def _json(body: bytes) -> dict[str, Any]:
    try:
        answer = json.loads(body)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
