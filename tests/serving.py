"""What tests of the outer layer share: a real `driftline` process, a webhook receiver, and rows that raise an alert."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

DRIFTLINE = [sys.executable, "-m", "driftline"]
SECRET = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"
CSV = {"content-type": "text/csv"}

programs_allowed = True
"""False during a quick test, so that `make test` runs the same tests on every machine."""


def program(name: str) -> str:
    assert programs_allowed, f"only a slow test may use {name}: list its folder or fixture in tests/conftest.py"
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def eventually(condition: Callable, patience: float = 120):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def loans(end: datetime, hours: int, new_class_hours: int = 0, seed: int = 0) -> pd.DataFrame:
    """Forty predictions an hour. In the last hours, a third are of a class that was never seen before."""
    random = np.random.default_rng(seed)
    times = pd.date_range(end - timedelta(hours=hours), periods=40 * hours, freq="90s")
    prediction = random.choice(["approve", "refer", "reject"], len(times))
    new = (times >= end - timedelta(hours=new_class_hours)) & (random.random(len(times)) < 1 / 3)
    ids = [f"p-{seed}-{number}" for number in range(len(times))]
    columns = {"prediction": np.where(new, "review", prediction), "age": random.integers(18, 80, len(times))}
    return pd.DataFrame({"id": ids, "timestamp": times} | columns)


def raise_alert(client, now: datetime, model: str = "loans") -> dict:
    """Gives a model a new class that is still arriving, and returns that alert."""
    end = now.replace(minute=0, second=0, microsecond=0)
    reference, rows = loans(end - timedelta(hours=12), hours=48, seed=1), loans(end, hours=12, new_class_hours=4)
    client.put(f"/v1/models/{model}/reference", content=reference.to_csv(index=False), headers=CSV).raise_for_status()
    client.post(f"/v1/models/{model}/predictions", content=rows.to_csv(index=False), headers=CSV).raise_for_status()
    assert client.post("/v1/evaluate").json() == {"failed": []}
    [alert] = client.get("/v1/alerts", params={"model": model, "check": "novel_class"}).json()["items"]
    return alert


class Served:
    """`driftline serve` on a free port, with a data directory that outlives restarts."""

    def __init__(self, folder: Path, config: dict | None = None) -> None:
        self.folder, self.log = folder, folder / "log"
        (folder / "config.yaml").write_text(json.dumps(config or {}))

    def __enter__(self) -> "Served":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        words = [*DRIFTLINE, "serve", "--port", "0", "--config", "config.yaml"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(words, cwd=self.folder, stdout=log, stderr=log)
        try:
            eventually(lambda: '"listening"' in self.log.read_text() or self.process.poll() is not None)
            assert self.process.poll() is None, self.log.read_text()
            [self.url] = [line["url"] for line in self.logged() if line["event"] == "listening"]
        except BaseException:
            self.process.kill()
            raise
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def kill(self) -> None:
        self.client.close()
        self.process.kill()
        self.process.wait()

    def logged(self) -> list[dict]:
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]


@contextlib.contextmanager
def answering(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    """Gives the server's URL. `serve_forever` would poll, and stop only at its next poll."""
    done = threading.Event()

    def serve() -> None:
        while not done.is_set():
            server.handle_request()

    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            done.set()
            socket.create_connection(server.server_address).close()
            thread.join()


@dataclass
class Receiver:
    url: str = ""
    answers: list[tuple[int, dict]] = field(default_factory=list)
    """Statuses and headers for the next requests; after them, `status`."""
    status: int = 200
    requests: list[tuple[dict, bytes]] = field(default_factory=list)
    accepted: list[dict] = field(default_factory=list)


@contextlib.contextmanager
def receiver(answer: Callable[[bytes], tuple[int, dict]] | None = None) -> Iterator[Receiver]:
    """`answer` gives the status and headers for a body, in place of `status`."""
    heard = Receiver()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            usual = answer or (lambda _: (heard.status, {}))
            status, headers = heard.answers.pop(0) if heard.answers else usual(body)
            heard.requests.append((dict(self.headers), body))
            if status < 300 and body:
                heard.accepted.append(json.loads(body))
            self.send_response(status)
            for name, value in (headers | {"content-length": "0"}).items():
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    with answering(Handler) as url:
        heard.url = f"{url}/hooks/private-path"
        yield heard


def operations(api, method: str | None = None) -> list[tuple[str, str, list[str]]]:
    """Each route's method, path and query parameters. From the OpenAPI document, so a new one is tested on arrival."""
    return [
        (verb.upper(), path, [each["name"] for each in described.get("parameters", ()) if each["in"] == "query"])
        for path, verbs in api.get("/openapi.json").json()["paths"].items()
        for verb, described in verbs.items()
        if method in (None, verb.upper())
    ]


def address(path: str, alert: dict, kpi: str = "orders") -> str:
    """A route's path, filled in with this alert, its incident and its model."""
    return path.format(model=alert["model"], kpi=kpi, id=alert["incident" if "incidents" in path else "id"])
