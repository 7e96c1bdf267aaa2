"""A database server that hangs while its host answers gives 503, and one that is only slow is waited for."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from driftline.store.errors import StoreUnavailable
from driftline.store.state import StateStore
from serving import Served, eventually

REQUESTS = [
    ("POST", "/v1/models/m/predictions", {"prediction": 1}),
    ("POST", "/v1/kpis", {"name": "orders", "value": 1}),
    ("GET", "/v1/models/m/summary", None),
    ("GET", "/readyz", None),
]


def test_requests_get_503_while_a_server_hangs_and_200_once_it_is_back(postgresql, clickhouse, tmp_path):
    def statuses(times=1):
        def ask(method, path, body):
            return it.client.request(method, path, json=body, timeout=60).status_code

        with ThreadPoolExecutor(len(REQUESTS)) as pool:
            return {status for _ in range(times) for status in pool.map(ask, *zip(*REQUESTS, strict=True))}

    storage = {"events": f"{clickhouse.url()}&timeout=2", "state": postgresql.url()}
    with Served(tmp_path, {"storage": storage}) as it:
        for server in (postgresql, clickhouse.shards[0]):
            eventually(lambda: statuses() == {200})
            with server.frozen():
                assert statuses(times=20) == {503}
                assert it.client.get("/healthz").status_code == 200
        eventually(lambda: statuses() == {200})
        assert [line["reason"] for line in it.logged() if "does not answer" in line.get("reason", "")]


def test_a_slow_statement_is_waited_for_and_a_dead_session_is_not(postgresql, monkeypatch):
    monkeypatch.setattr("driftline.store.state.postgresql._ASK_AFTER_SECONDS", 0.3)
    with contextlib.closing(StateStore(postgresql.url())) as store, contextlib.ExitStack() as thaw:

        def ask(query):
            with store.transaction() as connection:
                return connection.exec_driver_sql(query).scalar()

        backend = ask("SELECT pg_backend_pid() FROM pg_sleep(2)")
        os.kill(backend, signal.SIGSTOP)
        thaw.callback(os.kill, backend, signal.SIGCONT)
        with pytest.raises(StoreUnavailable, match="does not answer"):
            ask("SELECT 1")
        assert ask("SELECT 1") == 1
