"""What the commands that look after a running service's data share: their options, requests and downloads."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from driftline.cli.console import fail
from driftline.cli.serve import DEFAULT_PORT

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"

Url = Annotated[str, typer.Option(envvar="DRIFTLINE_URL", help="The service.")]
Token = Annotated[str | None, typer.Option(envvar="DRIFTLINE_TOKEN", help="If the service has tokens.")]
Model = Annotated[str | None, typer.Option(help="The model whose rows these are.")]
Kpi = Annotated[str | None, typer.Option(help="The KPI whose points these are.")]
Start = Annotated[str | None, typer.Option("--from", help="Inclusive. RFC 3339, a date, or Unix seconds.")]
End = Annotated[str | None, typer.Option(help="Exclusive. A time without a zone is in the configured one.")]
Labels = Annotated[bool, typer.Option("--labels", help="The model's labels, and not its predictions.")]


def route_of(model: str | None, kpi: str | None, labels: bool) -> str:
    if bool(model) == bool(kpi):
        fail("give either --model or --kpi")
    if kpi and labels:
        fail("--labels is for a model")
    name = quote(model or kpi or "", safe="").replace(".", "%2E")  # A name's dots must not climb the path.
    return f"/v1/{'models' if model else 'kpis'}/{name}"


@contextlib.contextmanager
def answer(url: str, token: str | None, method: str, route: str, **request: Any) -> Iterator["httpx.Response"]:
    """The service's answer, unread. Anything but success ends the command."""
    import httpx

    from driftline.cli.uploading import UploadFailed, connect

    try:
        # Copying a store or judging a model again takes as long as the data is large.
        with (
            connect(url, token) as client,
            client.stream(method, route, timeout=httpx.Timeout(None, connect=10), **request) as response,
        ):
            if not response.is_success:
                response.read()
                ours = response.headers.get("content-type") == "application/problem+json"
                detail = response.json()["detail"] if ours else "is --url a Driftline?"
                hint = " (--token or DRIFTLINE_TOKEN)" if response.status_code == 401 else ""
                fail(f"the service answered {response.status_code}: {detail}{hint}")
            yield response
    except UploadFailed as error:
        fail(error)
    except httpx.TransportError as error:
        address = client.base_url.copy_with(userinfo=b"")
        fail(f"no whole answer came from Driftline at {address} ({str(error) or type(error).__name__})")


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
    try:
        with tempfile.TemporaryDirectory(prefix=".driftline-", dir=path.parent) as folder:
            part = Path(folder, path.name)
            part.touch(0o600)
            with part.open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            part.replace(path)
    except OSError as error:
        fail(f"{path}: {error.strerror}")
    return f"wrote {path} ({decimal(path.stat().st_size)})"
