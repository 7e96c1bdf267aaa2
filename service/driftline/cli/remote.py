"""What the commands that call a running service share: their options, requests and downloads."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driftline.cli.console import fail, failing_on
from driftline.cli.serve import DEFAULT_PORT

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"

Url = Annotated[str, typer.Option(envvar="DRIFTLINE_URL", help="The service.")]
Token = Annotated[str | None, typer.Option(envvar="DRIFTLINE_TOKEN", help="If the service has tokens.")]
ROW_NOUNS = {"predictions": "prediction", "labels": "label", "reference": "reference row"}


def connect(address: str, token: str | None) -> "httpx.Client":
    import httpx

    token = (token or "").strip()
    try:
        url = httpx.URL(address if "://" in address else f"http://{address}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        fail("--url must be an http:// or https:// URL")
    if not token.isprintable():
        fail("the token holds a control character")
    return httpx.Client(
        base_url=url,
        headers={b"authorization": f"Bearer {token}".encode()} if token else {},
        timeout=httpx.Timeout(300, connect=10),
        trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),  # A proxy's loopback is not ours.
    )


def json_of(response: "httpx.Response") -> dict[str, Any]:
    """Empty unless the body is a JSON object, since the URL may lead to any server."""
    try:
        body = json.loads(response.read())
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def refusal(response: "httpx.Response") -> str:
    detail = json_of(response).get("detail", "is --url a Driftline?")
    hint = " (--token or DRIFTLINE_TOKEN)" if response.status_code == 401 else ""
    return f"the service answered {response.status_code}: {detail}{hint}"


@contextlib.contextmanager
def answer(url: str, token: str | None, method: str, route: str, **request: Any) -> Iterator["httpx.Response"]:
    """The service's answer, unread. Anything but success ends the command."""
    import httpx

    timeout = httpx.Timeout(None, connect=10)  # Copying a store or evaluating a model again may take any time.
    try:
        with connect(url, token) as client, client.stream(method, route, timeout=timeout, **request) as response:
            if not response.is_success:
                fail(refusal(response))
            yield response
    except httpx.TransportError as error:
        fail(f"no whole answer came from {unreachable(client, error)}")


def unreachable(client: "httpx.Client", error: Exception) -> str:
    return f"Driftline at {client.base_url.copy_with(userinfo=b'')} ({str(error) or type(error).__name__})"


def download(url: str, token: str | None, method: str, route: str, kind: str, **request: Any) -> Iterator[bytes]:
    with answer(url, token, method, route, **request) as response:
        if kind not in response.headers.get("content-type", ""):
            fail(f"the answer is not a {kind} file; is --url a Driftline?")
        yield from response.iter_bytes()


def save(path: Path, chunks: Iterable[bytes]) -> str:
    """The file appears only when it is whole, and only its owner can read it. Says what was written."""
    from rich.filesize import decimal

    if path.exists():
        fail(f"{path} already exists")
    with failing_on(OSError, path=path), tempfile.TemporaryDirectory(prefix=".driftline-", dir=path.parent) as folder:
        part = Path(folder, path.name)
        part.touch(0o600)
        with part.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    return f"wrote {path} ({decimal(path.stat().st_size)})"
