"""The client against a real service, and against one that is slow, overloaded or away."""

import contextlib
import pickle
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import driftline_client
from driftline.domain.times import wall_clock
from driftline_client import Client, Counts, DriftlineError
from serving import Served, eventually, raise_alert

TOKEN = "a-token-for-the-tests"
LOST = 0


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served"), {"tokens": [{"name": "me", "token": TOKEN, "role": "admin"}]}) as it:
        it.client.headers["authorization"] = f"Bearer {TOKEN}"
        yield it


@pytest.fixture
def client(served):
    with Client(served.url, TOKEN) as client:
        yield client


@contextlib.contextmanager
def gateway(served, *faults, gate=None):
    """Passes requests on, after answering the first ones with these statuses. LOST passes one on, and hangs up."""
    faults, times = list(faults), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            times.append(time.monotonic())
            if gate:
                gate.wait()
            status, content = faults.pop(0) if faults else None, b""
            if not status:
                answer = httpx.post(served.url + self.path, content=body, headers=dict(self.headers), trust_env=False)
                if status == LOST:
                    return
                status, content = answer.status_code, answer.content
            self.send_response(status)
            self.send_header(*(("retry-after", "1") if status == 429 else ("location", "/elsewhere")))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", times
        finally:
            server.shutdown()


def run(served, code: str) -> subprocess.CompletedProcess:
    """Without site-packages, which shows that the client needs none."""
    start = "from driftline_client import Client\nclient = Client(interval=600, exit_timeout=60)\n"
    env = {"DRIFTLINE_URL": served.url, "DRIFTLINE_TOKEN": TOKEN}
    folder = Path(driftline_client.__file__).parents[1]
    words = [sys.executable, "-S", "-c", start + code]
    return subprocess.run(words, cwd=folder, env=env, check=True, timeout=120, capture_output=True, text=True)


def test_every_kind_of_row_arrives(client, served):
    client.log("my model", 1, id="a", score=0.9, features={"age": 41}, version="v1")
    client.log("my model", 0, id="b", score=0.2, features={"age": 43})
    client.label("my model", "a", 1)
    client.kpi("orders", 7)
    client.event("Deployed v1", kind="deploy", model="my model")
    assert client.flush()

    summary = client.summary("my model")
    assert (summary["predictions"], summary["labelled"], summary["features"]["age"]["mean"]) == (2, 1, 42)
    assert client.summary("my model", end=wall_clock() - timedelta(hours=1))["predictions"] == 0
    assert client.counts == Counts(sent=5)
    assert served.client.get("/v1/kpis/orders").status_code == 200
    assert "Deployed v1" in served.client.get("/v1/events").text


def test_numpy_and_pandas_values_mean_what_plain_ones_do(client):
    frame = pd.DataFrame(
        {
            "rate": np.array([0.1, np.nan], np.float32),
            "children": pd.array([2, None], "Int64"),
            "region": pd.Categorical(["east", None]),
            "joined": pd.to_datetime(["2020-01-02", None]),
            "owner": np.array([True, False]),
        },
        index=[7, 3],
    )
    proba, classes, ids = np.array([[0.2, 0.8], [0.7, 0.3]], np.float32), np.array([0, 1]), frame.index
    client.log_batch("batch", features=frame, proba=proba, classes=classes, id=ids)
    client.label_batch("batch", ids, pd.Series([1, 1]))
    for at in range(2):
        chances = dict(zip(classes, proba[at], strict=True))
        client.log("rows", classes[[1 - at]], features=frame.iloc[[at]], proba=chances, id=ids[at])
        client.label("rows", ids[at], np.int8(1), timestamp=np.datetime64(time.time_ns(), "ns"))
    first = {"rate": 0.1, "children": Decimal(2), "region": "east", "joined": "2020-01-02T00:00:00", "owner": True}
    client.log("plain", 1, features=first, proba={0: 0.2, 1: 0.8}, id=7, label=1)
    second = {"rate": None, "children": pd.NA, "joined": pd.NaT, "owner": np.False_}
    client.log("plain", 0, features=second, proba=[0.7, 0.3], id=3, label=1)
    assert client.flush()

    assert client.counts == Counts(sent=10)
    assert client.summary("batch") == client.summary("rows") == client.summary("plain")
    assert client.summary("batch")["features"]["rate"]["mean"] == 0.1


def test_a_frame_of_one_type_and_a_series_keep_their_values(client):
    client.log("alike", 1, features=pd.DataFrame({"joined": pd.to_datetime(["2020-01-02"]).as_unit("ns")}))
    client.log("alike", 1, features=pd.Series({"rate": 0.1, "columns": 3, "gap": np.nan}, dtype="float32"))
    client.flush()
    features = client.summary("alike")["features"]
    assert {name: found.get("mean") for name, found in features.items()} == {"joined": None, "rate": 0.1, "columns": 3}


def test_a_row_is_logged_as_it_was_at_the_call(client):
    @dataclass
    class Request:
        age: int

    reused, request = np.array([1.0, 2.0]), Request(41)
    client.log("reused", 1, features=reused)
    client.log("reused", 1, features=request)
    reused[:], request.age = 0, 0
    client.flush()
    means = {name: feature["mean"] for name, feature in client.summary("reused")["features"].items()}
    assert means == {"x0": 1, "x1": 2, "age": 41}


def test_mistakes_are_counted_and_told_but_never_raised(client, caplog):
    endless = {}
    endless["again"] = endless
    client.log("faults", 1, features={"socket": object()})
    client.log("faults", 1, features=endless)
    client.log("faults", np.array([1, 0]))
    client.log("faults", 1, no_such_argument=1)
    client.log("a/b", 1)
    client.log_batch("faults", [1, 0], id=["a"])
    client.log("faults", score=83)
    client.log("faults", score=0.83)
    client.flush()
    assert client.counts == Counts(sent=1, rejected=1, invalid=6)
    assert "from 0 to 1, not 83" in caplog.text
    assert caplog.text.count("invalid rows") == 1


def test_retries_count_once_and_wait_as_long_as_asked(served, client):
    with gateway(served, LOST, 429, 503) as (url, times), Client(url, TOKEN) as unlucky:
        unlucky.log_batch("retried", [1, 1, 1])
        assert unlucky.flush()
    assert (unlucky.counts, client.summary("retried")["predictions"]) == (Counts(sent=3), 3)
    assert len(times) == 4
    assert times[2] - times[1] >= 1


@pytest.mark.parametrize("faults", [[401], [302], [500] * 5])
def test_a_batch_that_cannot_succeed_does_not_hold_up_the_next(served, faults, monkeypatch):
    monkeypatch.setattr("driftline_client.sender._FIRST_WAIT", 0.001)
    with gateway(served, *faults) as (url, _), Client(url, TOKEN) as client:
        for _ in range(2):
            client.log("stuck", 1)
            assert client.flush()
    assert client.counts == Counts(sent=1, rejected=1)


def test_while_the_service_hangs_logging_goes_on_and_counts_what_it_drops(served, client):
    gate = threading.Event()
    with gateway(served, gate=gate) as (url, times), Client(url, TOKEN, buffer_bytes=5000) as small:
        small.log("hung", 1)
        assert not small.flush(0)
        eventually(lambda: times)
        for number in range(999):
            small.log("hung", 1, id=number)
        during = small.counts
        gate.set()
        assert small.flush()
    assert during.sent == 0
    assert 50 < during.waiting == 1000 - during.dropped < 150
    assert small.counts == Counts(sent=during.waiting, dropped=during.dropped)
    assert client.summary("hung")["predictions"] == during.waiting


def test_closing_gives_up_on_a_service_that_is_away_and_says_so(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Client(f"127.0.0.1:{closed.getsockname()[1]}", TOKEN, exit_timeout=0.1) as client:
            client.log("away", 1)
        with pytest.raises(DriftlineError, match="cannot reach"):
            client.alerts()
    client.log("away", 1)
    assert client.counts == Counts(dropped=2)
    assert "could not be sent" in caplog.text
    assert TOKEN not in caplog.text


def test_many_threads_lose_nothing(client):
    threads = [threading.Thread(target=client.log_batch, args=("threads", [1] * 500)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    client.flush()
    assert client.summary("threads")["predictions"] == client.counts.sent == 4000


FORKS = """
import multiprocessing, os, sys
client.log("forks", "before")
if not os.fork():
    client.log("forks", "child")
    sys.exit()
os.wait()
worker = multiprocessing.get_context("fork").Process(target=client.log, args=("forks", "worker"))
worker.start()
worker.join()
client.log("forks", "after")
"""


def test_each_process_sends_its_own_rows_once_as_it_exits(served, client):
    run(served, FORKS)
    predicted = {name: found["predicted"] for name, found in client.summary("forks")["classes"].items()}
    assert predicted == {"before": 1, "child": 1, "worker": 1, "after": 1}


def test_a_pickled_client_starts_empty(client):
    client.log("pickled", 1)
    with pickle.loads(pickle.dumps(client)) as copy:
        copy.log("pickled", 0)
    assert copy.counts == Counts(sent=1)


def test_a_notebook_reads_alerts_and_series(served, client):
    alert = raise_alert(served.client, wall_clock() - timedelta(hours=1))
    assert [found["id"] for found in client.alerts("loans", check="novel_class")] == [alert["id"]]
    assert pd.DataFrame(client.series("loans", "volume")).value.sum() == 480
    assert "loans" in [model["name"] for model in client.models()]
    with pytest.raises(DriftlineError, match="no model") as refusal:
        client.summary("unknown")
    assert refusal.value.status == 404
